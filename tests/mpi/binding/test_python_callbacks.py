"""Python that MPI calls back must not run on the helper thread, which would wait for the GIL inside MPI."""

from pathlib import Path

import pytest
from harness import run_python

PROGRAM = Path(__file__).with_name("programs") / "python_callbacks.py"


@pytest.mark.unshared
@pytest.mark.parametrize("package", ["ompi_py", "oshmem_py"])
def test_the_helper_runs_no_callback_and_still_answers_peers(package):
    run_python([PROGRAM, package], mca={"ranks_per_node": 1}).check()
