"""MPI for Numba, Cython and numba-mpi, and what `oshmem_py` shares of that."""
