"""Point-to-point: every size and buffer spec arrives whole, and matches in MPI's order."""

import array

import numpy as np
import pytest
from harness import CHECKED, EVERY_LAYOUT, MESSAGE_VARIANTS
from harness.data import EAGER_LIMIT, KIB, MIB, SHORT_AND_LONG, SIZES, assert_same, neighbours, noise

import ompi_py
from ompi_py import MPI

LAYOUTS = (*EVERY_LAYOUT, *MESSAGE_VARIANTS, CHECKED)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
MIXED_SIZES = (8, 300 * KIB, 0, 20 * KIB, 300, EAGER_LIMIT + 1, 1, 40 * KIB, 33)


def by_sendrecv(comm, outgoing, incoming, status=None):
    comm.Sendrecv(outgoing, RIGHT, 5, incoming, LEFT, 5, status)


def receive_first(comm, outgoing, incoming, status):
    request = comm.Irecv(incoming, LEFT, 5)
    comm.Barrier()
    comm.Send(outgoing, RIGHT, 5)
    request.Wait(status)


def send_first(comm, outgoing, incoming, status):
    request = comm.Isend(outgoing, RIGHT, 5)
    # The second message cannot overtake, so the first is in the unexpected queue by the time it is asked for.
    comm.Sendrecv(b"", RIGHT, 6, bytearray(), LEFT, 6)
    comm.Recv(incoming, LEFT, 5, status)
    request.Wait()


@pytest.mark.parametrize("exchange", [by_sendrecv, receive_first, send_first])
def test_every_size_arrives_and_nothing_around_it_changes(comm, exchange):
    for size in SIZES:
        room, status = np.full(size + 64, 0xEE, np.uint8), MPI.Status()
        expected = room.copy()
        expected[3 : 3 + size] = noise(size, LEFT)
        exchange(comm, noise(size, RANK), room[3:], status)
        assert (status.source, status.tag, status.Get_count(MPI.BYTE)) == (LEFT, 5, size)
        assert_same(room, expected)


@pytest.mark.min_ranks(2)
def test_the_buffer_is_free_as_soon_as_send_returns(comm):
    for size in SIZES:
        buffer = noise(size, RANK)
        if RANK == 0:
            comm.Send(buffer, SIZE - 1)
            buffer[:] = 0
        elif RANK == SIZE - 1:
            comm.Recv(buffer, 0)
            assert_same(buffer, noise(size, 0))


def test_a_send_up_to_the_eager_limit_needs_no_receive(world):
    sizes = [size for size in SIZES if size <= EAGER_LIMIT] + [16] * 300
    for number, size in enumerate(sizes):
        world.Send(noise(size, RANK, number), RIGHT)
    for number, size in enumerate(sizes):
        incoming = np.empty(size, np.uint8)
        world.Recv(incoming, LEFT)
        assert_same(incoming, noise(size, LEFT, number))


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_everyone_sends_to_everyone_and_itself(comm, size):
    incoming = np.zeros((SIZE, size), np.uint8)
    requests = [comm.Isend(noise(size, RANK, peer), peer) for peer in range(SIZE)]
    requests += [comm.Irecv(incoming[peer], peer) for peer in range(SIZE)]
    MPI.Request.Waitall(requests)
    assert_same(incoming, [noise(size, peer, RANK) for peer in range(SIZE)])


# Each gives a spec over eight int32, then the first element and the number of elements that it covers.
SPECS = {
    "array": lambda a: (a, 0, 8),
    "fortran_order": lambda a: (a.reshape(2, 4).T, 0, 8),
    "zero_dimensions": lambda a: (a[2, ...], 2, 1),
    "memoryview": lambda a: (memoryview(a), 0, 8),
    "datatype": lambda a: ([a, MPI.INT], 0, 8),
    "other_datatype": lambda a: ((a, MPI.BYTE), 0, 8),
    "typecode": lambda a: ([a, "i"], 0, 8),
    "count": lambda a: ([a, 3], 0, 3),
    "count_datatype": lambda a: ([a, np.int64(3), MPI.INT], 0, 3),
    "count_displacement": lambda a: ([a, (3, 2), MPI.INT], 2, 3),
    "displacement_only": lambda a: ([a, (None, 6), MPI.INT], 6, 2),
    "four_items": lambda a: ([a, 2, 5, MPI.INT], 5, 2),
    "no_elements": lambda a: ([a, 0, MPI.INT], 0, 0),
    "none_datatype": lambda a: ([None, MPI.INT], 0, 0),
}


def test_buffer_specs(comm):
    for name, make in SPECS.items():
        incoming, expected, status = np.full(8, -1, np.intc), np.full(8, -1), MPI.Status()
        outgoing, first, count = make(np.arange(8, dtype=np.intc) + 10 * RANK)
        by_sendrecv(comm, outgoing, make(incoming)[0], status)
        expected[first : first + count] = np.arange(first, first + count) + 10 * LEFT
        assert incoming.tolist() == expected.tolist(), name
        assert status.Get_count(MPI.INT) == count, name


def test_buffers_of_the_standard_library(comm):
    text = bytearray(6)
    by_sendrecv(comm, b"rank %d" % RANK, text)
    assert text == b"rank %d" % LEFT
    numbers = array.array("d", [0, 0])
    by_sendrecv(comm, array.array("d", [RANK, 0.5]), numbers)
    assert numbers.tolist() == [LEFT, 0.5]


