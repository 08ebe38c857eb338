"""The collectives on buffers, against NumPy."""

import functools
import time
from pathlib import Path

import numpy as np
import pytest
from harness import CHECKED, EVERY_LAYOUT, Layout
from harness.data import KIB, MIB, assert_same, noise, small_numbers

import ompi_py
from ompi_py import MPI

LAYOUTS = (
    *(layout for layout in EVERY_LAYOUT if str(layout) != "n5-ranks_per_node=1"),
    Layout(5, coll="^native", ranks_per_node=2),
    Layout(3, coll="native"),
    Layout(3, btl="^shm"),
    Layout(6, coll="p2p"),
    CHECKED,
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
    check_reduce(comm, name, parts, expected, root=(len(name) + mine.size) % comm.size)


def check_reduce(comm, name, parts, expected, root):
    mine, room = parts[comm.rank].copy(), np.ones(expected.size + 2, expected.dtype)
    comm.Reduce(mine, room[1:-1], getattr(MPI, name), root)
    assert_same(room, np.pad(expected, 1, constant_values=1) if comm.rank == root else np.ones_like(room))
    assert_same(mine, parts[comm.rank])
    if comm.rank == root:
        comm.Reduce(MPI.IN_PLACE, mine, op=getattr(MPI, name), root=root)
        assert_same(mine, expected)
    else:
        comm.Reduce(mine, "ignored", op=getattr(MPI, name), root=root)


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


def test_a_sum_has_the_same_bits_at_any_root_and_with_or_without_a_segment(world, layout):
    if layout.mca.get("coll") == "native":
        pytest.skip("the MPI library's order is its own")
    young = world.Dup()
    for count in (3, 500):
        mine, expected = np.random.default_rng(RANK).lognormal(0, 8, count), np.empty(count)
        world.Allreduce(mine, expected)
        for comm in (world, young):
            total = np.empty(count)
            comm.Allreduce(mine, total)
            assert_same(total, expected)
            total[:] = 0
            for root in range(SIZE):
                comm.Reduce(mine, total, root=root)
            assert_same(total, expected)
    young.Free()


# Around the room in a step header, in a chunk shared among four others, and in a whole chunk.
BLOCKS = (0, 1, 12, 13, 48, 49, 1000, 16 * KIB, 16 * KIB + 1, 64 * KIB, 64 * KIB + 1, 300_001)


def rooted_blocks():
    return [(block, number % SIZE) for number, block in enumerate(BLOCKS)]


def fenced(size):
    """An array, and its middle for a collective to fill."""
    room = np.zeros(size + 2, np.uint8)
    return room, room[1:-1]


def test_bcast(comm):
    for size, root in rooted_blocks():
        room, middle = fenced(size)
        comm.Bcast(noise(size).tobytes() if root == RANK else middle, root)
        assert_same(room, np.pad(noise(size), 1) * (root != RANK))


def test_gather(comm):
    for block, root in rooted_blocks():
        whole = noise(block * SIZE)
        mine = whole.reshape(SIZE, block)[RANK].copy()
        room, middle = fenced(whole.size)
        comm.Gather(mine, middle, root)
        assert_same(room, np.pad(whole, 1) * (root == RANK))
        if root == RANK:
            middle[:] = np.tile(mine, SIZE)
            comm.Gather(MPI.IN_PLACE, middle, root=root)
            assert_same(middle, whole)
        else:
            comm.Gather(mine, None, root=root)


def test_scatter(comm):
    for block, root in rooted_blocks():
        whole = noise(block * SIZE)
        mine = whole.reshape(SIZE, block)[RANK]
        room, middle = fenced(block)
        comm.Scatter(whole if root == RANK else None, middle, root)
        assert_same(room, np.pad(mine, 1))
        if root == RANK:
            comm.Scatter(whole.tobytes(), MPI.IN_PLACE, root=root)
        else:
            middle[:] = 0
            comm.Scatter("ignored", middle, root=root)
            assert_same(middle, mine)


def test_allgather(comm):
    for block in BLOCKS:
        whole = noise(block * SIZE)
        mine = whole.reshape(SIZE, block)[RANK].copy()
        room, middle = fenced(whole.size)
        comm.Allgather(mine, middle)
        assert_same(room, np.pad(whole, 1))
        middle[:] = np.tile(mine, SIZE)
        comm.Allgather(None, middle)
        assert_same(middle, whole)


def test_alltoall(comm, world, layout):
    beyond_scratch = [1_100_000] if comm is world and layout.mca.get("coll") == "^native" else []
    for block in (*BLOCKS, *beyond_scratch):
        table = noise(block * SIZE * SIZE).reshape(SIZE, SIZE, block)
        mine = table[RANK].copy()
        room, middle = fenced(mine.size)
        comm.Alltoall(mine, middle)
        assert_same(room, np.pad(table[:, RANK].ravel(), 1))
        assert_same(mine, table[RANK])
        comm.Alltoall(MPI.IN_PLACE, mine)
        assert_same(mine, table[:, RANK])


@pytest.mark.min_ranks(2)
def test_long_calls_go_native_where_the_parameter_allows(world, layout):
    def goes_native(name, block):
        one, each = np.zeros(block, np.int8), np.zeros(block * SIZE, np.int8)
        buffers = {
            **dict.fromkeys(("Bcast", "Ibcast"), (one,)),
            **dict.fromkeys(("Reduce", "Allreduce", "Iallreduce", "Scan"), (one.copy(), one)),
            **dict.fromkeys(("Gather", "Allgather", "Allgatherv"), (one, each)),
            **dict.fromkeys(("Alltoall", "Alltoallv"), (each.copy(), each)),
        }
        before = ompi_py.stats()["native_calls"].get(name, 0)
        if request := getattr(world, name)(*buffers[name]):
            request.Wait()
        return ompi_py.stats()["native_calls"].get(name, 0) > before

    setting, is_spread = layout.mca.get("coll"), "btl" in layout.mca or layout.node_of(SIZE - 1) > 0
    is_left_to_mpi = setting == "native" or (setting is None and is_spread and not layout.is_checked)
    for name in ("Bcast", "Reduce", "Allreduce", "Allgather", "Alltoall"):
        assert goes_native(name, MIB - 1) == (setting == "native"), name
        assert goes_native(name, MIB) == is_left_to_mpi, name
    for name in ("Ibcast", "Iallreduce", "Scan", "Gather", "Allgatherv", "Alltoallv"):
        assert goes_native(name, MIB) == (setting == "native"), name


def test_a_rank_may_use_a_derived_datatype_where_the_others_do_not(comm):
    spaced = MPI.INT64_T.Create_resized(0, 16).Commit()

    def spec(values, blocks=1):
        """Odd ranks keep a -1 after each number."""
        if RANK % 2 == 0:
            return [np.array(values, np.int64).ravel(), np.size(values) // blocks, MPI.INT64_T]
        return [np.stack([np.ravel(values), np.full(np.size(values), -1)], 1).ravel(), spaced]

    def holds(actual, values):
        assert_same(actual[0], spec(values)[0])

    table = np.arange(SIZE * SIZE * 3).reshape(SIZE, SIZE, 3)
    row, blank = table[0], np.zeros((SIZE, 3), int)
    for root in range(min(SIZE, 2)):
        comm.Bcast(data := spec(row if root == RANK else blank), root)
        holds(data, row)
        comm.Gather(spec(row[RANK]), data := spec(blank, SIZE), root)
        holds(data, row if root == RANK else blank)
        comm.Scatter(spec(row, SIZE), data := spec(blank[0]), root)
        holds(data, row[RANK])
    comm.Allgather(MPI.IN_PLACE, data := spec(row * (np.arange(SIZE) == RANK)[:, None], SIZE))
    holds(data, row)
    comm.Alltoall(spec(table[RANK], SIZE), data := spec(blank, SIZE))
    holds(data, table[:, RANK])
    comm.Alltoall(MPI.IN_PLACE, data)
    holds(data, table[RANK])
    spaced.Free()


def test_a_seeded_mix_in_which_ranks_run_far_ahead(world):
    """Runs of one rooted call lap the data rings, and a young communicator gets its segment on the way."""
    choices, young = np.random.default_rng(4), world.Dup()
    for run in range(24):
        comm, root = (world, young)[run % 2], choices.integers(SIZE)
        name, count = choices.choice(["Bcast", "Reduce", "Gather", "Scatter"]), choices.choice([1, 7, 900])
        if choices.integers(SIZE) == RANK:
            time.sleep(0.002)
        for number in range(80):
            table = np.arange(SIZE * count).reshape(SIZE, count) + number
            result = np.zeros_like(table)
            if name == "Bcast":
                comm.Bcast(table if root == RANK else result, root)
                assert root == RANK or (result == table).all()
            elif name == "Reduce":
                comm.Reduce(table[RANK], result[0], root=root)
                assert root != RANK or (result[0] == table.sum(0)).all()
            elif name == "Gather":
                comm.Gather(table[RANK], result, root)
                assert root != RANK or (result == table).all()
            else:
                comm.Scatter(table, result[0], root)
                assert (result[0] == table[RANK]).all()
        if run % 3 == 0:
            comm.Barrier()
    young.Free()


@pytest.mark.min_ranks(2)
@pytest.mark.parametrize("name", ["Bcast", "Scatter", "Reduce", "Gather"])
def test_a_rank_that_only_gives_does_not_wait_for_the_others(world, native, layout, name):
    if layout.mca.get("coll") == "native":
        pytest.skip("the MPI library need not promise this")
    giver = 0 if name in ("Bcast", "Scatter") else SIZE - 1
    young = world.Dup()
    for comm in (world, young):
        if giver != RANK:
            native.recv(source=giver)
        for number in range(30):
            one, each = np.full(100, number), np.full((SIZE, 100), number)
            buffers = {
                "Bcast": [one],
                "Scatter": [each, one],
                "Reduce": [one, one * 0],
                "Gather": [one, each],
            }
            getattr(comm, name)(*buffers[name])
        for other in range(SIZE if giver == RANK else 0):
            if other != giver:
                native.send("done with all", other)
    young.Free()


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


def test_native_collectives_work_between_ours(world, native):
    numbers = np.array([RANK + 1])
    world.Allreduce(MPI.IN_PLACE, numbers, MPI.MAX)
    numbers += RANK
    native.Ibcast(numbers, root=SIZE - 1).Wait()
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
