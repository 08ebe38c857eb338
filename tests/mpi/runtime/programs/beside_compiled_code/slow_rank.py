"""`slow_rank.py before|after`: rank 1 waits, before or after starting MPI, until rank 0 has warned."""

import os
import sys
import time
from pathlib import Path

if sys.argv[1] == "after":
    import mpi4py.MPI  # noqa: F401

while "IS_SLOW" in os.environ and not (Path("0.err").exists() and Path("0.err").read_text()):
    time.sleep(0.02)

from ompi_py import MPI

print(MPI.COMM_WORLD.allreduce(1))
