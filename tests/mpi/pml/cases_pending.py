"""Nonblocking calls: requests, floods of them, dropped ones, and threads."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import FOUR_LAYOUTS, MESSAGE_VARIANTS
from harness.data import KIB, SHORT_AND_LONG, assert_same, neighbours, noise

from ompi_py import MPI

LAYOUTS = FOUR_LAYOUTS + MESSAGE_VARIANTS
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)


def poll(request, status):
    while not request.Test(status):
        pass


def poll_unbound(request, status):
    while not MPI.Request.Test(request, status):
        pass


COMPLETIONS = {
    "Wait": lambda request, status: request.Wait(status=status),
    "unbound_Wait": lambda request, status: MPI.Request.Wait(request, status),
    "Test": poll,
    "unbound_Test": poll_unbound,
    "Waitall": lambda request, status: MPI.Request.Waitall((request,), [status]),
}


@pytest.mark.parametrize("completion", COMPLETIONS)
def test_a_request_is_active_until_completed_and_then_null(comm, completion):
    for size in SHORT_AND_LONG:
        incoming, status = np.empty(size, np.uint8), MPI.Status()
        receive = comm.Irecv(incoming)
        assert isinstance(receive, MPI.Request)
        assert receive.Test() is False
        assert receive
        assert receive != MPI.REQUEST_NULL
        comm.Barrier()
        send = comm.Isend(noise(size, RANK), RIGHT, 8)
        COMPLETIONS[completion](receive, status)
        COMPLETIONS[completion](send, MPI.Status())
        assert (status.source, status.tag, status.Get_count()) == (LEFT, 8, size)
        assert_same(incoming, noise(size, LEFT))
        for request in (send, receive):
            assert not request
            assert request == MPI.REQUEST_NULL


def test_a_completed_request_completes_again_with_an_empty_status(comm):
    old = comm.Irecv(bytearray(4), RANK, 1)
    comm.Send(b"abcd", RANK, 1)
    assert old.Wait() is True
    # This one may take over the first one's place in the pool.
    new, status = comm.Irecv(bytearray(4), RANK, 2), MPI.Status()
    assert old.Test() is True
    old.Wait(status)
    assert (status.source, status.tag, status.Get_count()) == (MPI.ANY_SOURCE, MPI.ANY_TAG, 0)
    assert not new.Test()
    comm.Send(b"efgh", RANK, 2)
    new.Wait()


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_waitall_takes_ours_native_and_null_together(world, native, size):
    incoming, statuses = np.empty((2, size), np.uint8), []
    requests = [
        native.Irecv(incoming[0], LEFT),
        MPI.REQUEST_NULL,
        world.Irecv(incoming[1], LEFT),
        world.Isend(noise(size, RANK, 1), RIGHT, 11),
        native.Isend(noise(size, RANK, 0), RIGHT, 10),
    ]
    assert MPI.Request.Waitall(requests, statuses) is True
    assert not any(requests)
    assert len(statuses) == len(requests)
    received = [(status.source, status.tag, status.Get_count()) for status in statuses[:3]]
    assert received == [(LEFT, 10, size), (MPI.ANY_SOURCE, MPI.ANY_TAG, 0), (LEFT, 11, size)]
    assert_same(incoming, [noise(size, LEFT, 0), noise(size, LEFT, 1)])


def test_waitall_of_nothing():
    assert MPI.Request.Waitall([]) is True
    assert MPI.Request.Waitall([MPI.REQUEST_NULL]) is True


@pytest.mark.min_ranks(2)
def test_100_000_sends_posted_before_any_receive_arrive_in_order(world):
    if RANK not in (0, SIZE - 1):
        return
    peer = SIZE - 1 - RANK
    outgoing = np.arange(100_000).reshape(-1, 1)
    incoming = np.full_like(outgoing, -1)
    requests = [world.Isend(row, peer) for row in outgoing]
    for row in incoming:
        world.Recv(row, peer)
    MPI.Request.Waitall(requests)
    assert_same(incoming, outgoing)


@pytest.mark.parametrize(("count", "size"), [(2000, 24), (300, 5 * KIB), (40, 100 * KIB)])
def test_many_transfers_at_once(comm, count, size):
    outgoing = noise(count * size, RANK).reshape(count, size)
    incoming = np.zeros_like(outgoing)
    requests = [comm.Irecv(row, LEFT) for row in incoming] + [comm.Isend(row, RIGHT) for row in outgoing]
    MPI.Request.Waitall(requests)
    assert_same(incoming.ravel(), noise(count * size, LEFT))


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_dropped_sends_still_deliver(world, size):
    count = 300 if size < KIB else 3
    for number in range(count):
        world.Isend(noise(size, RANK, number), RIGHT)
    gc.collect()
    litter = [np.full(size, 0xEE, np.uint8) for _ in range(count)]  # would land on buffers freed too soon
    world.Barrier()
    for number, incoming in enumerate(litter):
        world.Recv(incoming, LEFT)
        assert_same(incoming, noise(size, LEFT, number))


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_a_dropped_receive_keeps_its_buffer_and_takes_its_message(world, size):
    buffer = np.zeros(size, np.uint8)
    watch = weakref.ref(buffer)
    world.Irecv(buffer, LEFT)
    del buffer
    gc.collect()
    buffer = watch()
    assert buffer is not None
    world.Barrier()
    world.Send(noise(size, RANK), RIGHT)
    second = bytearray(4)
    world.Sendrecv(b"next", RIGHT, recvbuf=second, source=LEFT)
    assert second == b"next"
    # Nothing tells when a dropped request has finished; the time limit catches one that never does.
    expected = noise(size, LEFT)
    while not np.array_equal(buffer, expected):
        pass


def test_a_completed_request_lets_go_of_its_buffer(comm):
    outgoing, incoming = noise(100 * KIB), bytearray(100 * KIB)
    watch = weakref.ref(outgoing)
    requests = [comm.Irecv(incoming, LEFT), comm.Isend(outgoing, RIGHT)]
    del outgoing
    with pytest.raises(BufferError):
        incoming.clear()
    MPI.Request.Waitall(requests)
    assert watch() is None
    incoming.clear()


def test_threads_exchange_at_the_same_time(world):
    def exchange(tag):
        for number, size in enumerate([8, 600, 20 * KIB, 200 * KIB] * 10):
            incoming = np.empty(size, np.uint8)
            world.Sendrecv(noise(size, RANK, tag, number), RIGHT, tag, incoming, LEFT, tag)
            assert_same(incoming, noise(size, LEFT, tag, number))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(exchange, range(4)))


def test_a_blocked_thread_stalls_only_itself(world):
    late, total = np.zeros(1, int), np.zeros(1, int)
    with ThreadPoolExecutor(1) as thread:
        blocked = thread.submit(world.Recv, late, RANK, 1)
        for _ in range(20):
            world.Allreduce(np.ones(1, int), total)
        finished_early = blocked.done()
        world.Send(total, RANK, 1)
        blocked.result()
    assert not finished_early
    assert late[0] == SIZE
