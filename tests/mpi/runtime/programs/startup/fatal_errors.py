"""Makes a bad call under ERRORS_ARE_FATAL."""

import mpi4py

mpi4py.rc.errors = "fatal"
from ompi_py import MPI

try:
    MPI.COMM_WORLD.Send(b"x", 5)
finally:
    print("went on")
