"""`started_by_shmem.py FIRST`: OpenSHMEM has to start MPI, and PE 1 reads from a PE that has ended."""

import sys
import time

import mpi4py

mpi4py.rc.initialize = False
if sys.argv[1] == "mpi4py_first":
    from mpi4py import MPI  # noqa: F401
from oshmem_py import shmem

word = shmem.full(1, 7 + shmem.my_pe())
if shmem.my_pe() == 1:
    time.sleep(0.2)  # lets PE 0 reach its end
    print(shmem.atomic_fetch(word, 0))
