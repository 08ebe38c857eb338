"""A persistent send or receive becomes native when its handle is asked for, so that C can start it."""

import ctypes
import gc
import warnings
import weakref

import numpy as np
import pytest
from harness.layouts import CHECKED, Layout
from harness.observing import sent
from harness.solver import solver
from harness.started import MPI, left, rank, right, world

LAYOUTS = (Layout(2), CHECKED)
warnings.filterwarnings("ignore", "ompi-py: .* is not checked")
pytestmark = pytest.mark.filterwarnings("ignore:ompi-py. .* is not checked")

WAYS_TO_ASK = {
    "handle": lambda request: request.handle,
    "py2f": lambda request: request.py2f(),
    "_handleof": lambda request: MPI._handleof(request),
    "_addressof": lambda request: MPI._addressof(request),
}


def start_from_c(*requests):
    for request in requests:
        assert solver.start_at(ctypes.c_void_p(MPI._addressof(request))) == 0


def ring(comm, outgoing, incoming, call="Send_init", tag=3):
    return [comm.Recv_init(incoming, left, tag), getattr(comm, call)(outgoing, right, tag)]


def free(requests):
    for request in requests:
        request.Free()
        assert not request and request == MPI.REQUEST_NULL
        request.free()


@pytest.mark.parametrize("way", WAYS_TO_ASK)
@pytest.mark.parametrize("call", ["Send_init", "Ssend_init"])
def test_c_starts_them_and_python_waits(comm, way, call):
    outgoing, incoming, statuses = np.zeros(20_000), np.zeros(20_000), []
    requests = ring(comm, outgoing, incoming, call)
    asked = [WAYS_TO_ASK[way](request) for request in requests]
    for lap in range(3):
        outgoing[:] = rank + lap
        start_from_c(*requests)
        MPI.Prequest.Waitall(requests, statuses)
        assert (incoming == left + lap).all() and (statuses[0].source, statuses[0].tag) == (left, 3)
    assert asked == [WAYS_TO_ASK[way](request) for request in requests]
    assert all(isinstance(request, MPI.Prequest) for request in requests)
    free(requests)


def test_only_the_one_that_was_asked_leaves_our_engine_and_lists_may_mix_them():
    incoming = np.zeros((2, 1), "i")
    ours, theirs = (ring(world, np.array([rank + tag], "i"), incoming[tag], tag=tag) for tag in (0, 1))
    MPI.Prequest.Startall(theirs)  # It has been ours, and been used.
    MPI.Prequest.Waitall(theirs)
    assert all(MPI.Prequest.fromhandle(request.handle) == request != ours[0] for request in theirs)
    incoming[:], before, pending = -1, sent(), 4
    MPI.Prequest.Startall(theirs + ours)
    while pending:
        pending -= len(MPI.Request.Waitsome(ours + theirs))
    assert incoming.ravel().tolist() == [left, left + 1] and sent() - before == 1
    assert MPI.Request.Waitany(ours + theirs) == MPI.UNDEFINED
    free(ours + theirs)


@pytest.mark.parametrize("finish", ["Wait", "wait", "Test", "test"])
def test_python_and_c_take_turns(comm, finish):
    incoming, status = np.zeros(1, "i"), MPI.Status()
    receive, send = requests = ring(comm, np.array([rank + 1], "i"), incoming)
    receive.py2f()
    receive.Start()
    assert solver.start_and_wait(send.py2f()) == 0
    while getattr(MPI.Request, finish)(receive, status) in (False, (False, None)):
        pass
    assert (incoming[0], status.source) == (left + 1, left)
    free(requests)


def test_one_that_c_has_started_can_be_cancelled(comm):
    request, status = comm.Recv_init(bytearray(1), MPI.ANY_SOURCE, 99), MPI.Status()
    start_from_c(request)
    assert not request.Get_status()
    request.Cancel()
    request.Wait(status)
    assert status.Is_cancelled()
    free([request])


def test_the_buffers_are_those_that_were_given_though_the_datatype_has_been_freed():
    source, target = np.arange(12.0).reshape(4, 3) + rank, np.zeros((4, 3))
    column = MPI.DOUBLE.Create_vector(4, 1, 3).Commit()
    spec = [source, 1, column]
    requests = ring(world, spec, target[:, 2])
    column.Free()
    spec.clear()
    start_from_c(*requests)
    MPI.Request.Waitall(requests)
    assert target.tolist() == [[0, 0, 3 * row + left] for row in range(4)]
    free(requests)


def test_a_finalizer_frees_it_by_its_handle_and_its_buffer_goes(comm):
    buffer, freed = np.zeros(1), []
    request, watched = comm.Send_init(buffer, MPI.PROC_NULL), weakref.ref(buffer)
    weakref.finalize(
        request, lambda make, handle: freed.append(make(handle).free()), request.fromhandle, request.handle
    )
    del request, buffer
    gc.collect()
    assert freed == [None] and watched() is None


def test_those_that_cannot_have_a_handle_say_why_and_go_on_working():
    incoming, child = np.zeros(1, "i"), world.Dup()
    requests = ring(child, np.array([rank + 1], "i"), incoming)
    others = [world.Barrier_init(), world.Ibarrier()]
    MPI.Prequest.Startall(requests)
    with pytest.raises(MPI.Exception, match="it is active; ask before starting it"):
        requests[0].py2f()
    for other in others:
        with pytest.raises(AttributeError, match="shared_world=on"):
            other.py2f()
        with pytest.raises(TypeError, match="shared_world=on"):
            MPI._addressof(other)
    MPI.Request.Waitall(requests + others)
    assert incoming[0] == left + 1
    child.Free()
    with pytest.raises(MPI.Exception, match="its communicator has been freed"):
        MPI._handleof(requests[1])
    free([*requests, others[0]])
