"""Derived datatypes, BOTTOM, and arrays that offer DLPack or the CUDA array interface."""

import ctypes
import sys
import threading

import numpy as np
import pytest
from harness import THREE_LAYOUTS
from harness.data import assert_same, neighbours

from ompi_py import MPI

LAYOUTS = THREE_LAYOUTS
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)


def numbers(count, rank):
    return np.arange(count, dtype=np.int32) + 1_000_000 * rank


def trade(comm, sent, received):
    status = MPI.Status()
    comm.Sendrecv(sent, RIGHT, 0, received, LEFT, 0, status)
    return status


def derived_types(count):
    """Each with the places of its ints, in the order in which they travel."""
    whole = np.arange(count)
    yield MPI.INT.Create_contiguous(count), whole
    yield MPI.INT.Create_vector(count, 1, 3), 3 * whole
    yield MPI.INT.Create_indexed_block(1, whole[::-1].tolist()), whole[::-1]  # No gaps, yet not dense.
    yield MPI.INT.Create_subarray((count, 3), (count, 2), (0, 1)), (3 * whole[:, None] + (1, 2)).ravel()


@pytest.mark.parametrize("count", [2, 30_000])
def test_a_derived_type_meets_plain_ints_either_way(comm, count):
    for datatype, places in derived_types(count):
        datatype.Commit()
        plain, spread = np.zeros(len(places), np.int32), np.full(3 * count, -1, np.int32)
        trade(comm, [numbers(3 * count, RANK), 1, datatype], plain)
        assert_same(plain, numbers(3 * count, LEFT)[places])
        status = trade(comm, numbers(len(places), RANK), [spread, 1, datatype])
        expected = np.full(3 * count, -1, np.int32)
        expected[places] = numbers(len(places), LEFT)
        assert_same(spread, expected)
        assert (status.Get_count(datatype), status.Get_elements(datatype)) == (1, len(places))
        datatype.Free()  # The next may get its handle.


def test_a_short_message_fills_part_of_an_item(comm):
    pair = MPI.INT.Create_vector(2, 1, 2).Commit()
    spread = np.full(9, -1, np.int32)
    status = trade(comm, np.array([1, 2, 3], np.int32), [spread, 3, pair])
    assert spread.tolist() == [1, -1, 2, 3, -1, -1, -1, -1, -1]
    assert (status.Get_count(pair), status.Get_elements(pair)) == (MPI.UNDEFINED, 3)
    pair.Free()


def test_truncation_fills_a_derived_buffer_and_no_more(world):
    pair = MPI.INT.Create_vector(2, 1, 2).Commit()
    spread = np.full(5, -1, np.int32)
    with pytest.raises(MPI.Exception, match="truncated"):
        trade(world, np.array([1, 2, 3], np.int32), [spread, 1, pair])
    assert spread.tolist() == [1, -1, 2, -1, -1]
    pair.Free()


def test_a_datatype_may_be_freed_while_its_requests_live(comm):
    column = MPI.INT.Create_vector(4, 1, 3).Commit()
    outgoing, incoming = numbers(12, RANK).reshape(4, 3), np.zeros((4, 3), np.int32)
    requests = [
        comm.Recv_init([incoming[0, 2:], 1, column], LEFT),
        comm.Send_init([outgoing, 1, column], RIGHT),
    ]
    plain = comm.Irecv([incoming, (1, 0), column], LEFT, 5)
    column.Free()
    other = MPI.INT.Create_vector(2, 2, 5).Commit()
    comm.Send(numbers(4, RANK), RIGHT, 5)
    plain.Wait()
    assert_same(incoming[:, 0], numbers(4, LEFT))
    for turn in range(1, 3):
        outgoing += 1
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        assert_same(incoming[:, 2], numbers(12, LEFT)[::3] + turn)
    for made in (*requests, other):
        made.Free()


