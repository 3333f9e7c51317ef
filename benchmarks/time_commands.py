#!/usr/bin/env python3
"""Times commands end to end on generated tables of many shapes."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit

import h5py
import numpy as np
import pandas as pd
from harness import PWV_FEATURES, Array, TropofitRunner, make_parser, measure_seconds
from peer_implementations import TREE_COUNT, make_sklearn_forest

GRANULE_ROW_COUNT = 2_700_000
PAIR_ROW_COUNT = 203_820
TRAINING_OPTIONS: dict[str, tuple[object, ...]] = {
    "mlr": (),
    "grnn": (),
    "bpnn": ("--epochs", 3),
    "rf": ("--trees", TREE_COUNT),
}


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Returns the minimum duration of `function`, repeated up to 20 times or for 2 seconds in total."""
    times = [measure_seconds(function)[0]]
    while sum(times) < 2 and len(times) < 20:
        times.append(measure_seconds(function)[0])
    return min(times)


def print_timing(name: str, seconds: float, peer: str = "", peer_seconds: float = 0) -> None:
    comparison = f"   {peer}: {peer_seconds:.3f} s, {peer_seconds / seconds:.1f}x" if peer else ""
    print(f"{name:52} {seconds:8.3f} s{comparison}", flush=True)


def read_columns(table: Path, names: tuple[str, ...]) -> list[Array]:
    with h5py.File(table) as file:
        return [file[name][:] for name in names]


