"""Commands stay within --memory."""

import re
import runpy
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import BUILD, ROOT, read_csv, run_cli, run_command

PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure_peak_megabytes(*arguments):
    text = run_command(sys.executable, "-S", "-c", PEAK_MEMORY_SCRIPT, BUILD / "bin/tropofit", *arguments)
    return int(re.search(r"^\d+$", text, re.MULTILINE)[0]) / 1024


@pytest.fixture(scope="module")
def model(tmp_path_factory, pairs_file):
    path = tmp_path_factory.mktemp("model") / "rf.h5"
    run_cli("train", pairs_file, "--recipe", "pwv", "--model", "rf", "--trees", 2, "--group-by", "month", "-o", path)
    return path


@pytest.mark.parametrize(("name", "row_count"), [("large.h5", 14_500_000), ("large.csv", 6_500_000)])
def test_predict_stays_within_a_tenth_of_the_table(tmp_path, model, name, row_count):
    run_cli("simulate", "--recipe", "pwv", "--rows", row_count, "-o", table := tmp_path / name)
    assert table.stat().st_size > 10 * 50 * 2**20
    assert measure_peak_megabytes("predict", model, table, "--memory", "50M", "-o", tmp_path / "out.h5") < 50
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["prediction"].shape == (row_count,)
        assert np.std(file["prediction"][-1000:] - file["gnss_pwv"][-1000:]) < np.std(file["gnss_pwv"][-1000:])
    for path in tmp_path.iterdir():
        path.unlink()


@pytest.mark.parametrize("name", ["table.h5", "table.csv.gz"])
def test_blockwise_results_match_in_memory_results(tmp_path, model, name):
    run_cli("simulate", "--recipe", "pwv", "--rows", 150_000, "-o", table := tmp_path / name)
    for output_directory, memory in ((tmp_path / "in_memory", "4G"), (tmp_path / "blockwise", "50M")):
        scoring_options = ["--outliers", 2, "--by", "month,station", "--from", "2019-03-01"]
        run_cli("evaluate", table, model, *scoring_options, "--memory", memory, "-o", output_directory)
        run_cli("predict", model, table, "--memory", memory, "-o", output_directory / "out.csv")
    in_memory, blockwise = tmp_path / "in_memory", tmp_path / "blockwise"
    assert (blockwise / "out.csv").read_bytes() == (in_memory / "out.csv").read_bytes()
    pd.testing.assert_frame_equal(read_csv(blockwise / "scores.csv"), read_csv(in_memory / "scores.csv"), rtol=1e-9)
    with h5py.File(in_memory / "predictions.h5") as expected, h5py.File(blockwise / "predictions.h5") as actual:
        assert all(np.array_equal(actual[column], expected[column]) for column in ("row", "rf"))


def test_a_model_of_many_groups_predicts_within_its_memory(tmp_path):
    x = np.random.default_rng(0).random(30_000)
    groups = np.arange(len(x)) // 6
    pd.DataFrame({"g": groups, "x": x, "y": groups * x}).to_csv(tmp_path / "table.csv", index=False)
    options = ["--features", "x", "--target", "y", "--models", "mlr", "--group-by", "g", "--folds", 2, "--no-checks"]
    run_cli("sweep", tmp_path / "table.csv", *options, "-o", tmp_path / "sweep")
    (tmp_path / "two.csv").write_text("g,x\n7,0.5\n4999,0.5\n")
    model = tmp_path / "sweep/models/mlr.h5"
    assert (
        measure_peak_megabytes("predict", model, tmp_path / "two.csv", "-o", tmp_path / "out.csv", "--memory", "64M")
        < 64
    )
    np.testing.assert_allclose(read_csv(tmp_path / "out.csv").prediction, [3.5, 2499.5])
    reader = runpy.run_path(ROOT / "examples" / "read_model.py")
    np.testing.assert_allclose(reader["predict"](model, np.array([[0.5]]), "4999"), [2499.5])


@pytest.mark.parametrize(
    "grid", [("rf", "--trees", "5:30:5"), ("bpnn", "--hidden", "2,3", "--epochs", 3), ("grnn", "--spread", 0.01)]
)
def test_a_sweep_fits_in_the_memory_that_its_error_reports(tmp_path, grid):
    run_cli("simulate", "--recipe", "pwv", "--rows", 200_000, "-o", table := tmp_path / "table.h5")
    sweep_arguments = ["sweep", table, "--recipe", "pwv", "--folds", 4, "--models", *grid, "-o", tmp_path / "out"]
    assert "covers only the rows" in run_cli(*sweep_arguments, "--memory", "40M", status=2)
    required_megabytes = int(
        re.search(r"needs about (\d+) MB", run_cli(*sweep_arguments, "--memory", "105M", status=2))[1]
    )
    assert not (tmp_path / "out").exists()
    assert (
        required_megabytes / 3
        < measure_peak_megabytes(*sweep_arguments, "--memory", f"{required_megabytes}M")
        < required_megabytes
    )
