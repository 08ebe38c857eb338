"""The link from rank 2 fails in a Gather, while the root still awaits rank 1's part."""

import contextlib
import gc
import threading
import time
import weakref

import numpy as np

import ompi_py
from ompi_py import MPI

comm, gathered = MPI.COMM_WORLD, np.zeros(300)
native, buffer = ompi_py.native(comm), weakref.ref(gathered)


def release_rank_2():
    """Only once the root has lent its buffer: after the failure, a Gather would not even begin."""
    while ompi_py.stats()["engine"]["requests_in_use"] < 2:
        time.sleep(0.001)
    native.Send(b"", 2)


if comm.rank == 0:
    threading.Thread(target=release_rank_2).start()
elif comm.rank == 2:
    native.Recv(bytearray(), 0)
if comm.rank != 1:
    with contextlib.suppress(ompi_py.ChecksumError):
        comm.Gather(np.ones(100), gathered)
del gathered
gc.collect()
if comm.rank == 0 and buffer() is not None:
    print("the buffer is kept", flush=True)
native.Barrier()
