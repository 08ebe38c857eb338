"""Point-to-point benchmarks between ranks 0 and 1. Any other ranks wait in a barrier meanwhile."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from .impls import MpiJob
from .payload import Bytes, WrongDataError, expect, pattern
from .timing import Options, Result, Results, Timing, measure

if TYPE_CHECKING:
    from mpi4py import MPI

WINDOW = 64
MATCHES_PER_MEASUREMENT = 100_000


def latency(job: MpiJob, options: Options) -> Results:
    """Send/Recv ping-pong, timed one way"""
    return _each_size(job, options, _latency)


def bw(job: MpiJob, options: Options) -> Results:
    """Windows of 64 Isend/Irecv and Waitall, in one direction"""
    return _each_size(job, options, partial(_bandwidth, senders=(0,)))


def bibw(job: MpiJob, options: Options) -> Results:
    """Windows of 64 Isend/Irecv and Waitall, in both directions"""
    return _each_size(job, options, partial(_bandwidth, senders=(0, 1)))


def startall(job: MpiJob, options: Options) -> Results:
    """Windows of 64 persistent requests, by Startall and Waitall, in one direction"""
    return _each_size(job, options, _persistent_bandwidth)


def pickled_dict(job: MpiJob, options: Options) -> Results:
    """send/recv ping-pong of a dict with two keys, timed one way"""
    job.comm.Barrier()
    if job.rank < 2:
        timing, echo = _object_ping_pong(job, options, {"step": 7, "value": 3.14})
        if echo != {"step": 7, "value": 3.14}:
            raise WrongDataError(f"the dict came back as {echo!r}")
        yield timing.result("dict", operations=2)
    job.comm.Barrier()


def pickled_array(job: MpiJob, options: Options) -> Results:
    """send/recv ping-pong of an array, timed one way"""
    return _each_size(job, options, _array_latency)


def matching(job: MpiJob, options: Options) -> Results:
    """Recv, in shuffled order, of pending messages with distinct tags (sizes count the messages)"""
    return _each_size(job, options, _matching)


def _each_size(job: MpiJob, options: Options, one: Callable[[MpiJob, Options, int], Result]) -> Results:
    job.comm.Barrier()  # in a large job, the others have finished starting
    if job.rank < 2:
        for size in options.sizes:
            yield one(job, options, size)
    job.comm.Barrier()


def _ping(comm: MPI.Comm, message: Bytes, iterations: int) -> None:
    send, recv = comm.Send, comm.Recv
    for _ in repeat(None, iterations):
        send(message, 1)
        recv(message, 1)


def _pong(comm: MPI.Comm, message: Bytes, iterations: int) -> None:
    send, recv = comm.Send, comm.Recv
    for _ in repeat(None, iterations):
        recv(message, 0)
        send(message, 0)


def _latency(job: MpiJob, options: Options, size: int) -> Result:
    wanted, message = pattern(size), np.empty(size, np.uint8)
    loop = partial(_ping if job.rank == 0 else _pong, job.comm, message)
    reset = partial(np.copyto, message, wanted if job.rank == 0 else np.uint8(0))
    timing = measure(loop, job.largest_of_pair, options, reset)
    expect("the message after the ping-pong", message, wanted)

    # Rank 0 held the pattern all along, so only a cleared buffer proves the way back.
    if job.rank == 0:
        message.fill(0)
        job.comm.Recv(message, 1)
        expect("the reply", message, wanted)
    else:
        job.comm.Send(message, 0)
    return timing.result(size, operations=2)


def _object_ping_pong(job: MpiJob, options: Options, original: object) -> tuple[Timing, Any]:
    """Return the time, and the object that this rank received last. Each sends on what it received."""
    send, recv = job.comm.send, job.comm.recv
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
    timing, echo = _object_ping_pong(job, options, pattern(size))
    expect("the array after the ping-pong", echo, pattern(size))
    return timing.result(size, operations=2)


def _send_windows(job: MpiJob, outgoing: Sequence[Bytes], iterations: int) -> None:
    isend, recv, waitall = job.comm.Isend, job.comm.Recv, job.mpi.Request.Waitall
    receipt = np.zeros(1, np.uint8)
    for _ in repeat(None, iterations):
        waitall([isend(message, 1) for message in outgoing])
        recv(receipt, 1)


def _receive_windows(job: MpiJob, incoming: Sequence[Bytes], iterations: int) -> None:
    irecv, send, waitall = job.comm.Irecv, job.comm.Send, job.mpi.Request.Waitall
    receipt = np.zeros(1, np.uint8)
    for _ in repeat(None, iterations):
        waitall([irecv(message, 0) for message in incoming])
        send(receipt, 0)


def _swap_windows(job: MpiJob, outgoing: Sequence[Bytes], incoming: Sequence[Bytes], iterations: int) -> None:
    isend, irecv, waitall = job.comm.Isend, job.comm.Irecv, job.mpi.Request.Waitall
    peer = 1 - job.rank
    for _ in repeat(None, iterations):
        receives = [irecv(message, peer) for message in incoming]
        waitall([isend(message, peer) for message in outgoing])
        waitall(receives)


def _window(size: int, sender: int) -> list[Bytes]:
    """Return overlapping views, a cache line apart: each message differs, so the check sees their order."""
    source = pattern(size + 64 * WINDOW, seed=sender)
    return [source[64 * slot : 64 * slot + size] for slot in range(WINDOW)]


def _bandwidth(job: MpiJob, options: Options, size: int, senders: tuple[int, ...]) -> Result:
    peer = 1 - job.rank
    # MPI forbids pending receives to share a buffer, so each has a row of its own.
    inbox = np.empty((WINDOW if peer in senders else 0, size), np.uint8)
    if len(senders) == 2:
        loop = partial(_swap_windows, job, _window(size, job.rank), list(inbox))
    elif job.rank in senders:
        loop = partial(_send_windows, job, _window(size, job.rank))
    else:
        loop = partial(_receive_windows, job, list(inbox))
    timing = measure(loop, job.largest_of_pair, options, partial(inbox.fill, 0))
    if peer in senders:
        for slot, wanted in enumerate(_window(size, peer)):
            expect(f"message {slot} of the window", inbox[slot], wanted)
    return _with_bandwidth(timing, size, WINDOW * len(senders))


def _with_bandwidth(timing: Timing, size: int, messages: int) -> Result:
    metrics = timing.result(size, operations=messages).metrics
    return Result(size, {"mb_per_s": size / metrics["us"], **metrics})


def _restart_windows(job: MpiJob, requests: Sequence[MPI.Prequest], iterations: int) -> None:
    start, wait = job.mpi.Prequest.Startall, job.mpi.Request.Waitall
    pass_receipt = job.comm.Recv if job.rank == 0 else job.comm.Send
    receipt, peer = np.zeros(1, np.uint8), 1 - job.rank
    for _ in repeat(None, iterations):
        start(requests)
        wait(requests)
        pass_receipt(receipt, peer)


def _persistent_bandwidth(job: MpiJob, options: Options, size: int) -> Result:
    inbox = np.empty((WINDOW if job.rank == 1 else 0, size), np.uint8)
    if job.rank == 0:
        requests = [job.comm.Send_init(message, 1) for message in _window(size, 0)]
    else:
        requests = [job.comm.Recv_init(row, 0) for row in inbox]
    loop = partial(_restart_windows, job, requests)
    timing = measure(loop, job.largest_of_pair, options, partial(inbox.fill, 0))
    for request in requests:
        request.Free()
    if job.rank == 1:
        # MPI lets Startall start its requests in any order, so the messages may lie in any rows.
        arrived, wanted = (b"".join(sorted(map(bytes, rows))) for rows in (list(inbox), _window(size, 0)))
        expect("the sorted messages of the window", bytearray(arrived), bytearray(wanted))
    return _with_bandwidth(timing, size, WINDOW)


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
