"""Starts the engine by `accelerate()` alone."""

from mpi4py import MPI

import ompi_py

ompi_py.accelerate(MPI.COMM_WORLD.Dup())
ompi_py.accelerate(MPI.COMM_WORLD.Dup())
