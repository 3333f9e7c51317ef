"""Tests report.html in headless Chromium, with the network disabled."""

import io
import json
import shutil
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import BUILD, ROOT, run_cli, run_command
from playwright.sync_api import sync_playwright

SMALL_GRID_OPTIONS = ["--hidden", "2,3", "--epochs", 5, "--trees", "3,6", "--spread", "0.05,0.1,0.2", "--folds", 3]
ALL_FIGURE_IDS = ["hyperparameters", "density", "days", "months", "maps", "heights", "targets", "importance"]
MARKUP = "</script><b>"


@pytest.fixture(scope="module")
def open_report():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    browser_errors = []

    def open_page(path):
        assert path.stat().st_size < 5e6
        page = browser.new_context(offline=True).new_page()
        page.on("console", lambda message: browser_errors.append(message.text))
        page.on("pageerror", lambda error: browser_errors.append(error.stack))
        page.on("request", lambda request: request.url == path.as_uri() or browser_errors.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert browser_errors == []
        for figure in page.locator("figure").all():
            assert figure.locator("svg .role-mark path").count() > 1, figure.get_attribute("id")
            assert "NaN" not in figure.inner_html()
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield open_page


@pytest.fixture(scope="module")
def sweep_directory(pairs_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    run_cli("sweep", pairs_file, "--recipe", "pwv", *SMALL_GRID_OPTIONS, "-o", directory)
    return directory


def get_figure_ids(page):
    return [figure.get_attribute("id") for figure in page.locator("figure").all()]


def download_figure(page, figure_id, file_format):
    with page.expect_download() as download:
        page.locator(f"figure#{figure_id}").get_by_role("button", name=file_format).click()
    return download.value.path().read_bytes()


def download_figure_data(page, figure_id):
    return pd.read_csv(io.BytesIO(download_figure(page, figure_id, "CSV")))


def assert_page_shows_scores(page, directory):
    scores = pd.read_csv(directory / "scores.csv", dtype={"group": str}).query("selected == 1")
    script = "cells => cells.map(cell => ({...cell.dataset, ...cell.parentNode.dataset, text: cell.textContent}))"
    cells = pd.DataFrame(page.eval_on_selector_all("td[data-score]", script)).query("text != ''")
    merged = cells.merge(scores, on=["group", "model", "split"], how="outer", indicator=True)
    assert (merged["_merge"] == "both").all()
    for cell in merged.itertuples():
        assert float(cell.text.replace("−", "-")) == round(getattr(cell, cell.score), len(cell.text.split(".")[1]))


def assert_matches_error_statistics(figure_data, table, errors, key):
    """Compares `figure_data` with statistics of `errors`, grouped by the column `key` of both tables."""
    groups = errors.groupby(table[key].to_numpy())
    expected = pd.DataFrame({"n": groups.size(), "bias": groups.mean(), "std": groups.std(ddof=0)})
    expected["rms"] = np.hypot(expected["bias"], expected["std"])
    actual = figure_data.set_index(key).sort_index()[list(expected)]
    pd.testing.assert_frame_equal(actual, expected, check_names=False, rtol=1e-4, atol=1e-5)


def test_shows_summary_and_scores(open_report, sweep_directory):
    page = open_report(sweep_directory / "report.html")
    assert get_figure_ids(page) == ALL_FIGURE_IDS
    assert_page_shows_scores(page, sweep_directory)
    rms = pd.read_csv(sweep_directory / "scores.csv").query("selected == 1 and split == 'cv'").set_index("model").rms
    best = rms.drop("original").idxmin()
    summary = page.inner_text("#summary")
    assert f"is {best}" in summary and f"{100 * (1 - rms[best] / rms['original']):.1f} % below" in summary
    assert "at the grid's edge" in page.inner_text("#hyperparameters")
    assert "RMS (mm)" in page.inner_text("#days")


def test_figures_download_as_svg_png_and_csv(open_report, sweep_directory, pairs):
    page = open_report(sweep_directory / "report.html")
    assert ElementTree.fromstring(download_figure(page, "maps", "SVG")).tag.endswith("svg")
    assert download_figure(page, "density", "PNG").startswith(b"\x89PNG")
    with h5py.File(sweep_directory / "predictions.h5") as file:
        table = pairs.iloc[file["row"][()]].assign(rf=file["rf"][()])
    times = pd.to_datetime(table.time)
    table = table.assign(month=times.dt.strftime("%b"), day=times.dt.strftime("%Y-%m-%d"))
    page.locator("#maps select").select_option("rf")
    for figure_id, key in [("months", "month"), ("days", "day"), ("maps", "station")]:
        assert_matches_error_statistics(
            download_figure_data(page, figure_id).query("model == 'rf'"), table, table.rf - table.gnss_pwv, key
        )
    for cell in download_figure_data(page, "density").query("model == 'baseline modis_pwv'").itertuples():
        is_in_target_bin = table.gnss_pwv.between(cell.target_from, cell.target_to, "left")
        assert (
            cell.rows
            == (is_in_target_bin & table.modis_pwv.between(cell.estimate_from, cell.estimate_to, "left")).sum()
        )


def test_regenerates_from_output_directory(sweep_directory, tmp_path):
    directory = shutil.copytree(sweep_directory, tmp_path / "copy")
    for deleted_name in ["report.html", "figures.json"]:
        (directory / deleted_name).unlink()
        run_cli("report", directory)
        assert (directory / "report.html").read_bytes() == (sweep_directory / "report.html").read_bytes()
    (directory / "run.json").write_text("{")
    assert "is corrupt" in run_cli("report", directory, status=2)
    assert "no finished sweep" in run_cli("report", tmp_path / "missing", status=2)


def test_renders_format1_output_directory(open_report, tmp_path):
    directory = shutil.copytree(ROOT / "tests/stored/format1/sweep", tmp_path / "old")
    assert "are omitted" in run_cli("report", directory, cwd=tmp_path)
    assert_page_shows_scores(open_report(directory / "report.html"), directory)


def test_renders_format2_output_directory(open_report, tmp_path):
    directory = shutil.copytree(ROOT / "tests/stored/format2/sweep", tmp_path / "old")
    run_cli("report", directory)
    assert get_figure_ids(open_report(directory / "report.html")) == ALL_FIGURE_IDS


def test_blockwise_evaluation_aggregates_many_locations(open_report, tmp_path):
    rng = np.random.default_rng(1)
    row_count = 600_000
    table = pd.DataFrame({"lat": rng.uniform(-90, 90, row_count), "lon": rng.uniform(0, 360, row_count)})
    table = table.assign(x=np.linspace(0, 300, row_count), time=np.linspace(0, 1e9, row_count))
    table["y"] = table.x + table.lat / 30 + rng.normal(size=row_count)
    with h5py.File(tmp_path / "table.h5", "w") as file:
        file.update(dict(table.items()))
        file["time"].attrs["units"] = "seconds since 1970-01-01"
    model = tmp_path / "model.h5"
    run_cli("train", tmp_path / "table.h5", "--features", "x", "--target", "y", "--model", "mlr", "-o", model)
    run_cli("evaluate", tmp_path / "table.h5", model, "--by", "year", "--memory", "60M", "-o", tmp_path / "out")
    page = open_report(tmp_path / "out/report.html")
    assert get_figure_ids(page) == ["density", "days", "months", "maps", "hemispheres", "targets"]
    assert_page_shows_scores(page, tmp_path / "out")
    cells = download_figure_data(page, "maps")
    assert cells.n.sum() == download_figure_data(page, "days").n.sum() == row_count
    np.testing.assert_allclose(cells.bias, -cells.lat / 30, atol=0.4)
    assert (
        download_figure_data(page, "density").rows.sum() == download_figure_data(page, "targets").n.sum() == row_count
    )


def test_omits_figures_for_missing_columns(open_report, pairs, tmp_path):
    pairs[["modis_pwv", "gnss_pwv"]].to_csv(tmp_path / "minimal.csv", index=False)
    columns = ["--features", "modis_pwv", "--target", "gnss_pwv", "--models", "mlr", "--no-checks"]
    run_cli("sweep", tmp_path / "minimal.csv", *columns, "-o", tmp_path / "out")
    assert get_figure_ids(open_report(tmp_path / "out/report.html")) == ["density", "targets"]


def test_ignores_position_columns_of_different_length(tmp_path):
    with h5py.File(tmp_path / "table.h5", "w") as file:
        file.update({"x": np.arange(50.0), "y": np.arange(50.0) ** 2, "station": np.arange(5), "lat": [3.0]})
    run_cli(
        "sweep", tmp_path / "table.h5", "--features", "x", "--target", "y", "--models", "mlr", "-o", tmp_path / "out"
    )
    assert json.loads((tmp_path / "out/figures.json").read_text())["places"] is None


def test_escapes_markup_in_names(open_report, pairs, tmp_path):
    special_characters = "a.b['\\\"] <!-- ${x}"
    table = pairs.rename(columns={"gnss_pwv": MARKUP, "modis_pwv": MARKUP + special_characters}).assign(part=MARKUP)
    table["station"] = np.where(table.lat > table.lat.median(), MARKUP, "=1+1")
    table.to_csv(tmp_path / "special.csv", index=False)
    columns = [
        "--features",
        f"lat,{MARKUP}{special_characters}",
        "--target",
        MARKUP,
        "--baseline",
        MARKUP + special_characters,
        "--group-by",
        "part",
    ]
    run_cli(
        "sweep",
        tmp_path / "special.csv",
        *columns,
        "--trees",
        "3,6",
        "--folds",
        3,
        "--models",
        "rf",
        "-o",
        tmp_path / "out",
    )
    page = open_report(tmp_path / "out/report.html")
    assert page.locator("b").count() == 0
    assert page.title() == f"Models of {MARKUP}"
    assert MARKUP + special_characters in page.inner_text("#importance")
    assert set(download_figure_data(page, "maps").station) == {MARKUP, "'=1+1"}
    ElementTree.fromstring(download_figure(page, "importance", "SVG"))
    assert json.loads((tmp_path / "out/run.json").read_text())["options"]["target"] == MARKUP


def test_calibration_has_maps_before_and_after(open_report, pairs_file, tmp_path):
    if not (BUILD / "bin/write_granules").exists():
        pytest.skip("needs the readers of observations")
    run_command(BUILD / "bin/write_granules", tmp_path, 1)
    run_cli("train", pairs_file, "--recipe", "pwv", "--model", "mlr", "--residual", "-o", tmp_path / "model.h5")
    run_cli("calibrate", tmp_path / "model.h5", tmp_path / "mod05", tmp_path / "mod03", "-o", tmp_path / "map.nc")
    cells = download_figure_data(open_report(tmp_path / "map.report.html"), "maps")
    with h5py.File(tmp_path / "map.nc") as file:
        for column, name in [("before", "pwv_original"), ("after", "pwv_calibrated")]:
            assert np.average(cells[column], weights=cells.pixels) == pytest.approx(
                file[name][()].mean(dtype=float), 1e-4
            )