@pytest.mark.parametrize("later", ["Recv", "Wait", "Waitall", "Probe"])
def test_a_freed_receive_still_fills_its_derived_buffer(comm, later):
    pair = MPI.INT.Create_vector(2, 1, 2).Commit()
    spread = np.zeros(3, np.int32)
    comm.Irecv([spread, 1, pair], LEFT, 1).Free()
    request = comm.Irecv(bytearray(), LEFT, 2)
    comm.Barrier()
    comm.Send(np.array([5, 6], np.int32), RIGHT, 1)
    for tag in (2, 3, 4):
        comm.Send(b"", RIGHT, tag)
    {
        "Recv": lambda: comm.Recv(bytearray(), LEFT, 3),
        "Wait": request.Wait,
        "Waitall": lambda: request.Waitall([request]),
        "Probe": lambda: comm.Probe(LEFT, 4),
    }[later]()
    assert spread.tolist() == [5, 0, 6]
    request.Wait()
    for _ in range(1 if later == "Recv" else 2):
        comm.Recv(bytearray(), LEFT)
    pair.Free()


def test_a_predefined_type_with_a_gap(comm):
    record = np.dtype([("value", "d"), ("place", "i")], align=True)
    outgoing, incoming = np.array([(1.5, RANK), (2.5, 7)], record), np.zeros(2, record)
    assert trade(comm, [outgoing, MPI.DOUBLE_INT], [incoming, MPI.DOUBLE_INT]).Get_count(MPI.DOUBLE_INT) == 2
    assert incoming.tolist() == [(1.5, LEFT), (2.5, 7)]


def test_separate_arrays_by_address(comm):
    def joined(arrays, origin=0):
        addresses = [MPI.Get_address(array) - origin for array in arrays]
        return MPI.Datatype.Create_struct([2, 1], addresses, [MPI.INT, MPI.DOUBLE]).Commit().Dup()

    outgoing, incoming = (numbers(2, RANK), np.array([0.5])), (np.zeros(2, np.int32), np.zeros(1))
    absolute, relative = joined(outgoing), joined(incoming, MPI.Get_address(incoming[0]))
    trade(comm, [MPI.BOTTOM, 1, absolute], [incoming[0], 1, relative])
    assert (incoming[0].tolist(), incoming[1][0]) == (numbers(2, LEFT).tolist(), 0.5)
    outgoing[1][0] = 0
    trade(comm, [incoming[0], 1, relative], [MPI.BOTTOM, 1, absolute])
    assert outgoing[1][0] == 0.5
    absolute.Free()
    relative.Free()


@pytest.mark.parametrize("shift", [1 << 47, 1 << 56])
def test_an_origin_below_zero(comm, shift):
    """Scratch that stands in for a buffer of absolute addresses has one, if it lies lower than the buffer."""
    outgoing, incoming = numbers(3, RANK), np.zeros(3, np.int32)
    far = MPI.INT.Create_hindexed([1, 1], [shift, shift + 8]).Commit()
    sides = [MPI.buffer.fromaddress((side.ctypes.data - shift) % 2**64, 0) for side in (outgoing, incoming)]
    trade(comm, [sides[0], 1, far], [sides[1], 1, far])
    assert incoming.tolist() == (numbers(3, LEFT) * [1, 0, 1]).tolist()
    far.Free()


def test_a_datatype_that_steps_before_the_start_of_a_view(world):
    stepped_back = MPI.INT.Create_hindexed([1, 1], [8, 16]).Create_hindexed([1, 2], [-8, 12]).Commit()
    outgoing, incoming = numbers(32, RANK)[::2], np.zeros(6, np.int32)
    trade(world, [outgoing, 1, stepped_back], incoming)
    assert incoming.tolist() == numbers(32, LEFT)[::2][[0, 2, 5, 7, 8, 10]].tolist()
    stepped_back.Free()


def test_an_uncommitted_type_is_refused(comm):
    pair = MPI.INT.Create_vector(2, 1, 2)
    for call in (comm.Isend, comm.Irecv):
        with pytest.raises(MPI.Exception) as caught:
            call([np.zeros(3, np.int32), 1, pair], RANK)
        assert caught.value.Get_error_class() == MPI.ERR_TYPE
    pair.Free()


def test_a_view_may_reach_all_of_a_base_whose_axes_are_permuted(world):
    base = np.arange(64.0).reshape(4, 4, 4).transpose(1, 0, 2) * 1
    assert not base.flags.forc
    column, incoming = MPI.DOUBLE.Create_vector(4, 1, 4).Commit(), np.zeros(4)
    world.Sendrecv([base[0, 0, :1], 1, column], RANK, 0, incoming, RANK)
    column.Free()
    assert incoming.tolist() == [0, 4, 8, 12]


