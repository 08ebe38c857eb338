"""Rank 1 fails while rank 0 starts the engine."""

from harness.jobs import note_library_files
from mpi4py import MPI

import ompi_py.runtime

note_library_files()
assert MPI.COMM_WORLD.rank == 0
ompi_py.install()
