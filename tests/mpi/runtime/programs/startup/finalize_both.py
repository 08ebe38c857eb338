"""`finalize_both.py FIRST SECOND`: finalizes MPI and shmem in that order, and uses what is left."""

import sys

from ompi_py import MPI
from oshmem_py import shmem

array = shmem.ones(10)
for library in sys.argv[1:]:
    {"MPI": MPI.Finalize, "shmem": shmem.finalize}[library]()
shmem.free(array)
try:
    shmem.barrier_all()
except RuntimeError as error:
    print(array.sum(), "finalized" in str(error))
