"""Rank 1 never joins rank 0's collectives. It signals rank 0 instead, and then presses Ctrl-C for it."""

import os
import signal
import time
from pathlib import Path

from harness.absence import await_nap

from ompi_py import MPI
from oshmem_py import shmem

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGUSR2, lambda *_: print("handler"))
pid = MPI.COMM_WORLD.bcast(os.getpid())
for turn, call in enumerate((MPI.COMM_WORLD.Barrier, shmem.barrier_all)):
    entering = Path(f"entering-{turn}")
    if MPI.COMM_WORLD.rank == 0:
        entering.touch()
        try:
            call()
        except KeyboardInterrupt:
            print("interrupted")
        MPI.COMM_WORLD.send(None, 1)
    else:
        while not entering.exists():
            time.sleep(0.01)
        for number in (signal.SIGUSR2, signal.SIGINT):
            await_nap(pid)
            os.kill(pid, number)
        MPI.COMM_WORLD.recv()
