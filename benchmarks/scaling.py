#!/usr/bin/env python3
"""Times a sweep on one and on two single-threaded ranks, and projects it onto more GPUs from work unit durations."""

import heapq
import json
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import TropofitRunner, make_parser, measure_seconds


def get_gpu_unit_seconds(run_record: dict[str, Any]) -> list[float]:
    """Returns the seconds per work unit. A GPU trains all folds of a network as one unit, so CPU folds are summed."""
    units = {name: model["unit_seconds"] for name, model in run_record["models"].items()}
    if run_record["device"]["name"] == "cpu" and "bpnn" in units:
        units["bpnn"] = np.reshape(units["bpnn"], (len(run_record["options"]["hidden"]), -1)).sum(axis=1).tolist()
    return [seconds for model in units.values() for seconds in model]


def compute_makespan(worker_count: int, units: list[float]) -> float:
    """Returns the makespan when each unit, longest first, is scheduled on the earliest available worker."""
    finish_times = [0.0] * worker_count
    for seconds in sorted(units, reverse=True):
        heapq.heapreplace(finish_times, finish_times[0] + seconds)
    return max(finish_times)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("table", type=Path, help="options for the sweep may follow")
    arguments, options = parser.parse_known_args()
    runner = TropofitRunner(arguments)
    sweep_command = [
        runner.program,
        "sweep",
        arguments.table,
        *options,
        "--no-checks",
        "--device",
        runner.device,
        "--threads",
        "1",
    ]
    for rank_count in ("1", "2"):
        command = ["mpirun", "-n", rank_count, *sweep_command, "-o", runner.directory / rank_count]
        seconds, _ = measure_seconds(partial(subprocess.run, command, check=True, capture_output=True))
        print(f"{rank_count} rank(s): {seconds:.1f} s")
    run_record = json.loads((runner.directory / "1" / "run.json").read_text())
    units = get_gpu_unit_seconds(run_record)
    print(f"{len(units)} units of a GPU; the longest is {max(units) / sum(units):.0%} of the work")
    for gpu_count in (8, 64):
        speedup = sum(units) / compute_makespan(gpu_count, units)
        print(f"projected for {gpu_count} GPUs: the fitting is {speedup:.1f}x as fast as on one")


if __name__ == "__main__":
    main()
