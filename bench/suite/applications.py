"""Small programs, each written as well as we can for OpenSHMEM and for MPI.

The stencils share one Numba kernel, and the histograms use NumPy alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from .impls import MpiJob, ShmemJob
from .payload import Doubles, Words, expect
from .timing import Options, Result, Results, bare_calls, measure

SLABS = {"small": 32, "large": 512}
"""The edge of each rank's square. The ranks form a ring."""
BINS = {"dense": 1 << 10, "sparse": 1 << 21}
"""For each rank. With few, it pays to count locally first, and both sides do."""
KEYS = 1 << 16
CHECKED_STEPS = 5


def oshm_stencil(job: ShmemJob, options: Options) -> Results:
    """a step of a 5-point stencil: put_signal inside one Numba loop"""
    from .jitted import stencil

    for case, edge in SLABS.items():
        grids = job.shmem.zeros((2, edge + 2, edge + 2))
        signals = job.shmem.new_signal(), job.shmem.new_signal()
        yield _stencil(job, options, case, grids, partial(stencil(job.shmem), grids, *signals), signals)


def stencil(job: MpiJob, options: Options) -> Results:
    """the same with persistent requests, and the Numba kernel called from Python"""
    for case, edge in SLABS.items():
        grids = np.zeros((2, edge + 2, edge + 2))
        above, below = (job.rank - 1) % job.ranks, (job.rank + 1) % job.ranks
        halos = [
            [
                *(job.comm.Recv_init(grid[0], above, 0), job.comm.Recv_init(grid[-1], below, 1)),
                *(job.comm.Send_init(grid[-2], below, 0), job.comm.Send_init(grid[1], above, 1)),
            ]
            for grid in grids
        ]
        yield _stencil(job, options, case, grids, partial(_exchange_and_relax, job, grids, halos), ())
        for request in (*halos[0], *halos[1]):
            request.Free()


def _exchange_and_relax(job: MpiJob, grids: Doubles, halos: list[Any], steps: int) -> None:
    from .jitted import relax

    start, wait = job.mpi.Prequest.Startall, job.mpi.Request.Waitall
    (old, new), (requests, others) = grids, halos
    for _ in repeat(None, steps):
        start(requests)
        wait(requests)
        relax(old, new)
        old, new, requests, others = new, old, others, requests


def _stencil(
    job: MpiJob | ShmemJob,
    options: Options,
    case: str,
    grids: Doubles,
    loop: Callable[[int], None],
    signals: tuple[Any, ...],
) -> Result:
    edge = SLABS[case]
    plate = np.random.default_rng(0).uniform(1, 2, (job.ranks * edge, edge + 2))
    ours = slice(job.rank * edge, (job.rank + 1) * edge)

    def reset() -> None:
        grids[:, 1:-1] = plate[ours]
        for signal in signals:
            signal[0] = 0

    # The timed run is too long to repeat serially, and converges, which would hide a late halo.
    measure(loop, job.largest, Options((), CHECKED_STEPS, 0), reset)
    serial = plate.copy()
    for _ in range(CHECKED_STEPS):
        upright = np.roll(serial, 1, 0)[:, 1:-1] + np.roll(serial, -1, 0)[:, 1:-1]
        serial[:, 1:-1] = 0.25 * (upright + serial[:, :-2] + serial[:, 2:])
    expect("the slab", grids[CHECKED_STEPS % 2, 1:-1], serial[ours])
    return measure(loop, job.largest, options, reset).result(case)


def oshm_histogram(job: ShmemJob, options: Options) -> Results:
    """65,536 keys from each rank into bins that are split among them: allreduce, or atomic_add_at"""
    shmem = job.shmem

    def dense(bins: Words, keys: Words) -> None:
        counts = shmem.allreduce(np.bincount(keys, minlength=bins.size * job.ranks))
        bins += counts[job.rank * bins.size : (job.rank + 1) * bins.size]

    def sparse(bins: Words, keys: Words) -> None:
        shmem.atomic_add_at(bins, keys & (bins.size - 1), 1, keys // bins.size)
        shmem.barrier_all()

    return _histograms(job, options, shmem.zeros, dense, sparse)


def histogram(job: MpiJob, options: Options) -> Results:
    """the same by Reduce_scatter_block if the bins are few, else by Alltoallv"""
    comm = job.comm

    def dense(bins: Words, keys: Words) -> None:
        share = np.empty_like(bins)
        comm.Reduce_scatter_block(np.bincount(keys, minlength=bins.size * job.ranks), share)
        bins += share

    def sparse(bins: Words, keys: Words) -> None:
        owners = keys // bins.size
        sent, received = np.bincount(owners, minlength=job.ranks), np.empty(job.ranks, np.int64)
        by_owner = np.argsort(owners.astype(np.min_scalar_type(job.ranks)), kind="stable")  # A radix sort.
        comm.Alltoall(sent, received)
        arrived = np.empty(received.sum(), np.int64)
        comm.Alltoallv([keys[by_owner], sent], [arrived, received])
        np.add.at(bins, arrived & (bins.size - 1), 1)

    return _histograms(job, options, np.zeros, dense, sparse)


def _histograms(
    job: MpiJob | ShmemJob,
    options: Options,
    zeros: Callable[[int, Any], Words],
    *methods: Callable[[Words, Words], None],
) -> Iterator[Result]:
    for (case, size), method in zip(BINS.items(), methods, strict=True):
        bins = zeros(size, np.int64)
        keys = np.random.default_rng(0).integers(0, size * job.ranks, (job.ranks, KEYS))
        loop = partial(bare_calls, partial(method, bins, keys[job.rank]))
        timing = measure(loop, job.largest, options, partial(bins.fill, 0))
        serial = np.bincount(keys[keys // size == job.rank] % size, minlength=size)
        expect("the bins", bins, serial * timing.iterations)
        yield timing.result(case)
