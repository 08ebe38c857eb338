"""mpi4py's methods inside Numba's functions. Each function also runs uncompiled, on some ranks or on all."""

import ctypes
import gc
import os
import signal
import threading
import weakref

import numba
import numpy as np
import pytest
from harness import CHECKED, Layout
from harness.data import assert_same, neighbours, noise
from numba.core.errors import TypingError

import ompi_py
from ompi_py import MPI
from ompi_py.compiled.replay import replayed

LAYOUTS = (Layout(2), CHECKED)
WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
COMM, STATUS, OP = map(numba.typeof, (WORLD, MPI.Status(), MPI.SUM))
GRID, ROW = numba.float64[:, :], numba.float64[:]  # Whatever their strides, so that one form serves all.
VIEWS = {
    "whole": lambda grid: grid,
    "Fortran": np.asfortranarray,
    "columns": lambda grid: np.repeat(grid, 2, axis=1)[:, ::2],
    "reversed": lambda grid: grid[::-1].copy()[::-1],
}


@pytest.fixture(params=["compiled", "mixed", "native"])
def form(request, world, native):
    """Makes a call on a communicator. On ours, compiled code must need no help from Python."""

    def call(function, *arguments):
        is_compiled = request.param != "mixed" or RANK % 2
        return (function if is_compiled else function.py_func)(
            native if request.param == "native" else world, *arguments
        )

    replayed.clear()
    yield call
    assert bool(replayed) == (request.param == "native"), replayed


def grid_of(rank, rows=6, columns=4):
    return noise(rows * columns, rank).reshape(rows, columns).astype(float)


@numba.njit((COMM, GRID, GRID, GRID, GRID, STATUS), nogil=True)
def pass_on(comm, mine, first, second, third, status):
    rank, size = comm.rank, comm.Get_size()
    left, right = (rank - 1) % size, (rank + 1) % size
    comm.Sendrecv(mine, right, recvbuf=first, source=left)
    requests = comm.Irecv([second, MPI.DOUBLE], left, 1), comm.Isend(mine, dest=right, tag=1)
    MPI.Request.Waitall(requests)
    if rank == 0:
        comm.Ssend(mine, right, 7)
    comm.Recv(third, MPI.ANY_SOURCE, status=status)
    if rank > 0:
        comm.Send(mine, right, 7)
    comm.Send(mine, MPI.PROC_NULL)
    comm.Recv(third, MPI.PROC_NULL)
    comm.Barrier()
    return status.source, status.Get_tag(), bool(requests[0])


@pytest.mark.parametrize("rows", [0, 3, 40_000])
@pytest.mark.parametrize("view", VIEWS)
def test_messages(form, view, rows):
    mine, *received = (VIEWS[view](grid_of(RANK, rows) * keep) for keep in (1, 0, 0, 0))
    status = MPI.Status()
    assert form(pass_on, mine, *received, status) == (LEFT, 7, False)
    assert status.Get_count(MPI.DOUBLE) == mine.size
    for grid in received:
        assert_same(grid, grid_of(LEFT, rows))


@numba.njit((COMM, GRID, GRID, numba.float64[:, :, :], OP))
def on_equal_parts(comm, mine, rows, results, op):
    root, part = comm.size - 1, len(mine) // comm.size
    comm.Bcast(results[0], root)
    comm.Reduce(mine, results[1] if comm.rank == root else None, op, root=root)
    comm.Allreduce(mine, results[2], op=op)
    comm.Allreduce(MPI.IN_PLACE, results[3])
    comm.Scan(mine, results[4], MPI.MAX)
    comm.Exscan(mine, results[5])
    comm.Alltoall(mine, results[6])
    comm.Reduce_scatter_block(mine, results[7, :part])
    comm.Scatter(mine, results[8, :part], root)
    comm.Gather(mine[:part], results[9])
    comm.Allgather(mine, rows)
    comm.Allgather(MPI.IN_PLACE, results[10])


