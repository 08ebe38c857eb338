"""Ends MPI in the way that the argument names."""

import sys

from ompi_py import MPI

if sys.argv[1] == "Abort":
    MPI.COMM_WORLD.Abort(3)
