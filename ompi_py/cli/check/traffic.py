"""Patterned traffic over one link. Both ranks run the same exchanges, so both ways are busy at once."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import numpy
from mpi4py import MPI
from numpy.typing import NDArray

Bytes = NDArray[numpy.uint8]

KIB, MIB = 1 << 10, 1 << 20
SHORT, LONG = 8, MIB
"""The sizes at which latency and bandwidth are timed."""
SIZES = (
    0,
    *(size + step for size in (2**power for power in range(1, 18)) for step in (-1, 0, 1)),
    3 * MIB + 5,
)
"""Either side of each size at which a protocol may change."""
_SHORT_BATCHES, _SHORT_PER_BATCH = 10, 20
_LONG_BATCHES, _LONG_PER_BATCH = 3, 3
_ROOM = 4 * MIB
_STARTS = 65_521  # Places in the pattern at which a message may begin.


@dataclass
class Tally:
    """What one end of a link has seen. Times are the best of several batches, as noise only adds to them."""

    exchanges: int = 0
    bytes_received: int = 0
    wrong_messages: int = 0
    short_seconds: float = math.inf
    bytes_per_second: float = 0


def _pattern() -> Bytes:
    """Noise, in which a misplaced piece shows, with stretches of the bytes that stress a wire or a memory."""
    size = _ROOM + 8 * _STARTS
    pattern = numpy.random.PCG64(1).random_raw(size // 8).view(numpy.uint8)
    for number, stretch in enumerate(([0x00], [0xFF], [0x55, 0xAA], [1 << bit for bit in range(8)])):
        start = MIB + number * 4 * KIB
        pattern[start : start + 2 * KIB] = numpy.resize(stretch, 2 * KIB)
    return pattern


class Traffic:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._pattern = _pattern()
        self._room = numpy.empty(_ROOM + 64, numpy.uint8)

    def _messages(self, sender: int, receiver: int, number: int, size: int, count: int) -> Bytes:
        start = (7919 * sender + 104_729 * receiver + 4099 * number) % _STARTS
        return self._pattern[start : start + count * size].reshape(count, size)

    def _batch(self, peer: int, tally: Tally, size: int, count: int = 1) -> float:
        """The seconds per exchange. What arrived is compared afterwards."""
        rank, exchange = self._comm.rank, self._comm.Sendrecv
        given = self._messages(rank, peer, tally.exchanges, size, count)
        due = self._messages(peer, rank, tally.exchanges, size, count)
        landed = self._room[tally.exchanges % 64 :][: count * size].reshape(count, size)
        numpy.invert(due, out=landed)  # So that a byte that never arrives is wrong too.
        pairs = list(zip(given, landed, strict=True))
        started = time.perf_counter()
        for outgoing, incoming in pairs:
            exchange(outgoing, peer, 0, incoming, peer, 0)
        seconds = time.perf_counter() - started
        tally.exchanges += count
        tally.bytes_received += count * size
        tally.wrong_messages += int((landed != due).any(axis=1).sum())
        return seconds / count

    def run(self, peer: int, tally: Tally) -> None:
        for size in SIZES:
            self._batch(peer, tally, size)
        for _ in range(_SHORT_BATCHES):
            tally.short_seconds = min(tally.short_seconds, self._batch(peer, tally, SHORT, _SHORT_PER_BATCH))
        for _ in range(_LONG_BATCHES):
            rate = LONG / self._batch(peer, tally, LONG, _LONG_PER_BATCH)
            tally.bytes_per_second = max(tally.bytes_per_second, rate)
