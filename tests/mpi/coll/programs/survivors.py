"""The last rank exits. After each collective that it misses, the others catch the error and meet."""

import sys

import numpy as np
from harness.started import MPI, native, rank, size, world

from ompi_py import PeerError

CALLS = {
    "Allreduce": lambda comm: comm.Allreduce(MPI.IN_PLACE, np.ones(1)),
    "Ibarrier": lambda comm: comm.Ibarrier().Wait(),
    "allreduce": lambda comm: comm.allreduce(1),
    "Dup": lambda comm: comm.Dup(),
}
comms, survivors = [world, *(world.Dup() for _ in range(3))], world.Split(rank == size - 1)
native.Barrier()
if rank == size - 1:
    sys.exit()

for comm, (name, call) in zip(comms, CALLS.items(), strict=True):
    try:
        call(comm)
    except PeerError as error:
        assert f"rank {size - 1} has exited" in str(error), (name, error)
    else:
        raise AssertionError(f"{name} did not raise")
    survivors.Barrier()
print("done")
