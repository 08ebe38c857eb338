"""Short calls of every kind and two long ones, on all ranks and on eleven of them."""

import random

import numpy as np
from harness.collectives.comparing import SHORT_LIMITS, compare_with_native, with_topology
from harness.data import MIB, assert_same, noise
from harness.started import MPI, rank, size, world

compare_with_native(with_topology(world, "directed", random.Random(0)), 0, SHORT_LIMITS)
some = world.Split(rank % 3 == 0 and rank < 33, -rank)
compare_with_native(with_topology(some, "grid", random.Random(1)), 1, SHORT_LIMITS)

data = noise(MIB + 3) if rank == 5 else np.zeros(MIB + 3, np.uint8)
world.Bcast(data, 5)
assert_same(data, noise(MIB + 3))
numbers = np.arange(100_003) * (rank + 1)
world.Allreduce(MPI.IN_PLACE, numbers)
assert_same(numbers, np.arange(100_003) * size * (size + 1) // 2)
print("done")