def test_every_dtype_from_a_read_only_array(comm):
    for dtype in "?bhilqBHILQfdgFDG":
        outgoing, incoming = (np.arange(5) + RANK).astype(dtype), np.zeros(5, dtype)
        outgoing.flags.writeable = False
        by_sendrecv(comm, outgoing, incoming)
        assert_same(incoming, (np.arange(5) + LEFT).astype(dtype))


def test_keywords_and_defaults(comm):
    incoming, status = np.zeros(2, int), MPI.Status()
    request = comm.Isend(buf=np.array([RANK]), dest=np.int64(RIGHT))
    assert comm.Recv(buf=incoming[:1], status=status) is None
    request.Wait()
    assert (status.source, status.tag) == (LEFT, 0)
    top = comm.Get_attr(MPI.TAG_UB)
    MPI.Comm.Sendrecv(comm, np.array([7]), dest=RIGHT, sendtag=top, recvbuf=incoming[1:], status=status)
    assert (incoming.tolist(), status.source, status.tag) == ([LEFT, 7], LEFT, top)


def test_proc_null_moves_nothing(comm):
    buffer, statuses = np.arange(3), [MPI.Status(), MPI.Status()]
    comm.Send(buffer, MPI.PROC_NULL)
    comm.Isend(None, MPI.PROC_NULL).Wait()
    comm.Recv(buffer, MPI.PROC_NULL, 4, statuses[0])
    comm.Sendrecv(np.zeros(3), MPI.PROC_NULL, 0, buffer, MPI.PROC_NULL, 0, statuses[1])
    assert comm.Irecv(buffer, MPI.PROC_NULL).Test()
    assert buffer.tolist() == [0, 1, 2]
    for status in statuses:
        assert (status.source, status.tag, status.Get_count()) == (MPI.PROC_NULL, MPI.ANY_TAG, 0)


def test_tags_pick_messages_in_any_order(comm):
    tagged = list(enumerate(MIXED_SIZES))
    requests = [comm.Isend(noise(size, RANK), RIGHT, tag) for tag, size in tagged]
    for tag, size in reversed(tagged):
        incoming = np.empty(size, np.uint8)
        comm.Recv(incoming, LEFT, tag)
        assert_same(incoming, noise(size, LEFT))
    MPI.Request.Waitall(requests)


def test_wildcards_keep_each_senders_order_whatever_the_sizes_and_transports(comm):
    tagged = list(enumerate(MIXED_SIZES * 3))
    requests = [comm.Isend(noise(size, RANK, tag), 0, tag) for tag, size in tagged]
    if RANK == 0:
        due = [iter(tagged) for _ in range(SIZE)]
        incoming, status = np.empty(MIB, np.uint8), MPI.Status()
        for _ in range(SIZE * len(tagged)):
            comm.Recv(incoming, MPI.ANY_SOURCE, MPI.ANY_TAG, status)
            tag, size = next(due[status.source])
            assert (status.tag, status.Get_count()) == (tag, size)
            assert_same(incoming[:size], noise(size, status.source, tag))
    MPI.Request.Waitall(requests)


def test_the_oldest_matching_receive_wins(comm):
    patterns = [(LEFT, 9), (MPI.ANY_SOURCE, 1), (LEFT, 1), (MPI.ANY_SOURCE, MPI.ANY_TAG), (LEFT, MPI.ANY_TAG)]
    incoming = np.full((len(patterns), 1), -1)
    requests = [comm.Irecv(row, *pattern) for row, pattern in zip(incoming, patterns, strict=True)]
    comm.Barrier()
    for number, tag in enumerate([1, 1, 1, 9, 9]):
        comm.Send(np.array([number]), RIGHT, tag)
    MPI.Request.Waitall(requests)
    assert incoming.ravel().tolist() == [3, 0, 1, 2, 4]


def test_a_wildcard_receive_does_not_catch_a_collective(comm):
    incoming, total = np.zeros(1, int), np.zeros(1, int)
    request = comm.Irecv(incoming)
    comm.Allreduce(np.ones(1, int), total)
    assert not request.Test()
    comm.Barrier()
    comm.Send(np.array([100 + RANK]), RIGHT)
    request.Wait()
    assert (incoming[0], total[0]) == (100 + LEFT, SIZE)


def test_communicators_do_not_mix(world, native):
    comms = [world, native, world.Dup(), ompi_py.accelerate(native.Dup()), ompi_py.accelerate(native.Dup())]
    requests = [comm.Isend(np.array([number]), RIGHT) for number, comm in enumerate(comms)]
    incoming = np.full((len(comms), 1), -1)
    for number, comm in reversed(list(enumerate(comms))):
        comm.Recv(incoming[number])
    MPI.Request.Waitall(requests)
    assert incoming.ravel().tolist() == list(range(len(comms)))


def test_an_accelerated_split_numbers_its_own_ranks(native):
    members = list(range(RANK % 2, SIZE, 2))[::-1]
    comm = native.Split(RANK % 2, -RANK)
    assert ompi_py.accelerate(comm) is comm
    left, right = neighbours(comm.rank, comm.size)
    for size in SHORT_AND_LONG:
        incoming, status = np.empty(size, np.uint8), MPI.Status()
        comm.Sendrecv(noise(size, RANK), right, recvbuf=incoming, status=status)
        assert status.source == left
        assert_same(incoming, noise(size, members[left]))
    comm.Free()


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_comm_self(size):
    incoming, status = np.empty(size, np.uint8), MPI.Status()
    MPI.COMM_SELF.Sendrecv(noise(size, RANK), 0, 3, incoming, status=status)
    assert (status.source, status.tag) == (0, 3)
    assert_same(incoming, noise(size, RANK))
