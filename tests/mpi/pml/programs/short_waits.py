"""Rank 1 waits 200 times for a short task, on a CPU of its own, and prints how often it yielded."""

import ctypes
import os
import sys
import time

from ompi_py import MPI

world = MPI.COMM_WORLD
os.sched_setaffinity(0, {int(sys.argv[1 + world.rank])})
world.Barrier()
if world.rank == 0:
    for task in range(200):
        time.sleep(200e-6)
        world.send(task, 1)
        assert world.recv(source=1) == task
else:
    time.sleep(0.6)  # A slow yield in an earlier wait keeps the rank from yielding for up to half a second.
    count_yields = ctypes.CDLL(None).count_yields
    count_yields()
    for _ in range(200):
        world.send(world.recv(source=0), 0)
    print(count_yields())
