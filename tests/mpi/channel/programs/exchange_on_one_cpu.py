"""`exchange_on_one_cpu.py CPU OVERLAPS`: prints the share of a long message that the kernel copied."""

import os
import sys

import numpy as np
from harness.data import MIB, assert_same, noise
from harness.observing import engine

os.sched_setaffinity(0, [int(sys.argv[1])])

from harness.started import left, rank, world

outgoing, incoming = noise(2 * MIB, rank), np.zeros(2 * MIB, np.uint8)
if rank == 0:
    early = world.Irecv(incoming, 1) if sys.argv[2] == "True" else None
    world.Send(outgoing, 1)
    (early or world.Irecv(incoming, 1)).Wait()
else:
    world.Recv(incoming, 0)
    world.Send(outgoing, 0)
assert_same(incoming, noise(2 * MIB, left))
print(engine()["single_copy_bytes"] / incoming.size)
