#!/usr/bin/env python3
"""Compares --models best with the studies' models and a tuned XGBoost on the real tables, and tests its intervals."""

import itertools
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from harness import Array, SweepRows, TropofitRunner, compute_rms, make_parser
from real_tables import RealTable, read_tables

FOLD_KINDS = ("random", "station", "day")


def compute_block_indices(frame: pd.DataFrame, fold_by: str) -> Array:
    """Returns each row's block index. A block is a row, a station or a day, depending on `fold_by`."""
    keys = {"random": frame.index, "station": frame.station, "day": frame.time // 86400}[fold_by]
    return pd.factorize(np.asarray(keys))[0]


def compute_tuned_xgboost_rms(rows: SweepRows, baseline: Array, block_indices: Array) -> float:
    """Returns XGBoost's RMS. Each fold tunes depth, leaf size, rounds and residual fitting on 20 % of its blocks."""
    import xgboost

    generator = np.random.default_rng(0)
    errors = []
    for fold in np.unique(rows.folds):
        is_test = rows.folds == fold
        training_blocks = np.unique(block_indices[~is_test])
        is_validation = np.isin(
            block_indices, generator.choice(training_blocks, max(1, len(training_blocks) // 5), replace=False)
        )
        trials = []
        for depth, min_leaf, offset in ((3, 20, baseline), (6, 5, baseline), (10, 5, baseline), (6, 5, 0 * baseline)):
            y = rows.y - offset
            settings = {"max_depth": depth, "min_child_weight": min_leaf, "eta": 0.1, "subsample": 0.8, "max_bin": 512}
            training_matrix, validation_matrix = (
                xgboost.DMatrix(rows.x[mask], y[mask]) for mask in (~is_test & ~is_validation, is_validation)
            )
            trial = xgboost.train(
                settings,
                training_matrix,
                1000,
                evals=[(validation_matrix, "")],
                early_stopping_rounds=30,
                verbose_eval=False,
            )
            trials.append((trial.best_score, trial.best_iteration + 1, settings, y))
        _, round_count, settings, y = min(trials, key=lambda trial: trial[0])
        model = xgboost.train(settings, xgboost.DMatrix(rows.x[~is_test], y[~is_test]), round_count)
        errors.append(model.predict(xgboost.DMatrix(rows.x[is_test])) - y[is_test])
    return compute_rms(np.concatenate(errors))


def compare_models(runner: TropofitRunner, table: RealTable, fold_by: str, fold_count: int) -> dict[str, float]:
    path = table.write(runner.directory / "table.h5")
    options = ["--models", "grnn,bpnn,rf,mlr,best", "--hidden", "2,4,8,16,32,64", "--folds", fold_count, "--no-checks"]
    options += [] if fold_by == "random" else ["--fold-by", fold_by]
    sweep_directory = runner.write_output(
        "sweep", "sweep", path, *table.make_options(), *options, "--device", runner.device
    )
    scores = dict(
        pd.read_csv(sweep_directory / "scores.csv").query("selected == 1 and split == 'cv'")[["model", "rms"]].values
    )
    with h5py.File(sweep_directory / "predictions.h5") as file:
        used_rows = table.frame.iloc[file["row"][()]]
    rows = SweepRows.from_sweep(path, table.features, "target", sweep_directory)
    return scores | {
        "XGBoost": compute_tuned_xgboost_rms(
            rows, used_rows.baseline.to_numpy(), compute_block_indices(used_rows, fold_by)
        )
    }


def measure_coverage(
    runner: TropofitRunner, table: RealTable, fold_by: str, model: str, holdout_count: int
) -> dict[str, float]:
    """Returns the coverage in per cent of 90 % intervals on the first `holdout_count` of five folds, each held out."""
    frame = table.frame
    block_indices = compute_block_indices(frame, fold_by)
    fold_indices = np.random.default_rng(0).permutation(block_indices.max() + 1)[block_indices] % 5
    coverage_by_row = pd.Series(np.nan, frame.index)
    for fold in range(holdout_count):
        training_path = table.write(runner.directory / "training.h5", fold_indices != fold)
        sweep_directory = runner.write_output(
            "sweep", "sweep", training_path, *table.make_options(), "--models", model, "--residual"
        )
        query_path = table.write(runner.directory / "queries.h5", fold_indices == fold)
        predictions_path = runner.write_output(
            "out.csv", "predict", sweep_directory / f"models/{model}.h5", query_path, "--interval", 0.9
        )
        predicted = pd.read_csv(predictions_path)
        # An extrapolated row has no bounds, and counts neither as covered nor as missed.
        is_covered = predicted.target.between(predicted.lower, predicted.upper).astype(float)
        coverage_by_row[fold_indices == fold] = is_covered.where(predicted.lower.notna()).to_numpy()
    coverage_by_tercile = coverage_by_row.groupby(pd.qcut(frame.target, 3, labels=False)).mean()
    return {
        "all": 100 * coverage_by_row.mean(),
        "driest": 100 * coverage_by_tercile[0],
        "wettest": 100 * coverage_by_tercile[2],
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("directory", type=Path, help="contains the AERONET, GMAO and Terra tables; see data/README.md")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--intervals", metavar="MODEL", help="measure the coverage of this model's 90 %% intervals")
    parser.add_argument(
        "--parts", type=int, default=5, help="the number of folds, of five, to hold out for --intervals"
    )
    arguments = parser.parse_args()
    runner = TropofitRunner(arguments)
    for table, fold_by in itertools.product(read_tables(arguments.directory), FOLD_KINDS):
        if arguments.intervals:
            scores = measure_coverage(runner, table, fold_by, arguments.intervals, arguments.parts)
        else:
            scores = compare_models(runner, table, fold_by, arguments.folds)
        print(
            f"{table.name:8} {fold_by:8}",
            *(f"{name} {value:.4g}" for name, value in scores.items()),
            sep="  ",
            flush=True,
        )


if __name__ == "__main__":
    main()
