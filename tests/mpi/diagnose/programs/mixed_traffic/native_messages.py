"""`native_messages.py WAY...`: rank 0 awaits in each way what C has sent, and then takes it in C."""

import sys
import time

import numpy as np
import pytest
from harness.solver import solver
from harness.started import MPI, rank, world

import ompi_py

room, child = np.zeros(1, "i"), world.Split(0, -rank)


def until(poll):
    while not poll():
        time.sleep(0.01)


def with_request(use):
    request = world.Irecv(room, 1, 5)
    try:
        use(request)
    finally:
        request.Cancel()
        request.Wait()


WAYS = {
    "Recv": lambda: world.Recv(room, 1, 5),
    "wildcards": lambda: world.recv(),
    "child": lambda: child.Probe(0, 5),
    "Waitany": lambda: with_request(lambda request: MPI.Request.Waitany([request])),
    "Test": lambda: with_request(lambda request: until(request.Test)),
    "Testall": lambda: with_request(lambda request: until(lambda: MPI.Request.Testall([request]))),
    "Iprobe": lambda: until(lambda: world.Iprobe(1, 4) or world.Iprobe(1, 5)),
}

for way in sys.argv[1:]:
    comm = child if way == "child" else world
    if rank == 1:
        solver.send_int(comm.py2f(), 42, 1 - comm.rank, 5)
    else:
        with pytest.raises(ompi_py.MixedTrafficError) as caught:
            WAYS[way]()
        assert solver.receive_int(comm.py2f(), 1 - comm.rank, 5) == 42
        print(caught.value)
    world.Barrier()
