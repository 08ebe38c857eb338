"""mpi4py comes first, and so finalizes MPI. Rank 1 exits with a message that it has yet to send."""

import contextlib
import time

import mpi4py.MPI  # noqa: F401

from ompi_py import MPI, PeerError

world, message = MPI.COMM_WORLD, bytes(range(256)) * 4096
if world.rank == 1:
    world.bsend(message, 0)
else:
    time.sleep(0.3)
    assert world.recv(source=1) == message
    with contextlib.suppress(PeerError):
        print(world.recv(source=1))
