"""Imports our module in every way, and prints whether the options of mpi4py hold."""

import mpi4py

mpi4py.rc(threads=False, errors="fatal")
import ompi_py.MPI
from ompi_py.MPI import *  # noqa: F403
from ompi_py.MPI import _sizeof  # noqa: F401

# ruff: noqa: F405
assert ompi_py.MPI is mpi4py.MPI and COMM_WORLD is mpi4py.MPI.COMM_WORLD
print(Query_thread() == THREAD_SINGLE, COMM_WORLD.Get_errhandler() == ERRORS_ARE_FATAL)
