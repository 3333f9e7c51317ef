"""Compares the ONNX export, the compiled C export and the example reader with `tropofit predict`."""

import ctypes
import json
import runpy

import h5py
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from conftest import ROOT, read_csv, run_cli, run_command

MODELS = ["grnn", "bpnn", "rf", "mlr"]
SETTINGS_TOML = "hidden = 8\nepochs = 30\ntrees = 12\nspread = 0.03\nrounds = 20\n"
FEATURES = ["lat", "lon", "height", "doy", "modis_pwv"]
STRICT_C_COMMAND = [
    "cc",
    "-std=c99",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-pedantic",
    "-Werror",
    "-shared",
    "-fPIC",
]


def train_model(directory, table, name, features, target, *options):
    table.to_csv(directory / "table.csv", index=False)
    path = directory / "model.h5"
    columns = ["--features", ",".join(features), "--target", target]
    (directory / "settings.toml").write_text(SETTINGS_TOML)
    run_cli(
        "train",
        directory / "table.csv",
        "--model",
        name,
        *columns,
        "--config",
        directory / "settings.toml",
        *options,
        "-o",
        path,
    )
    return path


def run_predict(model, table):
    table.to_csv(model.parent / "queries.csv", index=False)
    run_cli("predict", model, model.parent / "queries.csv", "--missing", "none", "-o", model.parent / "out.h5")
    with h5py.File(model.parent / "out.h5") as file:
        return file["prediction"][()]


def create_onnx_session(model):
    path = model.with_suffix(".onnx")
    run_cli("export", model, "-o", path, "--overwrite")
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def run_onnx(model, rows, groups=None):
    return create_onnx_session(model).run(None, {"features": rows} | ({} if groups is None else {"group": groups}))[0]


def run_c(model, rows, groups=None, name="exported", function="exported_predict"):
    run_cli("export", model, "-o", model.parent / f"{name}.c")
    run_command(*STRICT_C_COMMAND, model.parent / f"{name}.c", "-o", model.parent / "exported.so", "-lm")
    c_function = ctypes.CDLL(model.parent / "exported.so")[function]
    c_function.restype = ctypes.c_double
    if groups is None:
        return np.array([c_function(row.ctypes) for row in np.ascontiguousarray(rows)])
    keys = [group.encode() if isinstance(group, str) else ctypes.c_longlong(group) for group in groups]
    return np.array([c_function(row.ctypes, key) for row, key in zip(np.ascontiguousarray(rows), keys, strict=True)])


def make_edge_case_rows(model, table, features):
    """Returns rows at and near split thresholds, far from the data, across the date line, and with NaN or inf."""
    rng = np.random.default_rng(1)
    rows = table[features].to_numpy(float)[rng.integers(len(table), size=1200)]
    columns = rng.integers(len(features), size=len(rows))
    far_rows = np.arange(300)
    rows[far_rows, columns[far_rows]] += rng.normal(size=300) * 10 ** rng.uniform(0, 12, 300)
    rows[300:330] *= 10 ** rng.uniform(0, 6, (30, len(features)))
    rows[330:360, features.index("lon")] += 360
    rows[358:363, features.index("lon")] = [0, 360, 180, -180, np.nextafter(180, 0)]
    rows[np.arange(363, 399), columns[363:399]] = [np.nan, np.inf, -np.inf] * 12
    with h5py.File(model) as file:
        if "links" in (group_model := file["parts/0"]):
            links, values = group_model["links"][()], group_model["values"][()].astype(float)
            for row in rows[400:]:
                for node in [0, *rng.choice(np.flatnonzero(links), 20)]:
                    row[links[node] & 63] = values[node] * (1 + rng.choice([0, 0, 1e-9, 6e-8, -6e-8]))
    return pd.DataFrame(rows, columns=features)


def assert_predictions_close(actual, expected, target):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-4 * target.std())


