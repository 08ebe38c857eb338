"""Cython's `capi` from an outside extension, Numba's cache, and compiled calls in jobs that go wrong."""

import json
from pathlib import Path

import pytest
from harness import run_python, run_script
from harness.extensions import build_as_a_user

PROGRAMS = Path(__file__).with_name("programs")
RUNNER = "-m", "ompi_py"


def test_an_extension_needs_only_the_installed_package(tmp_path):
    build_as_a_user(PROGRAMS / "loops.pyx", "ompi_py", tmp_path, c_options=["-fopenmp"])
    run_python([PROGRAMS / "use_extension.py", tmp_path], 3, mca={"ranks_per_node": 2}).check()


def test_starting_the_engine_imports_no_numba_and_nothing_for_it():
    program = """
import sys
from ompi_py import MPI
assert not {"numba", "llvmlite", "ompi_py.compiled.core"} & set(sys.modules)
import numba
assert numba.njit(lambda comm: comm.size)(MPI.COMM_SELF) == 1
"""
    run_script(program, 1).check()


@pytest.mark.slow
def test_cached_code_is_on_the_side_of_its_program(tmp_path):
    def lines(*arguments):
        return run_python(arguments, 1, env={"NUMBA_CACHE_DIR": tmp_path}).check().stdout[0].splitlines()

    # What uses numba-mpi is never cached. Each message meets a receive of Python's, ours or native.
    assert lines(PROGRAMS / "cached.py") == ["TypingError 0 0", "1 0"]
    assert lines(*RUNNER, PROGRAMS / "cached.py") == ["1 0", "1 0"]
    assert lines(*RUNNER, PROGRAMS / "cached.py") == ["1 1", "1 0"]
    assert lines(PROGRAMS / "cached.py") == ["1 1", "1 0"]


@pytest.mark.slow
def test_code_that_was_cached_under_another_mpi_is_refused(tmp_path):
    job = run_python([*RUNNER, PROGRAMS / "cached.py", "stale"], 1, env={"NUMBA_CACHE_DIR": tmp_path})
    assert job.check().stdout == ["RuntimeError 0 0\n1 0\n"]


def test_a_wait_for_a_rank_that_has_exited_raises():
    job = run_python([*RUNNER, PROGRAMS / "stuck.py", "exit"]).check()
    assert job.stdout[0].startswith("PeerError rank 1 has exited")


@pytest.mark.slow
def test_the_deadlock_table_names_the_lines_that_entered_compiled_code():
    job = run_python([*RUNNER, PROGRAMS / "stuck.py", "deadlock"])
    assert [output.split()[0] for output in job.stdout] == ["DeadlockError"] * 2, job
    for number, line in enumerate((PROGRAMS / "stuck.py").read_text().splitlines(), 1):
        assert ("# The line of" in line) == (f"stuck.py:{number} " in job.stderr[0].replace("\n", " ")), job


def test_the_profile_sees_compiled_calls():
    job = run_python([*RUNNER, PROGRAMS / "profiled.py"], 1, mca={"profile": "on"}).check()
    sites = {site["call"]: site for site in json.loads(job.stdout[0].splitlines()[0])["sites"]}
    assert [sites[call]["calls"] for call in ("Irecv", "Send", "Wait", "Allreduce")] == [3, 3, 3, 1]
    assert sites["Send"]["file"].endswith("profiled.py") and sites["Send"]["bytes"] == 24


def test_numba_mpi_is_native_while_the_world_is_shared():
    run_python([PROGRAMS / "native_world.py"]).check()


@pytest.mark.unit
def test_a_numba_mpi_that_we_do_not_know_stays_native():
    run_python([PROGRAMS / "other_numba_mpi.py"], 1).check()
