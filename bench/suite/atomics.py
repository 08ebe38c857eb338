"""Atomic operations from PE 0 on the words of PE 1."""

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np

from .impls import ShmemJob
from .payload import Words, expect
from .timing import Options, Results, measure, stand_by

LATE_SECONDS = 0.02
WORDS, UPDATES = 1 << 16, 10_000
FIRST, OPERAND = 1000, 3

Atomic = Callable[..., int | None]


def oshm_atomics(job: ShmemJob, options: Options) -> Results:
    """Each atomic operation, on an int64"""
    shmem, word = job.shmem, job.shmem.zeros(1, np.int64)
    # The loop, and the word after n calls.
    operations: dict[str, tuple[Atomic, Callable[[int], int]]] = {
        "fetch_add": (_with_operand, lambda n: FIRST + OPERAND * n),
        "fetch_inc": (_without_operand, lambda n: FIRST + n),
        "add": (_with_operand, lambda n: FIRST + OPERAND * n),
        "inc": (_without_operand, lambda n: FIRST + n),
        "compare_swap": (_counting_by_swaps, lambda n: FIRST + n),
        "swap": (_with_operand, lambda n: OPERAND if n else FIRST),
        "set": (_with_operand, lambda n: OPERAND),
        "fetch": (_without_operand, lambda n: FIRST),
    }
    for name, (calls, after) in operations.items():
        fetched = np.zeros(1, np.int64)
        loop = partial(_keep_last, partial(calls, getattr(shmem, f"atomic_{name}"), word), fetched)
        timing = measure(stand_by if job.rank else loop, job.largest, options, partial(word.fill, FIRST))
        if job.rank == 0 and name not in ("add", "inc", "set"):
            expect(f"the last answer of atomic_{name}", fetched, after(timing.iterations - 1))
        expect(f"the word after atomic_{name}", word, after(timing.iterations) if job.rank == 1 else FIRST)
        yield timing.result(name)
    shmem.free(word)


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


def _keep_last(calls: Callable[[int], int | None], fetched: Words, iterations: int) -> None:
    fetched[0] = calls(iterations) or 0


def _with_operand(call: Atomic, word: Words, iterations: int) -> int | None:
    operand = OPERAND
    for _ in repeat(None, iterations - 1):
        call(word, operand, 1)
    return call(word, operand, 1)


def _without_operand(call: Atomic, word: Words, iterations: int) -> int | None:
    for _ in repeat(None, iterations - 1):
        call(word, 1)
    return call(word, 1)


def _counting_by_swaps(call: Atomic, word: Words, iterations: int) -> int | None:
    for count in range(FIRST, FIRST + iterations):
        fetched = call(word, count, count + 1, 1)
    return fetched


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
