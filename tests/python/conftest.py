"""Paths, subprocess helpers and fixtures shared by the Python tests."""

import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TROPOFIT_BUILD", ROOT / "build"))
SIMULATOR = ROOT.parent / "shared/gpu-sim/run"


def run_command(*command, status=0, **keywords):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def run_cli(*arguments, **keywords):
    return run_command(BUILD / "bin" / "tropofit", *arguments, **keywords)


def read_csv(path):
    return pd.read_csv(path)


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("pairs") / "pairs.csv"
    run_cli("simulate", "--recipe", "pwv", "--rows", 1500, "-o", path)
    return path


@pytest.fixture
def pairs(pairs_file):
    return read_csv(pairs_file).rename(columns=lambda name: name.split()[0])
