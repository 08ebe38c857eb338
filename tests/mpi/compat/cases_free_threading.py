"""Without the GIL, a thread communicates while another is held up in a call of ours.

The one that is held up never blocks, so it would release neither a GIL nor the binding lock.
"""

import ctypes
import gc
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from harness import Layout
from harness.data import neighbours
from harness.threads import only_without_the_gil

from ompi_py import MPI

LAYOUTS = (Layout(2),)
RANK = MPI.COMM_WORLD.rank
LEFT, RIGHT = neighbours(RANK, MPI.COMM_WORLD.size)
PATIENCE = 20

pytestmark = only_without_the_gil


class Bystander(threading.Thread):
    """It exchanges a message, once `hold_up` has been entered."""

    current = None

    def __init__(self, comm):
        super().__init__(daemon=True)
        self.comm, self.may_begin, self.is_done, self.has_overtaken = comm, False, False, False
        self.reader, self.writer = os.pipe()

    def run(self):
        while not self.may_begin:
            time.sleep(0.001)
        self.is_done = self.comm.sendrecv(RANK, RIGHT, source=LEFT) == LEFT
        os.write(self.writer, b"x")


def hold_up(*_):
    bystander, deadline = Bystander.current, time.monotonic() + PATIENCE
    bystander.may_begin = True
    while not bystander.is_done and time.monotonic() < deadline:
        pass
    bystander.has_overtaken = bystander.is_done


class SlowToPickle:
    def __reduce__(self):
        hold_up()
        return int, ()


class SlowToUnpickle:
    def __reduce__(self):
        return hold_up, ()


@pytest.fixture(autouse=True)
def bystander(world):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(10 * PATIENCE)
    gc.disable()  # Stopping the world would release the lock.
    Bystander.current = bystander = Bystander(world.Dup())
    bystander.start()
    yield bystander
    gc.enable()
    sys.setswitchinterval(interval)
    assert bystander.has_overtaken
    bystander.join()
    bystander.comm.Free()
    os.close(bystander.reader)
    os.close(bystander.writer)


def test_beside_compiled_code_that_would_keep_the_gil(bystander):
    poll = ctypes.PyDLL(None).poll
    readable = (ctypes.c_int * 2)(bystander.reader, 1)
    bystander.may_begin = True
    bystander.has_overtaken = poll(readable, ctypes.c_ulong(1), 1000 * PATIENCE) == 1


@pytest.mark.parametrize("slow", [SlowToPickle, SlowToUnpickle])
def test_beside_pickle(comm, slow):
    comm.sendrecv(slow(), RIGHT, source=LEFT)


def test_beside_unpickling_with_long_arrays(world):
    world.sendrecv([np.zeros(1 << 18), SlowToUnpickle()], RIGHT, source=LEFT)


@pytest.mark.parametrize("beside_ours", [False, True])
def test_beside_unpickling_for_a_native_request_in_a_list(world, native, beside_ours):
    requests = [native.irecv(None, LEFT), native.isend(SlowToUnpickle(), RIGHT)]
    MPI.Request.waitall(requests + [world.isend(None, MPI.PROC_NULL)] * beside_ours)


def test_beside_a_generator_of_requests():
    MPI.Request.Waitall(hold_up() or MPI.REQUEST_NULL for _ in range(1))


def test_beside_an_operator(world):
    op = MPI.Op.Create(hold_up, True)
    world.Reduce(np.zeros(1), np.zeros(1), op)
    op.Free()
    if not Bystander.current.may_begin:  # The other rank applies it.
        hold_up()


def test_beside_an_operator_on_objects(world):
    world.reduce(0, hold_up)
    if not Bystander.current.may_begin:
        hold_up()


def test_beside_a_signal_handler_in_a_wait(world):
    def handle(*_):
        hold_up()
        world.send(None, RANK)

    request = world.irecv(None, RANK)
    previous = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    request.wait()
    signal.signal(signal.SIGALRM, previous)
