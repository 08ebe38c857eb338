"""Ranks wait longer than it takes to find a deadlock, for a slow operator and for a slow rank."""

import time

import numpy as np
from harness.collectives.operators import add
from harness.started import MPI, rank, size, world

LONG_ENOUGH = 4


def add_slowly(*operands):
    time.sleep(delays.pop() if delays else 0)
    add(*operands)


delays = [LONG_ENOUGH] * (rank == 0)
request = world.Ireduce(np.ones(1), total := np.zeros(1), MPI.Op.Create(add_slowly))
time.sleep(0.2)  # So that the operator runs on our thread, and every rank's main thread waits.
request.Wait()
world.Bcast(total)
assert total[0] == size

if rank == size - 1:
    time.sleep(LONG_ENOUGH)
world.Ialltoall(np.ones(size), ones := np.zeros(size)).Wait()
assert ones.all()
