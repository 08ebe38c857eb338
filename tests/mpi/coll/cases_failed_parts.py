"""A rank that cannot give its part raises, so do the ranks that need it, and the communicator goes on."""

import threading

import numpy as np
import pytest
from harness import Layout
from harness.collectives import forms

from ompi_py import MPI

LAYOUTS = (Layout(3), Layout(2, coll="p2p"), Layout(4, ranks_per_node=2), Layout(3, pml="csum"))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LAST = SIZE - 1
ONES, PLACES = [1] * SIZE, list(range(SIZE))


@pytest.fixture(scope="module")
def line(world):
    comm = world.Create_cart([SIZE], [False])
    yield comm
    comm.Free()


def inside(room):
    """All but its ends. A plain view would be allowed to reach the whole array."""
    return np.frombuffer(memoryview(room)[1:-1])


def outcome_of(call, *arguments):
    try:
        call(*arguments)
    except (MPI.Exception, TypeError, ZeroDivisionError) as error:
        return error
    return None


def is_told(outcome, culprit=""):
    return (
        isinstance(outcome, MPI.Exception)
        and outcome.Get_error_class() == MPI.ERR_OTHER
        and f"{culprit} has raised in this call" in str(outcome)
    )


def assert_goes_on(comm):
    assert comm.allgather(RANK) == PLACES
    comm.Allreduce(MPI.IN_PLACE, number := np.ones(1))
    assert (number[0], comm.scan(1)) == (SIZE, RANK + 1)


# The rank that cannot pickle, and those that need its part. Others may lie on its way, and are then told too.
UNPICKLABLE = {
    **dict.fromkeys(("bcast", "scatter", "scan", "exscan"), (0, PLACES)),
    **dict.fromkeys(("allgather", "alltoall", "allreduce"), (LAST, PLACES)),
    **dict.fromkeys(("gather", "reduce"), (LAST, [0])),
    **dict.fromkeys(("neighbor_allgather", "neighbor_alltoall"), (0, [1])),
}


@pytest.mark.parametrize("name", UNPICKLABLE)
def test_an_object_that_cannot_be_pickled(world, line, name):
    culprit, needy = UNPICKLABLE[name]
    comm, part = line if name.startswith("neighbor") else world, threading.Lock() if culprit == RANK else 1
    outcome = outcome_of(getattr(comm, name), *forms.object_arguments(comm, name, part))
    if culprit == RANK:
        assert isinstance(outcome, TypeError) and "pickle" in str(outcome)
    else:
        assert is_told(outcome, f"world rank {culprit}") or (outcome is None and RANK not in needy), outcome
    assert_goes_on(comm)


BAD_BLOCKS = {
    "a_negative_count": ([*ONES[1:], -1], PLACES),
    "a_count_past_the_end": ([*ONES[1:], 2], PLACES),
    "a_negative_displacement": (ONES, [-1, *PLACES[1:]]),
    "a_displacement_past_the_end": (ONES, [*PLACES[1:], SIZE]),
    "a_displacement_that_would_wrap": (ONES, [*PLACES[1:], 1 << 59]),
}


@pytest.mark.parametrize("form", forms.FORMS)
@pytest.mark.parametrize("fault", BAD_BLOCKS)
def test_blocks_must_lie_in_their_buffer(world, fault, form):
    counts, places = BAD_BLOCKS[fault]
    room = np.zeros(SIZE + 2)
    vector, good = [inside(room), counts, places, MPI.DOUBLE], [np.ones(SIZE), ONES, PLACES, MPI.DOUBLE]
    typed, good_typed = (
        [array, lengths, [8 * start for start in starts], [datatype] * SIZE]
        for array, lengths, starts, datatype in (vector, good)
    )
    for name, *arguments in (
        ("Allgatherv", np.ones(1), vector),
        ("Gatherv", np.ones(1), vector, RANK),
        ("Scatterv", vector, np.ones(1), RANK),
        ("Alltoallv", good, vector),
        ("Alltoallv", vector, good),
        ("Alltoallw", good_typed, typed),
        ("Alltoallw", typed, good_typed),
    ):
        assert outcome_of(forms.begin, world, name, form, *arguments).Get_error_class() == MPI.ERR_COUNT, name
    assert not room.any() and good[0].all()
    assert_goes_on(world)


