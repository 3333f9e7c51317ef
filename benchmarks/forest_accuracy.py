#!/usr/bin/env python3
"""Compares the forest's cross-validated RMS with scikit-learn's on three real tables, with the same folds and settings.

Exits with status 1 if tropofit's RMS is more than 1 % higher on any table.
"""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SweepRows, TropofitRunner, compute_rms, make_parser
from peer_implementations import TREE_COUNT, make_sklearn_forest
from real_tables import RealTable, read_tables


def compare_forests(runner: TropofitRunner, real_table: RealTable, seed_count: int) -> tuple[int, float, float]:
    """Returns the row count, tropofit's RMS and scikit-learn's RMS, both averaged over `seed_count` seeds."""
    table, features = real_table.write(runner.directory / "table.h5"), real_table.features
    tropofit_rms, sklearn_rms = [], []
    for seed in range(seed_count):
        settings = ("--models", "rf", "--trees", TREE_COUNT, "--seed", seed, "--device", runner.device)
        sweep_directory = runner.write_output(
            "sweep", "sweep", table, *real_table.make_options(), *settings, "--no-checks"
        )
        tropofit_rms.append(
            pd.read_csv(sweep_directory / "scores.csv").query("model == 'rf' and split == 'cv'")["rms"].item()
        )
        rows = SweepRows.from_sweep(table, features, "target", sweep_directory)
        forest = make_sklearn_forest(mtry=math.ceil(len(features) / 3), seed=seed)
        folds = map(rows.get_fold, range(10))
        sklearn_rms.append(
            compute_rms(
                np.concatenate([forest.fit(fold.x, fold.y).predict(fold.test_x) - fold.test_y for fold in folds])
            )
        )
    return len(rows.y), float(np.mean(tropofit_rms)), float(np.mean(sklearn_rms))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("directory", type=Path, help="contains the AERONET, GMAO and Terra tables; see data/README.md")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    runner = TropofitRunner(arguments)
    print(f"{'table':8} {'rows':>6} {'tropofit':>9} {'scikit-learn':>13} {'excess':>8}")
    max_excess = 0.0
    for table in read_tables(arguments.directory):
        row_count, tropofit_rms, sklearn_rms = compare_forests(runner, table, arguments.seeds)
        excess = tropofit_rms / sklearn_rms - 1
        max_excess = max(max_excess, excess)
        print(f"{table.name:8} {row_count:6} {tropofit_rms:9.4f} {sklearn_rms:13.4f} {excess:+8.2%}", flush=True)
    raise SystemExit(max_excess > 0.01)


if __name__ == "__main__":
    main()
