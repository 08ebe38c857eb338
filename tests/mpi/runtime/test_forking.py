"""A rank's children leave the job alone. test_channel.py has the engine's own calls in a forked child."""

from pathlib import Path

import pytest
from harness import run_python

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize(("first", "ranks_per_node"), [("ours_first", 1), ("mpi4py_first", 2)])
def test_children_cannot_communicate_but_share_the_symmetric_arrays(first, ranks_per_node):
    result = run_python(
        [PROGRAMS / "forked_workers.py", first], mca={"ranks_per_node": ranks_per_node}
    ).check()
    assert result.stdout == ["still here 2 True 2\n", "still here 1 True 2\n"]


@pytest.mark.parametrize("packages", [("ompi_py.MPI", "oshmem_py.shmem"), ("oshmem_py.shmem", "ompi_py.MPI")])
def test_a_child_can_neither_start_nor_end_anything(packages):
    result = run_python([PROGRAMS / "forked_start_and_end.py", *packages])
    assert result.check().stdout == ["True\nTrue\nTrue\n2\n"] * 2
