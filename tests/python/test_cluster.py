"""Tests of sweeps that are distributed over ranks and GPUs, interrupted and resumed."""

import json
import os
import pty
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import BUILD, SIMULATOR, run_cli, run_command

PROGRAM = BUILD / "bin" / "tropofit"
GRID_OPTIONS = ["--recipe", "pwv", "--hidden", "2,4,6", "--trees", "5:20:5", "--spread", "0.05,0.1", "--epochs", 40]
MINIMAL_OPTIONS = ["--recipe", "pwv", "--folds", 2, "--hidden", "2,3", "--trees", "1,2", "--spread", 0.1, "--epochs", 2]
LONG_RUN_OPTIONS = ["--recipe", "pwv", "--models", "bpnn", "--hidden", "20:60", "--patience", 0, "--epochs", 50]

needs_mpi = pytest.mark.skipif(
    not (BUILD / "bin/libtropofit_mpi.so").exists() or not shutil.which("mpirun"), reason="needs MPI"
)
needs_simulator = pytest.mark.skipif(
    not (BUILD / "bin/libtropofit_cuda.so").exists() or not SIMULATOR.exists(), reason="needs nvcc and the simulator"
)


def make_mpirun_command(rank_count):
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", rank_count]


def start_process(*command, **keywords):
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **keywords)


def read_result_files(output_directory):
    """Return the bytes of each file by relative path, except the two files that contain timings."""
    files = [
        path for path in output_directory.rglob("*") if path.is_file() and path.name not in ("run.json", "report.html")
    ]
    return {str(path.relative_to(output_directory)): path.read_bytes() for path in files}


def wait_for_first_unit(job, output_directory):
    journal_path = output_directory / "unfinished.journal"
    while not (journal_path.exists() and journal_path.stat().st_size > 2000):
        assert job.poll() is None, job.stdout.read()
        time.sleep(0.005)


def run_until_disk_full(table_path, output_directory, *options, max_file_bytes=150_000):
    """Run a sweep that fails when its journal reaches `max_file_bytes`, which simulates a full disk."""

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    output = run_cli("sweep", table_path, *options, "-o", output_directory, status=1, preexec_fn=limit_file_size)
    assert "Completed units remain in the journal" in output


@pytest.fixture(scope="module")
def expected_files(tmp_path_factory, pairs_file):
    output_directory = tmp_path_factory.mktemp("uninterrupted")
    run_cli("sweep", pairs_file, *GRID_OPTIONS, "-o", output_directory)
    return read_result_files(output_directory)


@pytest.fixture(scope="module")
def small_table_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.h5"
    run_cli("simulate", "--recipe", "pwv", "--rows", 60, "-o", path)
    return path


@needs_mpi
@pytest.mark.parametrize("rank_count", [1, 2, 4])
def test_files_are_independent_of_rank_count(tmp_path, pairs_file, expected_files, rank_count):
    output = run_command(*make_mpirun_command(rank_count), PROGRAM, "sweep", pairs_file, *GRID_OPTIONS, "-o", tmp_path)
    assert output.count("Wrote") == 1
    assert read_result_files(tmp_path) == expected_files
    assert read_rank_count(tmp_path) == rank_count


SLURM_STEP_VARIABLES = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}


def read_rank_count(output_directory):
    return json.loads((output_directory / "run.json").read_text())["ranks"]


def test_one_process_in_a_slurm_step_runs_standalone_with_a_warning(tmp_path, small_table_path):
    environment = os.environ | SLURM_STEP_VARIABLES | {"SLURM_TASK_PID": str(os.getpid())}
    assert "TROPOFIT_MPI=0" in run_cli("sweep", small_table_path, *MINIMAL_OPTIONS, "-o", tmp_path, env=environment)
    assert read_rank_count(tmp_path) == 1


