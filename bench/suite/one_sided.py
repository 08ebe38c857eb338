"""One-sided benchmarks from PE 0 to PE 1, which waits in a collective meanwhile."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from .impls import MpiJob, ShmemJob
from .payload import Bytes, Words, expect, pattern
from .timing import Options, Results, measure, stand_by

if TYPE_CHECKING:
    from mpi4py import MPI

LATE_SECONDS = 0.02
WORDS, UPDATES = 1 << 16, 10_000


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


def oshm_atomics(job: ShmemJob, options: Options) -> Results:
    """atomic_fetch_add on an int64"""
    counter = job.shmem.zeros(1, np.int64)
    loop = partial(_fetch_adds, job, counter) if job.rank == 0 else stand_by
    timing = measure(loop, job.largest, options, partial(counter.fill, 0))
    if job.rank == 0:
        expect("the count fetched", job.shmem.atomic_fetch_add(counter, 1, 1), timing.iterations)
    job.shmem.barrier_all()
    expect("the counter", counter, timing.iterations + 1 if job.rank == 1 else 0)
    job.shmem.free(counter)
    yield timing.result("fetch_add")


def oshm_add_at(job: ShmemJob, options: Options) -> Results:
    """scattered additions and a quiet, per addition: atomic_add_at, and a loop of atomic_add"""
    table = job.shmem.zeros(WORDS, np.int64)
    indices = np.random.default_rng(0).integers(0, WORDS, UPDATES)
    for case, add in ("batched", _batched_adds), ("loop", _single_adds):
        loop = partial(add, job, table, indices) if job.rank == 0 else stand_by
        timing = measure(loop, job.largest, options, partial(table.fill, 0))
        expect(
            "the table", table, np.bincount(indices, minlength=WORDS) * timing.iterations * (job.rank == 1)
        )
        yield timing.result(case, UPDATES)


def oshm_ping_pong(job: ShmemJob, options: Options) -> Results:
    """atomic_set/wait_until ping-pong, timed one way"""
    shmem = job.shmem
    flag = shmem.zeros(1, np.int64)
    loop = partial(_ping if job.rank == 0 else _pong, job, flag) if job.rank < 2 else stand_by
    timing = measure(loop, job.largest, options, partial(flag.fill, 0))
    expect("the flag", flag, timing.iterations if job.rank < 2 else 0)
    shmem.barrier_all()

    # The flags would end the same if nobody had waited, so set one late.
    if job.rank == 0:
        time.sleep(LATE_SECONDS)
        shmem.atomic_set(flag, -1, 1)
    elif job.rank == 1:
        shmem.wait_until(flag, shmem.CMP_EQ, -1)
        expect("the flag after wait_until", flag, -1)
    shmem.barrier_all()
    shmem.free(flag)
    yield timing.result("set_wait", operations=2)


def _puts(job: ShmemJob, target: Bytes, source: Bytes, iterations: int) -> None:
    put, quiet = job.shmem.put, job.shmem.quiet
    for _ in repeat(None, iterations):
        put(target, source, 1)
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


def _fetch_adds(job: ShmemJob, counter: Words, iterations: int) -> None:
    fetch_add = job.shmem.atomic_fetch_add
    for _ in repeat(None, iterations):
        fetch_add(counter, 1, 1)


def _batched_adds(job: ShmemJob, table: Words, indices: Words, iterations: int) -> None:
    for _ in repeat(None, iterations):
        job.shmem.atomic_add_at(table, indices, 1, 1)
        job.shmem.quiet()


def _single_adds(job: ShmemJob, table: Words, indices: Words, iterations: int) -> None:
    add, listed = job.shmem.atomic_add, indices.tolist()
    for _ in repeat(None, iterations):
        for index in listed:
            add(table[index : index + 1], 1, 1)
        job.shmem.quiet()


def _ping(job: ShmemJob, flag: Words, iterations: int) -> None:
    atomic_set, wait_until, equal = job.shmem.atomic_set, job.shmem.wait_until, job.shmem.CMP_EQ
    for turn in range(1, iterations + 1):
        atomic_set(flag, turn, 1)
        wait_until(flag, equal, turn)


def _pong(job: ShmemJob, flag: Words, iterations: int) -> None:
    atomic_set, wait_until, equal = job.shmem.atomic_set, job.shmem.wait_until, job.shmem.CMP_EQ
    for turn in range(1, iterations + 1):
        wait_until(flag, equal, turn)
        atomic_set(flag, turn, 0)
