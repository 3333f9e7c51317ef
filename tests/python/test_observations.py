"""Process-level behaviour of the commands that read observations."""

import os

import h5py
import pytest
from conftest import BUILD, ROOT, run_cli, run_command

GRANULE = ROOT.parent / "shared/data/pwv/modis/MOD05_L2.A2019336.2315.061.2019337071952.hdf"

pytestmark = pytest.mark.skipif(
    not (BUILD / "bin/tropofit-observations").exists() or not GRANULE.exists(), reason="needs a real granule"
)


@pytest.fixture
def calibrate_arguments(tmp_path):
    (tmp_path / "pairs.csv").write_text("modis_pwv,gnss_pwv\n1,1\n2,2\n3,3\n10,10\n")
    columns = ["--features", "modis_pwv", "--target", "gnss_pwv"]
    run_cli("train", tmp_path / "pairs.csv", *columns, "--model", "mlr", "-o", tmp_path / "model.h5")
    return ["calibrate", tmp_path / "model.h5", GRANULE, "--field", "ir", "--surface", "all", "-o", tmp_path / "map.nc"]


def test_calibrate_replaces_its_report_only_with_overwrite(tmp_path, calibrate_arguments):
    report = tmp_path / "map.report.html"
    report.write_text("user content")
    assert "--overwrite" in run_cli(*calibrate_arguments, status=2)
    assert report.read_text() == "user content"
    run_cli(*calibrate_arguments, "--overwrite")
    assert report.read_text() != "user content"


def test_calibrate_works_without_file_locks(tmp_path, calibrate_arguments):
    source, library = tmp_path / "flock.c", tmp_path / "flock.so"
    source.write_text("#include <errno.h>\nint flock(int file, int operation) { errno = ENOLCK; return -1; }\n")
    run_command("cc", "-shared", "-fPIC", "-o", library, source)
    environment = {name: value for name, value in os.environ.items() if name != "HDF5_USE_FILE_LOCKING"}
    run_cli(*calibrate_arguments, env=environment | {"LD_PRELOAD": str(library)})
    with h5py.File(tmp_path / "map.nc") as file:
        assert file["pwv_calibrated"][:].max() == pytest.approx(file["pwv_input"][:].max())
