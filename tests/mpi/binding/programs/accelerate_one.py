"""Prints what the engine carries of an accelerated duplicate, the world, and a native duplicate."""

from harness.observing import carried
from mpi4py import MPI

import ompi_py

fast = ompi_py.accelerate(MPI.COMM_WORLD.Dup())
print(carried(fast), carried(MPI.COMM_WORLD), carried(ompi_py.native(fast)))