def check_exports(directory, table, name, features, target, *options):
    model = train_model(directory, table, name, features, target, *options)
    queries = pd.concat([table[features], make_edge_case_rows(model, table, features)])
    expected, rows = run_predict(model, queries), queries.to_numpy(float)
    assert np.isfinite(expected).mean() > 0.6
    assert np.isnan(expected[~np.isfinite(rows).all(axis=1)]).all()
    assert_predictions_close(run_onnx(model, rows), expected, table[target])
    assert_predictions_close(run_c(model, rows), expected, table[target])
    reader = runpy.run_path(ROOT / "examples" / "read_model.py")
    with np.errstate(invalid="ignore"):
        subset = slice(-1300, None, 13 if name == "best" else 1)  # Tree traversal in Python is slow.
        assert_predictions_close(reader["predict"](model, rows[subset]), expected[subset], table[target])


@pytest.mark.parametrize("name", MODELS)
def test_exports_agree_on_a_generated_table(tmp_path, pairs, name):
    date_line_table = pairs.assign(constant=3.0, lon=pairs.lon + 70)
    check_exports(tmp_path, date_line_table, name, [*FEATURES, "constant"], "gnss_pwv")


@pytest.mark.parametrize("name", ["rf", "et", "gbt"])
def test_exports_preserve_float64_thresholds(tmp_path, name):
    index = np.arange(400)
    table = pd.DataFrame({"lon": 100.0, "jd": 2460000 + index % 20 / 48, "unix": 1e9 + index // 200 * 6e8 + index % 7})
    table["y"] = 10.0 * (index % 20 > 8) + index % 7
    check_exports(tmp_path, table, name, ["lon", "jd", "unix"], "y")
    with h5py.File(tmp_path / "model.h5") as file:
        assert file["parts/0/values"].dtype == np.float64


@pytest.mark.parametrize("name", ["bpnn", "grnn", "et", "gbt", "agrnn", "best"])
def test_exports_agree_on_residuals_and_circular_features(tmp_path, pairs, name):
    transform_options = ["--baseline", "modis_pwv", "--residual", *([] if name == "best" else ["--circular"])]
    check_exports(tmp_path, pairs[:300], name, FEATURES, "gnss_pwv", *transform_options)


@pytest.mark.parametrize("name", ["mlr", "bpnn"])
def test_exports_clamp_recipe_target(tmp_path, pairs, name):
    table = pairs.assign(gnss_pwv=(pairs.modis_pwv - 15).clip(lower=0))
    check_exports(tmp_path, table, name, FEATURES, "gnss_pwv", "--recipe", "pwv")
    assert run_onnx(tmp_path / "model.h5", table[FEATURES].to_numpy()).min() == 0


def test_exports_reject_inputs_by_the_training_range_of_their_group(tmp_path):
    x = np.linspace(0, 1, 11)
    table = pd.DataFrame({"station": ["Zürich"] * 11 + ["WIDE"] * 11, "x": [*x, *100 * x]})
    model = train_model(tmp_path, table.assign(y=2 * table.x), "mlr", ["x"], "y", "--group-by", "station")
    rows = np.array([[11], [np.nextafter(11, 12)], [-10], [-10.5], [1100], [1101], [1], [1]])
    groups = np.array(["Zürich", "Zürich", "ZU\u0308RICH", "zürich", "wide", "WIDE", "Wide", "Zurich"], object)
    expected = [22, np.nan, -20, np.nan, 2200, np.nan, 2, np.nan]
    np.testing.assert_allclose(run_predict(model, pd.DataFrame({"station": groups, "x": rows[:, 0]})), expected)
    np.testing.assert_allclose(run_onnx(model, rows, groups), expected)
    np.testing.assert_allclose(run_c(model, rows, [f"{group}  " for group in groups]), expected)


@pytest.mark.parametrize("name", ["gbt", "agrnn", "best"])
def test_exports_agree_without_a_baseline(tmp_path, pairs, name):
    check_exports(tmp_path, pairs[:300], name, FEATURES, "gnss_pwv")


@pytest.mark.parametrize("name", MODELS)
def test_exports_agree_on_every_row_of_a_real_table(tmp_path, name):
    path = ROOT.parent / "shared/data/pwv/pairs/gmao_vs_ngl_zwd_western_us_2019.csv.gz"
    if not path.exists():
        pytest.skip("the real data are not beside the repository")
    table = pd.read_csv(path)
    table["doy"] = pd.to_datetime(table.time).dt.dayofyear
    features = ["lat", "lon", "height_m", "doy", "model_zwd_mm"]
    check_exports(tmp_path, table, name, features, "gnss_zwd_mm", "--baseline", "model_zwd_mm", "--outliers", 3)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("key", ["month", "zone"])
def test_grouped_exports_select_model_by_group(tmp_path, pairs, name, key):
    pairs["zone"] = np.where(pairs.lon < 100, 'west "*/', np.where(pairs.lon < 115, "Mitte ö", "007"))
    groups = pairs.zone.to_numpy(object) if key == "zone" else pd.to_datetime(pairs.time).dt.month.to_numpy(np.int64)
    model = train_model(tmp_path, pairs[groups != groups[0]], name, FEATURES, "gnss_pwv", "--group-by", key)
    pairs.loc[::7, "height"] = np.nan
    expected, rows = run_predict(model, pairs), pairs[FEATURES].to_numpy()
    assert np.array_equal(np.isnan(expected), (groups == groups[0]) | pairs.height.isna())
    assert_predictions_close(run_c(model, rows, groups), expected, pairs.gnss_pwv)
    session = create_onnx_session(model)
    for row_count in (len(rows), 2, 0):
        actual = session.run(None, {"features": rows[:row_count], "group": groups[:row_count]})[0]
        assert_predictions_close(actual, expected[:row_count], pairs.gnss_pwv)


def test_onnx_has_metadata_and_standard_opsets(tmp_path):
    run_cli("simulate", "--recipe", "zwd", "--rows", 300, "-o", tmp_path / "zwd.h5")
    run_cli("sweep", tmp_path / "zwd.h5", "--recipe", "zwd", "--models", "rf", "--trees", 5, "-o", tmp_path / "sweep")
    session = create_onnx_session(tmp_path / "sweep/models/rf.h5")
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["features"] == ["doy", "lat", "lon", "height", "es", "ts"]
    assert (metadata["units"][3:], metadata["target_units"]) == (["m", "hPa", "K"], "mm")
    scores = read_csv(tmp_path / "sweep/scores.csv")
    assert metadata["scores"]["cv"]["rms"] == scores.query("model == 'rf' and split == 'cv'").rms.item()
    operators = onnx.load(tmp_path / "sweep/models/rf.onnx").opset_import
    assert {opset.domain: opset.version for opset in operators} == {"": 17, "ai.onnx.ml": 3}


def test_c_export_escapes_special_characters_in_names(tmp_path, pairs):
    names = ["a*/ #error /*", 'b"??/', "c\\", "d é{}%s"]
    table = pairs.rename(columns=dict(zip(["lat", "height", "doy", "gnss_pwv"], names, strict=True)))
    model = train_model(tmp_path, table, "mlr", names[:3], names[3])
    actual = run_c(model, table[names[:3]].to_numpy(), name="2 my-model", function="model_2_my_model_predict")
    assert_predictions_close(actual, run_predict(model, table), pairs.gnss_pwv)
    run_command("c++", "-fsyntax-only", "-Werror", "-Wall", "-xc++", tmp_path / "2 my-model.h")


def test_existing_header_requires_overwrite(tmp_path, pairs):
    model = train_model(tmp_path, pairs, "mlr", FEATURES, "gnss_pwv")
    (tmp_path / "existing.h").write_text("user content")
    assert "existing.h already exists" in run_cli("export", model, "-o", tmp_path / "existing.c", status=2)
    assert (tmp_path / "existing.h").read_text() == "user content"
    assert not (tmp_path / "existing.c").exists()
