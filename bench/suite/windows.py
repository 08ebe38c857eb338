"""Bandwidth and message rate: a window of messages is in flight at once, and then all are awaited."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from .impls import MpiJob
from .messages import each_size
from .payload import Bytes, expect, expect_window, window_of
from .timing import Largest, Options, Result, Results, measure, stand_by

if TYPE_CHECKING:
    from mpi4py import MPI


def bw(job: MpiJob, options: Options) -> Results:
    """Windows of 64 Isend/Irecv and Waitall, in one direction"""
    return each_size(job, options, partial(_one_way, pairs=1, largest=job.largest_of_pair))


def mbw_mr(job: MpiJob, options: Options) -> Results:
    """The same from each rank of the lower half to one of the upper; in total"""
    return (_one_way(job, options, size, job.ranks // 2, job.largest) for size in options.sizes)


def bibw(job: MpiJob, options: Options) -> Results:
    """Windows of 64 Isend/Irecv and Waitall, in both directions"""
    return each_size(job, options, _both_ways)


def bw_persistent(job: MpiJob, options: Options) -> Results:
    """Windows of 64 persistent requests, by Startall and Waitall, in one direction"""
    return each_size(job, options, _persistent)


def _inbox(size: int, slots: int) -> Bytes:
    """MPI forbids pending receives to share a buffer, so each has a row of its own."""
    return np.empty((slots, size), np.uint8)


def _move_windows(job: MpiJob, sends: bool, buffers: Sequence[Bytes], peer: int, iterations: int) -> None:
    comm, waitall = job.comm, job.mpi.Request.Waitall
    start, pass_receipt = (comm.Isend, comm.Recv) if sends else (comm.Irecv, comm.Send)
    receipt = np.zeros(1, np.uint8)
    for _ in repeat(None, iterations):
        waitall([start(message, peer) for message in buffers])
        pass_receipt(receipt, peer)


def _one_way(job: MpiJob, options: Options, size: int, pairs: int, largest: Largest) -> Result:
    sender, receives = job.rank % pairs, job.rank // pairs == 1
    messages = window_of(size, sender, options.window)
    inbox = _inbox(size, len(messages) if receives else 0)
    loop: Callable[[int], None] = stand_by
    if job.rank == sender:
        loop = partial(_move_windows, job, True, messages, sender + pairs)
    elif receives:
        loop = partial(_move_windows, job, False, list(inbox), sender)
    timing = measure(loop, largest, options, partial(inbox.fill, 0))
    if receives:
        expect_window(inbox, messages)
    return timing.rate(size, pairs * len(messages))


def _swap_windows(job: MpiJob, outgoing: Sequence[Bytes], incoming: Sequence[Bytes], iterations: int) -> None:
    isend, irecv, waitall = job.comm.Isend, job.comm.Irecv, job.mpi.Request.Waitall
    peer = 1 - job.rank
    for _ in repeat(None, iterations):
        receives = [irecv(message, peer) for message in incoming]
        waitall([isend(message, peer) for message in outgoing])
        waitall(receives)


def _both_ways(job: MpiJob, options: Options, size: int) -> Result:
    messages = window_of(size, job.rank, options.window)
    inbox = _inbox(size, len(messages))
    loop = partial(_swap_windows, job, messages, list(inbox))
    timing = measure(loop, job.largest_of_pair, options, partial(inbox.fill, 0))
    expect_window(inbox, window_of(size, 1 - job.rank, options.window))
    return timing.rate(size, 2 * len(messages))


def _restart_windows(job: MpiJob, requests: Sequence[MPI.Prequest], iterations: int) -> None:
    start, wait = job.mpi.Prequest.Startall, job.mpi.Request.Waitall
    pass_receipt = job.comm.Recv if job.rank == 0 else job.comm.Send
    receipt, peer = np.zeros(1, np.uint8), 1 - job.rank
    for _ in repeat(None, iterations):
        start(requests)
        wait(requests)
        pass_receipt(receipt, peer)


def _persistent(job: MpiJob, options: Options, size: int) -> Result:
    messages = window_of(size, 0, options.window)
    inbox = _inbox(size, len(messages) if job.rank == 1 else 0)
    if job.rank == 0:
        requests = [job.comm.Send_init(message, 1) for message in messages]
    else:
        requests = [job.comm.Recv_init(row, 0) for row in inbox]
    loop = partial(_restart_windows, job, requests)
    timing = measure(loop, job.largest_of_pair, options, partial(inbox.fill, 0))
    for request in requests:
        request.Free()
    if job.rank == 1:
        # MPI lets Startall start its requests in any order, so the messages may lie in any rows.
        arrived, wanted = (b"".join(sorted(map(bytes, rows))) for rows in (list(inbox), messages))
        expect("the sorted messages of the window", bytearray(arrived), bytearray(wanted))
    return timing.rate(size, len(messages))
