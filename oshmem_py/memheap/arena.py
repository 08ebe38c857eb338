"""This PE's region of one segment: where blocks go, and which pages have memory behind them.

Placement is first fit and depends on nothing local, so PEs that ask alike get the same offsets. Every page of
a live block is backed, so touching it cannot raise SIGBUS. A page of a gap that is not backed reads as zeros.
"""

from __future__ import annotations

import mmap

from .blocks import Region
from .ranges import Range, Ranges, total

GRAIN = 64
"""Blocks start on a cache line and share none, so that PEs hammering one do not slow its neighbours."""
LARGE = 4 * 2**20
"""So much unused memory in one piece goes back to the system. Less is cheaper kept than faulted in again."""


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def footprint(size: int) -> int:
    return round_up(max(size, 1), GRAIN)


def _pages_under(start: int, end: int) -> Range:
    return start - start % mmap.PAGESIZE, round_up(end, mmap.PAGESIZE)


class Arena:
    """Blocks lie from `start` on. The region's address is a multiple of `alignment` on every PE.

    `has_quota` tells that the memory is a file system's, which may be full when a page is touched again.
    """

    def __init__(self, region: Region, start: int, alignment: int, has_quota: bool) -> None:
        self.region = region
        self._alignment = alignment
        self._has_quota = has_quota
        self._gaps = Ranges()
        self._gaps.add(start, region.size)
        self._backed = Ranges()

    def find_gap(self, size: int, alignment: int) -> int | None:
        """The lowest offset at which a block would fit."""
        return self._gaps.first_fit(footprint(size), alignment) if alignment <= self._alignment else None

    def is_vacant(self, start: int, end: int) -> bool:
        return not self._gaps.absent(start, end)

    def occupy(self, start: int, end: int) -> None:
        self._gaps.remove(start, end)

    def vacate(self, start: int, end: int) -> None:
        """Make a gap of a range that nothing views any more."""
        self._gaps.add(start, end)
        gap = self._gaps.around(start)
        assert gap is not None
        # A large range may be released already, but a stale view may have touched it since.
        if end - start >= LARGE or total(self._backed.present(*gap)) >= LARGE:
            self.release(*gap)

    def shortfall(self, start: int, end: int) -> int:
        """The memory that backing a range would take."""
        return total(self._backed.absent(*_pages_under(start, end)))

    def back(self, start: int, end: int, clear: bool) -> None:
        """Give a range memory, or raise OSError."""
        segment, origin = self.region.segment, self.region.own_start
        for first, last in self._backed.present(start, end) if clear else ():
            segment.clear(origin + first, last - first)
        for first, last in self._backed.absent(*_pages_under(start, end)):
            try:
                segment.reserve(origin + first, last - first)
            except OSError:
                self.region.release(first, last - first)
                raise
            self._backed.add(first, last)

    def retire(self, start: int, end: int) -> None:
        """A range is out of use, but stale views may still touch it."""
        if end - start >= LARGE and not self._has_quota:
            self.release(start, end)

    def release(self, start: int, end: int) -> None:
        """Give the pages that lie wholly inside a range back to the system."""
        first, last = round_up(start, mmap.PAGESIZE), end - end % mmap.PAGESIZE
        if first < last and self.region.release(first, last - first):
            self._backed.remove(first, last)

    def release_gaps(self) -> None:
        for gap in self._gaps:
            self.release(*gap)
