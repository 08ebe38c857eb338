"""numba-mpi on our engine. Here it has compiled some calls before the engine starts."""

import numba
import numba_mpi
import numpy as np
import pytest
from harness import CHECKED, Layout
from harness.data import assert_same, neighbours
from mpi4py import MPI

LAYOUTS = (Layout(2), CHECKED)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)


@numba.njit
def early_shift(mine, theirs):
    return numba_mpi.sendrecv(mine, RIGHT, theirs, LEFT)


early_shift(np.zeros(1), np.zeros(1))

import ompi_py  # noqa: E402

ompi_py.install()


def test_code_that_was_compiled_before_the_engine_started(world):
    theirs = np.zeros(1)
    if RANK % 2:
        world.Sendrecv(np.full(1, RANK + 1.0), RIGHT, recvbuf=theirs, source=LEFT)
    else:
        assert early_shift(np.full(1, RANK + 1.0), theirs) == numba_mpi.SUCCESS
    assert theirs[0] == LEFT + 1
    world.Send(np.zeros(1, int), RIGHT)
    with pytest.raises(MPI.Exception, match="element types differ"):
        early_shift(np.zeros(1), theirs)
        (lambda: None)()  # It cannot raise, so the exception comes with Python's next step.
    world.Recv(theirs, LEFT)


@pytest.fixture(params=["compiled", "python"])
def form(request):
    """The second is what NUMBA_DISABLE_JIT gives."""
    return lambda function: function if request.param == "compiled" else function.py_func


@pytest.mark.parametrize("count", [3, 100_000])
def test_messages_meet_pythons(world, form, count):
    mine, theirs = np.arange(count) + RANK * 1.0, np.zeros((2, count))
    request = world.Irecv(theirs[0], LEFT, 5)
    assert form(numba_mpi.send)(mine, RIGHT, 5) == 0
    request.Wait()
    request = world.Isend(mine, RIGHT, 6)
    assert form(numba_mpi.recv)(theirs[1]) == 0
    request.Wait()
    world.Barrier()
    assert_same(theirs, [np.arange(count) + LEFT] * 2)


def test_requests(world, form):
    rows = np.zeros((3, 2))
    requests = np.hstack([form(numba_mpi.irecv)(rows[tag], LEFT, tag)[1] for tag in range(3)])
    assert numba_mpi.testall(requests) == (0, False)
    assert numba_mpi.testany(requests) == (0, False, MPI.UNDEFINED)
    assert form(numba_mpi.test)(requests[:1]) == (0, False)
    world.Barrier()
    world.Send(np.ones(2), RIGHT, 1)
    assert numba_mpi.waitany(requests) == (0, 1)
    world.Barrier()
    sends = [form(numba_mpi.isend)(np.ones(2), RIGHT, tag)[1] for tag in (0, 2)]
    assert numba_mpi.waitany(sends[0]) == (0, 0)
    assert numba_mpi.waitall(np.hstack([requests, *sends])) == 0
    assert numba_mpi.wait(sends[0]) == 0
    assert (rows == 1).all()


def test_the_copy_that_isend_makes_of_a_view_lives_until_it_is_sent(world, form):
    _, request = form(numba_mpi.isend)(np.arange(200_000.0)[::2], RIGHT, 0)
    litter = [np.full(100_000, -1.0) for _ in range(4)]
    world.Barrier()
    world.Recv(litter[0], LEFT)
    assert form(numba_mpi.wait)(request) == 0
    assert_same(litter[0], np.arange(200_000.0)[::2])


@numba.njit
def collectives(mine, results):
    return (
        numba_mpi.barrier(),
        numba_mpi.bcast(results[0], 1),
        numba_mpi.allreduce(mine, results[1]),
        numba_mpi.reduce(mine, results[2], numba_mpi.Operator.MAX, 1),
        numba_mpi.scatter(mine, results[3, :1], 1, 1),
        numba_mpi.gather(mine[:1], results[4], 1, 1),
        numba_mpi.allgather(mine[:1], results[5], 1),
    )


def test_collectives_meet_pythons(world, form):
    mine, results = np.arange(SIZE) + 10 * RANK, np.full((6, SIZE), RANK)
    if RANK % 2:
        assert form(collectives)(mine, results) == (0,) * 7
    else:
        world.Barrier()
        world.Bcast(results[0], 1)
        world.Allreduce(mine, results[1])
        world.Reduce(mine, results[2], MPI.MAX, 1)
        world.Scatter(None, results[3, :1], 1)
        world.Gather(mine[:1], None, 1)
        world.Allgather(mine[:1], results[5])
    everyones = np.arange(SIZE) + 10 * np.arange(SIZE)[:, None]
    assert_same(results[[0, 1, 5]], [[1] * SIZE, everyones.sum(0), everyones[:, 0]])
    assert results[3, 0] == 10 + RANK
    if RANK == 1:
        assert_same(results[[2, 4]], [everyones[-1], everyones[:, 0]])


def test_errors_that_mpi_would_find_are_returned_and_others_raised(world, form):
    assert form(numba_mpi.send)(np.zeros(1), SIZE, 5) == MPI.ERR_RANK
    assert numba_mpi.waitany(np.zeros(2, numba_mpi.RequestType))[0] == MPI.ERR_REQUEST
    world.Send(np.zeros(2), RIGHT)
    assert form(numba_mpi.recv)(np.zeros(1)) == MPI.ERR_TRUNCATE
    world.Send(np.zeros(1, int), RIGHT)
    with pytest.raises(MPI.Exception, match="element types differ"):
        form(numba_mpi.recv)(np.zeros(1))
    world.Barrier()
