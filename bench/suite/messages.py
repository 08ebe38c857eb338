"""Ping-pongs and matching, between ranks 0 and 1. Any other ranks wait in a barrier meanwhile."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from .compiled import extension
from .impls import MpiJob
from .payload import Bytes, WrongDataError, expect, pattern
from .timing import Options, Result, Results, Timing, measure

if TYPE_CHECKING:
    from mpi4py import MPI

MATCHES_PER_MEASUREMENT = 100_000


def latency(job: MpiJob, options: Options) -> Results:
    """Send/Recv ping-pong, timed one way"""
    return each_size(job, options, partial(ping_pong, loop=partial(turns(job), job.comm, 1 - job.rank)))


def latency_persistent(job: MpiJob, options: Options) -> Results:
    """Ping-pong by Start and Wait on persistent requests, timed one way"""
    return each_size(job, options, partial(ping_pong, loop=partial(_restart_in_turn, job)))


def latency_numba(job: MpiJob, options: Options) -> Results:
    """Send/Recv ping-pong inside a Numba loop, timed one way"""
    from . import jitted

    jitted.ping_pong(job.comm, pattern(1), 0)  # Compiles it, whatever the warm-up.
    return each_size(job, options, partial(ping_pong, loop=partial(jitted.ping_pong, job.comm)))


def latency_cython(job: MpiJob, options: Options) -> Results:
    """Send/Recv ping-pong inside a Cython loop, timed one way"""
    loop = extension("capi_ping_pong.pyx").ping_pong
    return each_size(job, options, partial(ping_pong, loop=partial(loop, job.comm)))


def pickled_dict(job: MpiJob, options: Options) -> Results:
    """send/recv ping-pong of a dict with two keys, timed one way"""
    job.comm.Barrier()
    if job.rank < 2:
        timing, echo = object_ping_pong(job, options, {"step": 7, "value": 3.14}, job.comm)
        if echo != {"step": 7, "value": 3.14}:
            raise WrongDataError(f"the dict came back as {echo!r}")
        yield timing.result("dict", operations=2)
    job.comm.Barrier()


def pickled_array(job: MpiJob, options: Options) -> Results:
    """send/recv ping-pong of an array, timed one way"""
    return each_size(job, options, _array_latency)


def matching(job: MpiJob, options: Options) -> Results:
    """Recv, in shuffled order, of pending messages with distinct tags (sizes count the messages)"""
    return each_size(job, options, _matching)


def each_size(job: MpiJob, options: Options, one: Callable[[MpiJob, Options, int], Result]) -> Results:
    """Measure on ranks 0 and 1 alone."""
    job.comm.Barrier()  # in a large job, the others have finished starting
    if job.rank < 2:
        for size in options.sizes:
            yield one(job, options, size)
    job.comm.Barrier()


def turns(job: MpiJob) -> Callable[[MPI.Comm, int, Any, int], None]:
    """Return this rank's half of a ping-pong, given the communicator, the peer, the message and the count."""
    return _pong if job.rank else _ping


def _ping(comm: MPI.Comm, peer: int, message: Any, iterations: int) -> None:
    send, recv = comm.Send, comm.Recv
    for _ in repeat(None, iterations):
        send(message, peer)
        recv(message, peer)


def _pong(comm: MPI.Comm, peer: int, message: Any, iterations: int) -> None:
    send, recv = comm.Send, comm.Recv
    for _ in repeat(None, iterations):
        recv(message, peer)
        send(message, peer)


def _restart_in_turn(job: MpiJob, message: Bytes, iterations: int) -> None:
    send, receive = job.comm.Send_init(message, 1 - job.rank), job.comm.Recv_init(message, 1 - job.rank)
    first, second = (receive, send) if job.rank else (send, receive)
    for _ in repeat(None, iterations):
        first.Start()
        first.Wait()
        second.Start()
        second.Wait()
    send.Free()
    receive.Free()


def ping_pong(job: MpiJob, options: Options, size: int, loop: Callable[[Bytes, int], None]) -> Result:
    """Time and check a loop in which rank 0 sends first, and rank 1 sends back what it received."""
    wanted, message = pattern(size), np.empty(size, np.uint8)
    reset = partial(np.copyto, message, wanted if job.rank == 0 else np.uint8(0))
    timing = measure(partial(loop, message), job.largest_of_pair, options, reset)
    expect("the message after the ping-pong", message, wanted)

    # Rank 0 held the pattern all along, so only a cleared buffer proves the way back.
    if job.rank == 0:
        message.fill(0)
        job.comm.Recv(message, 1)
        expect("the reply", message, wanted)
    else:
        job.comm.Send(message, 0)
    return timing.result(size, operations=2)


def ping_pong_on(job: MpiJob, options: Options, comm: MPI.Comm, peer: int) -> Result | None:
    """Time a ping-pong of 8 B on a communicator in which ranks 0 and 1 know each other as `peer`."""
    return ping_pong(job, options, 8, partial(turns(job), comm, peer)) if job.rank < 2 else None


def object_ping_pong(job: MpiJob, options: Options, original: object, comm: MPI.Comm) -> tuple[Timing, Any]:
    """Return the time, and the object that this rank received last. Each sends on what it received."""
    send, recv = comm.send, comm.recv
    latest = None

    def ping(iterations: int) -> None:
        nonlocal latest
        message = original
        for _ in repeat(None, iterations):
            send(message, 1)
            message = recv(None, 1)
        latest = message

    def pong(iterations: int) -> None:
        nonlocal latest
        for _ in repeat(None, iterations):
            message = recv(None, 0)
            send(message, 0)
        latest = message

    timing = measure(ping if job.rank == 0 else pong, job.largest_of_pair, options)
    return timing, latest


def _array_latency(job: MpiJob, options: Options, size: int) -> Result:
    timing, echo = object_ping_pong(job, options, pattern(size), job.comm)
    expect("the array after the ping-pong", echo, pattern(size))
    return timing.result(size, operations=2)


def _send_tagged(job: MpiJob, pending: int) -> float:
    values = np.arange(1, pending + 1).reshape(pending, 1)
    requests = [job.comm.Isend(value, 1, tag) for tag, value in enumerate(values)]
    job.comm.Send(np.zeros(1), 1, pending)
    job.mpi.Request.Waitall(requests)
    return 0.0


def _receive_shuffled(job: MpiJob, pending: int) -> float:
    tags = np.random.default_rng(pending).permutation(pending)
    values = np.zeros((pending, 1), np.int64)
    receives, recv = list(zip(values, tags.tolist(), strict=True)), job.comm.Recv
    recv(np.zeros(1), 0, pending)  # sent last, so all the others are now waiting here
    start = time.perf_counter()
    for value, tag in receives:
        recv(value, 0, tag)
    seconds = time.perf_counter() - start
    expect("the values received by tag", values, tags + 1)
    return seconds


def _matching(job: MpiJob, options: Options, pending: int) -> Result:
    batch = _send_tagged if job.rank == 0 else _receive_shuffled
    batches = options.iterations or max(1, MATCHES_PER_MEASUREMENT // pending)
    warmup = min(options.warmup, 1)  # one batch fills the pools, and a batch is long
    seconds = [job.largest_of_pair(batch(job, pending)) for _ in range(warmup + batches)]
    return Timing(batches, sum(seconds[warmup:])).result(pending, operations=pending)
