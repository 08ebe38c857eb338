"""`late_import.py [install]`: C starts MPI, and only rank 0 imports mpi4py before all meet in C."""

import ctypes
import sys

from harness.observing import carried
from harness.solver import solver

import ompi_py

rank = solver.start_mpi()
ctypes.pythonapi.Py_AtExit(solver.end_mpi)
if rank == 0:
    from mpi4py import MPI

    print(carried(MPI.COMM_WORLD), list(ompi_py.stats()["profile"]))
assert solver.world_total(1) == 2
if "install" in sys.argv:
    from ompi_py import MPI

    print(carried(MPI.COMM_WORLD))
