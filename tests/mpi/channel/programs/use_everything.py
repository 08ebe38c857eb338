"""`use_everything.py [SABOTAGE]`: sends and puts between all ranks, and prints what served them."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from harness.data import SHORT_AND_LONG, assert_same, noise
from harness.observing import engine, mappings

import ompi_py

if sys.argv[1:]:
    import sabotage

    getattr(sabotage, sys.argv[1])()

from harness.started import rank, size, world

from ompi_py.runtime.startup import running
from oshmem_py import shmem

for length in SHORT_AND_LONG:
    target, incoming = shmem.zeros(length, np.uint8), np.empty(length, np.uint8)
    for distance in range(size):
        dest, source = (rank + distance) % size, (rank - distance) % size
        world.Sendrecv(noise(length, rank), dest, recvbuf=incoming, source=source)
        assert_same(incoming, noise(length, source))
        shmem.put(target, noise(length, rank), dest)
        shmem.barrier_all()
        assert_same(target, noise(length, source))
        world.Barrier()

addresses = running().node.segment.address, target.ctypes.data
print(
    json.dumps(
        {
            "component": engine()["segment"],
            "neighbours": [peer for peer, vc in ompi_py.stats()["peers"].items() if vc["transport"] != "mpi"],
            "segments": [(inode, name) for span, inode, name in mappings() for at in addresses if at in span],
            "descriptors": [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()],
        }
    )
)
