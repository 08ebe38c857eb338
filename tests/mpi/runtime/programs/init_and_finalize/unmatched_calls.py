"""`unmatched_calls.py ORDER ENDING`: ends with unmatched calls and a live array."""

import sys

from harness.data import MIB, noise
from start import rank, world

from ompi_py import MPI
from oshmem_py import shmem

alive = shmem.ones(1000)
peer = (rank + 1) % world.size
world.Send(noise(8), peer, 1)
requests = [world.Isend(noise(MIB), peer, 2), world.Irecv(bytearray(8), tag=3)]
if sys.argv[2] == "by_hand":
    MPI.Finalize()
print("at the end")
