"""Prints what it was given, and its rank on stderr."""

import os
import sys

from mpi4py import MPI

print(os.environ["OMPI_PY_MCA_colour"], "OMPI_PY_MCA_stray" in os.environ)  # noqa: SIM112
print("rank", MPI.COMM_WORLD.rank, file=sys.stderr)
