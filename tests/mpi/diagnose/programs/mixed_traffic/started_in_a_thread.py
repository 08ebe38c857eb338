"""The thread that has started the engine ends, as do enough others for its stack to be unmapped."""

import threading
import time

from mpi4py import MPI

import ompi_py

threads = [threading.Thread(target=ompi_py.install)]
threads += [threading.Thread(target=threads[0].join) for _ in range(8)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
end = time.monotonic() + 2
while time.monotonic() < end:
    pass
MPI.COMM_WORLD.Barrier()
