"""`last_messages.py ORDER ENDING`: rank 0 sends, puts and ends before the last rank receives."""

import sys
import time
from pathlib import Path

import numpy as np
from harness.data import EAGER_LIMIT, MIB, assert_same, noise
from start import last, rank, world

from ompi_py import MPI
from oshmem_py import shmem

sizes = [24] * 500 + [EAGER_LIMIT] * 3
word = shmem.zeros(1, int)
if rank == 0:
    for number, size in enumerate(sizes):
        world.Send(noise(size, number), last)
    world.Isend(noise(MIB, len(sizes)), last)
    shmem.put(word, np.array([7]), last)
    Path("leaving").touch()
elif rank == last:
    while not Path("leaving").exists():
        time.sleep(0.01)
    time.sleep(0.1)  # lets the sender get well into its shutdown
    for number, size in enumerate([*sizes, MIB]):
        incoming = np.empty(size, np.uint8)
        world.Recv(incoming, 0)
        assert_same(incoming, noise(size, number))
    shmem.wait_until(word, "==", 7)
    print("got it all")
if sys.argv[2] == "by_hand":
    MPI.Finalize()
