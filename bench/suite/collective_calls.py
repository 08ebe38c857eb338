"""Each of MPI's collectives on buffers: its arguments, its loop, and the result that it must give.

A size is that of one rank's part, or of what one rank sends to one other. The root is rank 0.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cases import Cases
from .impls import MpiJob
from .payload import WrongDataError, addend, expect, parts, pattern, total
from .timing import Options, Result, Results, bare_calls, calls, measure, started_calls

LATE_SECONDS = 0.02
DOUBLE_INT = np.dtype([("value", np.float64), ("rank", np.intc)], align=True)

Data = NDArray[Any]


def collective(job: MpiJob, options: Options) -> Results:
    """Many collectives in one launch: the v forms, nonblocking, neighbourhood, scans and the common ones"""
    return CASES.measure(job, options)


def barrier(job: MpiJob, options: Options) -> Result:
    timing = measure(partial(bare_calls, job.comm.Barrier), job.largest, options)
    _expect_barrier(job, job.comm.Barrier)
    return timing.result("barrier")


def ibarrier(job: MpiJob, options: Options) -> Result:
    def loop(iterations: int) -> None:
        start = job.comm.Ibarrier
        for _ in repeat(None, iterations):
            start().Wait()

    timing = measure(loop, job.largest, options)
    _expect_barrier(job, partial(loop, 1))
    return timing.result("barrier")


def bcast(job: MpiJob, options: Options, size: int) -> Result:
    wanted, message = pattern(size), np.empty(size, np.uint8)
    reset = partial(np.copyto, message, np.uint8(0) if job.rank else wanted)
    timing = measure(partial(calls, job.comm.Bcast, message, 0), job.largest, options, reset)
    expect("the broadcast", message, wanted)
    return timing.result(size)


def reduce(job: MpiJob, options: Options, size: int) -> Result:
    wanted = total(size, job.ranks) * (job.rank == 0)
    return _timed(job, options, size, partial(calls, job.comm.Reduce, addend(size, job.rank)), wanted)


def allreduce(job: MpiJob, options: Options, size: int) -> Result:
    loop = partial(calls, job.comm.Allreduce, addend(size, job.rank))
    return _timed(job, options, size, loop, total(size, job.ranks))


def iallreduce(job: MpiJob, options: Options, size: int) -> Result:
    loop = partial(started_calls, job.comm.Iallreduce, addend(size, job.rank))
    return _timed(job, options, size, loop, total(size, job.ranks))


def allreduce_init(job: MpiJob, options: Options, size: int) -> Result:
    def loop(iterations: int) -> None:
        start, wait = request.Start, request.Wait
        for _ in repeat(None, iterations):
            start()
            wait()

    source, target = addend(size, job.rank), np.empty(size // 8)
    request = job.comm.Allreduce_init(source, target)
    timing = measure(loop, job.largest, options, partial(target.fill, 0))
    request.Free()
    expect("the result", target, total(size, job.ranks))
    return timing.result(size)


def minloc(job: MpiJob, options: Options) -> Result:
    def loop(target: Data, iterations: int) -> None:
        call, operator = job.comm.Allreduce, job.mpi.MINLOC
        sent, received = [source, job.mpi.DOUBLE_INT], [target, job.mpi.DOUBLE_INT]
        for _ in repeat(None, iterations):
            call(sent, received, operator)

    source = np.array([(job.ranks - job.rank, job.rank)], DOUBLE_INT)
    return _timed(job, options, source.nbytes, loop, np.array([(1, job.ranks - 1)], DOUBLE_INT))


def scan(job: MpiJob, options: Options, size: int) -> Result:
    loop = partial(calls, job.comm.Scan, addend(size, job.rank))
    return _timed(job, options, size, loop, total(size, job.rank + 1))


def reduce_scatter_block(job: MpiJob, options: Options, size: int) -> Result:
    loop = partial(calls, job.comm.Reduce_scatter_block, addend(size * job.ranks, job.rank))
    return _timed(
        job, options, size, loop, total(size * job.ranks, job.ranks).reshape(job.ranks, -1)[job.rank]
    )


def gather(job: MpiJob, options: Options, size: int, vector: bool = False) -> Result:
    loop = partial(calls, job.comm.Gatherv if vector else job.comm.Gather, pattern(size, job.rank))
    wanted = parts(size, range(job.ranks)) * (job.rank == 0)
    return _timed(job, options, size, loop, wanted, vector)


def scatter(job: MpiJob, options: Options, size: int, vector: bool = False) -> Result:
    source = _message(job, parts(size, range(job.ranks)), vector)
    loop = partial(calls, job.comm.Scatterv if vector else job.comm.Scatter, source)
    return _timed(job, options, size, loop, pattern(size, job.rank))


def allgather(job: MpiJob, options: Options, size: int, vector: bool = False) -> Result:
    loop = partial(calls, job.comm.Allgatherv if vector else job.comm.Allgather, pattern(size, job.rank))
    return _timed(job, options, size, loop, parts(size, range(job.ranks)), vector)


def alltoall(job: MpiJob, options: Options, size: int, vector: bool = False) -> Result:
    ranks = job.ranks
    source = _message(job, parts(size, range(job.rank * ranks, (job.rank + 1) * ranks)), vector)
    loop = partial(calls, job.comm.Alltoallv if vector else job.comm.Alltoall, source)
    return _timed(job, options, size, loop, parts(size, range(job.rank, ranks * ranks, ranks)), vector)


def neighbor_alltoall(job: MpiJob, options: Options, size: int) -> Result:
    """On a line of ranks. A ring of two would make one rank both neighbours, whose order MPIs differ on."""
    line = job.comm.Create_cart([job.ranks])
    wanted = np.zeros((2, size), np.uint8)
    if job.rank > 0:
        wanted[0] = pattern(size, 2 * job.rank - 1)
    if job.rank < job.ranks - 1:
        wanted[1] = pattern(size, 2 * job.rank + 2)
    loop = partial(calls, line.Neighbor_alltoall, parts(size, range(2 * job.rank, 2 * job.rank + 2)))
    result = _timed(job, options, size, loop, wanted)
    line.Free()
    return result


def _message(job: MpiJob, data: Data, vector: bool) -> object:
    """Add each rank's count for the v form of a call."""
    return [data, [data.size // job.ranks] * job.ranks] if vector else data


def _timed(
    job: MpiJob,
    options: Options,
    size: int,
    loop: Callable[[Any, int], None],
    wanted: Data,
    vector: bool = False,
) -> Result:
    """Time `loop(target, iterations)`, and check what it left in the target."""
    target = np.empty_like(wanted)
    message = _message(job, target, vector)
    timing = measure(partial(loop, message), job.largest, options, partial(target.fill, 0))
    expect("the result", target, wanted)
    return timing.result(size)


def _expect_barrier(job: MpiJob, enter: Callable[[], None]) -> None:
    """The last rank comes late. What rank 0 sends after the barrier cannot have reached it by then."""
    late, note = job.ranks - 1, np.zeros(1)
    if job.rank == late:
        request = job.comm.Irecv(note, 0)
        time.sleep(LATE_SECONDS)
        if request.Test():
            raise WrongDataError(f"rank 0 left the barrier before rank {late} entered it")
    enter()
    if job.rank == 0:
        job.comm.Send(note, late)
    elif job.rank == late:
        request.Wait()


CASES: Cases[MpiJob] = Cases(
    plain={"Barrier": barrier, "Ibarrier": ibarrier, "MINLOC": minloc},
    sized={
        "Bcast": bcast,
        "Reduce": reduce,
        "Allreduce": allreduce,
        "Iallreduce": iallreduce,
        "Allreduce_init": allreduce_init,
        "Scan": scan,
        "Reduce_scatter_block": reduce_scatter_block,
        "Gather": gather,
        "Gatherv": partial(gather, vector=True),
        "Scatter": scatter,
        "Scatterv": partial(scatter, vector=True),
        "Allgather": allgather,
        "Allgatherv": partial(allgather, vector=True),
        "Alltoall": alltoall,
        "Alltoallv": partial(alltoall, vector=True),
        "Neighbor_alltoall": neighbor_alltoall,
    },
)
