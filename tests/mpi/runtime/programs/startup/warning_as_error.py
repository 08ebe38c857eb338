"""Starts at a low thread level with warnings as errors, and prints the error."""

import warnings

import mpi4py

import ompi_py

mpi4py.rc.thread_level = "funneled"
warnings.simplefilter("error", RuntimeWarning)
try:
    from ompi_py import MPI  # noqa: F401
except ompi_py.StartupError as error:
    print(error)
