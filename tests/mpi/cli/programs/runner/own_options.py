"""Sets options of mpi4py's and of ours, around the start of MPI."""

import mpi4py

import ompi_py

mpi4py.rc.thread_level = "serialized"
ompi_py.configure(btl="self,shm")
from mpi4py import MPI

ompi_py.configure(btl="self,shm")
assert MPI.Query_thread() == MPI.THREAD_SERIALIZED and mpi4py.rc.initialize is True
