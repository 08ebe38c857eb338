"""`init_after_import.py PACKAGE`: starts the MPI of that package after it has imported OpenSHMEM."""

import importlib
import sys

import mpi4py
import pytest

mpi4py.rc.initialize = False
MPI = importlib.import_module(f"{sys.argv[1]}.MPI")
from mpi4py.MPI import Init

from oshmem_py import shmem

if sys.argv[1] == "mpi4py":
    Init()
else:
    assert MPI.Init_thread() == MPI.THREAD_MULTIPLE
print(MPI.COMM_WORLD.allreduce(shmem.g(shmem.full(1, shmem.my_pe() + 1), 1)))
MPI.Finalize()
with pytest.raises(RuntimeError):
    shmem.barrier_all()
shmem.finalize()
