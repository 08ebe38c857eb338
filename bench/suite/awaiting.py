"""Requests under asyncio."""

import asyncio
from itertools import repeat
from typing import Any

import numpy as np

from .impls import MpiJob
from .payload import expect, pattern
from .timing import Options, Results, measure


def latency_await(job: MpiJob, options: Options) -> Results:
    """A ping-pong in which every Isend and Irecv is awaited, timed one way"""
    if job.rank >= 2:
        return
    comm: Any = job.comm
    peer, event_loop = 1 - job.rank, asyncio.new_event_loop()
    for size in options.sizes:
        original, echo = pattern(size), np.zeros(size, np.uint8)

        async def play(iterations: int, original: Any = original, echo: Any = echo) -> None:
            for _ in repeat(None, iterations):
                if peer:
                    await comm.Isend(original, peer)
                await comm.Irecv(echo, peer)
                if not peer:
                    await comm.Isend(echo, peer)

        timing = measure(
            lambda count: event_loop.run_until_complete(play(count)), job.largest_of_pair, options
        )
        expect("the echo", echo, original)
        yield timing.result(size, operations=2)
    event_loop.close()
