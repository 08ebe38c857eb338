"""`import_shmem4py.py FOLDER`: imports shmem4py in every spelling, with another one in that folder."""

import sys

sys.path.insert(0, sys.argv[1])
import shmem4py.rc

shmem4py.rc.initialize = False
import shmem4py.shmem
from shmem4py import rc, shmem
from shmem4py.shmem import init, my_pe

assert "mpi4py.MPI" not in sys.modules or not sys.modules["mpi4py.MPI"].Is_initialized()
import ompi_py
import oshmem_py.shmem

assert shmem is shmem4py.shmem is oshmem_py.shmem and rc is oshmem_py.rc
init()
from mpi4py import MPI

before = ompi_py.stats()["transports"]["self"]
MPI.COMM_SELF.Sendrecv(b"x", 0, recvbuf=bytearray(1))
print(my_pe(), ompi_py.stats()["transports"]["self"] == before)
