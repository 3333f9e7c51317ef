"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from conftest import read_csv, run_cli
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tropofit

FEATURES = ["lat", "lon", "height", "doy", "modis_pwv"]
CASES = [
    (tropofit.GRNNRegressor, "grnn", "spread", [0.1, 5]),
    (tropofit.BPNNRegressor, "bpnn", "hidden", [8, 1]),
    (tropofit.ForestRegressor, "rf", "trees", [20, 1]),
]


@pytest.mark.parametrize("estimator_class", [case[0] for case in CASES])
def test_passes_the_scikit_learn_estimator_checks(estimator_class):
    assert sum(result["status"] == "passed" for result in check_estimator(estimator_class(), on_skip=None)) > 40


@pytest.mark.parametrize(("estimator_class", "name", "hyperparameter", "values"), CASES)
def test_predictions_match_the_command_line(tmp_path, pairs, pairs_file, estimator_class, name, hyperparameter, values):
    options = ["--recipe", "pwv", "--outliers", 0, "--model", name, f"--{hyperparameter}", values[0]]
    run_cli("train", pairs_file, *options, "-o", tmp_path / "model.h5")
    run_cli("predict", tmp_path / "model.h5", pairs_file, "-o", tmp_path / "out.csv")
    estimator = estimator_class(**{hyperparameter: values[0]}).fit(pairs[FEATURES], pairs.gnss_pwv)
    expected = read_csv(tmp_path / "out.csv").prediction
    np.testing.assert_allclose(estimator.predict(pairs[FEATURES]), expected, rtol=0, atol=1e-4 if name == "grnn" else 0)
    assert estimator.model_.features == FEATURES


@pytest.mark.parametrize(("estimator_class", "name", "hyperparameter", "values"), CASES)
def test_supports_pipelines_grid_search_and_pickling(pairs, estimator_class, name, hyperparameter, values):
    rows, parameter = pairs[FEATURES].to_numpy(), f"{estimator_class.__name__.lower()}__{hyperparameter}"
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimator_class()), {parameter: values}, cv=folds, error_score="raise"
    )
    search.fit(rows, pairs.gnss_pwv)
    assert search.best_params_ == {parameter: values[0]}
    assert search.best_score_ > 0.8
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(rows), search.predict(rows))
