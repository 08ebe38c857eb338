"""The collectives on objects, and what all collectives do about bad calls."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import FOUR_LAYOUTS, Layout
from harness.data import noise

import ompi_py
from ompi_py import MPI

LAYOUTS = (*FOUR_LAYOUTS, Layout(7))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
ROOTS = sorted({0, SIZE // 2, SIZE - 1})
# Pickles on both sides of the envelope's room, of a step's chunk, and of the eager limit.
LENGTHS = (0, *range(23, 28), 1000, 70_000, 300_000)


def part(length, giver, taker=0):
    """Rank 1's are always short, so that lengths mix."""
    return noise(3 if giver == 1 else length, giver, taker).tobytes()


def test_objects_of_every_length(comm):
    for number, length in enumerate(LENGTHS):
        root, parts = number % SIZE, [part(length, giver) for giver in range(SIZE)]
        assert comm.bcast(parts[0] if root == RANK else threading.Lock(), root) == parts[0]
        assert comm.gather(parts[RANK], root) == (parts if root == RANK else None)
        assert comm.scatter(iter(parts) if root == RANK else "ignored", root=root) == parts[RANK]
        assert comm.allgather(parts[RANK]) == parts
        received = comm.alltoall([part(length, RANK, taker) for taker in range(SIZE)])
        assert received == [part(length, giver, RANK) for giver in range(SIZE)]
        assert comm.reduce(parts[RANK], root=root) == (b"".join(parts) if root == RANK else None)
        assert comm.allreduce(sendobj=parts[RANK]) == b"".join(parts)


def test_none_stands_for_a_none_each(comm):
    assert comm.scatter(None) is None
    assert comm.alltoall(None) == [None] * SIZE


def test_every_result_is_a_copy_and_no_operator_sees_the_original(comm):
    def extend(left, right):
        left += right
        right.clear()
        return left

    mine = [RANK]
    results = [comm.bcast(mine), comm.scatter([mine] * SIZE), comm.reduce(mine, extend)]
    results += [comm.allreduce(mine, extend), *comm.allgather(mine), *comm.alltoall([mine] * SIZE)]
    results += comm.gather(mine) or []
    assert mine == [RANK]
    assert not any(result is mine for result in results)


def test_an_operator_is_applied_in_the_order_of_mpi4py(world, native):
    def bracket(left, right):
        return f"({left} {right})"

    for root in ROOTS:
        assert world.reduce(RANK, bracket, root) == native.reduce(RANK, bracket, root)
    assert world.allreduce(RANK, op=bracket) == native.allreduce(RANK, op=bracket)
    assert world.allreduce((RANK % 2, RANK), MPI.MAXLOC) == native.allreduce((RANK % 2, RANK), MPI.MAXLOC)


def test_the_programs_own_pickle_is_used(comm):
    young = comm.Dup()
    MPI.pickle.__init__(lambda value: json.dumps(value).encode(), lambda data: json.loads(bytes(data)))
    try:
        assert young.bcast((1, 2)) == young.scatter([(1, 2)] * SIZE) == [1, 2]
        assert young.allgather(()) == young.alltoall([()] * SIZE) == [[]] * SIZE
        assert young.gather(()) == ([[]] * SIZE if RANK == 0 else None)
        assert young.allreduce((1,)) == [1] * SIZE
        young.Allreduce(MPI.IN_PLACE, np.zeros(600_000))  # gets a segment, whose making needs no pickle
    finally:
        MPI.pickle.__init__()
    young.Free()


def test_threads_take_turns(comm):
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(comm.bcast, str(number) * 100) for number in range(10)]
        assert sorted(call.result() for call in calls) == [str(number) * 100 for number in range(10)]
        assert list(pool.map(comm.allreduce, [1] * 10)) == [SIZE] * 10


def test_threads_run_collectives_on_separate_communicators_at_once(world):
    def count(comm):
        return [comm.allreduce(number) + sum(comm.allgather(number)) for number in range(30)]

    comms = [world.Dup() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, comms)) == [[2 * SIZE * number for number in range(30)]] * 3
    for comm in comms:
        comm.Free()


@pytest.mark.min_ranks(2)
def test_an_operator_that_raises_spoils_no_later_reduction(world):
    def fail_on_the_root(left, right):
        return left + right // RANK

    if RANK == 0:
        with pytest.raises(ZeroDivisionError):
            world.reduce(100, fail_on_the_root)
    else:
        world.reduce(100, fail_on_the_root)
    assert world.reduce(1) == (SIZE if RANK == 0 else None)


def test_what_cannot_be_sent_raises_before_anything_moves(comm):
    for name in ("allgather", "gather", "reduce", "allreduce"):
        with pytest.raises(TypeError, match="pickle"):
            getattr(comm, name)(threading.Lock())
    with pytest.raises(ValueError, match=f"expecting {SIZE} items, got {SIZE + 1}"):
        comm.alltoall([0] * (SIZE + 1))
    with pytest.raises(ValueError, match=f"expecting {SIZE} items, got 0"):
        comm.scatter([], root=RANK)
    assert comm.alltoall([RANK] * SIZE) == comm.allgather(RANK) == list(range(SIZE))


def error_class(call, *arguments, **keywords):
    with pytest.raises(MPI.Exception) as caught:
        call(*arguments, **keywords)
    return caught.value.Get_error_class()


