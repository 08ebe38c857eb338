"""Rank 0 waits with a native window open, without, and with a shared one. Each prints its words of them."""

import itertools
import resource
import signal
import time
from pathlib import Path

import numpy as np

from ompi_py import MPI
from ompi_py.diagnose.introspect import current_wait

world, memory = MPI.COMM_WORLD, np.zeros(1, int)
waits = itertools.count()


def wait_during(work, naps):
    seen, sleeps_by_look = Path(f"seen-{next(waits)}"), {}

    def look(*_):
        if wait := current_wait():
            sleeps_by_look[wait.seconds] = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            if (np.diff([*sleeps_by_look.values()])[-5:] > 0).tolist() == [naps] * 5:
                seen.touch()

    if world.rank == 0:
        signal.signal(signal.SIGALRM, look)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        world.Recv(bytearray(), 1)
        signal.setitimer(signal.ITIMER_REAL, 0)
    else:
        work()
        while not seen.exists():
            time.sleep(0.01)
        world.Send(b"", 0)


def increment():
    for _ in range(50):
        window.Lock(0)
        window.Accumulate(np.ones(1, int), 0)
        window.Unlock(0)


window = MPI.Win.Create(memory, comm=world)
wait_during(increment, naps=False)
window.free()
wait_during(lambda: None, naps=True)
window = MPI.Win.Allocate_shared(8, comm=world)
(shared := np.frombuffer(window.tomemory(), int))[:] = 0
world.Barrier()
wait_during(increment, naps=True)
print(memory[0], shared[0])
window.free()
