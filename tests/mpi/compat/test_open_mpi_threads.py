"""The helper thread polls MPI beside the program's own calls, some of which are not thread-safe in Open MPI.

Unguarded, the loop on files crashes and that on groups hangs. The race in partitioned messages is too narrow
for this one; mpi4py's `test_p2p_buf_part`, in the conformance run, meets it.
"""

from pathlib import Path

import pytest
from harness import run_python

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.unshared
@pytest.mark.parametrize("package", ["ompi_py", "oshmem_py"])
def test_files_partitions_and_group_constructors_work_across_nodes(package):
    run_python([PROGRAMS / "unsafe_calls.py", package], mca={"ranks_per_node": 1}).check()


@pytest.mark.unshared
def test_a_receive_is_served_while_its_rank_is_in_a_group_constructor():
    run_python([PROGRAMS / "group_constructors.py"], 3, mca={"ranks_per_node": 1}).check()
