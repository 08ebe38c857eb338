"""Messages round a ring, in which every rank of the job takes part."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat

import numpy as np

from .impls import MpiJob
from .payload import Bytes, expect, pattern
from .timing import Options, Results, measure

THREADS = 4


def ring(job: MpiJob, options: Options) -> Results:
    """One message passed round all the ranks by Send and Recv, per hop"""
    for size in options.sizes:
        original, message = pattern(size), np.empty(size, np.uint8)
        loop = partial(_pass_round, job, original, message)
        timing = measure(loop, job.largest, options, partial(message.fill, 0))
        expect("the message that went round", message, original)
        yield timing.result(size, operations=job.ranks)


def exchange(job: MpiJob, options: Options) -> Results:
    """Every rank sends to the next and receives from the one before, by Sendrecv"""
    for size in options.sizes:
        outgoing, incoming = pattern(size, job.rank), np.empty(size, np.uint8)
        loop = partial(_shift, job, outgoing, incoming, 0)
        timing = measure(loop, job.largest, options, partial(incoming.fill, 0))
        expect("the neighbour's message", incoming, pattern(size, (job.rank - 1) % job.ranks))
        yield timing.result(size)


def exchange_fresh(job: MpiJob, options: Options) -> Results:
    """The same, there and back. So what a rank sends has just been written, as in most programs"""
    for size in options.sizes:
        own, neighbours = pattern(size, job.rank), np.empty(size, np.uint8)
        loop = partial(_shift_and_return, job, own, neighbours)
        timing = measure(loop, job.largest, options, partial(neighbours.fill, 0))
        expect("the neighbour's message", neighbours, pattern(size, (job.rank - 1) % job.ranks))
        expect("the message that came back", own, pattern(size, job.rank))
        yield timing.result(size, operations=2)


def exchange_threads(job: MpiJob, options: Options) -> Results:
    """An exchange by four threads of each rank at once, each with a tag of its own"""
    for size in options.sizes:
        outgoing, rooms = pattern(size, job.rank), np.empty((THREADS, size), np.uint8)
        loop = partial(_shift_in_threads, job, outgoing, rooms)
        timing = measure(loop, job.largest, options, partial(rooms.fill, 0))
        for room in rooms:
            expect("the neighbour's message", room, pattern(size, (job.rank - 1) % job.ranks))
        yield timing.result(size, operations=THREADS)


def _shift_in_threads(job: MpiJob, outgoing: Bytes, rooms: Bytes, iterations: int) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(partial(_shift, job, outgoing), rooms, range(THREADS), repeat(iterations)))


def _pass_round(job: MpiJob, original: Bytes, message: Bytes, iterations: int) -> None:
    send, recv = job.comm.Send, job.comm.Recv
    after, before = (job.rank + 1) % job.ranks, (job.rank - 1) % job.ranks
    if job.rank == 0:
        send(original, after)
    for _ in repeat(None, iterations if job.rank else iterations - 1):
        recv(message, before)
        send(message, after)
    if job.rank == 0:
        recv(message, before)


def _shift_and_return(job: MpiJob, own: Bytes, neighbours: Bytes, iterations: int) -> None:
    sendrecv, after, before = job.comm.Sendrecv, (job.rank + 1) % job.ranks, (job.rank - 1) % job.ranks
    for _ in repeat(None, iterations):
        sendrecv(own, after, 0, neighbours, before, 0)
        sendrecv(neighbours, before, 0, own, after, 0)


def _shift(job: MpiJob, outgoing: Bytes, incoming: Bytes, tag: int, iterations: int) -> None:
    sendrecv, after, before = job.comm.Sendrecv, (job.rank + 1) % job.ranks, (job.rank - 1) % job.ranks
    for _ in repeat(None, iterations):
        sendrecv(outgoing, after, tag, incoming, before, tag)
