"""`count_helpers.py ORDER`: prints the number of helper threads before and after Finalize."""

from pathlib import Path

import start  # noqa: F401

from ompi_py import MPI
from oshmem_py import shmem

PF_EXITING = 4  # A thread that has been joined stays listed for a moment, with this flag.


def is_live_helper(task):
    try:
        name, _, fields = (task / "stat").read_text().rpartition(")")
    except (FileNotFoundError, ProcessLookupError):
        return False
    return name.endswith("(ompi-py-helper") and not int(fields.split()[6]) & PF_EXITING


def helpers():
    return sum(map(is_live_helper, Path("/proc/self/task").iterdir()))


shmem.barrier_all()
before = helpers()
MPI.Finalize()
print(before, helpers())
