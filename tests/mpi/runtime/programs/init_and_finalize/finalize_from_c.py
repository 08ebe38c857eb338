"""`finalize_from_c.py ORDER RANK...`: those ranks finalize as compiled code does, the others by mpi4py."""

import ctypes
import sys

from harness.data import EAGER_LIMIT
from start import last, rank, world

from ompi_py import MPI

if rank == 0:
    for _ in range(600):
        world.Send(bytes(EAGER_LIMIT), last)
else:
    world.Recv(bytearray(EAGER_LIMIT), 0)  # From here on the helper is busy in MPI.
if str(rank) in sys.argv[2:]:
    ctypes.CDLL(MPI.__file__).MPI_Finalize()
else:
    MPI.Finalize()
print(MPI.Is_finalized())
