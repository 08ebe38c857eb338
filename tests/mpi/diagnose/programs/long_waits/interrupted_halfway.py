"""Interrupts calls that cannot be withdrawn."""

import os
import signal
from pathlib import Path

from harness.data import MIB, noise
from start import expect, interrupt_a_wait, native, rank, world

from oshmem_py import shmem

word, pids = shmem.zeros(1, int), native.allgather(os.getpid())
signal.signal(signal.SIGALRM, interrupt_a_wait)
if rank == 1:
    world.send("object", 0)
else:
    world.Probe(1)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    text = expect(KeyboardInterrupt, "It goes on", world.sendrecv, noise(MIB), 1, 0, None, 1)
    assert "the object that this call was receiving had matched already, and is lost" in text
    os.kill(pids[1], signal.SIGSTOP)
    while not all("stopped" in task.read_text() for task in Path(f"/proc/{pids[1]}/task").glob("*/status")):
        pass
    expect(KeyboardInterrupt, "It goes on", shmem.atomic_fetch_add, word, 1, 1)
    signal.setitimer(signal.ITIMER_REAL, 0)
    os.kill(pids[1], signal.SIGCONT)
    assert shmem.atomic_fetch(word, 1) == 1
native.Barrier()
