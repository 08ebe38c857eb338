"""The irregular programs of examples/, for OpenSHMEM's batched calls and for MPI's Alltoallv.

Element k of a table, or vertex k of a graph, is number k // ranks on rank k % ranks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .impls import MpiJob, ShmemJob
from .payload import Words, expect
from .timing import Options, Result, Results, bare_calls, measure

ELEMENTS = 1 << 18
"""Each rank's keys, its part of the table, and its edges."""
DEGREE = 4
RANGE = 1 << 40
"""Of the keys that a rank sorts."""


@dataclass(frozen=True)
class Communication:
    """All that differs between the two versions."""

    zeros: Callable[[int, Any], Words]
    count: Callable[[Words, Words, Words], None]
    gather: Callable[[Words, Words, Words], Words]
    exchange: Callable[[Words, Words], Words]
    total: Callable[[int], int]


def oshm_irregular(job: ShmemJob, options: Options) -> Results:
    """a histogram, an index-gather, a bucket sort and a breadth-first search, by batched calls"""
    shmem = job.shmem

    def count(table: Words, indices: Words, owners: Words) -> None:
        shmem.atomic_add_at(table, indices, 1, owners)
        shmem.barrier_all()

    return _programs(
        job, options, Communication(shmem.zeros, count, shmem.get_at, shmem.exchange, shmem.allreduce)
    )


def irregular(job: MpiJob, options: Options) -> Results:
    """the same by a sort and Alltoallv"""
    comm = job.comm

    def route(items: Words, owners: Words) -> tuple[Words, Words, Words, Words]:
        order = np.argsort(owners.astype(np.min_scalar_type(job.ranks)), kind="stable")  # A radix sort.
        sent, received = np.bincount(owners, minlength=job.ranks), np.empty(job.ranks, np.int64)
        comm.Alltoall(sent, received)
        arrived = np.empty(received.sum(), np.int64)
        comm.Alltoallv([items[order], sent], [arrived, received])
        return arrived, order, sent, received

    def exchange(items: Words, owners: Words) -> Words:
        return route(items, owners)[0]

    def count(table: Words, indices: Words, owners: Words) -> None:
        np.add.at(table, exchange(indices, owners), 1)

    def gather(table: Words, indices: Words, owners: Words) -> Words:
        wanted, order, sent, received = route(indices, owners)
        answers, values = np.empty_like(indices), np.empty_like(indices)
        comm.Alltoallv([table[wanted], received], [answers, sent])
        values[order] = answers
        return values

    def total(number: int) -> int:
        numbers = np.array([number])
        comm.Allreduce(job.mpi.IN_PLACE, numbers)
        return int(numbers[0])

    return _programs(job, options, Communication(np.zeros, count, gather, exchange, total))


def _programs(job: MpiJob | ShmemJob, options: Options, calls: Communication) -> Results:
    for program in _histogram, _gather, _sort, _search:
        yield program(job, options, calls)


def _owned(keys: Words, ranks: int) -> tuple[Words, Words]:
    """Return the indices and the owners. NumPy's `divmod` takes several times as long."""
    indices = keys // ranks
    return indices, keys - indices * ranks


def _keys(job: MpiJob | ShmemJob, limit: int) -> Words:
    return np.random.default_rng(0).integers(0, limit * job.ranks, (job.ranks, ELEMENTS))


def _last_result(
    job: MpiJob | ShmemJob, options: Options, name: str, run: Callable[[], Words], serial: Words
) -> Result:
    results: list[Words] = []

    def keep() -> None:
        results[:] = [run()]

    timing = measure(partial(bare_calls, keep), job.largest, options, results.clear)
    expect(f"the result of the {name}", results[0], serial)
    return timing.result(name)


def _histogram(job: MpiJob | ShmemJob, options: Options, calls: Communication) -> Result:
    table, keys = calls.zeros(ELEMENTS, np.int64), _keys(job, ELEMENTS)
    loop = partial(bare_calls, lambda: calls.count(table, *_owned(keys[job.rank], job.ranks)))
    timing = measure(loop, job.largest, options, partial(table.fill, 0))
    serial = np.bincount(keys.ravel(), minlength=keys.size)[job.rank :: job.ranks]
    expect("the bins", table, serial * timing.iterations)
    return timing.result("histogram")


def _gather(job: MpiJob | ShmemJob, options: Options, calls: Communication) -> Result:
    table, keys = calls.zeros(ELEMENTS, np.int64), _keys(job, ELEMENTS)[job.rank]
    table[:] = 1 + np.arange(job.rank, ELEMENTS * job.ranks, job.ranks)
    job.largest(0.0)  # Every part is filled.
    return _last_result(
        job, options, "gather", lambda: calls.gather(table, *_owned(keys, job.ranks)), 1 + keys
    )


def _sort(job: MpiJob | ShmemJob, options: Options, calls: Communication) -> Result:
    keys = _keys(job, RANGE)

    def sort() -> Words:
        bucket = calls.exchange(keys[job.rank], keys[job.rank] // RANGE)
        bucket.sort()
        return bucket

    return _last_result(job, options, "sort", sort, np.sort(keys[keys // RANGE == job.rank]))


def _depths(
    edges: Words, has_root: bool, deliver: Callable[[Words], Words], total: Callable[[int], int]
) -> Words:
    depths, level = np.full(len(edges), -1), 0
    depths[0] = 0 if has_root else -1
    while total((frontier := np.flatnonzero(depths == level)).size):
        reached = deliver(edges[frontier].ravel())
        level += 1
        depths[reached[depths[reached] < 0]] = level
    return depths


def _search(job: MpiJob | ShmemJob, options: Options, calls: Communication) -> Result:
    graph = _keys(job, ELEMENTS // DEGREE).reshape(-1, DEGREE)
    edges = graph[job.rank :: job.ranks].copy()

    def search() -> Words:
        return _depths(
            edges, job.rank == 0, lambda ends: calls.exchange(*_owned(ends, job.ranks)), calls.total
        )

    serial = _depths(graph, True, lambda ends: ends, int)
    return _last_result(job, options, "search", search, serial[job.rank :: job.ranks])
