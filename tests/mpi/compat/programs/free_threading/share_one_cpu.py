"""Prints how often the main thread lost its CPU in 100 calls, beside two threads that never stop calling."""

import os
import resource
import threading
import time

from ompi_py import MPI

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def compete(comm):
    while True:
        comm.sendrecv(list(range(50)), 0)


def preemptions():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw


for _ in range(2):
    threading.Thread(target=compete, args=[MPI.COMM_SELF.Dup()], daemon=True).start()
lost = 0
for _ in range(100):
    time.sleep(0.001)
    before = preemptions()
    MPI.COMM_SELF.Barrier()
    lost += preemptions() - before
print(lost)
