"""OpenSHMEM for Cython: `from oshmem_py cimport capi`. All of it is in capi.pxd, beside this file."""
