"""Prints the names of mpi4py's that our module lacks, then those that are other objects."""

import mpi4py.MPI

from ompi_py import MPI

names = [name for name in dir(mpi4py.MPI) if not name.startswith("_")]
print([name for name in names if not hasattr(MPI, name)])
print(
    [
        name
        for name in ("Comm", "Request", "Status", "Exception", "COMM_WORLD", "INT", "SUM")
        if getattr(MPI, name) is not getattr(mpi4py.MPI, name)
    ]
)
