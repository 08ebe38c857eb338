"""Puts and gets, from PE 0 to PE 1 unless in pairs. The target waits in a collective meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from .impls import MpiJob, ShmemJob
from .payload import Bytes, expect, expect_window, pattern, window_of
from .timing import Options, Results, measure, stand_by

if TYPE_CHECKING:
    from mpi4py import MPI


def oshm_put(job: ShmemJob, options: Options) -> Results:
    """put and quiet"""
    return _time_puts(job, options, partial(_puts, job))


def oshm_put_compiled(job: ShmemJob, options: Options) -> Results:
    """put and quiet, inside a Numba loop"""
    from .jitted import puts

    puts(job.shmem)(job.shmem.empty(1, np.uint8), pattern(1), 0)  # Compiles it, whatever the warm-up.
    yield from _time_puts(job, options, puts(job.shmem))


def _time_puts(job: ShmemJob, options: Options, puts: Callable[[Bytes, Bytes, int], None]) -> Results:
    for size in options.sizes:
        target, source = job.shmem.empty(size, np.uint8), pattern(size)
        loop = partial(puts, target, source) if job.rank == 0 else stand_by
        timing = measure(loop, job.largest, options, partial(target.fill, 0))
        if job.rank == 1:
            expect("the target of the put", target, source)
        job.shmem.free(target)
        yield timing.result(size)


def oshm_put_mr(job: ShmemJob, options: Options) -> Results:
    """Windows of 64 puts and a quiet, from each PE of the lower half to one of the upper; in total"""
    pairs = job.ranks // 2
    for size in options.sizes:
        sources = window_of(size, job.rank % pairs, options.window)
        inbox = job.shmem.empty((len(sources), size), np.uint8)
        transfers = list(zip(inbox, sources, strict=True))
        loop = partial(_put_windows, job, transfers, job.rank + pairs) if job.rank < pairs else stand_by
        timing = measure(loop, job.largest, options, partial(inbox.fill, 0))
        if job.rank // pairs == 1:
            expect_window(inbox, sources)
        job.shmem.free(inbox)
        yield timing.rate(size, pairs * len(sources))


def window_put(job: MpiJob, options: Options) -> Results:
    """Put and Flush on an MPI window, to set beside oshm_put"""
    for size in options.sizes:
        window = job.mpi.Win.Allocate(size, comm=job.comm)
        target, source = np.frombuffer(window.tomemory(), np.uint8, size), pattern(size)
        window.Lock_all()
        loop = partial(_window_puts, window, source) if job.rank == 0 else stand_by
        timing = measure(loop, job.largest, options, partial(_clear_window, window, target))
        window.Sync()
        if job.rank == 1:
            expect("the window", target, source)
        window.Unlock_all()
        window.Free()
        yield timing.result(size)


def oshm_get(job: ShmemJob, options: Options) -> Results:
    """get"""
    for size in options.sizes:
        target, source = np.empty(size, np.uint8), job.shmem.zeros(size, np.uint8)
        if job.rank == 1:
            source[:] = pattern(size)
        loop = partial(_gets, job, target, source) if job.rank == 0 else stand_by
        timing = measure(loop, job.largest, options, partial(target.fill, 0))
        if job.rank == 0:
            expect("the target of the get", target, pattern(size))
        job.shmem.free(source)
        yield timing.result(size)


def _puts(job: ShmemJob, target: Bytes, source: Bytes, iterations: int) -> None:
    put, quiet = job.shmem.put, job.shmem.quiet
    for _ in repeat(None, iterations):
        put(target, source, 1)
        quiet()


def _put_windows(job: ShmemJob, transfers: list[tuple[Bytes, Bytes]], pe: int, iterations: int) -> None:
    put, quiet = job.shmem.put, job.shmem.quiet
    for _ in repeat(None, iterations):
        for target, source in transfers:
            put(target, source, pe)
        quiet()


def _window_puts(window: MPI.Win, source: Bytes, iterations: int) -> None:
    put, flush = window.Put, window.Flush
    for _ in repeat(None, iterations):
        put(source, 1)
        flush(1)


def _clear_window(window: MPI.Win, memory: Bytes) -> None:
    memory.fill(0)
    window.Sync()


def _gets(job: ShmemJob, target: Bytes, source: Bytes, iterations: int) -> None:
    get = job.shmem.get
    for _ in repeat(None, iterations):
        get(target, source, 1)
