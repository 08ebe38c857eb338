"""Rank 0 sends a few messages and ends at once."""

import numpy as np
from harness.data import assert_same, noise
from harness.started import rank, world

for number in range(20):
    if rank == 0:
        world.Send(noise(100, number), 1)
    else:
        incoming = np.empty(100, np.uint8)
        world.Recv(incoming, 0)
        assert_same(incoming, noise(100, number))
