"""A bad call raises a clear error, moves nothing, and leaves the communicator usable."""

import numpy as np
import pytest
from harness import MESSAGE_VARIANTS, THREE_LAYOUTS, Layout
from harness.data import EAGER_LIMIT, KIB, MIB, assert_same, neighbours, noise

from ompi_py import MPI

LAYOUTS = (Layout(1), *THREE_LAYOUTS, *MESSAGE_VARIANTS)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
SENDS, RECEIVES = ("Send", "Isend"), ("Recv", "Irecv")

# Sent, then room for it.
TRUNCATIONS = [(9, 8), (9, 0), (400, 33), (20 * KIB, 9 * KIB), (EAGER_LIMIT + 1, 5), (MIB, 0), (MIB, MIB - 1)]


def assert_nothing_is_pending(comm):
    """A stray message would be received here, and a stray receive would take ours."""
    comm.Barrier()
    incoming, status = bytearray(64), MPI.Status()
    comm.Sendrecv(b"clean", RIGHT, 99, incoming, status=status)
    assert (status.source, status.tag, incoming[:5]) == (LEFT, 99, b"clean")
    comm.Barrier()


def assert_refused(comm, error_class, bad_value, name, *arguments):
    with pytest.raises(MPI.Exception) as caught:
        getattr(comm, name)(*arguments)
    assert caught.value.Get_error_class() == error_class
    if comm == MPI.COMM_WORLD:
        for words in (name, f"rank {RANK}", str(bad_value)):
            assert words in str(caught.value)


@pytest.mark.parametrize("rank", [SIZE, 4321, -77], ids=["size", "large", "negative"])
def test_a_bad_rank(comm, rank):
    for name in SENDS + RECEIVES:
        assert_refused(comm, MPI.ERR_RANK, rank, name, bytearray(8), rank)
    assert_refused(comm, MPI.ERR_RANK, rank, "Sendrecv", b"x", rank, 0, bytearray(8), LEFT)
    assert_refused(comm, MPI.ERR_RANK, rank, "Sendrecv", b"x", RIGHT, 0, bytearray(8), rank)
    assert_nothing_is_pending(comm)


def test_a_bad_tag(comm):
    for name in SENDS + RECEIVES:
        assert_refused(comm, MPI.ERR_TAG, -77, name, bytearray(8), RIGHT, -77)
    assert_refused(comm, MPI.ERR_TAG, -77, "Sendrecv", b"x", RIGHT, -77, bytearray(8), LEFT, 0)
    assert_refused(comm, MPI.ERR_TAG, -77, "Sendrecv", b"x", RIGHT, 0, bytearray(8), LEFT, -77)
    assert_nothing_is_pending(comm)


def test_a_send_takes_no_wildcard(comm):
    for name in SENDS:
        assert_refused(comm, MPI.ERR_RANK, MPI.ANY_SOURCE, name, b"x", MPI.ANY_SOURCE)
        assert_refused(comm, MPI.ERR_TAG, MPI.ANY_TAG, name, b"x", RIGHT, MPI.ANY_TAG)
    assert_nothing_is_pending(comm)


def test_a_count_past_the_end_of_the_buffer(world):
    buffer = np.zeros(40, np.intc)
    for name in SENDS + RECEIVES:
        assert_refused(world, MPI.ERR_COUNT, 41, name, [buffer, 41, MPI.INT], RIGHT)
        assert_refused(world, MPI.ERR_COUNT, 39, name, [buffer, (39, 2), MPI.INT], RIGHT)
        assert_refused(world, MPI.ERR_COUNT, 1 << 62, name, [buffer, 1 << 62, MPI.INT], RIGHT)
    assert_refused(world, MPI.ERR_COUNT, 41, "Sendrecv", b"x", RIGHT, 0, [buffer, 41, MPI.INT], LEFT)
    assert_refused(world, MPI.ERR_COUNT, 41, "Allreduce", MPI.IN_PLACE, [buffer, 41, MPI.INT])
    assert_nothing_is_pending(world)


BAD_BUFFERS = {
    "strided": (memoryview(bytearray(8))[::2], SENDS + RECEIVES),
    "read_only_array": (np.frombuffer(bytes(8)), RECEIVES),
    "bytes": (bytes(8), RECEIVES),
    "no_buffer": (3.5, SENDS + RECEIVES),
    "none": (None, SENDS + RECEIVES),
    "one_item": ([np.zeros(2)], SENDS + RECEIVES),
    "negative_count": ([np.zeros(2), -1, MPI.DOUBLE], SENDS + RECEIVES),
    "negative_displacement": ([np.zeros(2), (1, -1), MPI.DOUBLE], SENDS + RECEIVES),
    "part_of_an_element": ([bytearray(7), MPI.INT], SENDS + RECEIVES),
    "count_without_buffer": ([None, 1, MPI.INT], SENDS + RECEIVES),
}


