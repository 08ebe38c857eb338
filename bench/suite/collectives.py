"""Collective benchmarks over all ranks, for MPI and for OpenSHMEM. The slowest rank's time counts."""

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np

from .impls import MpiJob, ShmemJob
from .payload import Doubles, WrongDataError, addend, expect, total
from .timing import Options, Results, measure

LATE_SECONDS = 0.02


def barrier(job: MpiJob, options: Options) -> Results:
    """Barrier"""
    comm = job.comm
    timing = measure(partial(_barriers, comm.Barrier), job.largest, options)

    # The last rank comes late. What rank 0 sends after the barrier cannot have reached it by then.
    late, note = job.ranks - 1, np.zeros(1)
    if job.rank == late:
        request = comm.Irecv(note, 0)
        time.sleep(LATE_SECONDS)
        if request.Test():
            raise WrongDataError(f"rank 0 left the barrier before rank {late} entered it")
    comm.Barrier()
    if job.rank == 0:
        comm.Send(note, late)
    elif job.rank == late:
        request.Wait()
    yield timing.result("barrier")


def oshm_barrier(job: ShmemJob, options: Options) -> Results:
    """barrier_all"""
    shmem = job.shmem
    timing = measure(partial(_barriers, shmem.barrier_all), job.largest, options)

    # The last PE comes late, and marks its word just before it does.
    late, mark, seen = job.ranks - 1, shmem.zeros(1, np.int64), np.zeros(1, np.int64)
    if job.rank == late:
        time.sleep(LATE_SECONDS)
        mark[0] = 1
    shmem.barrier_all()
    shmem.get(seen, mark, late)
    expect("the late PE's mark after the barrier", seen, 1)
    shmem.free(mark)
    yield timing.result("barrier")


def allreduce(job: MpiJob, options: Options) -> Results:
    """Allreduce, summing float64"""
    for size in options.sizes:
        source = addend(size, job.rank)
        target = np.empty_like(source)
        loop = partial(_reductions, job.comm.Allreduce, source, target)
        timing = measure(loop, job.largest, options, partial(target.fill, 0))
        expect("the sum", target, total(size, job.ranks))
        yield timing.result(size)


def oshm_reduce(job: ShmemJob, options: Options) -> Results:
    """sum_reduce of float64"""
    shmem = job.shmem
    for size in options.sizes:
        source = shmem.array(addend(size, job.rank))
        target = shmem.empty(source.size, np.float64)
        loop = partial(_reductions, shmem.sum_reduce, target, source)
        timing = measure(loop, job.largest, options, partial(target.fill, 0))
        expect("the sum", target, total(size, job.ranks))
        shmem.free(target)
        shmem.free(source)
        yield timing.result(size)


def _barriers(call: Callable[[], None], iterations: int) -> None:
    for _ in repeat(None, iterations):
        call()


def _reductions(
    call: Callable[[Doubles, Doubles], None], first: Doubles, second: Doubles, iterations: int
) -> None:
    for _ in repeat(None, iterations):
        call(first, second)
