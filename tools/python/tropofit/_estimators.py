"""The regressors as scikit-learn estimators."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._training import train

Seed = int | np.random.RandomState | None


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The base estimator. Parameters are named after the options, except `n_jobs` and `random_state`."""

    _regressor_name: ClassVar[str]
    device: str
    n_jobs: int | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        options = self.get_params()
        del options["n_jobs"]
        options["missing"] = "none"
        if "random_state" in options:
            random_state = options.pop("random_state")
            options["seed"] = (
                random_state
                if isinstance(random_state, int | np.integer)
                else check_random_state(random_state).randint(2**31)
            )
        feature_names = getattr(self, "feature_names_in_", None)
        self.model_ = train(
            rows,
            targets,
            model=self._regressor_name,
            features=feature_names,
            threads=self._get_thread_count(),
            **options,
        )
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        if not self._can_skip_validation(X):
            check_is_fitted(self)
            X = validate_data(self, X, dtype=np.float64, reset=False)
        return self.model_.predict(X, device=self.device, missing="none", threads=self._get_thread_count())

    def _get_thread_count(self) -> int | None:
        return None if self.n_jobs == -1 else self.n_jobs

    def _can_skip_validation(self, X: ArrayLike) -> bool:
        """Returns True if `X` would pass scikit-learn's validation, which is much slower than predicting one row."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and hasattr(self, "model_")
            and not hasattr(self, "feature_names_in_")
            and X.shape[1:] == (self.n_features_in_,)
            and X.size > 0
            and bool(np.isfinite(X).all())
        )


class GRNNRegressor(_Regressor):
    """A general regression neural network: the mean of the targets, weighted by a Gaussian of the distance.

    Parameters
    ----------
    spread : the Gaussian's width, in features scaled to [-1, 1].
    device : "auto", "cpu", "cuda" or "cuda:N".
    n_jobs : the maximum thread count; None or -1 for all cores.
    """

    _regressor_name = "grnn"

    def __init__(self, spread: float = 0.05, *, device: str = "auto", n_jobs: int | None = None) -> None:
        self.spread = spread
        self.device = device
        self.n_jobs = n_jobs


class BPNNRegressor(_Regressor):
    """A network of one hidden tanh layer, trained by Levenberg-Marquardt.

    Parameters
    ----------
    hidden : the number of hidden neurons.
    epochs : the maximum number of iterations.
    patience : stop after this many iterations without improvement on a 15 % validation split; 0 trains on all rows.
    random_state : seeds the initial weights and the validation split.
    device, n_jobs : as for `GRNNRegressor`.
    """

    _regressor_name = "bpnn"

    def __init__(
        self,
        hidden: int = 32,
        *,
        epochs: int = 2000,
        patience: int = 6,
        random_state: Seed = 0,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.patience = patience
        self.random_state = random_state
        self.device = device
        self.n_jobs = n_jobs


class ForestRegressor(_Regressor):
    """A random forest.

    Parameters
    ----------
    trees : the number of trees.
    mtry : the number of candidate features per split; None for a third of them, rounded up.
    min_leaf : the minimum number of distinct rows in a leaf.
    random_state : seeds the sampling of rows and features.
    device, n_jobs : as for `GRNNRegressor`.
    """

    _regressor_name = "rf"

    def __init__(
        self,
        trees: int = 70,
        *,
        mtry: int | None = None,
        min_leaf: int = 5,
        random_state: Seed = 0,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.mtry = mtry
        self.min_leaf = min_leaf
        self.random_state = random_state
        self.device = device
        self.n_jobs = n_jobs