@pytest.mark.parametrize("pmi_variables", [{"PMIX_RANK": "0"}, {"PMI_SIZE": "4"}])
def test_a_command_in_the_shell_of_srun_pty_does_not_wait_for_other_tasks(tmp_path, small_table_path, pmi_variables):
    environment = (
        os.environ | SLURM_STEP_VARIABLES | pmi_variables | {"SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(os.getpid())}
    )
    controller, terminal = pty.openpty()
    command = ["setsid", "--ctty", "--wait", PROGRAM, "sweep", small_table_path, *MINIMAL_OPTIONS, "-o", tmp_path]
    try:
        run_command(*command, env=environment, stdin=terminal, timeout=60)
    finally:
        os.close(controller)
        os.close(terminal)
    assert read_rank_count(tmp_path) == 1


@needs_mpi
@pytest.mark.parametrize("unset_arguments", [[], ["-u", "OMPI_COMM_WORLD_SIZE"]], ids=["mpirun", "srun-pmix"])
def test_launched_processes_in_a_slurm_step_form_ranks(tmp_path, small_table_path, unset_arguments):
    environment = ["env", *unset_arguments, "SLURM_STEP_NUM_TASKS=2"]
    run_command(
        *make_mpirun_command(2), *environment, PROGRAM, "sweep", small_table_path, *MINIMAL_OPTIONS, "-o", tmp_path
    )
    assert read_rank_count(tmp_path) == 2


@needs_mpi
@needs_simulator
def test_files_are_independent_of_gpu_count(tmp_path, small_table_path):
    command = [SIMULATOR, PROGRAM, "sweep", small_table_path, *MINIMAL_OPTIONS, "--device", "cuda", "-o"]
    run_command(*command, tmp_path / "single_gpu")
    environment = os.environ | {"GPU_SIM_DEVICES": "3"}
    assert "using 3 GPUs" in run_command(*command, tmp_path / "three_gpus", env=environment)
    assert read_result_files(tmp_path / "three_gpus") == read_result_files(tmp_path / "single_gpu")
    for rank_count in (2, 4):
        run_command(*make_mpirun_command(rank_count), *command, tmp_path / str(rank_count), env=environment)
        assert read_result_files(tmp_path / str(rank_count)) == read_result_files(tmp_path / "single_gpu")


def test_fifty_killed_runs_resume_to_identical_files(tmp_path, pairs_file, expected_files):
    generator, resumed_count = random.Random(1), 0
    start_time = time.monotonic()
    run_cli("sweep", pairs_file, *GRID_OPTIONS, "-o", tmp_path / "timed")
    duration_seconds = time.monotonic() - start_time
    for trial_index in range(50):
        output_directory = tmp_path / str(trial_index)
        job = start_process(PROGRAM, "sweep", pairs_file, *GRID_OPTIONS, "-o", output_directory)
        time.sleep(generator.uniform(0, duration_seconds))
        job.kill()
        job.communicate()
        if (output_directory / "unfinished.journal").exists() or not (output_directory / "run.json").exists():
            output = run_cli(
                "sweep", pairs_file, *GRID_OPTIONS, "-o", output_directory, "--threads", 1 + trial_index % 3
            )
            resumed_count += "resuming" in output
        actual_files = read_result_files(output_directory)
        assert {name: content for name, content in actual_files.items() if name[0] != "."} == expected_files
    assert resumed_count > 0


@pytest.mark.parametrize("launcher", [[], pytest.param(make_mpirun_command(3), marks=needs_mpi)])
def test_resume_after_full_disk_retains_completed_units(tmp_path, pairs_file, expected_files, launcher):
    run_until_disk_full(pairs_file, tmp_path, *GRID_OPTIONS)
    output = run_command(*launcher, PROGRAM, "sweep", pairs_file, *GRID_OPTIONS, "-o", tmp_path)
    assert "resuming" in output
    assert "resuming: 0 " not in output
    assert read_result_files(tmp_path) == expected_files


RECORD_HEADER_BYTES = 16
MIXED_MODEL_OPTIONS = ["--models", "grnn,rf,mlr", "--trees", "5,10", "--spread", "0.1,0.2"]
SWEEP_VARIANTS = {
    "et": ["--models", "et", "--trees", "5,10", "--min-leaf", "2,5"],
    "gbt": ["--models", "gbt", "--rounds", "10,20", "--depth", "2,3"],
    "agrnn": ["--models", "agrnn"],
    "best": ["--models", "best", "--no-checks"],
    "residual": [*MIXED_MODEL_OPTIONS, "--residual"],
    "group-by": [*MIXED_MODEL_OPTIONS, "--group-by", "month"],
}


@pytest.fixture(scope="module", params=SWEEP_VARIANTS)
def variant(request, tmp_path_factory):
    """Return a variant's table path and options, and the files of an uninterrupted single process."""
    directory = tmp_path_factory.mktemp(request.param)
    table_path = directory / "pairs.h5"
    options = ["--recipe", "pwv", "--folds", 2, *SWEEP_VARIANTS[request.param]]
    run_cli("simulate", "--recipe", "pwv", "--rows", 150, "-o", table_path)
    run_cli("sweep", table_path, *options, "-o", directory / "uninterrupted")
    return table_path, options, read_result_files(directory / "uninterrupted")


def find_truncated_record_end(journal_path):
    """Return the offset at which the journal's last record would end. A record header starts with the payload size."""
    journal, offset = journal_path.read_bytes(), 0
    while offset + RECORD_HEADER_BYTES <= len(journal):
        offset += RECORD_HEADER_BYTES + int.from_bytes(journal[offset : offset + 8], sys.byteorder)
    return offset


def test_resumed_variant_matches_uninterrupted_run(tmp_path, variant):
    table_path, options, expected_files = variant
    # With one thread the order of the units is fixed, so each rerun completes the record that was truncated.
    max_file_bytes = 2000
    for _ in range(3):
        run_until_disk_full(table_path, tmp_path, *options, "--threads", 1, max_file_bytes=max_file_bytes)
        max_file_bytes = find_truncated_record_end(tmp_path / "unfinished.journal") + RECORD_HEADER_BYTES
    output = run_cli("sweep", table_path, *options, "-o", tmp_path)
    completed_count, unit_count = map(int, re.search(r"resuming: (\d+) of (\d+)", output).groups())
    assert 2 <= completed_count < unit_count
    assert read_result_files(tmp_path) == expected_files


@needs_mpi
def test_variant_under_mpi_matches_single_process(tmp_path, variant):
    table_path, options, expected_files = variant
    run_command(*make_mpirun_command(3), PROGRAM, "sweep", table_path, *options, "--threads", 1, "-o", tmp_path)
    assert read_rank_count(tmp_path) == 3
    assert read_result_files(tmp_path) == expected_files


def test_resume_rejects_the_journal_of_a_different_sweep(tmp_path, pairs, pairs_file, expected_files):
    pairs.assign(gnss_pwv=pairs.gnss_pwv + 1).to_csv(modified_table_path := tmp_path / "modified.csv", index=False)
    run_until_disk_full(modified_table_path, output_directory := tmp_path / "out", *GRID_OPTIONS)
    initial_files = read_result_files(output_directory)
    options = [*GRID_OPTIONS, "-o", output_directory]
    assert "a table with different values" in run_cli("sweep", pairs_file, *options, status=2)
    assert "--seed 0, not 1" in run_cli("sweep", modified_table_path, *options, "--seed", 1, status=2)
    assert read_result_files(output_directory) == initial_files
    assert "resuming" not in run_cli("sweep", pairs_file, *options, "--overwrite")
    assert read_result_files(output_directory) == expected_files
    (output_directory / "unfinished.journal").write_text("invalid journal")
    assert "already contains results" in run_cli("sweep", modified_table_path, *options, status=2)


@needs_simulator
def test_resume_rejects_a_different_device_type(tmp_path, pairs_file):
    run_until_disk_full(pairs_file, tmp_path, *GRID_OPTIONS)
    command = [SIMULATOR, PROGRAM, "sweep", pairs_file, *GRID_OPTIONS, "--device", "cuda", "-o", tmp_path]
    assert "different device type" in run_command(*command, status=2)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_job_locks_output_directory_until_terminated_by_signal(tmp_path, pairs_file, signal_number):
    def reset_sigint():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    job = start_process(PROGRAM, "sweep", pairs_file, *LONG_RUN_OPTIONS, "-o", tmp_path, preexec_fn=reset_sigint)
    try:
        wait_for_first_unit(job, tmp_path)
        assert "another job" in run_cli("sweep", pairs_file, *GRID_OPTIONS, "-o", tmp_path, "--overwrite", status=2)
    finally:
        job.send_signal(signal_number)
    assert b"rerun the same command" in job.communicate()[0]
    assert job.returncode == -signal_number
    assert os.listdir(tmp_path) == ["unfinished.journal"]


@needs_mpi
@pytest.mark.parametrize(("rank", "signal_number"), [(1, signal.SIGKILL), (1, signal.SIGSTOP), (0, signal.SIGSTOP)])
def test_killed_or_suspended_rank_terminates_the_job(tmp_path, pairs_file, rank, signal_number):
    environment = os.environ | {"TROPOFIT_RANK_TIMEOUT": "2"}
    job = start_process(
        *make_mpirun_command(2), PROGRAM, "sweep", pairs_file, *LONG_RUN_OPTIONS, "-o", tmp_path, env=environment
    )
    wait_for_first_unit(job, tmp_path)
    for child_pid in run_command("pgrep", "-P", job.pid).split():
        if f"OMPI_COMM_WORLD_RANK={rank}".encode() in Path(f"/proc/{child_pid}/environ").read_bytes():
            os.kill(int(child_pid), signal_number)
    output = job.communicate(timeout=120)[0].decode()
    assert job.returncode != 0
    assert signal_number == signal.SIGKILL or f"rank {rank} has not responded" in output
    resumed_job = start_process(PROGRAM, "sweep", pairs_file, *LONG_RUN_OPTIONS, "-o", tmp_path)
    line = next(line for line in resumed_job.stdout if line.startswith((b"resuming", b"tropofit")) or b"done" in line)
    resumed_job.kill()
    resumed_job.communicate()
    assert int(line.split()[1]) > 0


@needs_mpi
def test_input_error_on_any_rank_is_reported_once(tmp_path, pairs_file):
    sweep_command = [PROGRAM, "sweep", pairs_file, *LONG_RUN_OPTIONS, "-o", tmp_path]
    output = run_command(*make_mpirun_command(3), *sweep_command, "--target", "absent", status=2)
    assert output.count("no column 'absent'") == 1
    output = run_command(*make_mpirun_command(1), *sweep_command, ":", "-n", 1, *sweep_command, "--seed", 1, status=2)
    assert "rank 0 runs with --seed 0, not 1" in output
