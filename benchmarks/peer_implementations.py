"""Optimised peer implementations: one forest for all tree counts, one kernel for all spreads, untimed compilation.

A peer takes a fold and a device, and returns (seconds, predictions[grid point][test row]). A peer raises
ImportError if it is not installed or does not run on that device.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Fold, measure_seconds

Peer = Callable[[Fold, str], tuple[float, Array]]

SPREADS = np.arange(1, 21) / 100
TREE_COUNT, MTRY, MIN_LEAF = 105, 2, 5
ROUND_COUNT, DEPTH = 500, 8
LM_ITERATION_COUNT = 100


def run_torch_grnn(fold: Fold, device: str) -> tuple[float, Array]:
    import torch

    torch.set_flush_denormal(True)
    exponents = torch.tensor(-0.5 / SPREADS**2, dtype=torch.float32, device=device)

    def compute_kernel_means(columns: Any, targets: Any, queries: Any) -> Any:
        distances = sum((queries[:, index, None] - column) ** 2 for index, column in enumerate(columns))
        kernels = [torch.exp(distances * exponent) for exponent in exponents]
        return torch.stack([(kernel * targets).sum(1) / kernel.sum(1) for kernel in kernels])

    compiled = torch.compile(compute_kernel_means, dynamic=False)
    block_size = 2048 if device == "cuda" else 16

    def predict(queries: Array) -> Array:
        # Pad to full blocks, so that one compiled shape suffices.
        padded = np.resize(queries, (-(-len(queries) // block_size) * block_size, queries.shape[1]))
        columns, targets, rows = (torch.tensor(array.copy(), device=device) for array in (fold.x.T, fold.y, padded))
        means: Array = (
            torch.cat([compiled(columns, targets, array) for array in rows.split(block_size)], 1).cpu().numpy()
        )
        return means[:, : len(queries)]

    predict(fold.test_x[: 2 * block_size])
    return measure_seconds(lambda: predict(fold.test_x))


def run_keops_grnn(fold: Fold, device: str) -> tuple[float, Array]:
    from pykeops.numpy import LazyTensor

    def predict(queries: Array, backend: str) -> Array:
        distances = LazyTensor(queries[:, None]).sqdist(LazyTensor(fold.x[None]))
        kernels = (distances * LazyTensor((-0.5 / SPREADS**2).astype(np.float32))).exp()
        sums = (kernels * LazyTensor(fold.y[None, :, None])).concat(kernels).sum(1, backend=backend)
        weighted, weights = np.split(sums.T, 2)
        with np.errstate(invalid="ignore"):
            return np.asarray(weighted / weights)

    def time_backend(backend: str) -> tuple[float, Array]:
        predict(fold.test_x[:100], backend)
        return measure_seconds(lambda: predict(fold.test_x, backend))

    return time_backend("GPU_1D" if device == "cuda" else "CPU")


def make_sklearn_forest(tree_count: int = TREE_COUNT, mtry: int = MTRY, seed: int = 0) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(tree_count, max_features=mtry, min_samples_leaf=MIN_LEAF, n_jobs=-1, random_state=seed)


def run_sklearn_forest(fold: Fold, device: str) -> tuple[float, Array]:
    forest = make_sklearn_forest()
    return measure_seconds(lambda: forest.fit(fold.x, fold.y).predict(fold.test_x)[None])


def run_cuml_forest(fold: Fold, device: str) -> tuple[float, Array]:
    if device != "cuda":
        raise ImportError("cuML requires --device cuda")
    from cuml.ensemble import RandomForestRegressor

    def predict(tree_count: int) -> Array:
        forest = RandomForestRegressor(
            n_estimators=tree_count, max_features=MTRY, min_samples_leaf=MIN_LEAF, max_depth=40
        )
        return np.asarray(forest.fit(fold.x, fold.y).predict(fold.test_x))[None]

    predict(1)
    return measure_seconds(lambda: predict(TREE_COUNT))


def run_xgboost_forest(fold: Fold, device: str) -> tuple[float, Array]:
    import xgboost as xgb

    def predict(tree_count: int) -> Array:
        settings = {
            "device": device,
            "num_parallel_tree": tree_count,
            "learning_rate": 1,
            "reg_lambda": 0,
            "max_depth": 0,
            "subsample": 1 - 1 / np.e,
            "colsample_bynode": MTRY / fold.x.shape[1],
            "min_child_weight": MIN_LEAF,
        }
        booster = xgb.train(settings, xgb.QuantileDMatrix(fold.x, fold.y), num_boost_round=1)
        return np.asarray(booster.predict(xgb.DMatrix(fold.test_x)))[None]

    predict(1)
    return measure_seconds(lambda: predict(TREE_COUNT))


def run_sklearn_extra_trees(fold: Fold, device: str) -> tuple[float, Array]:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(TREE_COUNT, min_samples_leaf=MIN_LEAF, n_jobs=-1, random_state=0)
    return measure_seconds(lambda: forest.fit(fold.x, fold.y).predict(fold.test_x)[None])


def run_xgboost_boosting(fold: Fold, device: str) -> tuple[float, Array]:
    import xgboost as xgb

    def predict(round_count: int) -> Array:
        settings = {
            "device": device,
            "eta": 0.1,
            "max_depth": DEPTH,
            "min_child_weight": MIN_LEAF,
            "subsample": 1 - 1 / np.e,
        }
        booster = xgb.train(settings, xgb.QuantileDMatrix(fold.x, fold.y), num_boost_round=round_count)
        return np.asarray(booster.predict(xgb.DMatrix(fold.test_x)))[None]

    predict(1)
    return measure_seconds(lambda: predict(ROUND_COUNT))


def run_ranger_forest(fold: Fold, device: str) -> tuple[float, Array]:
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(ranger)"], capture_output=True).returncode
    ):
        raise ImportError("Rscript or its package ranger is not installed")
    thread_count = len(os.sched_getaffinity(0))
    script = f"""
        library(ranger); train <- read.table("train"); test <- read.table("test")
        seconds <- system.time({{
            forest <- ranger(x = train[-1], y = train[[1]], num.trees = {TREE_COUNT}, mtry = {MTRY},
                             min.bucket = {MIN_LEAF}, oob.error = FALSE, verbose = FALSE,
                             num.threads = {thread_count}, seed = 1)
            predictions <- predict(forest, test[-1], num.threads = {thread_count})$predictions
        }})[["elapsed"]]
        cat(seconds, predictions)"""
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(Path(directory, "train"), np.column_stack([fold.y, fold.x]))
        np.savetxt(Path(directory, "test"), np.column_stack([fold.test_y, fold.test_x]))
        output = subprocess.run(
            ["Rscript", "-"], input=script, cwd=directory, capture_output=True, text=True, check=True
        )
    numbers = np.array(output.stdout.split(), dtype=float)
    return numbers[0], numbers[None, 1:]


def run_torch_marquardt(fold: Fold, device: str, hidden_count: int) -> tuple[float, Array]:
    """Runs Levenberg-Marquardt in float32, with an analytic Jacobian, one matrix product and Cholesky."""
    import torch

    target_centre, target_half_range = (fold.y.max() + fold.y.min()) / 2, np.ptp(fold.y) / 2
    x, test_x = (
        torch.tensor(np.pad(array, ((0, 0), (0, 1)), constant_values=1), device=device)
        for array in (fold.x, fold.test_x)
    )
    y = torch.tensor((fold.y - target_centre) / target_half_range, device=device)
    feature_count = fold.x.shape[1]

    # Nguyen-Widrow initialisation.
    generator = np.random.default_rng(0)
    directions = generator.uniform(-1, 1, (hidden_count, feature_count))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    hidden_weights = np.column_stack([directions, np.linspace(-1, 1, hidden_count) * np.sign(directions[:, 0])])
    output_weights = generator.uniform(-0.5, 0.5, hidden_count + 1) / np.sqrt(hidden_count)
    initial_weights = torch.tensor(
        np.append(0.7 * hidden_count ** (1 / feature_count) * hidden_weights, output_weights),
        dtype=torch.float32,
        device=device,
    )
    hidden_weight_count = hidden_weights.size

    def compute_forward_pass(weights: Any, rows: Any) -> tuple[Any, Any]:
        activations = torch.tanh(rows @ weights[:hidden_weight_count].view(hidden_count, -1).T)
        return activations, activations @ weights[hidden_weight_count:-1] + weights[-1]

    def fit(iteration_count: int) -> Array:
        weights, damping, identity = initial_weights, 1e-3, torch.eye(len(initial_weights), device=device)
        activations, outputs = compute_forward_pass(weights, x)
        for _ in range(iteration_count):
            slopes = (1 - activations.square()) * weights[hidden_weight_count:-1]
            jacobian = torch.cat([(slopes[:, :, None] * x[:, None]).flatten(1), activations, x[:, -1:]], 1)
            gram, negative_gradient, loss = (
                jacobian.T @ jacobian,
                jacobian.T @ (y - outputs),
                (y - outputs).square().sum(),
            )
            while damping < 1e10:
                factor, factorization_status = torch.linalg.cholesky_ex(gram + damping * identity)
                if not factorization_status:
                    trial = weights + torch.cholesky_solve(negative_gradient[:, None], factor)[:, 0]
                    trial_activations, trial_outputs = compute_forward_pass(trial, x)
                    if (y - trial_outputs).square().sum() < loss:
                        weights, activations, outputs, damping = trial, trial_activations, trial_outputs, damping / 10
                        break
                damping *= 10
        return np.asarray(
            target_centre + target_half_range * compute_forward_pass(weights, test_x)[1].cpu().numpy()[None]
        )

    fit(1)
    return measure_seconds(lambda: fit(LM_ITERATION_COUNT))


GRNN_PEERS: dict[str, Peer] = {"torch.compile": run_torch_grnn, "KeOps": run_keops_grnn}
FOREST_PEERS: dict[str, Peer] = {
    "scikit-learn": run_sklearn_forest,
    "XGBoost": run_xgboost_forest,
    "ranger": run_ranger_forest,
    "cuML": run_cuml_forest,
}
