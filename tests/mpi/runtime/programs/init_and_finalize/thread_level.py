"""`thread_level.py ORDER LEVEL`: uses both packages at that thread level."""

import sys

import mpi4py
import numpy as np
from harness.data import SHORT_AND_LONG, assert_same, noise

mpi4py.rc.thread_level = sys.argv[2]

from start import rank, world

from ompi_py import MPI
from oshmem_py import shmem

right, left = (rank + 1) % world.size, (rank - 1) % world.size
for size in SHORT_AND_LONG:
    incoming, target = np.empty(size, np.uint8), shmem.zeros(size, np.uint8)
    world.Sendrecv(noise(size, rank), right, recvbuf=incoming, source=left)
    assert_same(incoming, noise(size, left))
    shmem.put(target, noise(size, rank), right)
    shmem.barrier_all()
    assert_same(target, noise(size, left))
    shmem.get(incoming, target, right)
    assert_same(incoming, noise(size, rank))
    world.Barrier()
print(MPI.Query_thread() < MPI.THREAD_MULTIPLE)
