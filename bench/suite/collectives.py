"""Collectives over all ranks, for MPI and for OpenSHMEM, back to back. The slowest rank's time counts."""

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np

from .impls import MpiJob, ShmemJob
from .payload import Bytes, Doubles, WrongDataError, addend, expect, pattern, total
from .timing import Options, Result, Results, Timing, measure

LATE_SECONDS = 0.02

Data = Bytes | Doubles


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
        source, wanted = addend(size, job.rank), total(size, job.ranks)
        yield _private(job, options, job.comm.Allreduce, source, wanted).result(size)


def oshm_reduce(job: ShmemJob, options: Options) -> Results:
    """sum_reduce of float64"""
    for size in options.sizes:
        source, wanted = addend(size, job.rank), total(size, job.ranks)
        yield _symmetric(job, options, partial(_calls, job.shmem.sum_reduce), source, wanted)


def bcast(job: MpiJob, options: Options) -> Results:
    """Bcast from rank 0"""
    for size in options.sizes:
        wanted, message = pattern(size), np.empty(size, np.uint8)
        reset = partial(np.copyto, message, np.uint8(0) if job.rank else wanted)
        timing = measure(partial(_calls, job.comm.Bcast, message, 0), job.largest, options, reset)
        expect("the broadcast", message, wanted)
        yield timing.result(size)


def oshm_broadcast(job: ShmemJob, options: Options) -> Results:
    """broadcast from PE 0"""
    for size in options.sizes:
        source = pattern(size, job.rank)
        yield _symmetric(job, options, partial(_broadcasts, job), source, pattern(size))


def allgather(job: MpiJob, options: Options) -> Results:
    """Allgather; the size is of one rank's part"""
    for size in options.sizes:
        source, wanted = pattern(size, job.rank), _parts(size, range(job.ranks))
        yield _private(job, options, job.comm.Allgather, source, wanted).result(size)


def oshm_collect(job: ShmemJob, options: Options) -> Results:
    """collect; the size is of one PE's part"""
    for size in options.sizes:
        source, wanted = pattern(size, job.rank), _parts(size, range(job.ranks))
        yield _symmetric(job, options, partial(_calls, job.shmem.collect), source, wanted)


def alltoall(job: MpiJob, options: Options) -> Results:
    """Alltoall; the size is of what one rank sends to one other"""
    ranks = job.ranks
    for size in options.sizes:
        source = _parts(size, range(job.rank * ranks, (job.rank + 1) * ranks))
        wanted = _parts(size, range(job.rank, ranks * ranks, ranks))
        yield _private(job, options, job.comm.Alltoall, source, wanted).result(size)


def _parts(size: int, seeds: range) -> Bytes:
    return np.concatenate([pattern(size, seed) for seed in seeds])


def _private(job: MpiJob, options: Options, call: Callable[..., None], source: Data, wanted: Data) -> Timing:
    target = np.empty_like(wanted)
    timing = measure(partial(_calls, call, source, target), job.largest, options, partial(target.fill, 0))
    expect("the result", target, wanted)
    return timing


def _symmetric(
    job: ShmemJob, options: Options, loop: Callable[..., None], part: Data, wanted: Data
) -> Result:
    source, target = job.shmem.array(part), job.shmem.empty(wanted.size, wanted.dtype)
    timing = measure(partial(loop, target, source), job.largest, options, partial(target.fill, 0))
    expect("the result", target, wanted)
    job.shmem.free(target)
    job.shmem.free(source)
    return timing.result(part.nbytes)


def _barriers(call: Callable[[], None], iterations: int) -> None:
    for _ in repeat(None, iterations):
        call()


def _calls(call: Callable[..., None], first: object, second: object, iterations: int) -> None:
    for _ in repeat(None, iterations):
        call(first, second)


def _broadcasts(job: ShmemJob, target: Bytes, source: Bytes, iterations: int) -> None:
    broadcast = job.shmem.broadcast
    for _ in repeat(None, iterations):
        broadcast(target, source, 0)
