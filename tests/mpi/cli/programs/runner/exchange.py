"""Every rank prints True if its message went through the engine."""

import mpi4py.MPI

import ompi_py

world, incoming = mpi4py.MPI.COMM_WORLD, bytearray(1)
world.Sendrecv(bytes([world.rank]), 1 - world.rank, recvbuf=incoming)
assert incoming[0] == 1 - world.rank
print(ompi_py.stats()["peers"][1 - world.rank]["messages_sent"] > 0)
