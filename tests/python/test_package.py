"""The package's `sweep`, `train` and `load` functions."""

import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from conftest import read_csv, run_cli

import tropofit

FEATURES = ["lat", "lon", "height", "doy", "modis_pwv"]
FAST_SWEEP_OPTIONS = {"spread": [0.05, 0.1], "hidden": 3, "trees": range(2, 7, 2), "epochs": 10, "folds": 3}


def test_a_sweep_matches_the_command_line(tmp_path, pairs, pairs_file):
    options = ["--spread", "0.05,0.1", "--hidden", 3, "--trees", "2:6:2", "--epochs", 10, "--folds", 3]
    run_cli("sweep", pairs_file, "--recipe", "pwv", "--from", "2019-02-01", *options, "-o", tmp_path / "cli")
    expected = read_csv(tmp_path / "cli/scores.csv").astype({"selected": bool})
    tokyo_times = pd.to_datetime(pairs.time).dt.tz_convert("Asia/Tokyo")
    tables = [
        pairs_file,
        pairs.assign(unused=[[]] * len(pairs)),
        pairs.assign(time=tokyo_times).set_index("time"),
        pairs.astype(str),
        pairs.convert_dtypes(),
        {name: pairs[name].to_numpy() for name in pairs},
    ]
    for table in tables:
        scores = tropofit.sweep(
            table, recipe="pwv", from_="2019-02-01", output=tmp_path / "py", overwrite=True, **FAST_SWEEP_OPTIONS
        )
        pd.testing.assert_frame_equal(scores, expected, check_exact=True)
        assert (tmp_path / "py/scores.csv").read_bytes() == (tmp_path / "cli/scores.csv").read_bytes()


def test_a_sweep_accepts_arrays(pairs):
    expected = tropofit.sweep(pairs, features=FEATURES, target="gnss_pwv", no_checks=True, **FAST_SWEEP_OPTIONS)
    for rows in (
        pairs[FEATURES],
        pairs[[*FEATURES, "gnss_pwv"]],
        pairs[FEATURES].to_numpy(),
        pairs[FEATURES].to_numpy().tolist(),
    ):
        pd.testing.assert_frame_equal(
            tropofit.sweep(rows, pairs.gnss_pwv, no_checks=True, **FAST_SWEEP_OPTIONS), expected
        )


def test_a_model_predicts_from_any_table_and_keeps_rows_aligned(tmp_path, pairs, pairs_file):
    tropofit.train(pairs, recipe="pwv", model="rf", trees=5).save(tmp_path / "rf.h5")
    model = tropofit.load(tmp_path / "rf.h5")
    assert (model.regressor, model.features, model.target) == ("rf", FEATURES, "gnss_pwv")
    expected, rows = model.predict(pairs_file), pairs[FEATURES].to_numpy()
    assert np.sqrt(np.mean((expected - pairs.gnss_pwv) ** 2)) < 5
    for table in (pairs.iloc[:, ::-1], rows, np.ascontiguousarray(rows), pairs.to_records()):
        assert np.array_equal(model.predict(table), expected)
    assert np.array_equal(model.predict(pairs.rename(columns={"lat": "y"}), column={"lat": "y"}), expected)
    masked = np.ma.masked_array(rows[:2], [[0, 1, 0, 0, 0], [0] * 5])
    np.testing.assert_array_equal(model.predict(masked), [np.nan, expected[1]])
    assert model.predict(pairs.iloc[3]) == expected[3]
    assert model.predict(rows[:0]).shape == (0,)
    with pytest.raises(tropofit.InputError, match="already exists"):
        model.save(tmp_path / "rf.h5")
    with pytest.raises(tropofit.InputError, match="is HDF5"):
        model.save(tmp_path / "rf.onnx")


def test_units_are_read_from_column_attributes(pairs):
    columns = {name: pairs[name] for name in ("modis_pwv", "gnss_pwv")}
    columns["modis_pwv"].attrs = {"units": "mm"}
    model = tropofit.train(columns, features=["modis_pwv"], target="gnss_pwv", model="mlr")
    columns["modis_pwv"].attrs = {"units": "K"}
    with pytest.raises(tropofit.InputError, match="is in 'K', and the model's in 'mm'"):
        model.predict(columns)


@pytest.mark.parametrize(
    ("transform_table", "options", "expected_message"),
    [
        (lambda table: table.drop(columns="lat"), {}, "lat"),
        (lambda table: table.assign(height="high"), {}, "'high' is not a number"),
        (lambda table: {**table, "lat": [1.0]}, {}, "same row count"),
        (lambda table: table, {"tres": 5}, "no option 'tres'"),
        (lambda table: table, {"folds": 1}, "--folds"),
        (lambda table: table[FEATURES].to_numpy(), {}, "second argument"),
    ],
)
def test_invalid_input_reports_its_cause(pairs, transform_table, options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        tropofit.sweep(transform_table(pairs), recipe="pwv", models="mlr", **options)


def test_a_sweep_releases_the_gil_and_stops_on_sigint(tmp_path, pairs):
    """The sweep would take hours, and the signal comes from a thread that needs the GIL."""

    def send_sigint():
        while time.process_time() < start_cpu_seconds + 1:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    start_cpu_seconds = time.process_time()
    threading.Thread(target=send_sigint).start()
    with pytest.raises(KeyboardInterrupt):
        tropofit.sweep(pairs, recipe="pwv", models="bpnn", hidden=range(100, 300), patience=0, output=tmp_path / "out")
    assert not (tmp_path / "out/run.json").exists()
    assert len(tropofit.sweep(pairs, recipe="pwv", models="mlr", no_checks=True)) == 3


def test_intervals_match_the_command_line(tmp_path, pairs, pairs_file):
    tropofit.sweep(pairs_file, recipe="pwv", models="gbt", rounds=10, residual=True, output=tmp_path)
    run_cli("predict", tmp_path / "models/gbt.h5", pairs_file, "--interval", 0.9, "-o", tmp_path / "out.csv")
    expected = read_csv(tmp_path / "out.csv")[["prediction", "lower", "upper"]]
    actual = tropofit.load(tmp_path / "models/gbt.h5").predict(
        pairs.assign(time=pd.to_datetime(pairs.time)), interval=0.9
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-4)


def test_a_sweep_ignores_position_columns_of_mismatched_shape():
    x = np.arange(30.0)
    table = {"x": x, "y": x**2, "station": "one", "height": np.zeros(3), "lat": np.zeros((30, 2))}
    assert tropofit.sweep(table, features=["x"], target="y", models="mlr").n.tolist() == [30, 30]
