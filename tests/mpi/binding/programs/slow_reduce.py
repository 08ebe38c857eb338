"""Prints the order in which objects are reduced without `fast_reduce`, by us and by mpi4py."""

import mpi4py

mpi4py.rc.fast_reduce = False
import ompi_py
from ompi_py import MPI

for comm in (MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD)):
    print(comm.allreduce(comm.rank, "({} {})".format), comm.reduce(comm.rank, "({} {})".format, 3))
