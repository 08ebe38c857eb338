"""Barrier and Allreduce, against NumPy."""

import functools
import time
from pathlib import Path

import numpy as np
import pytest
from harness import EVERY_LAYOUT, Layout
from harness.data import assert_same, noise, small_numbers

import ompi_py
from ompi_py import MPI

LAYOUTS = (
    *EVERY_LAYOUT,
    Layout(3, coll="p2p"),
    Layout(5, coll="p2p", ranks_per_node=2),
    Layout(3, coll="native"),
    Layout(3, btl="^shm"),
)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
INTEGERS = "bhilqBHILQ"
OPERATORS = {
    "SUM": (np.add, INTEGERS + "fdgFD"),
    "PROD": (np.multiply, INTEGERS + "fdgFD"),
    "MAX": (np.maximum, INTEGERS + "fdg"),
    "MIN": (np.minimum, INTEGERS + "fdg"),
    "BAND": (np.bitwise_and, INTEGERS),
    "BOR": (np.bitwise_or, INTEGERS),
    "BXOR": (np.bitwise_xor, INTEGERS),
    "LAND": (np.logical_and, INTEGERS + "?"),
    "LOR": (np.logical_or, INTEGERS + "?"),
    "LXOR": (np.logical_xor, INTEGERS + "?"),
}


def check_allreduce(comm, name, parts):
    expected = functools.reduce(OPERATORS[name][0], parts).astype(parts[0].dtype)
    mine = parts[comm.rank].copy()
    room = np.ones(mine.size + 2, mine.dtype)
    comm.Allreduce(mine, room[1:-1], getattr(MPI, name))
    assert_same(room, np.pad(expected, 1, constant_values=1))
    assert_same(mine, parts[comm.rank])
    comm.Allreduce(MPI.IN_PLACE, mine, op=getattr(MPI, name))
    assert_same(mine, expected)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_on_every_type(comm, name):
    for dtype in OPERATORS[name][1]:
        # More than the widest vector register holds, and a remainder.
        check_allreduce(comm, name, [small_numbers(131, dtype, rank) for rank in range(SIZE)])


@pytest.mark.parametrize("name", ["MAX", "MIN", "BAND", "BOR", "BXOR"])
def test_integers_use_all_their_bits(world, name, layout):
    # Some MPI libraries compare unsigned integers as signed ones, so leave those to our own kernels.
    unsigned_too = name.startswith("B") or layout.mca.get("coll") != "native"
    for dtype in INTEGERS if unsigned_too else "bhilq":
        check_allreduce(world, name, [noise(136, rank).view(dtype) for rank in range(SIZE)])


@pytest.mark.parametrize("count", [0, 1, 2, 4, 5, 33, 65, 1023, 1025, 4097, 8192, 8193, 300_001])
def test_every_length(comm, count):
    check_allreduce(comm, "SUM", [small_numbers(count, "d", rank) for rank in range(SIZE)])


@pytest.mark.parametrize("count", [7, 1001, 100_003])
def test_every_rank_gets_the_same_bits(world, native, count):
    parts = [np.random.default_rng(rank).lognormal(0, 8, count) for rank in range(SIZE)]
    total = np.empty(count)
    world.Allreduce(parts[RANK], total)
    np.testing.assert_allclose(total, sum(parts), rtol=1e-14)
    assert len(set(native.allgather(total.tobytes()))) == 1


def test_ranks_may_describe_their_buffers_differently(comm):
    mine, total = np.arange(6.0), np.zeros(6)
    if RANK % 2:
        comm.Allreduce(mine[:4], total[:4])
    else:
        comm.Allreduce(sendbuf=[memoryview(mine), 4, MPI.DOUBLE], recvbuf=[total, 4, MPI.DOUBLE])
    assert total.tolist() == [0, SIZE, 2 * SIZE, 3 * SIZE, 0, 0]


def test_a_fast_rank_cannot_spoil_the_previous_call(world):
    for number in range(300):
        total = np.full([1, 40, 3000][number % 3], number * (RANK + 1))
        world.Allreduce(MPI.IN_PLACE, total)
        assert (total == number * SIZE * (SIZE + 1) // 2).all()
        if number % 7 == 0:
            world.Barrier()


def test_nobody_leaves_a_barrier_before_the_last_has_entered(world):
    for late in range(SIZE):
        entered = Path(f"entered-{late}")
        if late == RANK:
            time.sleep(0.02)  # gives a faulty barrier the time to let the others through
            entered.touch()
        world.Barrier()
        assert entered.exists()


def test_an_operator_written_in_python(comm):
    def append_digit(earlier, later, datatype):
        earlier, later = np.frombuffer(earlier, np.int64), np.frombuffer(later, np.int64)
        later[:] = int(f"{earlier[0]}{later[0]}")

    operator, digits = MPI.Op.Create(append_digit, commute=False), np.zeros(1, np.int64)
    comm.Allreduce(np.array([RANK + 1], np.int64), digits, operator)
    operator.Free()
    assert str(digits[0]) == "123456789"[:SIZE]


def test_maxloc(comm):
    best = np.zeros(2, np.intc)
    comm.Allreduce(
        [np.array([-abs(RANK - SIZE // 2), RANK], np.intc), MPI.TWOINT], [best, MPI.TWOINT], MPI.MAXLOC
    )
    assert best.tolist() == [0, SIZE // 2]


def test_native_collectives_work_between_ours(world):
    numbers = np.array([RANK + 1])
    world.Allreduce(MPI.IN_PLACE, numbers, MPI.MAX)
    numbers += RANK
    world.Bcast(numbers, root=SIZE - 1)
    world.Barrier()
    assert world.allgather(int(numbers[0])) == [2 * SIZE - 1] * SIZE


@pytest.mark.parametrize("groups", [1, 2])
def test_an_accelerated_split_reduces_over_its_own_members(world, native, groups):
    comm = ompi_py.accelerate(native.Split(RANK % groups, -RANK))
    members = range(RANK % groups, SIZE, groups)[::-1]
    for count in (3, 50_000):
        check_allreduce(comm, "SUM", [small_numbers(count, "i", member) for member in members])
        comm.Barrier()
        world.Barrier()
    comm.Free()


def test_comm_self():
    MPI.COMM_SELF.Barrier()
    check_allreduce(MPI.COMM_SELF, "PROD", [small_numbers(9, "d", RANK)])


def test_both_spellings_of_barrier_meet(comm):
    arrived = Path(f"spelling-{comm.rank}")
    arrived.touch()
    (comm.barrier if comm.rank % 2 else comm.Barrier)()
    assert len(list(Path().glob("spelling-*"))) == comm.size
    comm.Barrier()
    arrived.unlink()
