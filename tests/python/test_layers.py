"""The build rejects an include or a dependency against the order of the layers."""

import pytest
from conftest import ROOT, run_command


def write_project(directory, layer_declarations, lower_include, upper_include):
    """Writes a project with the layers `lower` and `upper`, whose sources each include one header."""
    for layer, include in (("lower", lower_include), ("upper", upper_include)):
        (directory / "host" / layer).mkdir(parents=True)
        (directory / "host" / layer / "header.hpp").touch()
        (directory / "host" / layer / "source.cpp").write_text(f'#include "{include}/header.hpp"\n')
    (directory / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(layers CXX)\nadd_library(tropofit_settings INTERFACE)\n"
        f"include({ROOT}/cmake/layers.cmake)\n{layer_declarations}\n"
    )


@pytest.mark.parametrize(("lower_include", "expected_status"), [("lower", 0), ("upper", 1)])
def test_only_downward_includes_compile(tmp_path, lower_include, expected_status):
    write_project(tmp_path, "add_layer(lower)\nadd_layer(upper USES lower)", lower_include, "lower")
    run_command("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build")
    run_command("cmake", "--build", tmp_path / "build", status=expected_status)


def test_a_dependency_cycle_is_rejected(tmp_path):
    write_project(tmp_path, "add_layer(lower USES upper)\nadd_layer(upper USES lower)", "lower", "upper")
    assert "The layer 'lower' uses" in run_command("cmake", "-S", tmp_path, "-B", tmp_path / "build", status=1)


def test_no_source_bypasses_the_layers_with_a_relative_include():
    sources = [path for name in ("host", "cuda", "mpi") for path in (ROOT / name).rglob("*.[ch]*")]
    assert len(sources) > 100
    assert [path for path in sources if '#include "../' in path.read_text()] == []
