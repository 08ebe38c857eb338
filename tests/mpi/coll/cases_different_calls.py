"""Ranks in different calls get ERR_NOT_SAME with both calls named, exchange no data, and can go on."""

import functools

import numpy as np
import pytest
from harness import Layout
from harness.collectives import forms
from harness.data import MIB

from ompi_py import MPI

LAYOUTS = (
    Layout(3),
    Layout(4, coll="p2p"),
    Layout(2, ranks_per_node=1),
    Layout(3, ranks_per_node=2, pml="csum"),
    Layout(5, ranks_per_node=2),
)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
IS_ODD = RANK == SIZE - 1  # The one that differs.
UNTOUCHED = -1


def on_buffers(name, form="blocking", count=1, **options):
    def call(comm, mark):
        source, target = np.full((SIZE, count), mark), np.full((SIZE, count), UNTOUCHED)
        try:
            forms.carry_out(comm, name, form, *forms.plain_arguments(comm, name, source, target, **options))
        finally:
            # A sum of the ones that the usual ranks give stays far below what the odd one gives.
            foreign = (target % 1000 > 0) & (target != UNTOUCHED) if IS_ODD else target >= 1000
            assert not foreign.any()

    return call


def on_objects(name, **options):
    return lambda comm, mark: getattr(comm, name)(*forms.object_arguments(comm, name, mark), **options)


# Each rank needs all the others here. The usual call and the odd one, what differs, and their descriptions.
NEEDING_ALL = {
    "call": (on_buffers("Allreduce"), on_buffers("Alltoall"), "operation", "an allreduce", "an alltoall"),
    "vectors": (on_buffers("Alltoallv"), on_buffers("Allgatherv"), "operation", "Alltoallv", "Allgatherv"),
    "form": (
        *(on_buffers("Allgather", form) for form in ("blocking", "nonblocking")),
        *("operation", "an allgather", "Iallgather"),
    ),
    "persistent": (
        *(on_buffers("Alltoall", form) for form in ("nonblocking", "persistent")),
        *("operation", "Ialltoall", "Alltoall_init"),
    ),
    "operator": (
        *(on_buffers("Reduce_scatter_block", "nonblocking", op=op) for op in (MPI.SUM, MPI.MAX)),
        *("operator", "(SUM of int64)", "(MAX of int64)"),
    ),
    "size": (
        *(on_buffers("Allreduce", count=count) for count in (MIB // 8, 1)),
        *("size", f"of {MIB} bytes", "of 8 bytes"),
    ),
    "objects": (on_objects("allgather"), on_objects("alltoall"), "operation", "allgather", "alltoall"),
    "objects_and_buffers": (
        on_objects("allreduce"),
        on_buffers("Allreduce"),
        "operation",
        "objects",
        "int64",
    ),
    "operator_on_objects": (
        *(on_objects("allreduce", op=op) for op in (MPI.SUM, MPI.MIN)),
        *("operator", "(SUM of objects)", "(MIN of objects)"),
    ),
    "constructor": (lambda comm, _: comm.Dup(), on_buffers("Barrier"), "operation", "Dup", "a barrier"),
}


def complaint_of(call, *arguments):
    with pytest.raises(MPI.Exception) as caught:
        call(*arguments)
    assert caught.value.Get_error_class() == MPI.ERR_NOT_SAME, caught.value
    return str(caught.value)


def assert_names(complaint, difference, *calls):
    heading, _, rest = complaint.partition(" This rank called ")
    ours, _, theirs = rest.partition(", and world rank ")
    assert heading.endswith(f"they differ in {difference}."), complaint
    assert calls[IS_ODD] in ours and calls[not IS_ODD] in theirs, complaint


def assert_goes_on(comm):
    assert comm.allgather(RANK) == list(range(SIZE))
    comm.Iallreduce(MPI.IN_PLACE, number := np.ones(1)).Wait()
    comm.Allreduce(MPI.IN_PLACE, number)
    assert number[0] == SIZE**2


@pytest.mark.parametrize("name", NEEDING_ALL)
def test_every_rank_is_told(world, name):
    usual, odd, *words = NEEDING_ALL[name]
    assert_names(complaint_of(odd if IS_ODD else usual, world, 1000 if IS_ODD else 1), *words)
    assert_goes_on(world)


def test_calls_in_another_order_both_fail_and_write_nothing(world):
    rooms = {name: np.full(SIZE, UNTOUCHED) for name in ("Iallreduce", "Ialltoall")}
    order = sorted(rooms, reverse=IS_ODD)
    requests = [getattr(world, name)(np.full(SIZE, 1000 if IS_ODD else 1), rooms[name]) for name in order]
    for request, calls in zip(requests, (sorted(rooms), sorted(rooms, reverse=True)), strict=True):
        assert_names(complaint_of(request.Wait), "operation", *calls)
    assert not (
        rooms["Ialltoall"][:-1] != UNTOUCHED if IS_ODD else rooms["Ialltoall"][-1:] != UNTOUCHED
    ).any()
    assert_goes_on(world)


@pytest.mark.parametrize("form", [*forms.FORMS, "objects"])
def test_a_rank_that_waits_for_the_wrong_root_is_told_and_gets_nothing(world, form):
    """The others may need nothing of it. They then hear nothing, or hear it in this call."""
    root, room, complaint = int(IS_ODD) if SIZE > 2 else 1 - RANK, np.full(1, RANK), None
    call = functools.partial(forms.carry_out, world, "Bcast", form) if form != "objects" else world.bcast
    try:
        call(room, root)
    except MPI.Exception as error:
        complaint = str(error)
        assert error.Get_error_class() == MPI.ERR_NOT_SAME
        assert "they differ in root" in complaint and complaint.count("from root") == 2
        assert room[0] == RANK
    assert complaint or not IS_ODD
    assert_goes_on(world)


@pytest.mark.parametrize("name", ["Bcast", "bcast"])
def test_what_nobody_waited_on_is_told_when_all_next_hear_each_other(world, name):
    """Every rank takes itself for the root."""
    complaint = complaint_of(lambda: (getattr(world, name)(np.zeros(1), RANK), world.Barrier()))
    assert "they differ in root" in complaint and f"from root {RANK}, and" in complaint
    assert "in an earlier call" in complaint
    assert_goes_on(world)


def test_a_skipped_call_delivers_no_data_to_the_next(world):
    complaint = complaint_of(world.bcast if IS_ODD else world.allgather, "first")
    assert_names(complaint, "operation", "allgather", "bcast from root 0")
    assert world.bcast("second") == "second"
    assert world.allgather("third") == ["third"] * SIZE
