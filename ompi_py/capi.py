"""MPI for Cython: `from ompi_py cimport capi`. All of it is in capi.pxd, beside this file."""
