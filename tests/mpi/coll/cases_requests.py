"""Nonblocking and persistent collectives advance by themselves, and keep what they need until they end."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
from harness import Layout
from harness.absence import Absence
from harness.collectives import forms
from harness.collectives.operators import add
from harness.data import assert_same, small_numbers
from harness.observing import engine

from ompi_py import MPI

LAYOUTS = (Layout(2), Layout(4), Layout(3, ranks_per_node=2), Layout(3, pml="csum"))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LONG = 20_000  # Such a block waits at its sender until the receiver asks for it.
EITHER_FORM = pytest.mark.parametrize("form", forms.FORMS[1:])


@pytest.fixture(scope="module")
def ring(world):
    comm = world.Create_cart([SIZE], [True])
    yield comm
    comm.Free()


def while_rank_0_is_away(absence, native, begin):
    """Rank 0 begins its calls and leaves. Only then do the others begin, and they end before it is back."""
    if RANK == 0:
        requests = begin()
        absence.stay_away()
        MPI.Request.Waitall(requests)
        return requests
    others = native.Create_group(native.group.Excl([0])) if SIZE > 2 else MPI.COMM_SELF.Dup()
    with absence.while_away() if RANK == 1 else contextlib.nullcontext():
        others.Barrier()
        MPI.Request.Waitall(requests := begin())
        others.Barrier()
    others.Free()
    return requests


def check_progress(absence, native, comm, names, form, op):
    source = small_numbers((SIZE + 2) * LONG, "d", RANK).reshape(-1, LONG)
    actual, expected = np.zeros((2, len(names), *source.shape))

    def begin():
        return [
            forms.begin(comm, name, form, *forms.plain_arguments(comm, name, source, target, SIZE - 1, op))
            for name, target in zip(names, actual, strict=True)
        ]

    for request in while_rank_0_is_away(absence, native, begin):
        request.free()
    for name, target in zip(names, expected, strict=True):
        getattr(comm, name)(*forms.plain_arguments(comm, name, source, target, SIZE - 1))
    assert_same(actual, expected)


@EITHER_FORM
def test_every_collective_advances_while_a_rank_is_away(native, ring, absence, form):
    check_progress(absence, native, ring, forms.ON_BUFFERS, form, MPI.SUM)


@EITHER_FORM
def test_an_operator_in_python_is_applied_while_its_rank_sleeps(world, native, form):
    operator = MPI.Op.Create(add)
    check_progress(Absence(f"asleep-{form}", hold_gil=False), native, world, forms.REDUCTIONS, form, operator)
    operator.Free()


@EITHER_FORM
@pytest.mark.parametrize("is_freed", [False, True], ids=["dropped", "freed"])
def test_a_request_that_is_let_go_keeps_its_buffers_until_it_ends_and_no_longer(
    world, native, form, is_freed
):
    mine, total, before = np.full(LONG, RANK + 1.0), np.zeros(LONG), engine()["requests_in_use"]
    if RANK == 0:
        request, is_kept = forms.begin(world, "Allreduce", form, mine, total), weakref.ref(mine)
        if is_freed:
            request.Free()
        del request, mine
        gc.collect()
        assert is_kept() is not None
    native.Barrier()
    if RANK:
        forms.carry_out(world, "Allreduce", form, mine, total)
    while RANK == 0 and (is_kept() is not None or engine()["requests_in_use"] > before):
        MPI.COMM_SELF.Ibarrier().Wait()
    assert (total == SIZE * (SIZE + 1) // 2).all()


@EITHER_FORM
def test_a_call_outlives_its_communicator_datatype_and_operator(world, native, form):
    def add_ends(earlier, later, datatype):
        np.frombuffer(later)[::2] += np.frombuffer(earlier)[::2]

    comm, operator, ends = world.Dup(), MPI.Op.Create(add_ends), MPI.DOUBLE.Create_vector(2, 1, 2).Commit()
    if RANK:
        native.Barrier()
    request = forms.begin(comm, "Allreduce", form, [np.ones(3), ends], [total := np.zeros(3), ends], operator)
    for resource in (comm, operator, ends):
        resource.Free()
    if RANK == 0:
        native.Barrier()
    request.Wait()
    request.free()
    assert total.tolist() == [SIZE, 0, SIZE]


@EITHER_FORM
def test_it_is_not_complete_before_the_last_rank_has_come_and_mixes_with_other_requests(world, native, form):
    if RANK:
        native.Barrier()
    request = forms.begin(world, "Allgather", form, np.array([RANK]), ranks := np.full(SIZE, -1))
    if RANK == 0:
        assert not (request.Test() or request.Get_status() or MPI.Request.Testall([request]))
        others = [world.irecv(source=0), native.Isend(b"", MPI.PROC_NULL)]
        assert MPI.Request.Waitany([request, *others]) == 2
        world.send(None, 0)
        assert MPI.Request.waitsome([request, *others])[0] == [1]
        native.Barrier()
    MPI.Request.Waitall([request, native.Ibarrier()])
    assert (ranks.tolist(), bool(request)) == (list(range(SIZE)), form == "persistent")
    request.free()


def test_a_persistent_call_cannot_start_twice_and_need_never_start(world):
    world.Barrier_init().Free()
    request = world.Allreduce_init(MPI.IN_PLACE, number := np.ones(1))
    request.Wait()
    for power in (1, 2, 3):
        request.Start()
        with pytest.raises(MPI.Exception) as caught:
            request.Start()
        assert caught.value.Get_error_class() == MPI.ERR_REQUEST
        request.Wait()
        assert number[0] == SIZE**power
    request.Free()


def test_hundreds_under_way_at_once_end_in_any_order(world):
    numbers = np.arange(300).reshape(-1, 1) * (np.arange(300).reshape(-1, 1) % SIZE == RANK)
    requests = [world.Ibcast(row, index % SIZE) for index, row in enumerate(numbers)]
    assert world.allreduce(1) == SIZE
    for request in requests[:: 1 if RANK % 2 else -1]:
        request.Wait()
    assert_same(numbers.ravel(), np.arange(300))
