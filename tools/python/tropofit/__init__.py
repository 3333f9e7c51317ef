"""Trains, compares and applies models of atmospheric water vapour, on a GPU or the CPU."""

from typing import TYPE_CHECKING, Any

from ._core import Error, InputError, TropofitWarning
from ._core import version as __version__
from ._model import Model, load
from ._training import sweep, train

if TYPE_CHECKING:
    from ._estimators import BPNNRegressor, ForestRegressor, GRNNRegressor

__all__ = [
    "BPNNRegressor",
    "Error",
    "ForestRegressor",
    "GRNNRegressor",
    "InputError",
    "Model",
    "TropofitWarning",
    "__version__",
    "load",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    """Imports scikit-learn, which takes a second, only when an estimator is accessed."""
    if name not in __all__:
        raise AttributeError(f"module 'tropofit' has no attribute {name!r}")
    from . import _estimators

    return getattr(_estimators, name)


def __dir__() -> list[str]:
    return __all__
