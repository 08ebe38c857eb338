"""The vector collectives' ways to describe a buffer, and reductions and scans with every kind of operator."""

import functools
import itertools
import types

import numpy as np
import pytest
from harness import Layout
from harness.collectives.operators import chain
from harness.data import assert_same, noise, small_numbers

from ompi_py import MPI

LAYOUTS = (
    Layout(1),
    Layout(3),
    Layout(5, ranks_per_node=2),
    Layout(3, pml="csum", pml_eager_limit=8),  # Nearly every send waits for its receive.
    Layout(6, pml="csum", ranks_per_node=4, btl_fault_rate=0.05, pml_csum_retries=100),
)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
RANKS = range(SIZE)
ROOTS = sorted({0, SIZE // 2, SIZE - 1})


def chained(terms):
    def compose(earlier, later):
        later = later.copy()
        chain(earlier, later, types.SimpleNamespace(extent=later.shape[1] * 8))
        return later

    return functools.reduce(compose, terms)


@pytest.fixture(scope="module")
def in_order():
    operator = MPI.Op.Create(chain, commute=False)
    yield operator
    operator.Free()


def error_class(call, *arguments, **keywords):
    with pytest.raises(MPI.Exception) as caught:
        call(*arguments, **keywords)
    return caught.value.Get_error_class()


def vector_specs():
    """Each spelling for a buffer of 4 * SIZE + 1 numbers, less the buffer."""
    uneven, backwards = [rank % 3 for rank in RANKS], [4 * (SIZE - 1 - rank) for rank in RANKS]
    yield from ([MPI.INT], ["i"], [3], [np.int8(2), "i"], [uneven], [np.array(uneven), MPI.INT])
    yield from ([(3, 4)], [(uneven, None)], [(uneven, backwards), MPI.INT], [2, backwards, MPI.INT])
    yield [tuple(uneven), np.array(4), None]
    yield [None, None, "i"]


def test_every_spelling_of_counts_and_displacements(world, native):
    def outcomes(comm, rest, root):
        numbers = np.arange(4 * SIZE + 1, dtype=np.intc) + 1
        world.Scatterv([numbers, *rest], room := np.zeros(9, np.intc))  # To learn our count.
        mine = room[room > 0] + 100 * RANK
        results = [np.zeros_like(mine), *np.zeros((2, numbers.size), np.intc), numbers * (RANK + 1)]
        comm.Scatterv([numbers, *rest], results[0], root)
        comm.Gatherv(mine, [results[1], *rest], root=root)
        comm.Allgatherv(sendbuf=mine, recvbuf=(results[2], *rest))
        comm.Allgatherv(MPI.IN_PLACE, [results[3], *rest])
        results.append(numbers * -RANK)
        comm.Gatherv(MPI.IN_PLACE if root == RANK else mine, [results[4], *rest], root)
        comm.Scatterv([results[4], *rest], MPI.IN_PLACE if root == RANK else mine, root)
        return np.concatenate([*results, mine])

    for number, rest in enumerate(vector_specs()):
        assert_same(outcomes(world, rest, number % SIZE), outcomes(native, rest, number % SIZE))


@pytest.mark.parametrize("scale", [1, 9000])
def test_alltoallv_and_alltoallw_with_gaps_and_empty_parts(world, scale):
    def part(giver, taker):
        return noise(8 * scale * ((giver + taker) % 3), giver, taker).view(np.int64)

    def spread(parts):
        """The last rank's part comes first, and odd ranks keep a -1 after each number."""
        table = np.full((SIZE, 2 * scale, 2 if RANK % 2 else 1), -1)
        for row, numbers in zip(table[::-1], parts, strict=True):
            row[: numbers.size, 0] = numbers
        return table

    item = MPI.INT64_T.Create_resized(0, 16).Commit() if RANK % 2 else MPI.INT64_T
    given, due = spread([part(RANK, rank) for rank in RANKS]), spread([part(rank, RANK) for rank in RANKS])
    counts, places = [part(RANK, rank).size for rank in RANKS], 2 * scale * np.arange(SIZE)[::-1]
    for call, spec in (
        (world.Alltoallv, lambda array: [array, counts, places, item]),
        (world.Alltoallw, lambda array: [array, counts, places * item.extent, [item] * SIZE]),
        (
            world.Alltoallw,
            lambda array: [MPI.BOTTOM, (counts, array.ctypes.data + places * item.extent), [item] * SIZE],
        ),
    ):
        call(spec(given), spec(result := np.full_like(due, -1)))
        assert_same(result, due)
        call(MPI.IN_PLACE, spec(result))
        assert_same(result, given)
    item.free()


def test_alltoallw_with_a_datatype_for_each_rank(world):
    columns = [MPI.LONG.Create_subarray((3, SIZE), (3, 1), (0, rank)).Commit() for rank in RANKS]
    table, result = np.arange(3 * SIZE * SIZE).reshape(SIZE, 3, SIZE), np.zeros((SIZE, 3), int)
    world.Alltoallw([table[RANK], columns], [result, [3] * SIZE, range(0, 24 * SIZE, 24), [MPI.LONG] * SIZE])
    assert_same(result, table[:, :, RANK])
    for column in columns:
        column.Free()


def check_reductions(comm, terms, fold, op, datatype=None, shown=lambda array: array):
    """`terms` has each rank's array, whose length is a multiple of SIZE. `shown` leaves out the gaps."""

    def spec(array):
        return [array, datatype]

    def check(name, expected, *rest, length=None, gives_only=False):
        for is_in_place in (False, True):
            mine = terms[RANK].copy()
            target = mine if is_in_place else np.zeros_like(mine[:length])
            getattr(comm, name)(
                MPI.IN_PLACE if is_in_place and not gives_only else spec(mine), spec(target), *rest
            )
            if expected is not None:
                assert_same(shown(target[:length]), shown(expected))
            if not is_in_place:
                assert_same(mine, terms[RANK])

    total, block = fold(terms), len(terms[0]) // SIZE
    check("Allreduce", total, op)
    for root in ROOTS:
        check("Reduce", total if root == RANK else None, op, root, gives_only=root != RANK)
    check("Scan", fold(terms[: RANK + 1]), op)
    check("Exscan", fold(terms[:RANK]) if RANK else None, op)
    check("Reduce_scatter_block", total[RANK * block :][:block], op, length=block)
    cuts = [len(total) * (rank // 2 * 2) // SIZE for rank in RANKS] + [len(total)]
    own = total[cuts[RANK] : cuts[RANK + 1]]
    check("Reduce_scatter", own, np.diff(cuts), op, length=len(own))


def test_predefined_operators(world):
    for op, ufunc, dtype in (
        (MPI.SUM, np.add, "d"),
        (MPI.PROD, np.multiply, "G"),
        (MPI.MIN, np.minimum, "g"),
        (MPI.MAX, np.maximum, "Q"),
        (MPI.LXOR, np.logical_xor, "?"),
    ):
        terms = [small_numbers(3 * SIZE, dtype, rank) for rank in RANKS]
        check_reductions(world, terms, functools.partial(functools.reduce, ufunc), op)
    terms = [noise(5 * SIZE, rank) for rank in RANKS]
    check_reductions(world, terms, np.bitwise_xor.reduce, MPI.BXOR, MPI.BYTE)


def test_maxloc_and_minloc_on_pairs_with_and_without_padding(world):
    pairs = {"i": MPI.TWOINT, "h": MPI.SHORT_INT, "d": MPI.DOUBLE_INT, "g": MPI.LONG_DOUBLE_INT}
    for (code, datatype), (op, pick) in zip(
        pairs.items(), itertools.cycle([(MPI.MAXLOC, np.argmax), (MPI.MINLOC, np.argmin)])
    ):
        table = np.zeros((SIZE, 2 * SIZE), np.dtype([("value", code), ("rank", "i")], align=True))
        table["value"], table["rank"] = small_numbers(table.size, code).reshape(table.shape), np.c_[:SIZE]

        def fold(rows, pick=pick):
            return rows[pick(rows["value"], axis=0), range(2 * SIZE)]

        check_reductions(world, table, fold, op, datatype)


@pytest.mark.parametrize(("width", "count"), [(2, 1), (3, 1), (3, 1000)])
def test_a_user_operator_gets_its_datatype_and_the_ranks_in_order(world, in_order, width, count):
    ends = (MPI.UINT64_T.Create_contiguous(2) if width == 2 else MPI.UINT64_T.Create_vector(2, 1, 2)).Commit()
    terms = [noise(8 * width * count * SIZE, rank).view(np.uint64).reshape(-1, width) for rank in RANKS]
    check_reductions(world, terms, chained, in_order, ends, shown=lambda array: array[:, [0, -1]])
    room = np.zeros_like(terms[0])
    world.Allreduce([terms[RANK], ends], [room, ends], in_order)
    assert not room[:, 1:-1].any()
    ends.Free()


def test_a_user_operator_on_absolute_addresses(world):
    def add(earlier, later, datatype):
        first, second = (
            np.frombuffer(MPI.buffer.fromaddress((side.address + datatype.true_lb) % 2**64, 8), int)
            for side in (earlier, later)
        )
        second += first

    number, operator = np.array([RANK + 1]), MPI.Op.Create(add)
    placed = MPI.LONG.Create_hindexed([1], [MPI.Get_address(number)]).Commit()
    world.Scan(MPI.IN_PLACE, [MPI.BOTTOM, 1, placed], operator)
    assert number[0] == (RANK + 1) * (RANK + 2) // 2
    placed.Free()
    operator.Free()


def test_exscan_leaves_the_first_rank_alone_and_nothing_is_something_to_reduce(world, in_order):
    world.Exscan(np.ones(2), room := np.full(2, -1.0))
    assert room.tolist() == [RANK or -1] * 2
    check_reductions(world, [np.zeros((0, 1), np.uint64)] * SIZE, lambda terms: terms[0], in_order)


def test_scans_of_objects_give_an_operator_the_operands_of_mpi4py(world, native, monkeypatch):
    def bracket(left, right):
        return f"({left} {right})"

    def extend(left, right):
        left += right
        right.clear()
        return left

    assert world.scan(RANK, bracket) == native.scan(RANK, bracket)
    assert world.exscan(sendobj=RANK, op=bracket) == native.exscan(RANK, bracket)
    assert (world.scan(mine := [RANK], extend), mine) == (list(range(RANK + 1)), [RANK])
    monkeypatch.setattr("ompi_py.binding.object_reductions.REDUCES_BY_TREE", False)
    from_the_left = [None, *itertools.accumulate(RANKS, bracket)]
    assert [world.exscan(RANK, bracket), world.scan(RANK, bracket)] == from_the_left[RANK : RANK + 2]


def test_bad_arguments_raise_as_in_mpi4py_before_anything_moves(comm):
    one, each, ones = np.zeros(1), np.zeros(SIZE), [1] * SIZE
    for error, text, name, *arguments in (
        (ValueError, f"expecting {SIZE} items, got {SIZE + 1}", "Allgatherv", one, [each, [*ones, 1]]),
        (ValueError, f"expecting {SIZE} items, got 0", "Alltoallv", each, [each + 1, (1, [])]),
        (ValueError, f"expecting {SIZE} items, got 0", "Alltoallw", [each, []], [each + 1, []]),
        (ValueError, "expecting 2 to 4 items", "Allgatherv", one, [each]),
        (ValueError, "not a multiple of datatype extent 8", "Allgatherv", one, [bytearray(9), MPI.DOUBLE]),
        (ValueError, "BOTTOM requires counts", "Alltoallw", None, [MPI.BOTTOM, [MPI.INT] * SIZE]),
        (ValueError, "mismatch in send count 2 and receive count 1", "Scan", np.zeros(2), one),
        (ValueError, "mismatch in send and receive MPI datatypes", "Exscan", np.zeros(1, int), one),
        (
            ValueError,
            "mismatch in send count 1 and receive count 2",
            "Reduce_scatter_block",
            each,
            np.zeros(2),
        ),
        (ValueError, rf"send count {SIZE} and sum\(counts\) 0", "Reduce_scatter", each, one, [0] * SIZE),
        (ValueError, rf"receive count 2 and counts\[{RANK}\] 1", "Reduce_scatter", each, np.zeros(2), ones),
        (TypeError, None, "Reduce_scatter", MPI.IN_PLACE, each),
        (TypeError, "expecting buffer or list/tuple", "Allgatherv", one, 7),
        (TypeError, None, "Allgatherv", one, [each, [1.0] * SIZE]),
        (TypeError, None, "Alltoallw", None, [each, ["d"] * SIZE]),
        (TypeError, None, "Scan", one, one + 1, max),
        (TypeError, None, "Allreduce", one, one + 1, "sum"),
        (TypeError, None, "Gatherv", one, each, "0"),
        (BufferError, None, "Allgatherv", b"x", bytes(SIZE)),
    ):
        with pytest.raises(error, match=text):
            getattr(comm, name)(*arguments)
    assert (
        error_class(comm.Gatherv, one, each, SIZE)
        == error_class(comm.Scatterv, each, one, -100)
        == MPI.ERR_ROOT
    )
    for name in ("Allreduce", "Scan"):
        assert error_class(getattr(comm, name), one, one + 1, MPI.MAXLOC) == MPI.ERR_OP
        assert error_class(getattr(comm, name), one, one + 1, MPI.OP_NULL) == MPI.ERR_OP
    assert comm.scan(1) == RANK + 1


def test_parts_must_lie_in_their_buffer_and_fit_their_room(world):
    one, each = np.zeros(1), np.zeros(SIZE)
    assert error_class(world.Allgatherv, one, [each, [-1] * SIZE]) == MPI.ERR_COUNT
    for places in (np.arange(SIZE) + 1, np.arange(SIZE) - 1):
        assert error_class(world.Allgatherv, one, [each, 1, places, MPI.DOUBLE]) == MPI.ERR_COUNT
    assert error_class(world.Allgatherv, one, [None, 1, [1] * SIZE, MPI.DOUBLE]) == MPI.ERR_BUFFER
    assert error_class(world.Alltoallv, np.ones(2 * SIZE), each) == MPI.ERR_TRUNCATE
    assert error_class(world.Allgatherv, np.ones(2), each) == MPI.ERR_TRUNCATE
    world.Alltoallv(np.ones(SIZE), roomy := np.zeros((SIZE, 2)))
    assert roomy.tolist() == [[1, 0]] * SIZE
    if SIZE > 1:
        assert error_class(world.Gatherv, MPI.IN_PLACE, each, (RANK + 1) % SIZE) == MPI.ERR_BUFFER


@pytest.mark.min_ranks(2)
def test_a_reduction_refuses_operands_of_another_length_and_spoils_no_later_call(world):
    pair = world.Split(0 if RANK < 2 else MPI.UNDEFINED)
    if RANK == 0:
        try:
            pair.Scan(MPI.IN_PLACE, np.zeros(3))
        except MPI.Exception as error:  # It hears of it only if its part is too long to be sent eagerly.
            assert error.Get_error_class() == MPI.ERR_NOT_SAME
    elif RANK == 1:
        assert error_class(pair.Scan, MPI.IN_PLACE, np.zeros(2)) == MPI.ERR_NOT_SAME
    if pair:
        assert pair.scan("x") == "x" * (RANK + 1)
        pair.Free()


def test_a_negative_displacement_may_reach_the_base_of_a_view(world):
    base = np.zeros(SIZE + 1)
    world.Allgatherv(np.ones(1), [base[1:], 1, np.arange(SIZE) - 1, MPI.DOUBLE])
    assert base.tolist() == [1] * SIZE + [0]


@pytest.mark.min_ranks(2)
def test_a_part_for_which_there_is_no_room_at_all(world, layout):
    if layout.node_of(SIZE - 1):
        pytest.skip("empty parts do not travel between nodes")
    request = world.Ialltoallv(np.ones(SIZE), [np.zeros(1), [int(rank == RANK) for rank in range(SIZE)]])
    assert error_class(request.Wait) == MPI.ERR_TRUNCATE
