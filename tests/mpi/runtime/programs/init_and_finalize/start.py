"""Importing this starts both packages, in the order that the first argument names."""

import sys

# isort: off
if sys.argv[1] == "mpi4py_first":
    import mpi4py.MPI
    from ompi_py import MPI
    from oshmem_py import shmem
else:
    from oshmem_py import shmem  # noqa: F401
    from ompi_py import MPI
    import mpi4py.MPI  # noqa: F401

world = MPI.COMM_WORLD
rank, last = world.rank, world.size - 1