@pytest.mark.parametrize("view", ["whole", "columns"])
@pytest.mark.parametrize("part", [2, 5000])
def test_collectives_on_equal_parts(form, view, part):
    grids = np.array([grid_of(rank, part * SIZE) for rank in range(SIZE)])
    parts, last = grids.reshape(SIZE, SIZE, part, 4), RANK == SIZE - 1
    rows = VIEWS[view](np.zeros((grids.size // 4, 4)))
    results = np.zeros((11, part * SIZE, 4, 1 + (view == "columns")))[..., 0]
    results[[0, 3, 10]] = grids[RANK]
    form(on_equal_parts, VIEWS[view](grids[RANK]), rows, results, MPI.MIN)
    assert_same(rows, grids.reshape(-1, 4))
    expected = {
        0: grids[-1],
        1: grids.min(0) * last,
        2: grids.min(0),
        3: grids.sum(0),
        4: grids[: RANK + 1].max(0),
        **({5: grids[:RANK].sum(0)} if RANK else {}),
        6: parts[:, RANK],
        7: parts.sum(0)[RANK],
        8: parts[-1, RANK],
        9: parts[:, 0] * (RANK == 0),
        10: np.array([parts[rank, rank] for rank in range(SIZE)]),
    }
    for index, values in expected.items():
        assert_same(results[index].ravel()[: values.size], values.ravel())


@numba.njit
def on_unequal_parts(comm, whole, counts, places, results):
    mine = results[0, : counts[comm.rank]]
    comm.Scatterv((whole, counts, places, MPI.INT64_T), mine, 1)
    comm.Gatherv(mine, (results[1], (counts, places)), root=1)
    comm.Allgatherv(mine, [results[2], counts])
    comm.Alltoallv((whole, counts), (results[3], [len(mine) for _ in counts]))
    comm.Reduce_scatter(whole[: counts.sum()], results[4, : len(mine)], counts)


def test_collectives_on_unequal_parts(form):
    counts, places = np.arange(SIZE) + 1, np.arange(SIZE, dtype=np.int32)[::-1] * 5
    whole, results = np.arange(20) + 100, np.zeros((5, 20), int)
    form(on_unequal_parts, whole, counts, places, results)
    parts = [whole[place : place + count] for place, count in zip(places, counts, strict=True)]
    packed = whole[counts[:RANK].sum() :][: counts[RANK]]
    gathered = np.where(np.isin(whole, np.concatenate(parts)), whole, 0) * (RANK == 1)
    expected = parts[RANK], gathered, np.concatenate(parts), np.tile(packed, SIZE), packed * SIZE
    for result, values in zip(results, expected, strict=True):
        assert_same(result, np.pad(values, (0, 20 - len(values))))


@numba.njit
def complete_in_every_way(comm, inbox):
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    requests = [comm.Irecv(inbox[tag], left, tag) for tag in range(6)]
    early = MPI.Request.Testany(requests), MPI.Request.Testall(requests), requests[0].Test()
    seen = [len(MPI.Request.Testsome(requests))]
    comm.Barrier()
    comm.Issend(inbox[6], right, 4).Wait()
    seen.append(MPI.Request.Waitany(requests))
    comm.Barrier()
    comm.Send(inbox[6], right, 2)
    for index in MPI.Request.Waitsome(requests):
        seen.append(index)
    comm.Barrier()
    for tag in 0, 1, 3, 5:
        comm.Isend(inbox[6], right, tag)
    while not requests[5].Test():
        pass
    while not MPI.Request.Testall(requests):
        pass
    late = MPI.Request.Testany(requests), MPI.Request.Waitsome(requests) is None, requests[0].Wait()
    return early, seen, late


def test_the_waits_and_tests(form):
    inbox = np.zeros((7, 1), np.int16)
    inbox[6] = RANK
    early, seen, late = form(complete_in_every_way, inbox)
    assert (early, seen) == (((MPI.UNDEFINED, False), False, False), [0, 4, 2])
    assert late == ((MPI.UNDEFINED, True), True, True)
    assert_same(inbox[:6].ravel(), [LEFT] * 6)


@numba.njit((COMM, ROW, numba.int64, numba.int64), nogil=True)
def send(comm, buf, dest, tag):
    comm.Send(buf, dest, tag)


@numba.njit((COMM, ROW, numba.int64), nogil=True)
def receive(comm, buf, source):
    comm.Recv(buf, source)


@numba.njit
def start_receiving(comm, buf, source):
    return comm.Irecv(buf, source)


@numba.njit
def wait(request, status):
    request.Wait(status)


@numba.njit
def wait_for_all(requests, statuses):
    MPI.Request.Waitall(requests, statuses)


@numba.njit((COMM, ROW, ROW, OP))
def allreduce(comm, sendbuf, recvbuf, op):
    comm.Allreduce(sendbuf, recvbuf, op)


@numba.njit
def receive_and_wait(comm, buf, source):
    comm.Irecv(buf, source).Wait()


def failure_of(function, *arguments):
    with pytest.raises(Exception) as raised:
        function(*arguments)
    return type(raised.value), str(raised.value), getattr(raised.value, "error_class", None)


def test_mistakes_raise_what_they_do_in_python(world):
    row, overlapping = np.zeros(4), np.lib.stride_tricks.as_strided(np.zeros(1), (4,), (0,))
    freed = world.Dup()
    send(freed, row, MPI.PROC_NULL, 0)
    freed.Free()
    for function, *arguments in (
        (send, world, row, SIZE, 0),
        (send, world, row, 0, -5),
        (send, world, row, 2**40, 0),
        (send, freed, row, 0, 0),
        (send, MPI.COMM_NULL, row, 0, 0),
        (receive, world, row, -7),
        (receive, world, overlapping, 0),
        (allreduce, world, row, row[:3], MPI.SUM),
        (allreduce, world, row[1:], row[:3], MPI.SUM),
        (allreduce, world, row, row.copy(), MPI.BAND),
        (start_receiving, world, np.frombuffer(bytes(8)), 0),
        (start_receiving, world, 1.5, 0),
    ):
        assert failure_of(function, *arguments)[::2] == failure_of(function.py_func, *arguments)[::2]
    assert failure_of(send, world, row, SIZE, 0) == failure_of(send.py_func, world, row, SIZE, 0)


@pytest.mark.parametrize("function", [receive, receive_and_wait])
@pytest.mark.parametrize("sent", [np.zeros(5), np.zeros(4, int)], ids=["too long", "of another type"])
def test_a_wrong_message_raises_what_it_does_in_python(world, function, sent):
    failures = []
    for receiver in function, function.py_func:
        world.Send(sent, RIGHT, 3)
        failures.append(failure_of(receiver, world, np.zeros(4), LEFT))
    assert failures[0] == failures[1]
    assert failures[0][2] == (MPI.ERR_TRUNCATE if len(sent) == 5 else MPI.ERR_TYPE)


def test_orders_are_checked_between_compiled_code_and_python(world):
    grids = [np.zeros((3, 2), order="F" if RANK % 2 else "C") for _ in range(4)]
    if RANK == 0:
        world.Send(grids[0], 1)
    elif RANK == 1:
        assert "memory orders differ" in failure_of(receive_and_wait, world, grids[0], 0)[1]


def test_ranks_that_differ_in_a_collective_are_told(world):
    comm = world.Dup()
    if RANK == 0:
        failure = failure_of(allreduce, comm, np.ones(2), np.ones(2), MPI.MAX)
    else:
        failure = failure_of(comm.Allreduce, np.ones(2), np.ones(2), MPI.SUM)
    assert failure[2] == MPI.ERR_NOT_SAME
    comm.Free()


def test_counts_are_checked_against_the_buffer(world):
    counts, places = np.full(SIZE, 3), np.arange(SIZE, dtype=np.int32) * 30
    comm = world.Dup()
    if RANK == 1:
        arguments = comm, np.arange(20), counts, places, np.zeros((5, 20), int)
        assert "reaches outside" in failure_of(on_unequal_parts, *arguments)[1]
    comm.Free()


def test_one_array_as_both_buffers_means_in_place(world):
    total = np.ones(2)
    (allreduce if RANK else allreduce.py_func)(world, total, total, MPI.SUM)
    assert_same(total, [SIZE] * 2)


def test_rare_arguments_go_through_python(world):
    def add(one, other, datatype):
        np.frombuffer(other)[:] += np.frombuffer(one)

    op, total = MPI.Op.Create(add, True), np.zeros(2)
    allreduce(world, np.ones(2), total, op)
    op.Free()
    assert_same(total, [SIZE] * 2)
    records = np.zeros(2, [("x", "f8"), ("n", "i2")])
    world.Send(np.array([(1.5, 2), (2.5, 3)], records.dtype), RIGHT)
    receive_and_wait(world, records, LEFT)
    assert records.tolist() == [(1.5, 2), (2.5, 3)]


def test_long_runs_of_collectives_on_a_new_communicator(world):
    """Somewhere among them it gets its collective segment."""
    comm, total = world.Split(0, -RANK), np.zeros(1)
    before = ompi_py.stats()["collectives"].get("Allreduce", 0)
    for step in range(600):
        (allreduce if RANK else allreduce.py_func)(comm, np.full(1, float(step)), total, MPI.SUM)
        assert total[0] == step * SIZE
    assert ompi_py.stats()["collectives"]["Allreduce"] == before + 600
    comm.Free()


def test_a_handle_that_comes_back_is_not_taken_for_the_old_communicator(world):
    for make in [MPI.Comm.Dup, ompi_py.native] * 3:
        comm, row = make(world), np.zeros(1)
        send(comm, np.ones(1), RIGHT, 0)
        request = start_receiving(comm, row, LEFT)
        comm.Barrier()
        comm.Free()
        wait(request, MPI.Status())
        assert row[0] == 1


def test_an_intercommunicator(world):
    half = world.Split(RANK > 0)
    between, row = half.Create_intercomm(0, world, 0 if RANK else 1), np.full(1, RANK + 1.0)
    assert numba.njit(lambda comm: (comm.rank, comm.size))(between) == (half.rank, half.size)
    for rank in range(between.remote_size):
        send(between, row, rank, 0)
    total = np.zeros(1)
    allreduce(between, row, total, MPI.SUM)
    for rank in range(between.remote_size):
        receive(between, row, rank)
        total -= row
    assert (total[0], row[0]) == (0, 1 if RANK else SIZE)
    between.Free()
    half.Free()


def test_requests_cross_between_compiled_code_and_python(comm):
    rows, statuses = np.zeros((3, 2)), [MPI.Status(), MPI.Status()]
    requests = [start_receiving(comm, rows[0], LEFT), comm.Irecv(rows[1], LEFT)]
    last = start_receiving(comm, rows[2], LEFT)
    for tag in range(3):
        comm.Send(np.full(2, tag + 1.0), RIGHT, tag)
    wait_for_all(requests, statuses)
    last.Wait()
    assert (rows[:, 0].tolist(), [status.tag for status in statuses]) == ([1, 2, 3], [0, 1])
    assert not any(requests)


@numba.njit
def send_temporaries(comm, count):
    right = (comm.rank + 1) % comm.size
    comm.Isend(np.full(count, 1.0), right)  # Dropped at once.
    request = comm.Isend(np.full((count, 2), 2.0)[:, 0], right)
    for _ in range(4):
        np.full(count, -1.0).sum()
    comm.Barrier()
    rows = np.empty((2, count))
    for row in rows:
        comm.Recv(row, (comm.rank - 1) % comm.size)
    request.Wait()
    return rows


def test_a_request_keeps_an_array_that_numba_is_done_with(world):
    assert_same(send_temporaries(world, 100_000), np.repeat([[1.0], [2.0]], 100_000, axis=1))


@pytest.mark.parametrize("ending", ["waited", "dropped"])
def test_and_lets_go_of_it_in_the_end(world, ending):
    row = np.zeros(2)
    alive, request = weakref.ref(row), start_receiving(world, row, LEFT)
    del row
    if ending == "dropped":
        request = MPI.REQUEST_NULL
    gc.collect()
    assert alive() is not None
    world.Barrier()
    world.Ssend(np.ones(2), RIGHT)
    wait(request, MPI.Status())
    world.Barrier()
    assert alive() is None


@numba.njit
def rare_methods(comm, row):
    status, left = MPI.Status(), (comm.rank - 1) % comm.size
    unmatched = comm.Irecv(row, tag=99)
    try:
        MPI.Request.Waitall((unmatched, unmatched))
    except Exception:
        unmatched.Cancel()
    unmatched.Wait(status)
    cancelled = status.source, status.tag
    comm.Bsend(row, (comm.rank + 1) % comm.size, 4)
    comm.Probe(left, status=status)
    comm.Recv(row, status.source, status.tag)
    return status.Get_count(MPI.DOUBLE), status, cancelled


def test_probes_cancelling_and_a_request_listed_twice(world):
    row = np.full(3, float(RANK))
    count, status, cancelled = rare_methods(world, row)
    assert cancelled == (MPI.ANY_SOURCE, MPI.ANY_TAG)
    assert (count, status.source, row[0]) == (3, LEFT, LEFT)


@numba.njit(parallel=True)
def exchange_in_parallel(rows, token):
    for tag in numba.prange(len(rows)):
        WORLD.Send(token, RIGHT, 1000)  # It is the same in every round, but must not be moved out.
        WORLD.Sendrecv(token, RIGHT, tag, rows[tag], LEFT, tag)


def test_the_threads_of_a_parallel_loop(world):
    rows = np.zeros((64, 2))
    exchange_in_parallel(rows, np.full(2, RANK + 1.0))
    assert (rows == LEFT + 1).all()
    for row in rows:
        world.Recv(row, LEFT, 1000)


def test_python_threads_beside_changing_communicators(world):
    def converse(comm):
        for step in range(200):
            send(comm, np.full(8, float(step))[::2], RIGHT, 0)
            receive(comm, row := np.zeros(8)[::2], LEFT)
            results.append(row[3] == step)

    results, comms = [], [world.Dup() for _ in range(3)]
    threads = [threading.Thread(target=converse, args=[comm]) for comm in comms]
    for thread in threads:
        thread.start()
    for _ in range(30):
        world.Dup().Free()
    for thread, comm in zip(threads, comms, strict=True):
        thread.join()
        comm.Free()
    assert results == [True] * 600


@numba.njit(nogil=True)
def receive_by_polling(comm, buf, source):
    request = comm.Irecv(buf, source)
    while not request.Test():
        pass


@pytest.mark.parametrize("function", [receive, receive_and_wait, receive_by_polling])
def test_ctrl_c_ends_a_wait(world, function):
    comm = world.Dup()
    function(comm, np.zeros(4), MPI.PROC_NULL)  # So that the signal does not meet the compiler.
    previous = signal.signal(signal.SIGUSR2, signal.default_int_handler)
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR2])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        function(comm, np.zeros(4), LEFT)
    timer.join()
    signal.signal(signal.SIGUSR2, previous)
    comm.Free()


raise_signal = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("raise", ctypes.CDLL(None)))


@numba.njit
def rank_after_a_signal(comm, number):
    if number:
        raise_signal(number)
    return comm.Get_rank()


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_handlers_exception_survives_the_first_call_on_a_communicator(world, error):
    def handler(*_):
        raise error

    rank_after_a_signal(world, 0)
    comm, previous = world.Dup(), signal.signal(signal.SIGUSR2, handler)
    with pytest.raises(error):
        rank_after_a_signal(comm, int(signal.SIGUSR2))
        (lambda: None)()  # Python looks for signals here at the latest.
    signal.signal(signal.SIGUSR2, previous)
    assert rank_after_a_signal(comm, 0) == RANK
    comm.Free()


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda: WORLD.Send(np.zeros(1)), r"Send\(\): missing a required argument: 'dest'"),
        (lambda: MPI.Request.Waitall([1]), "takes a list or a tuple of requests"),
    ],
)
def test_a_call_that_cannot_compile_says_why(function, problem):
    with pytest.raises(TypingError, match=problem):
        numba.njit(function)()
