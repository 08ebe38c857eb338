"""Rank 0 waits for a rank that has exited and is stopped, then for a child of its own."""

import os
import signal
import sys
import time

import numpy as np
from harness.data import MIB, assert_same, noise
from start import expect, native, rank, room, world

from ompi_py import PeerError
from oshmem_py import shmem

word, pids = shmem.zeros(1, int), native.allgather(os.getpid())
if rank == 1:
    world.Isend(noise(MIB), 0)
    sys.exit()
expect(PeerError, "rank 1 has exited", world.Recv, room, 1, 7)
os.kill(pids[1], signal.SIGUSR1)
os.kill(pids[1], signal.SIGSTOP)
if not os.fork():
    time.sleep(2)
    os.kill(pids[1], signal.SIGCONT)
    time.sleep(2)
    word[0] = 1
    os._exit(0)
incoming = np.empty(MIB, np.uint8)
world.Recv(incoming, 1)
assert_same(incoming, noise(MIB))
shmem.wait_until(word, "==", 1)