@pytest.mark.parametrize("kind", BAD_BUFFERS)
def test_a_bad_buffer_raises_what_mpi4py_raises(world, native, kind):
    buffer, names = BAD_BUFFERS[kind]
    for name in names:
        with pytest.raises((BufferError, KeyError, TypeError, ValueError)) as reference:
            getattr(native, name)(buffer, RIGHT)
        with pytest.raises(reference.type):
            getattr(world, name)(buffer, RIGHT)
    with pytest.raises(reference.type):
        world.Sendrecv(b"x", RIGHT, recvbuf=buffer)
    assert_nothing_is_pending(world)


@pytest.mark.parametrize("first", ["send", "receive"])
@pytest.mark.parametrize(("sent", "room"), TRUNCATIONS)
def test_truncation_raises_and_writes_nothing_past_the_buffer(world, sent, room, first):
    incoming = np.full(sent + 8, 0xEE, np.uint8)
    if first == "send":
        send = world.Isend(noise(sent), RIGHT)
        world.Sendrecv(b"", RIGHT, 1, bytearray(), LEFT, 1)
        with pytest.raises(MPI.Exception) as caught:
            world.Recv(incoming[:room], LEFT)
    else:
        receive = world.Irecv(incoming[:room], LEFT)
        world.Barrier()
        send = world.Isend(noise(sent), RIGHT)
        with pytest.raises(MPI.Exception) as caught:
            receive.Wait()
    send.Wait()
    assert caught.value.Get_error_class() == MPI.ERR_TRUNCATE
    assert (incoming[room:] == 0xEE).all()
    assert_nothing_is_pending(world)


def test_waitall_puts_a_truncation_in_that_requests_status(world):
    whole, statuses = np.zeros(100, np.uint8), [MPI.Status(), MPI.Status()]
    requests = [world.Irecv(whole, LEFT, 1), world.Irecv(bytearray(99), LEFT, 2)]
    for tag in (1, 2):
        world.Send(noise(100, RANK), RIGHT, tag)
    with pytest.raises(MPI.Exception) as caught:
        MPI.Request.Waitall(requests, statuses)
    assert caught.value.Get_error_class() == MPI.ERR_IN_STATUS
    assert [MPI.Get_error_class(status.error) for status in statuses] == [MPI.SUCCESS, MPI.ERR_TRUNCATE]
    assert_same(whole, noise(100, LEFT))
    assert_nothing_is_pending(world)


def test_allreduce_refuses_an_operator_that_the_type_lacks(comm):
    result = np.zeros(2)
    with pytest.raises(MPI.Exception) as caught:
        comm.Allreduce(np.ones(2), result, MPI.BAND)
    assert caught.value.Get_error_class() == MPI.ERR_OP
    assert not result.any()


def test_allreduce_refuses_buffers_that_differ(comm):
    for result in (np.zeros(3), np.zeros(2, np.int64)):
        with pytest.raises(ValueError, match="mismatch"):
            comm.Allreduce(np.ones(2), result)
        assert not result.any()


def test_every_call_checks_its_rank_and_tag(world):
    sends = (
        "Ssend Bsend Rsend Issend Ibsend Irsend Send_init Ssend_init Bsend_init Rsend_init Sendrecv_replace"
    )
    sends += " Isendrecv_replace send ssend bsend isend issend ibsend sendrecv Recv_init"
    for name in sends.split():
        assert_refused(world, MPI.ERR_RANK, 4321, name, bytearray(8), 4321)
        assert_refused(world, MPI.ERR_TAG, -77, name, bytearray(8), RIGHT, -77)
    for name in ("recv", "irecv"):
        assert_refused(world, MPI.ERR_RANK, 4321, name, None, 4321)
    for name in ("Probe", "Iprobe", "Mprobe", "Improbe", "probe", "iprobe", "mprobe", "improbe"):
        assert_refused(world, MPI.ERR_RANK, 4321, name, 4321)
        assert_refused(world, MPI.ERR_TAG, -77, name, LEFT, -77)
    assert_nothing_is_pending(world)


def test_the_programs_error_handler_is_called(world):
    comm = world.Dup()
    calls = []
    handler = MPI.Comm.Create_errhandler(
        lambda on, code: calls.append((on == comm, MPI.Get_error_class(code)))
    )
    comm.Set_errhandler(handler)
    with pytest.raises(MPI.Exception):
        comm.send(None, 4321)
    assert calls == [(True, MPI.ERR_RANK)]
    handler.Free()
    comm.Free()
