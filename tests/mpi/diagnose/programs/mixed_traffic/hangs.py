"""`hangs.py NAME`, under the runner: programs that are right for plain mpi4py."""

import ctypes
import sys
import time

import numpy as np
from harness.solver import keeping_the_gil, solver
from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original

world, value = MPI.COMM_WORLD, np.array([42], "i")
rank, number = world.rank, world.py2f()


def c_receives(receiver=1, library=solver):
    if rank == receiver:
        assert library.receive_int(number, 1 - rank, 5) == 42
    else:
        world.Send(value, receiver, 5)


def c_receives_and_python_waits():
    c_receives(0, keeping_the_gil)
    world.Barrier()


def c_receives_on_both():
    world.Send(value, 1 - rank, 5)
    assert solver.receive_int(number, 1 - rank, 5) == 42


def c_asks():
    if rank == 1:
        solver.send_int(number, 1, 0, 5)
        assert solver.receive_int(number, 0, 6) == 1
    else:
        world.Recv(value, 1, 5)
        world.Send(value, 1, 6)


def c_sends_and_exits():
    solver.send_int(number, 1, 0, 5) if rank == 1 else world.Recv(value, 1, 5)


def native_send_before_barrier():
    request = None if rank else world.Irecv(value, 1, 5)
    if rank:
        original(MPI.Comm, "Ssend")(world, value, 0, 5)
    world.Barrier()
    return request


def c_joins_a_reduction():
    solver.total(number, 1) if rank == 1 else world.Allreduce(MPI.IN_PLACE, value)


def c_hears_a_broadcast():
    solver.broadcast(number, 1, 0) if rank == 1 else world.Bcast(value)


def only_the_receive_is_native(finish=lambda request: MPI.Request.Waitall([request])):
    request = (world.Recv_init if rank else world.Send_init)(value, 1 - rank, 5)
    solver.start_at(ctypes.c_void_p(MPI._addressof(request))) if rank else request.Start()
    while not finish(request):
        time.sleep(0.01)
    world.Barrier()


def only_the_polled_receive_is_native():
    only_the_receive_is_native(MPI.Request.Test)


def only_the_listed_receive_is_native():
    only_the_receive_is_native(lambda request: MPI.Request.Testall([request]))


def only_one_of_two_receives_is_native():
    only_the_receive_is_native(lambda request: MPI.Request.Waitany([request, world.irecv(tag=9)]) == 0)


globals()[sys.argv[1]]()
print("done")
