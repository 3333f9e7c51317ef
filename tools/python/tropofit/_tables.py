"""Adapts Python tables to the engine, converting columns on demand."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import InputError, Kind

if TYPE_CHECKING:
    import pandas as pd

Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "Path | pd.DataFrame | Mapping[str, ArrayLike]"


_MAX_FAST_PATH_ROW_COUNT = 100
_EXACT_INTEGER_LIMIT = 2**53


def to_float_array(values: Any) -> NDArray[np.float64]:
    """Converts `values` to float64, with NaN for masked elements."""
    if np.iscomplexobj(values):
        raise InputError("the values are complex. Pass real numbers")
    if isinstance(values, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    return np.asarray(values, dtype=np.float64)


class Frame:
    """Named columns of any type, which are converted only if they are used."""

    def __init__(self, columns: Iterable[tuple[Any, Any]], attrs: Mapping[str, Any] | None = None) -> None:
        self.columns = list(columns)
        self.attrs = attrs or {}  # The fallback for columns without `attrs`.

    @property
    def names(self) -> list[str]:
        return [str(name) for name, _ in self.columns]

    def get_units(self, index: int) -> str:
        """Returns the unit in `attrs["units"]`, a string or, if inherited from a DataFrame, a mapping by name."""
        name, values = self.columns[index]
        units = getattr(values, "attrs", self.attrs).get("units") or ""
        return units if isinstance(units, str) else str(units.get(name) or "" if isinstance(units, Mapping) else units)

    def has_row_count(self, index: int, row_count: int) -> bool:
        return bool(np.shape(self.columns[index][1]) == (row_count,))

    def convert_column(self, index: int) -> tuple[Kind, NDArray[np.float64], list[str]]:
        """Returns (kind, values, labels). Values are numbers, Unix times or label indices, with NaN if missing."""
        name, values = self.columns[index]
        if np.ndim(values) != 1:
            raise InputError(f"column '{name}' has the shape {np.shape(values)}. Pass one value per row")
        if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "fb":
            return Kind.NUMBER, np.ascontiguousarray(to_float_array(values)), []

        import pandas as pd

        series = pd.Series(values).infer_objects()
        if pd.api.types.is_datetime64_any_dtype(series):
            seconds = (pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds()
            return Kind.TIME, np.ascontiguousarray(seconds), []
        if pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_complex_dtype(series):
            numbers = np.ascontiguousarray(series.to_numpy(np.float64, na_value=np.nan))
            # Larger integers are identifiers, which float64 would merge.
            if not (pd.api.types.is_integer_dtype(series) and np.any(np.abs(numbers) >= _EXACT_INTEGER_LIMIT)):
                return Kind.NUMBER, numbers, []
        codes, labels = pd.factorize(series.mask(series == "") if series.dtype.kind == "O" else series)
        texts = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
        return Kind.TEXT, np.where(codes < 0, np.nan, codes), texts


def _list_columns(table: Any) -> Iterable[tuple[Any, Any]]:
    """Returns (name, values) pairs. A small float table avoids Series, which cost more than the prediction."""
    if hasattr(table, "columns") and len(table) <= _MAX_FAST_PATH_ROW_COUNT:
        cells = table.to_numpy()
        if cells.dtype.kind == "f" and not (np.abs(cells) >= _EXACT_INTEGER_LIMIT).any():
            return zip(table.columns.tolist(), cells.T, strict=True)
    return list(table.items())


def to_table(table: Any) -> str | Frame | None:
    """Returns a path for a file, a Frame for named columns, and None for anything else."""
    if isinstance(table, str | os.PathLike):
        return os.fsdecode(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return Frame((name, table[name]) for name in table.dtype.names)
    if not hasattr(table, "items"):
        return None
    if getattr(table, "ndim", 2) == 1:  # A row of a DataFrame.
        return Frame(((name, [value]) for name, value in table.items()), getattr(table, "attrs", None))
    frame = Frame(_list_columns(table), getattr(table, "attrs", None))
    # The named levels of a DataFrame's index, and an xarray Dataset's coordinates, are columns too.
    levels = getattr(table.index, "names", []) if hasattr(table, "columns") else []
    frame.columns += [(name, table.index.get_level_values(name)) for name in levels if name and name not in table]
    frame.columns += table.coords.items() if isinstance(table, Mapping) and hasattr(table, "coords") else []
    return frame


def to_matrix(rows: Any) -> NDArray[np.float64]:
    matrix = to_float_array(rows)
    if matrix.ndim != 2:
        raise InputError(
            f"the array has the shape {matrix.shape}. Pass a two-dimensional array of shape (rows, features)"
        )
    return matrix
