"""Collectives over all ranks, for MPI and for OpenSHMEM, back to back. The slowest rank's time counts."""

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np

from . import collective_calls
from .impls import MpiJob, ShmemJob
from .payload import Bytes, Doubles, addend, expect, parts, pattern, total
from .timing import Options, Result, Results, bare_calls, calls, measure

Data = Bytes | Doubles


def barrier(job: MpiJob, options: Options) -> Results:
    """Barrier"""
    yield collective_calls.barrier(job, options)


def oshm_barrier(job: ShmemJob, options: Options) -> Results:
    """barrier_all"""
    shmem = job.shmem
    timing = measure(partial(bare_calls, shmem.barrier_all), job.largest, options)

    # The last PE comes late, and marks its word just before it does.
    late, mark, seen = job.ranks - 1, shmem.zeros(1, np.int64), np.zeros(1, np.int64)
    if job.rank == late:
        time.sleep(collective_calls.LATE_SECONDS)
        mark[0] = 1
    shmem.barrier_all()
    shmem.get(seen, mark, late)
    expect("the late PE's mark after the barrier", seen, 1)
    shmem.free(mark)
    yield timing.result("barrier")


def allreduce(job: MpiJob, options: Options) -> Results:
    """Allreduce, summing float64"""
    return (collective_calls.allreduce(job, options, size) for size in options.sizes)


def oshm_reduce(job: ShmemJob, options: Options) -> Results:
    """sum_reduce of float64"""
    for size in options.sizes:
        source, wanted = addend(size, job.rank), total(size, job.ranks)
        yield _symmetric(job, options, partial(calls, job.shmem.sum_reduce), source, wanted)


def bcast(job: MpiJob, options: Options) -> Results:
    """Bcast from rank 0"""
    return (collective_calls.bcast(job, options, size) for size in options.sizes)


def oshm_broadcast(job: ShmemJob, options: Options) -> Results:
    """broadcast from PE 0"""
    for size in options.sizes:
        source = pattern(size, job.rank)
        yield _symmetric(job, options, partial(_broadcasts, job), source, pattern(size))


def allgather(job: MpiJob, options: Options) -> Results:
    """Allgather; the size is of one rank's part"""
    return (collective_calls.allgather(job, options, size) for size in options.sizes)


def oshm_collect(job: ShmemJob, options: Options) -> Results:
    """collect; the size is of one PE's part"""
    for size in options.sizes:
        source, wanted = pattern(size, job.rank), parts(size, range(job.ranks))
        yield _symmetric(job, options, partial(calls, job.shmem.collect), source, wanted)


def alltoall(job: MpiJob, options: Options) -> Results:
    """Alltoall; the size is of what one rank sends to one other"""
    return (collective_calls.alltoall(job, options, size) for size in options.sizes)


def _symmetric(
    job: ShmemJob, options: Options, loop: Callable[..., None], part: Data, wanted: Data
) -> Result:
    source, target = job.shmem.array(part), job.shmem.empty(wanted.size, wanted.dtype)
    timing = measure(partial(loop, target, source), job.largest, options, partial(target.fill, 0))
    expect("the result", target, wanted)
    job.shmem.free(target)
    job.shmem.free(source)
    return timing.result(part.nbytes)


def _broadcasts(job: ShmemJob, target: Bytes, source: Bytes, iterations: int) -> None:
    broadcast = job.shmem.broadcast
    for _ in repeat(None, iterations):
        broadcast(target, source, 0)
