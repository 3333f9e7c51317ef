"""The `sweep` and `train` functions."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from . import _core
from ._model import Model
from ._options import make_options
from ._tables import Frame, Path, Table, to_matrix, to_table

if TYPE_CHECKING:
    import pandas as pd


def _prepare_training_table(table: Any, y: Any, options: _core.Options) -> tuple[str | Frame, _core.Options]:
    """Returns the table with `y` appended as its target column, and `options` with the features and target set."""
    named_table = to_table(table)
    if y is None:
        if named_table is None:
            raise _core.InputError("an array has no named columns. Pass the target values as the second argument")
        return named_table, options
    if isinstance(named_table, str) or isinstance(y, str):
        raise _core.InputError(
            "the second argument must contain the target values. Specify a target column with target="
        )
    if named_table is None:
        matrix = to_matrix(table)
        names = options.features or [f"x{index}" for index in range(matrix.shape[1])]
        if len(names) != matrix.shape[1]:
            raise _core.InputError(f"features has {len(names)} names, but the array has {matrix.shape[1]} columns")
        named_table = Frame(zip(names, matrix.T, strict=True))
        options.features = names
    elif not options.features and not options.recipe_target:
        options.features = [str(name) for name in table if name != getattr(y, "name", None)]
    target = options.target or str(getattr(y, "name", None) or options.recipe_target or "y")
    column_name = target
    while column_name in named_table.names:
        column_name += "_"
    # The recipe's target keeps its name, and with it the recipe's unit and baselines.
    is_recipe_target = target == options.recipe_target
    if is_recipe_target and column_name != target:
        options.set("column", f"{target}={column_name}")
    options.target = target if is_recipe_target else column_name
    named_table.columns.append((column_name, y))
    return named_table, options


def sweep(
    table: "Table | ArrayLike",
    y: ArrayLike | None = None,
    *,
    output: Path | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    **options: Any,
) -> "pd.DataFrame":
    """Cross-validates models over their grids, and returns the rows of scores.csv.

    `table` is a DataFrame, a mapping of names to arrays or a file; or, with the target's values in `y`, the features
    alone. The options are those of `tropofit sweep`, with `_` for `-`. `output` is the directory for the sweep's files,
    including the models.
    """
    if overwrite and output is None:
        raise _core.InputError(
            "overwrite=True has no effect without output=. Specify the output directory, or remove it"
        )
    columns = _core.sweep(
        *_prepare_training_table(table, y, make_options(options, _core.Command.SWEEP)), output, overwrite, verbose
    )

    import pandas as pd

    return pd.DataFrame(columns).astype({"n": "int64", "selected": "bool"})


def train(table: "Table | ArrayLike", y: ArrayLike | None = None, *, verbose: bool = False, **options: Any) -> Model:
    """Trains one model on all rows. The table is as for `sweep`, and the options are those of `tropofit train`."""
    return Model(_core.train(*_prepare_training_table(table, y, make_options(options, _core.Command.TRAIN)), verbose))