class CommandBenchmarks:
    """Each value NAME of --parts runs the method `time_NAME`."""

    def __init__(self, runner: TropofitRunner) -> None:
        self.runner = runner

    def simulate_table(self, row_count: int, extension: str = "h5", recipe: str = "pwv") -> Path:
        return self.runner.write_output(
            f"{recipe}{row_count}.{extension}", "simulate", "--recipe", recipe, "--rows", row_count
        )

    def time_command(self, output: str, *arguments: object) -> float:
        check_options = ("--no-checks",) if arguments[0] == "sweep" else ()
        return measure_min_seconds(
            lambda: self.runner.write_output(output, *arguments, *check_options, "--device", self.runner.device)
        )

    def time_sweeps(self, name: str, table: Path, *arguments: object) -> None:
        for model, grid in (("grnn", ()), ("bpnn", ("--hidden", "8,32")), ("rf", ())):
            print_timing(
                f"sweep {model}, {name}",
                self.time_command("sweep", "sweep", table, *arguments, "--models", model, *grid),
            )

    def time_sizes(self) -> None:
        for row_count in (500, 30_000):
            self.time_sweeps(f"{row_count} rows", self.simulate_table(row_count), "--recipe", "pwv")

    def time_shapes(self) -> None:
        generator, row_count = np.random.default_rng(0), 30_000
        x = generator.normal(size=(20, row_count))
        table = self.runner.directory / "shapes.h5"
        with h5py.File(table, "w") as file:
            file.update({f"x{index}": column for index, column in enumerate(x)})
            file["y"] = np.sin(2 * x[0]) + x[1] * x[2] / 2 + generator.normal(size=row_count) / 4
            file.update({f"g{group_count}": np.arange(row_count) % group_count for group_count in (12, 1000)})

        def make_column_options(feature_count: int) -> tuple[str, ...]:
            return "--target", "y", "--features", ",".join(f"x{index}" for index in range(feature_count))

        for feature_count in (1, 5, 20):
            self.time_sweeps(f"{row_count} rows, {feature_count} features", table, *make_column_options(feature_count))
        for group_count in (12, 1000):
            self.time_sweeps(
                f"{row_count} rows, {group_count} groups",
                table,
                *make_column_options(5),
                "--group-by",
                f"g{group_count}",
            )

    def time_reading(self) -> None:
        names = (*PWV_FEATURES, "gnss_pwv", "time")

        def measure_read_seconds(table: Path) -> float:
            command = ("sweep", table, "--recipe", "pwv", "--models", "mlr", "--folds", 2, "--device", "cpu")
            records = (self.runner.write_output("sweep", *command) / "run.json" for _ in range(3))
            return float(min(json.loads(record.read_text())["seconds"]["read"] for record in records))

        hdf5_table, csv_table = self.simulate_table(4_000_000), self.simulate_table(4_000_000, "csv")
        h5py_seconds = measure_min_seconds(
            lambda: [column.astype(np.float64, copy=False) for column in read_columns(hdf5_table, names)]
        )
        print_timing("read 4 million rows, HDF5", measure_read_seconds(hdf5_table), "h5py", h5py_seconds)
        print_timing(
            "read 4 million rows, CSV",
            measure_read_seconds(csv_table),
            "pandas",
            measure_min_seconds(lambda: pd.read_csv(csv_table, usecols=names)),
        )

    def time_predicting(self) -> None:
        print_timing("--help", measure_min_seconds(lambda: self.runner.run("--help")))
        pairs, small_table, granule = (
            self.simulate_table(row_count) for row_count in (PAIR_ROW_COUNT, 10, GRANULE_ROW_COUNT)
        )
        for name in ("mlr", "bpnn", "grnn", "rf"):
            settings = ("--model", name, *TRAINING_OPTIONS[name], "--device", self.runner.device)
            model = self.runner.write_output("model.h5", "train", pairs, "--recipe", "pwv", *settings)
            print_timing(f"predict {name}, 10 rows", self.time_command("out.h5", "predict", model, small_table))
            seconds = self.time_command("out.h5", "predict", model, granule)
            if name != "rf":
                print_timing(f"predict {name}, {GRANULE_ROW_COUNT} rows", seconds)
        *x, y = read_columns(pairs, (*PWV_FEATURES, "gnss_pwv"))
        forest = make_sklearn_forest().fit(np.column_stack(x), y)
        queries = np.column_stack(read_columns(granule, PWV_FEATURES)).astype(np.float32)
        print_timing(
            f"predict rf, {GRANULE_ROW_COUNT} rows",
            seconds,
            "scikit-learn, in memory",
            measure_min_seconds(lambda: forest.predict(queries)),
        )

    def time_granules(self) -> None:
        directory = self.runner.directory
        subprocess.run([Path(self.runner.program).with_name("write_granules"), directory, "1"], check=True)
        granule, geolocation = directory / "mod05", directory / "mod03"
        pairs_command = ("pairs", "pwv", "--gnss", directory / "gnss.csv", "--modis", granule)
        for name, extra_arguments in (
            ("tie points", ()),
            ("MOD03", (geolocation,)),
            ("cap harmonics", ("--interpolate", "sch")),
        ):
            print_timing(
                f"pairs pwv, {name}",
                measure_min_seconds(partial(self.runner.write_output, "pairs.h5", *pairs_command, *extra_arguments)),
            )
        train_command = (
            "train",
            self.simulate_table(PAIR_ROW_COUNT),
            "--recipe",
            "pwv",
            "--model",
            "rf",
            "--trees",
            TREE_COUNT,
        )
        calibrate_command = ("calibrate", self.runner.write_output("model.h5", *train_command), granule, geolocation)
        for kind in ("nearest", "sch"):
            print_timing(
                f"calibrate rf, {kind}", self.time_command("map.nc", *calibrate_command, "--interpolate", kind)
            )

    def time_large(self) -> None:
        sweep_command = ("sweep", self.simulate_table(4_000_000, recipe="zwd"), "--recipe", "zwd")
        for model, *grid in (("mlr",), ("bpnn", "--hidden", 8), ("rf", "--trees", 10)):
            print_timing(
                f"sweep {model}, 4 million rows", self.time_command("sweep", *sweep_command, "--models", model, *grid)
            )

    def time_exporting(self) -> None:
        pairs = self.simulate_table(PAIR_ROW_COUNT)
        for name in ("bpnn", "grnn", "rf"):
            settings = ("--recipe", "pwv", "--outliers", 0, "--model", name, *TRAINING_OPTIONS[name])
            model = self.runner.write_output("model.h5", "train", pairs, *settings)
            for file in ("model.onnx", "model.c"):
                seconds, path = measure_seconds(partial(self.runner.write_output, file, "export", model))
                print_timing(f"export {name} as {file}, {path.stat().st_size / 1e6:.2f} MB", seconds)
            compile_command = ("cc", "-std=c99", "-O2", "-c", path, "-o", path.with_suffix(".o"))
            print_timing(f"compile {name}", measure_seconds(partial(subprocess.run, compile_command, check=True))[0])

    def time_python(self) -> None:
        import tropofit

        for row_count in (2000, 50_000):
            table, device = self.simulate_table(row_count), self.runner.device
            directory = self.runner.directory / "sweep"
            sweep = partial(
                tropofit.sweep,
                recipe="pwv",
                hidden="8,32",
                device=device,
                output=directory,
                overwrite=True,
                no_checks=True,
            )
            command_seconds = self.time_command("sweep", "sweep", table, "--recipe", "pwv", "--hidden", "8,32")
            print_timing(
                f"Python sweep, {row_count} rows",
                measure_min_seconds(partial(sweep, table)),
                "command line",
                command_seconds,
            )
        row = np.column_stack(read_columns(table, PWV_FEATURES))[:1].astype(np.float64)
        for name in ("mlr", "bpnn", "rf", "grnn"):
            model = tropofit.load(directory / "models" / f"{name}.h5")
            for kind, query in (("array", row), ("DataFrame", pd.DataFrame(row, columns=PWV_FEATURES))):
                seconds = measure_min_seconds(partial(timeit, partial(model.predict, query), number=1000))
                print_timing(f"Python predict {name}, 1,000 one-row {kind}s", seconds)

    def time_growth(self) -> None:
        for model_options in (("grnn", "--spread", 0.05), ("bpnn", "--hidden", 40), ("rf", "--trees", 25)):
            small_timing, large_timing = (
                self.runner.run_bench(self.simulate_table(row_count), "--models", *model_options)
                for row_count in (PAIR_ROW_COUNT, 10 * PAIR_ROW_COUNT)
            )
            ratios = ", ".join(
                f"{key} {large_timing[key] / small_timing[key]:.1f}x" for key in ("seconds", "peak_bytes")
            )
            print_timing(f"{model_options[0]} at 10x the rows: {ratios}", large_timing["seconds"])

    def time_recipes(self) -> None:
        pwv_command = ("sweep", self.simulate_table(PAIR_ROW_COUNT), "--recipe", "pwv", "--outliers", 0)
        print_timing("the pwv recipe", self.time_command("sweep", *pwv_command))
        print_timing("the pwv recipe by month", self.time_command("sweep", *pwv_command, "--group-by", "month"))
        print_timing("--models best", self.time_command("sweep", *pwv_command, "--models", "best"))
        zwd = self.simulate_table(4_000_000, recipe="zwd")
        print_timing("the zwd recipe, 4 million rows", self.time_command("sweep", "sweep", zwd, "--recipe", "zwd"))


def main() -> None:
    parts = (
        "sizes",
        "shapes",
        "reading",
        "predicting",
        "granules",
        "exporting",
        "python",
        "large",
        "growth",
        "recipes",
    )
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:5], help="the last three are slow on a CPU")
    arguments = parser.parse_args()
    benchmarks = CommandBenchmarks(TropofitRunner(arguments))
    for part in arguments.parts:
        getattr(benchmarks, f"time_{part}")()


if __name__ == "__main__":
    main()
