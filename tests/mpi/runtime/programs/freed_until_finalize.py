"""Rank 0's freed receives: one gets its message only once that rank is in Finalize, and one never does."""

import time

import numpy as np

from ompi_py import MPI

world, every_other = MPI.COMM_WORLD, MPI.INT.Create_resized(0, 8).Commit()
filled, unmatched = bytearray(16), bytearray(16)
if world.rank == 0:
    world.Irecv([filled, 2, every_other], 1, 1).Free()
    world.Irecv(unmatched, 1, 2).Free()
world.Barrier()
if world.rank == 1:
    time.sleep(0.1)
    world.Send(np.array([5, 6], np.int32), 0, 1)
every_other.Free()
MPI.Finalize()
print(np.frombuffer(bytes(filled), np.int32).tolist())
filled.clear()
unmatched.clear()
