"""Forks children that exit, well and badly."""

import os
import sys

from mpi4py import MPI  # noqa: F401

for status in (0, 3):
    if os.fork() == 0:
        sys.exit(status)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == status