def test_a_type_that_reaches_outside_its_array_is_refused(world):
    column = MPI.INT.Create_vector(4, 1, 3).Commit()
    for buffer in (np.zeros(9, np.int32), np.zeros(12, np.int32)[3:], bytearray(39)):
        with pytest.raises(MPI.Exception, match="outside the buffer") as caught:
            world.Irecv([buffer, 1, column], RANK)
        assert caught.value.Get_error_class() == MPI.ERR_COUNT
    with pytest.raises(MPI.Exception, match="BOTTOM"):
        world.Send([MPI.BOTTOM, 1, column], RANK)
    with pytest.raises(MPI.Exception, match="more than memory"):
        world.Send([MPI.buffer(), 2**62, column], RANK)
    column.Free()


class ByDLPack:
    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = array.__dlpack__


class OnDevice:
    """Host memory that says that it is a device's, so any MPI can read it."""

    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__


@pytest.mark.parametrize("disguise", [ByDLPack, OnDevice])
def test_arrays_of_other_libraries(comm, disguise):
    for dtype in "bHilfdFD":
        outgoing, incoming = np.arange(6).astype(dtype) + RANK, np.zeros(6, dtype)
        trade(comm, [disguise(outgoing), (3, 1)], [disguise(incoming), (4, 2)])
        assert incoming.tolist() == [0, 0, 1 + LEFT, 2 + LEFT, 3 + LEFT, 0]
    long = np.zeros(300_000, np.int32)
    request = comm.Irecv(disguise(long), LEFT)
    comm.Send(disguise(numbers(300_000, RANK)), RIGHT)
    request.Wait()
    assert_same(long, numbers(300_000, LEFT))
    with pytest.raises(BufferError):
        comm.Send(disguise(long[::2]), RIGHT)


def test_ctypes_arrays_and_raw_addresses(comm):
    outgoing, incoming = (ctypes.c_int * 2)(RANK, 9), np.zeros(2, np.int32)
    trade(comm, outgoing, [MPI.buffer.fromaddress(incoming.ctypes.data, 0), 2, MPI.INT])
    assert incoming.tolist() == [LEFT, 9]


def test_another_thread_may_free_the_type_of_a_blocking_receive(world):
    pair, spread = MPI.INT.Create_vector(2, 1, 2).Commit(), np.zeros(3, np.int32)
    entered = threading.Thread(target=world.Sendrecv, args=(b"", RANK, 1, [spread, 1, pair], RANK, 2))
    entered.start()
    world.Recv(bytearray(), RANK, 1)
    pair.Free()
    heir = MPI.INT.Create_indexed_block(1, [1, 0]).Commit()
    world.Send(np.array([1, 2], np.int32), RANK, 2)
    entered.join()
    assert spread.tolist() == [1, 0, 2]
    heir.Free()


def test_a_types_callbacks_run_as_if_we_kept_nothing_of_it(comm):
    events = []
    key = MPI.Datatype.Create_keyval(lambda *_: events.append("copy"), lambda *_: events.append("delete"))
    pair = MPI.INT.Create_vector(2, 1, 2).Commit()
    pair.Set_attr(key, None)
    request = comm.Irecv([np.zeros(3, np.int32), 1, pair], LEFT)
    comm.Send([np.zeros(3, np.int32), 1, pair], RIGHT)
    request.Wait()
    pair.Free()
    assert events == ["delete"]
    MPI.Datatype.Free_keyval(key)


def test_nothing_is_kept_of_a_freed_type(world):
    def blocks_after_use(count):
        for _ in range(count):
            pair = MPI.INT.Create_vector(2, 1, 2).Commit()
            world.Sendrecv([np.zeros(3, np.int32), 1, pair], RANK, 0, bytearray(8), RANK)
            pair.Free()
        return sys.getallocatedblocks()

    warm = blocks_after_use(2500)  # Python's own free lists hold 2,000.
    assert blocks_after_use(500) - warm < 100