def test_a_root_must_be_a_rank(comm):
    one, each = np.zeros(1), np.zeros(SIZE)
    calls = {"Bcast": [one], "Reduce": [one, one + 1], "Gather": [one, each], "Scatter": [each, one]}
    calls |= {name: [None] for name in ("bcast", "reduce", "gather", "scatter")}
    for name, arguments in calls.items():
        for root in (SIZE, -100):
            assert error_class(getattr(comm, name), *arguments, root=root) == MPI.ERR_ROOT, name
        with pytest.raises(TypeError):
            getattr(comm, name)(*arguments, root="0")


def test_buffers_that_do_not_suit_the_call(comm):
    with pytest.raises(ValueError, match="mismatch in send count 2 and receive count 3"):
        comm.Reduce(np.zeros(2), np.zeros(3), root=RANK)
    with pytest.raises(ValueError, match="mismatch in send and receive MPI datatypes"):
        comm.Reduce(np.zeros(2), np.zeros(2, int), root=RANK)
    with pytest.raises(TypeError):
        comm.Gather(np.zeros(1), None, root=RANK)
    with pytest.raises(BufferError):
        comm.Allgather(b"x", bytes(SIZE))
    if SIZE > 1:
        with pytest.raises(ValueError, match="not a multiple of required number of blocks"):
            comm.Alltoall(np.zeros(SIZE + 1), np.zeros(SIZE + 1))
    comm.Barrier()


@pytest.mark.min_ranks(2)
def test_only_the_root_may_be_in_place(world):
    for call in (world.Reduce, world.Gather, world.Scatter):
        assert error_class(call, MPI.IN_PLACE, MPI.IN_PLACE, root=(RANK + 1) % SIZE) == MPI.ERR_BUFFER


def test_in_place_may_head_a_longer_specification(comm):
    numbers = np.arange(SIZE) * (np.arange(SIZE) == RANK)
    comm.Allgather([MPI.IN_PLACE, 0, MPI.DATATYPE_NULL], numbers)
    comm.Allreduce([MPI.IN_PLACE, MPI.LONG], [numbers, MPI.LONG])
    assert numbers.tolist() == [rank * SIZE for rank in range(SIZE)]


def test_a_ranks_own_part_may_fall_short_but_not_overflow(world):
    whole = np.full((SIZE, 2), -1)
    world.Allgather(np.full(1 if RANK == 0 else 2, RANK), whole)
    assert whole.tolist() == [[0, -1], *([rank, rank] for rank in range(1, SIZE))]
    assert error_class(world.Allgather, np.full(3, RANK), whole) == MPI.ERR_TRUNCATE
    assert error_class(world.Alltoall, np.zeros(3 * SIZE), np.zeros(2 * SIZE)) == MPI.ERR_TRUNCATE
    assert error_class(world.Alltoall, whole.ravel()[:SIZE], whole) == MPI.ERR_COUNT
    assert world.allgather(RANK) == list(range(SIZE))


@pytest.mark.min_ranks(2)
def test_in_a_segment_the_ranks_that_read_catch_a_mismatch_and_all_go_on(world, layout):
    if "ranks_per_node" in layout.mca or layout.is_checked:
        pytest.skip("takes one collective segment")
    for root_count, count in ((1, 2), (100, 1), (1, 30_000)):
        if RANK == 0:
            world.Bcast(np.zeros(root_count))
        else:
            assert error_class(world.Bcast, np.zeros(count)) == MPI.ERR_NOT_SAME
    assert error_class(world.Bcast, np.zeros(30_000 + RANK)) == MPI.ERR_NOT_SAME
    if RANK == 0:
        assert error_class(world.Reduce, np.zeros(1), np.zeros(1)) == MPI.ERR_NOT_SAME
    else:
        world.Reduce(np.zeros(1), None, MPI.MAX)
    call = world.Alltoall if RANK else world.Allgather
    assert error_class(call, MPI.IN_PLACE, np.zeros(SIZE)) == MPI.ERR_NOT_SAME
    assert world.allgather(RANK) == list(range(SIZE))


@pytest.mark.min_ranks(2)
def test_messages_catch_a_mismatch_too(world):
    pair = world.Split(0 if RANK < 2 else MPI.UNDEFINED)
    if pair:
        operator = MPI.MAX if RANK else MPI.MIN
        assert error_class(pair.Allreduce, MPI.IN_PLACE, np.zeros(1), operator) == MPI.ERR_NOT_SAME
        assert pair.allgather(RANK) == [0, 1]
        pair.Free()


def test_stats_tell_our_collectives_from_native_ones(world, native):
    def added(comm):
        before = ompi_py.stats()
        comm.Bcast(np.zeros(1))
        comm.barrier()
        comm.allgather(0)
        comm.Gatherv(np.zeros(1), np.zeros(SIZE))
        comm.Ibarrier().Wait()
        comm.scan(0)
        after = ompi_py.stats()
        return [
            {name for name, count in after[kind].items() if count != before[kind].get(name, 0)}
            for kind in ("collectives", "native_calls")
        ]

    assert added(world) == [{"Bcast", "barrier", "allgather", "Gatherv", "Ibarrier", "scan"}, set()]
    assert added(native) == [set(), set()]
