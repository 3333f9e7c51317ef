"""Shared benchmark helpers: run tropofit, measure time, and load a table with the folds of a sweep."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Result = TypeVar("Result")

PWV_FEATURES = ("lat", "lon", "height", "doy", "modis_pwv")


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    program = Path(__file__).parent.parent / "build" / "bin" / "tropofit"
    parser.add_argument("--program", default=str(program), help="the path of the tropofit executable")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    return parser


def measure_seconds(function: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def compute_rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=np.float64))))


class TropofitRunner:
    """Runs the program, with a temporary directory for its outputs."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.program: str = arguments.program
        self.device: str = arguments.device
        self._temporary_directory = tempfile.TemporaryDirectory()
        self.directory = Path(self._temporary_directory.name)

    def run(self, *arguments: object) -> None:
        process = subprocess.run([self.program, *map(str, arguments)], capture_output=True, text=True)
        if process.returncode != 0:
            raise SystemExit(process.stderr)

    def write_output(self, name: str, *arguments: object) -> Path:
        """Runs a command that takes -o, and returns the output path."""
        self.run(*arguments, "-o", self.directory / name, "--overwrite")
        return self.directory / name

    def run_bench(self, table: Path, *arguments: object) -> dict[str, Any]:
        json_path = self.directory / "bench.json"
        self.run("bench", table, *arguments, "--device", self.device, "--json", json_path, "--overwrite")
        timing: dict[str, Any] = json.loads(json_path.read_text())["timings"][0]
        return timing


@dataclass
class Fold:
    x: Array
    y: Array
    test_x: Array
    test_y: Array


@dataclass
class SweepRows:
    """The rows that a sweep used, with their fold indices. Features are scaled to [-1, 1]."""

    x: Array
    y: Array
    folds: Array

    @staticmethod
    def from_sweep(table: Path, features: Sequence[str], target: str, sweep_directory: Path) -> "SweepRows":
        with h5py.File(sweep_directory / "predictions.h5") as file:
            rows, folds = file["row"][:], file["fold"][:]
        with h5py.File(table) as file:
            x = np.column_stack([file[name][:][rows] for name in features]).astype(np.float64)
            y = file[target][:][rows]
        x = 2 * (x - x.min(0)) / np.ptp(x, axis=0) - 1
        return SweepRows(x.astype(np.float32), y.astype(np.float32), folds)

    def get_fold(self, fold_index: int) -> Fold:
        is_test = self.folds == fold_index
        return Fold(self.x[~is_test], self.y[~is_test], self.x[is_test], self.y[is_test])
