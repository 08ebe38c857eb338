"""`ring_on_one_cpu.py CPU`: passes a token round, and prints the cells that were touched."""

import os
import sys

import numpy as np
from harness.data import assert_same, noise
from harness.observing import engine

os.sched_setaffinity(0, [int(sys.argv[1])])

from harness.started import left, rank, right, world

token = noise(16_000) if rank == 0 else np.zeros(16_000, np.uint8)
for _ in range(200):
    if rank == 0:
        world.Send(token, right)
    world.Recv(token, left)
    if rank != 0:
        world.Send(token, right)
assert_same(token, noise(16_000))
print(engine()["cells_touched"])
