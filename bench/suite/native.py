"""Calls that we hand to the MPI library, so that any time beyond mpi4py's is our wrapper's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from .cases import Cases
from .impls import MpiJob
from .messages import ping_pong_on
from .payload import Doubles, addend, expect, pattern, total
from .timing import Options, Result, Results, calls, measure, stand_by, started_calls

ROWS, ROW_BYTES = 32768, 1024


def native_call(job: MpiJob, options: Options) -> Results:
    """Calls on a native communicator and on a window; and ours with a Python operator"""
    return CASES.measure(job, options)


def _send_recv(job: MpiJob, options: Options) -> Result | None:
    with job.native_world() as comm:
        return ping_pong_on(job, options, comm, 1 - job.rank)


def _allreduce(job: MpiJob, options: Options) -> Result:
    with job.native_world() as comm:
        return _sum(job, options, partial(calls, comm.Allreduce))


def _iallreduce(job: MpiJob, options: Options) -> Result:
    with job.native_world() as comm:
        return _sum(job, options, partial(started_calls, comm.Iallreduce))


def _python_operator(job: MpiJob, options: Options) -> Result:
    def add(operand: Any, accumulated: Any, _: object) -> None:
        accumulated, operand = memoryview(accumulated).cast("d"), memoryview(operand).cast("d")
        accumulated[0] += operand[0]

    def loop(source: Doubles, target: Doubles, iterations: int) -> None:
        for _ in repeat(None, iterations):
            allreduce(source, target, operator)

    allreduce, operator = job.comm.Allreduce, job.mpi.Op.Create(add, commute=True)
    result = _sum(job, options, loop)
    operator.Free()
    return result


def _beside_a_wait(job: MpiJob, options: Options) -> Result:
    """Rank 0 waits in a call of ours, while MPI needs a turn from it for every few kilobytes."""

    def loop(iterations: int) -> None:
        for _ in repeat(None, iterations):
            if job.rank == 0:
                request = comm.Isend([grid, 1, left_half], 1)
                job.comm.Recv(receipt, 1)
                request.Wait()
            elif job.rank == 1:
                comm.Recv([room, 1, left_half], 0)
                job.comm.Send(receipt, 0)

    grid = pattern(ROWS * ROW_BYTES).reshape(ROWS, ROW_BYTES)
    room, receipt = np.zeros_like(grid), np.zeros(1, np.uint8)
    left_half = job.mpi.BYTE.Create_vector(ROWS, ROW_BYTES // 2, ROW_BYTES).Commit()
    with job.native_world() as comm:
        timing = measure(loop, job.largest, options, partial(room.fill, 0))
    left_half.Free()
    if job.rank == 1:
        expect("the left half", room[:, : ROW_BYTES // 2], grid[:, : ROW_BYTES // 2])
    return timing.result(grid.size // 2)


def _sum(job: MpiJob, options: Options, loop: Any) -> Result:
    target = np.zeros(1)
    timing = measure(
        partial(loop, addend(8, job.rank), target), job.largest, options, partial(target.fill, 0)
    )
    expect("the sum", target, total(8, job.ranks))
    return timing.result(8)


@contextmanager
def _window(job: MpiJob) -> Iterator[tuple[Any, Doubles]]:
    window = job.mpi.Win.Allocate(8, comm=job.comm)
    memory = np.frombuffer(window.tomemory(), np.float64)[:1]
    memory.fill(0)
    job.comm.Barrier()
    yield window, memory
    window.Free()


def _put_flush(job: MpiJob, options: Options) -> Result:
    def loop(iterations: int) -> None:
        put, flush = window.Put, window.Flush
        for _ in repeat(None, iterations):
            put(source, 1)
            flush(1)

    source = addend(8, 0)
    with _window(job) as (window, memory):
        window.Lock_all()
        timing = measure(stand_by if job.rank else loop, job.largest, options)
        window.Sync()
        expect("the window", memory, source * (job.rank == 1))
        window.Unlock_all()
    return timing.result(8)


def _put_fence(job: MpiJob, options: Options) -> Result:
    def loop(iterations: int) -> None:
        put, fence = window.Put, window.Fence
        for _ in repeat(None, iterations):
            put(source, after)
            fence()

    source, after = addend(8, job.rank), (job.rank + 1) % job.ranks
    with _window(job) as (window, memory):
        window.Fence()
        timing = measure(loop, job.largest, options)
        expect("the window", memory, addend(8, (job.rank - 1) % job.ranks))
        window.Fence(job.mpi.MODE_NOSUCCEED)
    return timing.result(8)


CASES: Cases[MpiJob] = Cases(
    plain={
        "Send_Recv": _send_recv,
        "Allreduce": _allreduce,
        "Iallreduce": _iallreduce,
        "python_operator": _python_operator,
        "beside_a_wait": _beside_a_wait,
        "Put_Flush": _put_flush,
        "Put_Fence": _put_fence,
    }
)
