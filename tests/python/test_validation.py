"""Flags, warnings, units and unused options in Python."""

import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import read_csv, run_cli

import tropofit

FEATURES = ["lat", "lon", "height", "doy", "modis_pwv"]


@pytest.fixture
def model(tmp_path, pairs):
    tropofit.sweep(pairs, recipe="pwv", models="mlr", output=tmp_path / "sweep")
    return tropofit.load(tmp_path / "sweep/models/mlr.h5")


@pytest.mark.parametrize("row_count", [5, 200])
def test_flags_and_warnings_match_the_command_line(tmp_path, pairs, model, row_count):
    queries = pairs[:row_count].copy()
    queries.loc[1:3, "modis_pwv"] = [np.nan, 3000, 140]
    queries.to_csv(tmp_path / "queries.csv", index=False)
    arguments = [tmp_path / "sweep/models/mlr.h5", tmp_path / "queries.csv", "--interval", 0.9]
    output = run_cli("predict", *arguments, "-o", tmp_path / "out.csv")
    with pytest.warns(tropofit.TropofitWarning) as recorded_warnings:
        actual = model.predict(queries, interval=0.9, flags=True)
    assert actual.flag[:4].tolist() == ["", "missing_input", "invalid_input", "extrapolated"]
    pd.testing.assert_frame_equal(actual, read_csv(tmp_path / "out.csv")[actual.columns].fillna({"flag": ""}))
    assert [f"warning: {warning.message}" for warning in recorded_warnings] == [
        line for line in output.splitlines() if line.startswith("warning")
    ]
    assert {warning.filename for warning in recorded_warnings} == {__file__}


def test_a_warning_filter_raises_only_for_flagged_rows(pairs, model):
    rows = pairs[FEATURES].to_numpy()[:1]
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(model.predict(rows)).all()
        tropofit.train(pairs, recipe="pwv", model="mlr")
        with pytest.raises(tropofit.TropofitWarning, match="physically impossible"):
            model.predict(rows * [1, 1, 1, 1, -100])
        with pytest.raises(tropofit.TropofitWarning, match="1 missing lat"):
            tropofit.train(pairs.assign(lat=pairs.lat.shift()), recipe="pwv", model="mlr")


def test_a_sweep_raises_the_warnings_of_its_summary(pairs):
    pairs["estimate"] = pairs.gnss_pwv + 0.01
    with pytest.warns(tropofit.TropofitWarning, match="Worse than the baseline"):
        tropofit.sweep(pairs, features=["lat"], target="gnss_pwv", baseline="estimate", models="mlr")


@pytest.mark.parametrize("row_count", [3, 200])
def test_declared_units_are_converted(pairs, model, row_count):
    expected = model.predict(pairs[:row_count])
    table = pairs[FEATURES][:row_count].assign(modis_pwv=pairs.modis_pwv / 10)
    for name in ("modis_pwv_cm", "modis_pwv [cm]"):
        np.testing.assert_allclose(model.predict(table.rename(columns={"modis_pwv": name})), expected)
    table.attrs["units"] = {"modis_pwv": "cm"}
    np.testing.assert_allclose(model.predict(table), expected)


def test_separate_target_values_keep_the_recipes_baselines(pairs):
    options = {"recipe": "pwv", "models": "mlr", "no_checks": True}
    expected = tropofit.sweep(pairs, **options)
    for table in (pairs, pairs[FEATURES]):
        for targets in (pairs.gnss_pwv, pairs.gnss_pwv.to_numpy()):
            pd.testing.assert_frame_equal(tropofit.sweep(table, targets, **options), expected)
    assert set(tropofit.sweep(pairs, pairs.height.rename("other") ** 2, **options).model) == {"mlr"}


def test_a_keyword_without_effect_is_an_error(tmp_path, pairs, model):
    for function, keywords, message in [
        (tropofit.sweep, {"models": "rf", "depth": [2, 4]}, "--depth has no effect"),
        (tropofit.sweep, {"models": "mlr", "interval": 0.9}, "sweep has no option 'interval'"),
        (tropofit.sweep, {"models": "mlr", "overwrite": True}, "without output="),
        (tropofit.train, {"model": "mlr", "folds": 3}, "train has no option 'folds'"),
        (model.predict, {}, "predict has no option 'recipe'"),
    ]:
        with pytest.raises(tropofit.InputError, match=message):
            function(pairs, recipe="pwv", **keywords)
    with pytest.raises(tropofit.InputError, match="time= has no effect on an array"):
        model.predict(pairs[FEATURES].to_numpy(), time="time")
    (tmp_path / "options.toml").write_text("depth = 2\nfolds = 3\n")
    assert tropofit.train(pairs, recipe="pwv", model="mlr", config=tmp_path / "options.toml").regressor == "mlr"
