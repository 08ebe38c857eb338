"""Rank 0 is signalled while it waits in each kind of collective, and prints whether its peer had come."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from harness.absence import await_nap

seen = []


def handler(*_):
    seen.append(int(arrived[0]))
    Path(f"handled-{turn}").touch()


signal.signal(signal.SIGALRM, handler)  # Before the import, while that of SIGUSR2 is set after it.

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

world = MPI.COMM_WORLD
assert signal.getsignal(signal.SIGALRM) is handler
assert signal.signal(signal.SIGUSR2, handler) is signal.SIG_DFL
assert signal.signal(signal.SIGUSR2, handler) is handler
symmetric, arrived, pid, turn = shmem.zeros(2), shmem.zeros(1, int), world.bcast(os.getpid()), 0


def check(call, awaits_handler=False):
    global turn
    turn += 1
    arrived[0] = 0
    seen.clear()
    world.Barrier()
    if world.rank == 0:
        Path(f"entering-{turn}").touch()
        call()
        while not seen:
            pass
        print(seen[0])
        return
    while not Path(f"entering-{turn}").exists():
        time.sleep(0.01)
    await_nap(pid)
    os.kill(pid, signal.SIGALRM if turn % 2 else signal.SIGUSR2)
    time.sleep(0.2)  # For several looks of the wait.
    while awaits_handler and not Path(f"handled-{turn}").exists():
        time.sleep(0.01)
    shmem.atomic_set(arrived, 1, 0)
    shmem.quiet()
    call()


one, two, is_checked = np.ones(1), np.zeros(2), ompi_py.stats()["csum_checked"] > 0
check(lambda: world.Allreduce(MPI.IN_PLACE, two))
check(lambda: world.allgather("x" * 100))
check(lambda: world.gather(1))
check(lambda: world.Allgatherv(one, two) if is_checked else world.alltoall([1, 2]))
check(lambda: shmem.sum_reduce(symmetric, symmetric))
check(lambda: shmem.zeros(1))
check(lambda: shmem.TEAM_WORLD.split_strided())
check(lambda: world.send(1, 0) if world.rank else world.recv(), awaits_handler=True)
