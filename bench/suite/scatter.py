"""Histograms, index-gathers and exchanges for a table that is dealt out among the PEs, from keys at random.

"By hand" is what a program would do without help: sort by owner in NumPy, one put to each PE, and barriers.
Key k is element k // PEs on PE k % PEs. A size is that of one PE's keys, and of its part of the table.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .cases import Cases
from .impls import ShmemJob
from .payload import Words, expect
from .timing import Options, Result, Results, bare_calls, measure


def oshm_scatter(job: ShmemJob, options: Options) -> Results:
    """A histogram, an index-gather and an exchange of scattered int64: by hand, and by one call"""
    return CASES.measure(job, options)


def oshm_scatter_compiled(job: ShmemJob, options: Options) -> Results:
    """The same with one atomic_inc or get_nbi for each element, from Numba"""
    return COMPILED_CASES.measure(job, options)


class Mailboxes:
    """Symmetric room for up to `room` words from each PE."""

    def __init__(self, job: ShmemJob, room: int) -> None:
        self._job = job
        self._words = job.shmem.zeros((job.ranks, room), np.int64)
        self._counts = job.shmem.zeros(job.ranks, np.int64)

    def exchange(self, outgoing: list[Words]) -> list[Words]:
        """Give each PE its part, and return the part from each. They last until the next exchange."""
        shmem, me = self._job.shmem, self._job.rank
        shmem.barrier_all()
        for pe, part in enumerate(outgoing):
            shmem.put(self._words[me, : part.size], part, pe)
            shmem.p(self._counts[me : me + 1], part.size, pe)
        shmem.barrier_all()
        return [words[:count] for words, count in zip(self._words, self._counts, strict=True)]

    def free(self) -> None:
        self._job.shmem.free(self._counts)
        self._job.shmem.free(self._words)


def _by_owner(keys: Words, pes: int) -> tuple[Words, list[Words]]:
    """Return the order that sorts the keys by owner, and the indices for each owner."""
    indices = keys // pes
    owners = (keys - indices * pes).astype(np.min_scalar_type(pes))  # so that the sort is a radix sort
    order = np.argsort(owners, kind="stable")
    return order, np.split(indices[order], np.cumsum(np.bincount(owners, minlength=pes))[:-1])


def _histogram_by_hand(job: ShmemJob, options: Options, size: int) -> Result:
    def count(table: Words, keys: Words) -> None:
        for indices in mailboxes.exchange(_by_owner(keys, job.ranks)[1]):
            np.add.at(table, indices, 1)

    mailboxes = Mailboxes(job, size // 8)
    result = _histogram(job, options, size, count)
    mailboxes.free()
    return result


def _histogram_add_at(job: ShmemJob, options: Options, size: int) -> Result:
    def count(table: Words, keys: Words) -> None:
        indices = keys // job.ranks
        job.shmem.atomic_add_at(table, indices, 1, keys - indices * job.ranks)
        job.shmem.barrier_all()

    return _histogram(job, options, size, count)


def _histogram_compiled(job: ShmemJob, options: Options, size: int) -> Result:
    from .jitted import increments

    count, none = increments(job.shmem), np.zeros(0, np.int64)
    count(none, none)
    return _histogram(job, options, size, count)


def _gather_by_hand(job: ShmemJob, options: Options, size: int) -> Result:
    def gather(values: Words, table: Words, keys: Words) -> None:
        order, wanted = _by_owner(keys, job.ranks)
        answers = [table[indices] for indices in mailboxes.exchange(wanted)]
        values[order] = np.concatenate(mailboxes.exchange(answers))

    mailboxes = Mailboxes(job, size // 8)
    result = _gather(job, options, size, gather)
    mailboxes.free()
    return result


def _gather_get_at(job: ShmemJob, options: Options, size: int) -> Result:
    def gather(values: Words, table: Words, keys: Words) -> Words:
        indices = keys // job.ranks
        gathered: Words = job.shmem.get_at(table, indices, keys - indices * job.ranks)
        return gathered

    return _gather(job, options, size, gather)


def _exchange_by_hand(job: ShmemJob, options: Options, size: int) -> Result:
    mailboxes = Mailboxes(job, size // 8)
    result = _exchange(
        job, options, size, lambda keys: np.concatenate(mailboxes.exchange(_by_owner(keys, job.ranks)[1]))
    )
    mailboxes.free()
    return result


def _exchange_at_once(job: ShmemJob, options: Options, size: int) -> Result:
    def exchange(keys: Words) -> Words:
        indices = keys // job.ranks
        arrived: Words = job.shmem.exchange(indices, keys - indices * job.ranks)
        return arrived

    return _exchange(job, options, size, exchange)


def _exchange(job: ShmemJob, options: Options, size: int, exchange: Callable[[Words], Words]) -> Result:
    keys = _keys(job, size)
    timing = measure(partial(bare_calls, partial(exchange, keys[job.rank])), job.largest, options)
    expect("the indices", exchange(keys[job.rank]), keys[keys % job.ranks == job.rank] // job.ranks)
    return timing.result(size)


def _gather_compiled(job: ShmemJob, options: Options, size: int) -> Result:
    from .jitted import gets

    gather, none = gets(job.shmem), np.zeros(0, np.int64)
    gather(none, none, none)
    return _gather(job, options, size, gather)


def _histogram(job: ShmemJob, options: Options, size: int, count: Callable[[Words, Words], None]) -> Result:
    table, keys = job.shmem.zeros(size // 8, np.int64), _keys(job, size)
    loop = partial(bare_calls, partial(count, table, keys[job.rank]))
    timing = measure(loop, job.largest, options, partial(table.fill, 0))
    wanted = np.bincount(keys.ravel(), minlength=keys.size)[job.rank :: job.ranks]
    expect("the bins", table, wanted * timing.iterations)
    job.shmem.free(table)
    return timing.result(size)


def _gather(
    job: ShmemJob, options: Options, size: int, gather: Callable[[Words, Words, Words], Words | None]
) -> Result:
    """`gather` fills its first argument, or returns an array of its own."""
    keys, values = _keys(job, size)[job.rank], np.empty(size // 8, np.int64)
    table = job.shmem.array(1 + np.arange(job.rank, keys.size * job.ranks, job.ranks))
    loop = partial(bare_calls, partial(gather, values, table, keys))
    timing = measure(loop, job.largest, options, partial(values.fill, 0))
    gathered = gather(values, table, keys)
    expect("the gathered values", values if gathered is None else gathered, 1 + keys)
    job.shmem.free(table)
    return timing.result(size)


def _keys(job: ShmemJob, size: int) -> Words:
    """Return the keys of all PEs."""
    return np.random.default_rng(0).integers(0, size // 8 * job.ranks, (job.ranks, size // 8))


CASES: Cases[ShmemJob] = Cases(
    sized={
        "histogram_by_hand": _histogram_by_hand,
        "histogram_add_at": _histogram_add_at,
        "gather_by_hand": _gather_by_hand,
        "gather_get_at": _gather_get_at,
        "exchange_by_hand": _exchange_by_hand,
        "exchange": _exchange_at_once,
    }
)
COMPILED_CASES: Cases[ShmemJob] = Cases(sized={"histogram": _histogram_compiled, "gather": _gather_compiled})
