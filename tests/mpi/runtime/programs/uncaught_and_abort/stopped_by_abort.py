"""`stopped_by_abort.py FILE`: rank 0 aborts, and its flush waits for rank 1 to stop counting in the file."""

import os
import sys
import time

import numpy as np

from ompi_py import MPI

count = np.memmap(sys.argv[1], np.int64, "r+", shape=1)


class Observer:
    def flush(self):
        before = None
        while count[0] != before:
            before = count[0]
            time.sleep(0.2)
        os.write(1, b"stopped\n")
        sys.stdout = None


while MPI.COMM_WORLD.rank == 1:
    count[0] += 1
while not count[0]:
    time.sleep(0.01)
sys.stdout = Observer()
MPI.COMM_WORLD.Abort(7)
