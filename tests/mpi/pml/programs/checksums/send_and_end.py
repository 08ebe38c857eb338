"""Rank 0 sends a message that nobody receives, so that only the end of the job can find it lost."""

from ompi_py import MPI

if MPI.COMM_WORLD.rank == 0:
    MPI.COMM_WORLD.send("lost", 1)
