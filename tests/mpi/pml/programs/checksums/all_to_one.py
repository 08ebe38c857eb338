"""Every other rank sends to rank 0. Each prints its statistics."""

import json

import numpy as np
from harness.data import assert_same, noise
from harness.started import native, rank, size, world

import ompi_py

if rank == 0:
    for source in range(1, size):
        for number in range(200):
            incoming = np.empty(3000, np.uint8)
            world.Recv(incoming, source)
            assert_same(incoming, noise(3000, source, number))
else:
    for number in range(200):
        world.Send(noise(3000, rank, number), 0)
native.Barrier()
print(json.dumps(ompi_py.stats()))
