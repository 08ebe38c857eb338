"""Messages described by a datatype. Every element differs, and the checks cover the gaps as well."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from .cases import Cases
from .impls import MpiJob
from .messages import ping_pong, turns
from .payload import Bytes, Doubles, expect
from .timing import Options, Result, Results, calls, measure

EDGE, DEPTH = 64, 2  # of a cube, and of its halo


def datatype(job: MpiJob, options: Options) -> Results:
    """Columns and faces of a grid by Sendrecv, a transpose by Alltoallw, and a ping-pong of one DOUBLE"""
    return CASES.measure(job, options)


def _one_double(job: MpiJob, options: Options) -> Result | None:
    def loop(message: Bytes, iterations: int) -> None:
        turns(job)(job.comm, 1 - job.rank, [message, 1, job.mpi.DOUBLE], iterations)

    return ping_pong(job, options, 8, loop) if job.rank < 2 else None


def _column(job: MpiJob, options: Options, size: int, as_view: bool = False) -> Result:
    """Of a square grid with a halo one cell deep."""
    edge = size // 8
    grid = np.empty((edge + 2, edge + 2))
    column = job.mpi.DOUBLE.Create_vector(edge, 1, edge + 2).Commit()
    outgoing, incoming = [grid.ravel()[2 * edge + 2 :], 1, column], [grid.ravel()[edge + 2 :], 1, column]
    result = _exchange(job, options, grid, outgoing, incoming, np.s_[1:-1, -2], np.s_[1:-1, 0], as_view)
    column.Free()
    return result


def _face(job: MpiJob, options: Options, axis: int, as_view: bool = False) -> Result:
    """Across the last axis the runs are DEPTH long, and across another EDGE long."""
    grid = np.empty((EDGE + 2 * DEPTH,) * 3)
    last, halo = (
        tuple(slice(start, start + DEPTH) if each == axis else slice(DEPTH, -DEPTH) for each in range(3))
        for start in (EDGE, 0)
    )
    sent, received = _subarray(job, grid, last), _subarray(job, grid, halo)
    result = _exchange(job, options, grid, [grid, 1, sent], [grid, 1, received], last, halo, as_view)
    sent.Free()
    received.Free()
    return result


def _exchange(
    job: MpiJob,
    options: Options,
    grid: Doubles,
    outgoing: Any,
    incoming: Any,
    last: Any,
    halo: Any,
    as_view: bool,
) -> Result:
    """Send the `last` cells to the next rank's `halo`. The messages describe those two parts of the grid."""

    if as_view and job.impl == "ours":  # mpi4py takes no views, so the peer keeps its datatypes.
        outgoing, incoming = grid[last], grid[halo]

    def loop(iterations: int) -> None:
        sendrecv = job.comm.Sendrecv
        for _ in repeat(None, iterations):
            sendrecv(outgoing, after, 0, incoming, before)

    after, before = (job.rank + 1) % job.ranks, (job.rank - 1) % job.ranks
    wanted = _numbered(grid.shape, job.rank)
    grid[...] = wanted
    wanted[halo] = _numbered(grid.shape, before)[last]
    timing = measure(loop, job.largest, options, partial(grid[halo].fill, 0))
    expect("the grid", grid, wanted)
    return timing.result(grid[halo].nbytes)


def _transpose(job: MpiJob, options: Options, size: int) -> Result:
    """From a matrix that is split by rows to one split by columns, with about `size` bytes on each rank."""
    edge, ranks = max(1, math.isqrt(size // 8 // job.ranks)), job.ranks
    blocks = [slice(edge * rank, edge * (rank + 1)) for rank in range(ranks)]
    source, target = _numbered((edge, edge * ranks), job.rank), np.empty((edge * ranks, edge))
    sent = [_subarray(job, source, (slice(None), block)) for block in blocks]
    received = [_subarray(job, target, (block, slice(None))) for block in blocks]
    one_each = [1] * ranks, [0] * ranks
    loop = partial(calls, job.comm.Alltoallw, [source, one_each, sent], [target, one_each, received])
    timing = measure(loop, job.largest, options, partial(target.fill, 0))
    for rank, block in enumerate(blocks):
        expect(
            f"the block from rank {rank}", target[block], _numbered(source.shape, rank)[:, blocks[job.rank]]
        )
    for each in (*sent, *received):
        each.Free()
    return timing.result(size)


def _subarray(job: MpiJob, grid: Doubles, part: Sequence[slice]) -> Any:
    starts = [each.start or 0 for each in part]
    return job.mpi.DOUBLE.Create_subarray(grid.shape, grid[tuple(part)].shape, starts).Commit()


def _numbered(shape: tuple[int, ...], rank: int) -> Doubles:
    count = math.prod(shape)
    return np.arange(1 + rank * count, 1 + (rank + 1) * count, dtype=np.float64).reshape(shape)


CASES: Cases[MpiJob] = Cases(
    plain={
        "one_double": _one_double,
        "face_long_runs": partial(_face, axis=1),
        "face_short_runs": partial(_face, axis=2),
        "face_view": partial(_face, axis=2, as_view=True),
    },
    sized={"column": _column, "column_view": partial(_column, as_view=True), "transpose": _transpose},
)
