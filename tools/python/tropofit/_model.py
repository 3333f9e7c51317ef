"""Loads, applies, saves and exports trained models."""

import pathlib
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._options import make_options
from ._tables import Path, Table, to_matrix, to_table

if TYPE_CHECKING:
    import pandas as pd

_NAMED_COLUMN_OPTIONS = frozenset({"column", "time", "date_order"})


class Model:
    """A regressor trained at its selected hyperparameters. Created by `load`, `train` or an estimator's `model_`."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self.regressor = core.regressor
        self.features = core.features
        self.units = core.units
        self.target = core.target
        self.target_units = core.target_units
        self.group_by = core.group_by or None

    @overload
    def predict(
        self, table: "Table | ArrayLike", *, interval: float, flags: bool = False, verbose: bool = False, **options: Any
    ) -> "pd.DataFrame": ...

    @overload
    def predict(
        self,
        table: "Table | ArrayLike",
        *,
        interval: None = None,
        flags: Literal[False] = False,
        verbose: bool = False,
        **options: Any,
    ) -> NDArray[np.float64]: ...

    @overload
    def predict(
        self,
        table: "Table | ArrayLike",
        *,
        interval: None = None,
        flags: Literal[True],
        verbose: bool = False,
        **options: Any,
    ) -> "pd.DataFrame": ...

    def predict(self, table: "Table | ArrayLike", *, flags: bool = False, verbose: bool = False, **options: Any) -> Any:
        """Returns a value for each row; NaN if an input is missing or invalid, or if the row's group has no model.

        A table's columns are matched by name. An array has one column per entry of `features`, in `units`.
        The options are those of `tropofit predict`. With `interval` or `flags`, the result is a DataFrame of
        `prediction`, the bounds `lower` and `upper` if `interval` is given, and the text column `flag` if `flags` is
        true. Flagged rows are counted in a `TropofitWarning`.
        """
        parsed_options = make_options(options, _core.Command.PREDICT)
        named_table = to_table(table)
        if named_table is not None:
            values, flag_masks, *bounds = self._core.predict_table(named_table, parsed_options, verbose)
        elif self.group_by:
            raise _core.InputError(f"the model is grouped by {self.group_by}. Pass a table, not an array")
        else:
            for name in options:
                if name in _NAMED_COLUMN_OPTIONS and options[name] is not None:
                    raise _core.InputError(f"{name}= has no effect on an array. Remove it, or pass a table")
            values, flag_masks, *bounds = self._core.predict_matrix(to_matrix(table), parsed_options, verbose)
        if not bounds and not flags:
            return values

        import pandas as pd

        columns = dict(zip(("prediction", "lower", "upper"), (values, *bounds), strict=False))
        if flags:
            masks, indices = np.unique(np.frombuffer(flag_masks, np.uint8), return_inverse=True)
            columns["flag"] = np.array([_core.format_prediction_flags(int(mask)) for mask in masks], object)[indices]
        return pd.DataFrame(columns, index=table.index if isinstance(table, pd.DataFrame) else None)

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Writes the file that `load` and the command line read."""
        if pathlib.Path(path).suffix.lower() in {".c", ".csv", ".gz", ".onnx"}:
            raise _core.InputError(
                f"a model file is HDF5, so {path} must have the extension .h5. Use Model.export for other formats"
            )
        _core.check_output_file(path, overwrite)
        self._core.save(path)

    def export(self, path: Path, *, overwrite: bool = False) -> None:
        """Writes ONNX, or C source and its header, depending on the extension of `path`."""
        for file in _core.exported_files(path):
            _core.check_output_file(file, overwrite)
        self._core.export(path)

    def __repr__(self) -> str:
        return self._core.describe().rstrip()

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        """Pickles the bytes of the model file, so that a pickle has the same compatibility with later releases."""
        with tempfile.TemporaryDirectory() as directory:
            path = pathlib.Path(directory, "model.h5")
            self.save(path)
            return _from_bytes, (path.read_bytes(),)


def load(path: Path) -> Model:
    """Reads a file from `tropofit train`, a sweep's `models` directory or `Model.save`."""
    return Model(_core.Model.load(path))


def _from_bytes(content: bytes) -> Model:
    with tempfile.TemporaryDirectory() as directory:
        path = pathlib.Path(directory, "model.h5")
        path.write_bytes(content)
        return load(path)
