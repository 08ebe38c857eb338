"""`live_arrays.py FIRST`: an OpenSHMEM program ends with an array and a view of it."""

import sys

if sys.argv[1] == "mpi4py_first":
    from mpi4py import MPI  # noqa: F401
from oshmem_py import shmem

alive = shmem.full(3, shmem.my_pe())
view = alive[1:2]
print(shmem.atomic_fetch(view, shmem.n_pes() - 1))
