"""A new program that a rank starts is a job of one rank. test_forking.py has the children that only fork."""

from pathlib import Path

import pytest
from harness import launchers, run_python

PROGRAMS = Path(__file__).parent / "programs"
RUNNER = ["-m", "ompi_py"]


def check_children(runner, modules, expected, ranks=2, **options):
    arguments = [*runner, PROGRAMS / "start_children.py", modules, *expected]
    result = run_python(arguments, ranks, env={"SLURM_PROCID": "5"}, **options).check()
    lines = [f"{way} {answer}" for way, answer in expected.items()]
    assert result.stdout[-1].splitlines() == [*lines, str(ranks)], str(result)
    assert result.stderr == [""] * ranks


def test_every_way_to_start_a_program_under_the_runner():
    ways = dict.fromkeys(["pool", "fork_server", "copied_environment", "shell", "grandchild"], 1)
    check_children(RUNNER, "mpi4py.MPI", ways | {"variables": []})


def test_mpi4py_first_and_a_fork_server_that_is_older_than_mpi():
    ways = {"older_fork_server": 1, "subprocess": 1}
    check_children([], "mpi4py.MPI,ompi_py.MPI", ways, mca={"ranks_per_node": 1})


def test_a_fork_servers_worker_starts_openshmem_for_itself():
    """Only newer Pythons heed `__main__` among the preloads, so the list is checked too."""
    check_children([], "oshmem_py.shmem", {"preloads": [], "fork_server": 1})


def test_a_process_without_a_launcher_and_a_fork_server_that_starts_mpi():
    ways = {"subprocess": 1, "preloading_fork_server": 7}
    check_children([], "ompi_py.MPI", ways, ranks=1, launcher=launchers.plain_python())


def test_a_nested_mpiexec_and_the_child_of_a_spawned_rank():
    ways = {"mpiexec": 2, "spawned_rank": 1}
    check_children(RUNNER, "mpi4py.MPI", ways, ranks=1, launcher=launchers.able_to_spawn())


def test_a_launcher_that_is_reached_by_a_port():
    if launchers.is_open_mpi():
        pytest.skip("only MPICH's launcher has this option")
    usual = launchers.shared_memory()
    launcher = launchers.Launcher([*usual.command, "-pmi-port"], usual.env)
    check_children(RUNNER, "mpi4py.MPI", {"subprocess": 1}, ranks=1, launcher=launcher)


def test_a_wrapped_or_replaced_program_is_the_rank_but_its_child_is_not_even_after_finalize():
    steps = ["wrap", "execv", "execve", "child", "last"]
    result = run_python([*RUNNER, PROGRAMS / "start_mpi_again.py", *steps]).check()
    assert result.stdout == ["execv 2\nexecve 2\nchild 2\nlast 1\n"] * 2


def test_a_session_after_finalize_spans_the_job():
    if launchers.is_open_mpi():
        pytest.skip("Open MPI crashes in such a session, with plain mpi4py too")
    result = run_python([*RUNNER, PROGRAMS / "start_mpi_again.py", "session", "last"]).check()
    assert result.stdout == ["session 2\nin the session 2\nlast 1\n"] * 2
