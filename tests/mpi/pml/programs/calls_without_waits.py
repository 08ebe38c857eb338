"""Prints the yields of calls that need no wait, and whether a native poll then yields as it did before."""

import ctypes
import time

import numpy as np
from mpi4py import MPI

count_yields = ctypes.CDLL(None).count_yields
native = MPI.COMM_WORLD.Dup()


def native_poll_yields():
    before = count_yields()
    for _ in range(3):
        native.Iprobe()
    return count_yields() > before


yielded_before = native_poll_yields()

import ompi_py.MPI  # noqa: F401

world, word = MPI.COMM_WORLD, np.zeros(1)
before = count_yields()
for _ in range(20):
    time.sleep(0.001)  # Calls this far apart each give MPI a turn.
    world.Send(word, 0)
    world.Recv(word, 0)
print(count_yields() - before, native_poll_yields() == yielded_before)
