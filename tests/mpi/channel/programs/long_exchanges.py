"""Exchanges long messages of many sizes, with and without blocking, and prints the requests still in use."""

import numpy as np
from harness.data import MIB, assert_same, noise
from harness.observing import engine
from harness.started import left, rank, right, size, world

from ompi_py import MPI

data = [noise(2 * MIB, seed) for seed in range(size)]
for step in range(420):
    spans = [slice(step + part, step + 100_000 * (1 + step % 7)) for part in range(1 + step % 5)]
    rooms = [np.zeros_like(data[left][span]) for span in spans]
    requests = [world.Irecv(room, left) for room in rooms]
    for span in spans:
        if step % 11 in (0, 1 + rank):  # The tuner only sees exchanges in which both ranks block.
            requests.append(world.Isend(data[rank][span], right))
        else:
            world.Send(data[rank][span], right)
    MPI.Request.Waitall(requests)
    for room, span in zip(rooms, spans, strict=True):
        assert_same(room, data[left][span])
print(engine()["requests_in_use"])
