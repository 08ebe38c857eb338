"""Rank 0 waits for a rank that is killed. That one needs ROLE=victim."""

import os
import signal
import time

from harness.data import MIB, noise

if os.environ["ROLE"] == "victim" and os.fork():
    time.sleep(600)

from start import expect, rank, room, world

from ompi_py import PeerError
from oshmem_py import shmem

if rank == 1:
    world.Send(b"last words", 0)
    os.kill(os.getpid(), signal.SIGKILL)
expect(PeerError, "rank 1 was killed, while rank 0 waits in Recv(source=1, tag=7)", world.Recv, room, 1, 7)
world.Recv(room, 1)
assert room.startswith(b"last words")
expect(PeerError, "rank 1 was killed", world.Recv, room)
expect(PeerError, "rank 1 was killed", world.Send, noise(MIB), 1)
shmem.barrier_all()