@pytest.mark.parametrize("form", forms.FORMS)
def test_so_must_those_of_neighbours_and_plain_counts(line, form):
    room, two = np.zeros(4), np.ones(2)
    for name, *arguments in (
        ("Neighbor_allgatherv", two[:1], [inside(room), [1, 1], [-1, 2], MPI.DOUBLE]),
        ("Neighbor_alltoallv", two, [inside(room), [2, 2], [-1, 1], MPI.DOUBLE]),
        ("Neighbor_alltoallw", [two, [MPI.DOUBLE] * 2], [inside(room), [1, 1], [-8, 9], [MPI.DOUBLE] * 2]),
        ("Neighbor_allgather", two, [inside(room), 2, MPI.DOUBLE]),
        ("Allgather", two[:1], [inside(room[:3]), 1, MPI.DOUBLE]),
        ("Bcast", [inside(room), 3, MPI.DOUBLE]),
        ("Scan", [np.ones(3), 3, MPI.DOUBLE], [inside(room), 3, MPI.DOUBLE]),
    ):
        assert outcome_of(forms.begin, line, name, form, *arguments).Get_error_class() == MPI.ERR_COUNT, name
    assert not room.any()
    assert_goes_on(line)


@pytest.mark.parametrize("form", forms.FORMS)
@pytest.mark.parametrize("name", ["Alltoallv", "Allgatherv"])
def test_the_others_hear_of_one_ranks_bad_counts(world, name, form):
    room, places = np.zeros(SIZE + 2), [-1, *PLACES[1:]] if RANK == LAST else PLACES
    given = np.ones(SIZE if name == "Alltoallv" else 1)
    outcome = outcome_of(forms.carry_out, world, name, form, given, [inside(room), ONES, places, MPI.DOUBLE])
    if RANK == LAST:
        assert outcome.Get_error_class() == MPI.ERR_COUNT and not room.any()
    else:
        assert is_told(outcome, f"world rank {LAST}"), outcome
    assert not room[[0, -2, -1]].any()
    assert_goes_on(world)


@pytest.mark.parametrize("form", forms.FORMS)
@pytest.mark.parametrize("count", [1, 20_000])
def test_a_part_that_is_too_long_stops_at_its_room(world, form, count):
    room = np.zeros((SIZE, count + 1))
    blocks = [room, [count] * SIZE, range(0, room.size, count + 1), MPI.DOUBLE]
    outcome = outcome_of(forms.carry_out, world, "Gatherv", form, np.ones(count + (RANK == LAST)), blocks)
    assert outcome.Get_error_class() == MPI.ERR_TRUNCATE if RANK == 0 else outcome is None
    assert not room[:, -1].any()
    assert_goes_on(world)


@pytest.mark.parametrize("form", [*forms.FORMS, "objects"])
def test_an_operator_that_raises_gives_no_rank_a_wrong_result(world, native, form):
    raises = [check_raising_operator(world, form, ranks) for ranks in (PLACES, [0], [1])]
    everywhere, on_first, on_second = native.allreduce(np.array(raises))
    assert everywhere and (on_first or on_second)


def check_raising_operator(world, form, ranks):
    """It raises on these ranks, if they apply it. Returns how often it did so here."""
    raised, total = [], np.ones(1)

    def add(earlier, later, datatype=None):
        if RANK in ranks:
            raised.append(ZeroDivisionError("from the operator"))
            raise raised[-1]
        return np.add(np.frombuffer(earlier), np.frombuffer(later), out=np.frombuffer(later))

    def reduce_objects():
        total[:] = world.allreduce(total, add)

    operator = MPI.Op.Create(add)
    if form == "objects":
        outcome = outcome_of(reduce_objects)
    else:
        outcome = outcome_of(forms.carry_out, world, "Allreduce", form, MPI.IN_PLACE, total, operator)
    operator.Free()
    if not raised:
        assert is_told(outcome) or (outcome is None and total[0] == SIZE), outcome
    elif form in ("blocking", "objects"):
        assert outcome is raised[0]
    else:
        assert "ZeroDivisionError('from the operator')" in str(outcome)
    assert_goes_on(world)
    return len(raised)
