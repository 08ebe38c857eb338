"""Rank 0 sends to a rank that it has stopped. Each prints its statistics."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
from harness.data import KIB, assert_same, noise
from harness.started import native, rank, world

import ompi_py
from ompi_py import MPI

pids = native.allgather(os.getpid())
world.Barrier()
if rank == 0:
    os.kill(pids[1], signal.SIGSTOP)
    while Path(f"/proc/{pids[1]}/stat").read_text().rpartition(")")[2].split()[0] != "T":
        time.sleep(0.01)
    sends = [world.Isend(noise(50 * KIB, number), 1) for number in range(100)]
    time.sleep(1)  # The timer fires about ten times.
    assert not MPI.Request.Testall(sends)
    os.kill(pids[1], signal.SIGCONT)
    MPI.Request.Waitall(sends)
else:
    for number in range(100):
        incoming = np.empty(50 * KIB, np.uint8)
        world.Recv(incoming, 0)
        assert_same(incoming, noise(50 * KIB, number))
print(json.dumps(ompi_py.stats()))
