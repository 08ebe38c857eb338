"""Prints what the engine carries with OpenSHMEM alone, then after `install()`."""

from harness.observing import carried
from mpi4py import MPI

import ompi_py
from oshmem_py import shmem  # noqa: F401

world = MPI.COMM_WORLD
print(carried(world), world.sendrecv("object", world.rank))
ompi_py.install()
ompi_py.install()
print(carried(world), carried(MPI.COMM_SELF), carried(MPI.Intracomm(world)))
