"""Two threads of rank 0 enter one barrier."""

import queue
import threading

import ompi_py
from ompi_py import MPI

world, native, outcomes = MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD), queue.Queue()


def meet():
    try:
        outcomes.put(world.Barrier())
    except MPI.Exception as error:
        outcomes.put(str(error))


if world.rank == 0:
    for _ in range(2):
        threading.Thread(target=meet).start()
    assert "another thread" in outcomes.get()
    native.Barrier()
    assert outcomes.get() is None
else:
    native.Barrier()
    world.Barrier()
