#!/usr/bin/env python3
"""Times tropofit and its peers on one table, with the same folds and settings.

A peer runs the first fold, and its time is multiplied by ten. Both RMS values are measured on that fold.
"""

from pathlib import Path
from typing import Any

import numpy as np
import peer_implementations
from harness import PWV_FEATURES, Array, Fold, SweepRows, TropofitRunner, compute_rms, make_parser

FOLD_COUNT = 10
WORKLOADS = ("grnn", "forest", "extra", "boosted", "lm40", "lm256")


def compute_best_rms(predictions: Array, fold: Fold) -> float:
    """Returns the minimum test RMS over the grid points, ignoring points at which a peer returns NaN."""
    return float(np.nanmin([compute_rms(point - fold.test_y) for point in predictions]))


def print_comparison(
    workload: str, peer: str, seconds: float, peer_rms: float, tropofit_seconds: float, tropofit_rms: float
) -> None:
    times = f"{seconds:10.3f} {tropofit_seconds:10.4f} {seconds / tropofit_seconds:7.1f}"
    print(f"{workload:34} {peer:14} {times} {peer_rms:9.4f} {tropofit_rms:9.4f}", flush=True)


def compare_workload(
    workload: str, timing: dict[str, Any], peers: dict[str, peer_implementations.Peer], fold: Fold, device: str
) -> None:
    for name, peer in peers.items():
        try:
            seconds, predictions = peer(fold, device)
        except ImportError as error:
            print(f"{workload:34} {name:14} not run: {error}", flush=True)
            continue
        print_comparison(
            workload,
            name,
            FOLD_COUNT * seconds,
            compute_best_rms(predictions, fold),
            timing["seconds"],
            timing["fold_rms"][0],
        )


def compare_marquardt(runner: TropofitRunner, table: Path, fold: Fold, hidden_count: int) -> None:
    """Reports the time that tropofit needs to reach the peer's final test RMS."""
    seconds, predictions = peer_implementations.run_torch_marquardt(fold, runner.device, hidden_count)
    target_rms = compute_best_rms(predictions, fold)
    # A GPU steps all folds as one batch, so its time is divided by the fold count. CPU folds are independent.
    timed_fold_count = FOLD_COUNT if runner.device == "cuda" else 1
    for epoch_count in (25, 50, 75, 100, 150, 200, 300, 450, 700, 1000):
        timing = runner.run_bench(
            table,
            "--models",
            "bpnn",
            "--hidden",
            hidden_count,
            "--epochs",
            epoch_count,
            "--timed-folds",
            timed_fold_count,
        )
        if timing["fold_rms"][0] <= target_rms:
            break
    workload = f"LM {hidden_count}, a fold, {epoch_count} iterations" + (
        "" if timing["fold_rms"][0] <= target_rms else ": NOT REACHED"
    )
    print_comparison(
        workload, "PyTorch", seconds, target_rms, timing["seconds"] / timed_fold_count, timing["fold_rms"][0]
    )


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("table", type=Path, help="HDF5, with the columns of the pwv recipe")
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to skip")
    arguments = parser.parse_args()
    runner, table = TropofitRunner(arguments), arguments.table
    sweep_directory = runner.write_output(
        "folds", "sweep", table, "--recipe", "pwv", "--outliers", 0, "--models", "mlr"
    )
    fold = SweepRows.from_sweep(table, PWV_FEATURES, "gnss_pwv", sweep_directory).get_fold(0)

    def select_peers(peers: dict[str, peer_implementations.Peer]) -> dict[str, peer_implementations.Peer]:
        return {name: peer for name, peer in peers.items() if name not in arguments.skip}

    print(f"{'workload':34} {'peer':14} {'peer, s':>10} {'ours, s':>10} {'ratio':>7} {'peer RMS':>9} {'our RMS':>9}")
    for workload in arguments.work:
        if workload == "grnn":
            timing = runner.run_bench(table, "--models", "grnn")
            compare_workload(
                "GRNN, 20 spreads, tenfold",
                timing,
                select_peers(peer_implementations.GRNN_PEERS),
                fold,
                arguments.device,
            )
        elif workload == "forest":
            timing = runner.run_bench(table, "--models", "rf")
            compare_workload(
                "forest, 105 trees, tenfold",
                timing,
                select_peers(peer_implementations.FOREST_PEERS),
                fold,
                arguments.device,
            )
        elif workload == "extra":
            timing = runner.run_bench(table, "--models", "et")
            compare_workload(
                "extra trees, 105, tenfold",
                timing,
                {"scikit-learn": peer_implementations.run_sklearn_extra_trees},
                fold,
                arguments.device,
            )
        elif workload == "boosted":
            timing = runner.run_bench(
                table,
                "--models",
                "gbt",
                "--rounds",
                peer_implementations.ROUND_COUNT,
                "--depth",
                peer_implementations.DEPTH,
            )
            compare_workload(
                "boosted trees, 500, tenfold",
                timing,
                {"XGBoost": peer_implementations.run_xgboost_boosting},
                fold,
                arguments.device,
            )
        else:
            compare_marquardt(runner, table, fold, int(workload.removeprefix("lm")))


if __name__ == "__main__":
    main()
