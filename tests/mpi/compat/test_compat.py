"""Each trick on another project's internals steps aside where its assumption fails."""

from pathlib import Path

import pytest
from harness import launchers, run_python

PROGRAM = Path(__file__).parent / "programs" / "unknown_versions.py"


@pytest.mark.parametrize("change", ["without_private_duplicates", "without_c_functions", "without_sizes"])
def test_on_an_unknown_mpi4py_every_call_stays_native_and_that_is_said_once(change):
    first, second = run_python([PROGRAM, change], mca={"pml": "ob1"}).check().stdout
    assert first.startswith("native ompi-py cannot work on this mpi4py, since it lacks"), first
    assert second == "native\n"


def test_checksums_are_refused_on_an_unknown_mpi4py():
    result = run_python([PROGRAM, "without_sizes"], mca={"pml": "csum"})
    assert result.status != 0 and result.stdout == ["", ""]
    assert "StartupError: ompi-py cannot work on this mpi4py" in result.stderr[0], result


def test_the_helper_does_not_poll_an_unknown_open_mpi():
    if not launchers.is_open_mpi():
        pytest.skip("about Open MPI")
    first, second = run_python([PROGRAM, "later_open_mpi"], mca={"ranks_per_node": 1}).check().stdout
    assert first.startswith("ours ompi-py: the helper thread may not be safe in this version"), first
    assert second == "ours\n"


def test_a_python_without_the_private_functions_still_runs_the_engine():
    assert run_python([PROGRAM, "later_python"], mca={"pml": "ob1"}).check().stdout == ["ours\n"] * 2
