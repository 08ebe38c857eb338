"""Members that disagree on a collective are told what differs, in both packages, and can go on."""

import re

import numpy as np
import pytest
from harness import Layout
from harness.data import MIB

from ompi_py import MPI
from oshmem_py import shmem

# What a collective segment lets each rank see. cases_different_calls.py has the other paths.
LAYOUTS = (Layout(2, pml="ob1"), Layout(3, pml="ob1"))
WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
IS_ODD = RANK == SIZE - 1  # The one that differs.


def assert_told(kind, usual, odd, difference, usual_text, odd_text):
    with pytest.raises(kind) as caught:
        odd() if IS_ODD else usual()
    ours, theirs = (odd_text, usual_text) if IS_ODD else (usual_text, odd_text)
    peer = r"(world rank \d|another)" if IS_ODD else rf"(world rank {SIZE - 1}|another)"
    said = re.escape(f"they differ in {difference}. This rank called {ours}, and ")
    assert re.search(f"{said}{peer} called {re.escape(theirs)}$", str(caught.value)), caught.value
    assert kind is not MPI.Exception or caught.value.Get_error_class() == MPI.ERR_NOT_SAME
    return str(caught.value)


def test_mpi_collectives():
    def allreduce(count=1, dtype="f8", op=MPI.SUM):
        return lambda: WORLD.Allreduce(MPI.IN_PLACE, np.zeros(count, dtype), op)

    usual = "an allreduce (SUM of float64) of 8 bytes"
    for odd, difference, text in [
        (WORLD.Barrier, "operation", "a barrier"),
        (allreduce(2), "size", "an allreduce (SUM of float64) of 16 bytes"),
        (allreduce(op=MPI.MIN), "operator", "an allreduce (MIN of float64) of 8 bytes"),
        (allreduce(dtype="i8"), "type", "an allreduce (SUM of int64) of 8 bytes"),
        (allreduce(1, "?", MPI.LXOR), "operator and type and size", "an allreduce (LXOR of bool) of 1 bytes"),
        (lambda: WORLD.Alltoall(MPI.IN_PLACE, np.zeros(SIZE)), "operation", "an alltoall of 8 bytes each"),
        (lambda: WORLD.Allgather(MPI.IN_PLACE, np.zeros(SIZE)), "operation", "an allgather of 8 bytes each"),
    ]:
        assert_told(MPI.Exception, allreduce(), odd, difference, usual, text)
        assert WORLD.allgather(RANK) == list(range(SIZE))


def test_openshmem_collectives(symmetric):
    source, target = symmetric(np.ones((2, 100_000), np.float32))
    for usual, odd, *texts in [
        (
            lambda: shmem.max_reduce(target, source, 2),
            shmem.barrier_all,
            *("operation", "an allreduce (MAX of float32) of 8 bytes", "a barrier"),
        ),
        (
            lambda: shmem.broadcast(target, source, 0),
            lambda: shmem.broadcast(target, source, 1),
            *("root", *(f"a broadcast of 400000 bytes from root {root}" for root in (0, 1))),
        ),
        (
            lambda: shmem.sum_inscan(target, source, 1),
            lambda: shmem.sum_exscan(target, source, 1),
            *("operation", *(f"an {kind}clusive scan (SUM of float32) of 4 bytes" for kind in ("in", "ex"))),
        ),
    ]:
        assert_told(ValueError, usual, odd, *texts)
        shmem.sum_reduce(target, source, 1)
        assert target[0] == SIZE


def test_what_no_rank_could_see_is_told_when_all_next_meet(symmetric):
    word, last = symmetric([1.0]), SIZE - 1
    broadcast, gather = "a broadcast of 8 bytes from root {}", "a gather of 8 bytes each to root {}"
    for kind, call, meet, text, roots in [
        (MPI.Exception, lambda root: WORLD.Bcast(word, root), WORLD.Barrier, broadcast, (0, last)),
        (MPI.Exception, lambda root: WORLD.Gather(word, None, root), WORLD.Barrier, gather, (last, 0)),
        (ValueError, lambda root: shmem.broadcast(word, word, root), shmem.sync_all, broadcast, (0, last)),
    ]:
        call(roots[IS_ODD])
        assert "in an earlier call" in assert_told(kind, meet, meet, "root", *map(text.format, roots))
        meet()


def test_it_is_told_however_many_calls_lie_between():
    WORLD.Bcast(np.zeros(1), RANK)
    for _ in range(200):
        WORLD.Bcast(np.zeros(1))
    with pytest.raises(MPI.Exception, match="were not in the same collective in an earlier call"):
        WORLD.Barrier()
    WORLD.Barrier()


def test_a_mismatch_that_one_rank_was_told_of_is_not_told_again():
    if IS_ODD:
        with pytest.raises(MPI.Exception, match="differ in size"):
            WORLD.Bcast(np.zeros(2))
    else:
        WORLD.Bcast(np.zeros(1))
    WORLD.Barrier()


def test_collectives_by_messages_name_the_difference_too():
    pair = WORLD.Split(0 if RANK == 0 or IS_ODD else MPI.UNDEFINED)
    if pair:
        with pytest.raises(MPI.Exception, match=r"differ in operator.*M(IN|AX) of int64.*M(AX|IN) of int64"):
            pair.Allreduce(MPI.IN_PLACE, np.zeros(1, "i8"), MPI.MAX if IS_ODD else MPI.MIN)
        pair.Free()


def test_sizes_that_differ_by_whole_pieces_are_told_apart():
    pair = WORLD.Split(0 if RANK == 0 or IS_ODD else MPI.UNDEFINED)
    if pair:
        with pytest.raises(MPI.Exception, match="differ in size"):
            pair.Allreduce(MPI.IN_PLACE, np.ones(MIB * (2 if IS_ODD else 1), np.uint8))
        pair.Free()
