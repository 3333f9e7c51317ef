"""Installed programs and packages work from an empty directory."""

import re
import shutil

import pytest
from conftest import BUILD, ROOT, SIMULATOR, run_command


def is_elf_file(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def check_run_paths(*directories):
    """Asserts that every RPATH or RUNPATH entry is absolute or starts with $ORIGIN.

    The loader would resolve any other entry against the current directory.
    """
    binaries = [path for root in directories for path in root.rglob("*") if path.is_file() and is_elf_file(path)]
    assert any(path.name == "tropofit" for path in binaries)
    for binary in binaries:
        for run_path in re.findall(r"\((?:RPATH|RUNPATH)\).*?\[(.*)\]", run_command("readelf", "--dynamic", binary)):
            assert all(re.match(r"/|\$ORIGIN(/|$)", entry) for entry in run_path.split(":")), (binary, run_path)


def test_no_built_binary_loads_libraries_from_the_current_directory(tmp_path):
    check_run_paths(BUILD / "bin", BUILD / "python")
    for name in ("libm.so.6", "libstdc++.so.6"):
        (tmp_path / name).write_text("not a shared library")
    assert "tropofit" in run_command(BUILD / "bin/tropofit", "--version", cwd=tmp_path)


def test_missing_chart_packages_fail_the_build_unless_charts_are_off(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(charts NONE)\n"
        f"include({ROOT}/cmake/chart_packages.cmake)\nadd_chart_packages(assets.cpp)\n"
    )
    channel = (tmp_path / "empty-channel").as_uri()
    configure_command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DTROPOFIT_PACKAGE_CHANNEL={channel}"]
    assert "-DTROPOFIT_CHARTS=OFF" in run_command(*configure_command, "-DTROPOFIT_CHARTS=ON", status=1)
    run_command(*configure_command, "-DTROPOFIT_CHARTS=OFF")


def check_programs(prefix, working_directory):
    check_run_paths(prefix)
    program = prefix / "bin" / "tropofit"
    run_command(program, "simulate", "--recipe", "pwv", "--rows", 500, "-o", "pairs.h5", cwd=working_directory)
    sweep_command = [program, "sweep", "pairs.h5", "--recipe", "pwv", "-o", "out"]
    assert "grnn" in run_command(*sweep_command, "--hidden", 2, cwd=working_directory)
    if (BUILD / "bin/tropofit-observations").exists():
        assert "No such file" in run_command(
            program, "pairs", "zwd", "absent", "-o", "zwd.h5", cwd=working_directory, status=2
        )
    if (BUILD / "bin/libtropofit_cuda.so").exists() and SIMULATOR.exists():
        gpu_command = [*sweep_command, "--models", "mlr", "--device", "cuda", "--overwrite"]
        assert "device: cuda:0" in run_command(SIMULATOR, *gpu_command, cwd=working_directory)


def test_another_project_finds_the_package_after_it_was_moved(tmp_path):
    run_command("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    check_programs(prefix, tmp_path)
    run_command("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path / "example", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_command("cmake", "--build", tmp_path / "example")
    assert "original" in run_command(tmp_path / "example/example", cwd=tmp_path)
    assert (tmp_path / "rf.h5").exists()


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's packaging tools")
def test_the_debian_package_contains_a_working_program(tmp_path):
    run_command("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("tropofit_*.deb")
    assert "libc6" in run_command("dpkg-deb", "--field", package, "Depends")
    run_command("dpkg-deb", "--extract", package, tmp_path / "root")
    check_programs(tmp_path / "root/usr", tmp_path)
