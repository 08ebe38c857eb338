"""Placing blocks in one segment. It is deterministic, so PEs that ask alike get the same offsets."""

from __future__ import annotations

import bisect

GRAIN = 64
"""Blocks start on a cache line and share none, so that PEs hammering one do not slow its neighbours."""


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def footprint(size: int) -> int:
    return round_up(max(size, 1), GRAIN)


class Allocator:
    """First fit over the free gaps, which are kept in order and merged."""

    def __init__(self, start: int, end: int) -> None:
        self._gaps = [(start, end)]

    def allocate(self, size: int, alignment: int) -> int | None:
        """The offset of a new block, or None if no gap holds it."""
        for index, (gap_start, gap_end) in enumerate(self._gaps):
            start = round_up(gap_start, max(alignment, GRAIN))
            end = start + footprint(size)
            if end <= gap_end:
                rests = ((gap_start, start), (end, gap_end))
                self._gaps[index : index + 1] = [rest for rest in rests if rest[0] < rest[1]]
                return start
        return None

    def fits(self, size: int, limit: int) -> bool:
        """Whether some gap has room for a block below `limit`."""
        return any(min(end, limit) - start >= size for start, end in self._gaps)

    def free(self, start: int, size: int) -> None:
        end = start + footprint(size)
        first = last = bisect.bisect(self._gaps, (start, end))
        if first > 0 and self._gaps[first - 1][1] == start:
            first -= 1
            start = self._gaps[first][0]
        if last < len(self._gaps) and self._gaps[last][0] == end:
            end = self._gaps[last][1]
            last += 1
        self._gaps[first:last] = [(start, end)]
