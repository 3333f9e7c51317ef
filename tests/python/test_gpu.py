"""Tests of the GPU self-test and of recovery from failed allocations, under the simulator."""

import os

import pytest
from conftest import BUILD, SIMULATOR, run_command

pytestmark = pytest.mark.skipif(
    not (BUILD / "bin/libtropofit_cuda.so").exists() or not SIMULATOR.exists(), reason="needs nvcc and the simulator"
)


# A process initialises a GPU only once, so each case runs in a separate process.
@pytest.mark.parametrize("case", ["IsNotUsedAfterAFailedSelfTest", "ProducesIdenticalResultsUntilOneUnitCannotFit"])
def test_insufficient_device_memory(case):
    command = [SIMULATOR, BUILD / "bin/sweep_tests", f"--gtest_filter=SimulatedGpu.{case}"]
    assert "[  PASSED  ] 1 test" in run_command(*command, env=os.environ | {"GPU_SIM_MEMORY_MB": "16"})


def test_a_transient_allocation_failure_changes_no_result(tmp_path):
    program = BUILD / "bin/tropofit"
    run_command(program, "simulate", "--recipe", "pwv", "--rows", 40, "-o", tmp_path / "pairs.h5")
    command = [SIMULATOR, program, "sweep", tmp_path / "pairs.h5", "--recipe", "pwv", "--device", "cuda", "--no-checks"]
    command += ["--folds", 2, "--hidden", 1, "--epochs", 1, "--trees", 1, "--spread", 0.2]
    scores = set()
    for allocation_index in (0, 1, 60, 130, 170):
        run_command(
            *command,
            "-o",
            tmp_path / str(allocation_index),
            env=os.environ | {"GPU_SIM_FAIL_ALLOC": str(allocation_index)},
        )
        scores.add((tmp_path / str(allocation_index) / "scores.csv").read_text())
    assert len(scores) == 1
