"""A set of offsets, kept as ranges."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

Range = tuple[int, int]
"""From a start up to an end, which is left out."""


class Ranges:
    """Its ranges are in order, and never touch."""

    def __init__(self) -> None:
        self._edges: list[int] = []  # Starts and ends, in turn.

    def __iter__(self) -> Iterator[Range]:
        edges = iter(self._edges)
        return zip(edges, edges, strict=True)

    def add(self, start: int, end: int) -> None:
        self._paint(start, end, is_inside=True)

    def remove(self, start: int, end: int) -> None:
        self._paint(start, end, is_inside=False)

    def around(self, offset: int) -> Range | None:
        """The range that holds an offset."""
        index = bisect.bisect_right(self._edges, offset)
        return (self._edges[index - 1], self._edges[index]) if index % 2 else None

    def present(self, start: int, end: int) -> list[Range]:
        """The parts of a range that are in the set."""
        return self._parts(start, end, is_inside=True)

    def absent(self, start: int, end: int) -> list[Range]:
        return self._parts(start, end, is_inside=False)

    def _paint(self, start: int, end: int, is_inside: bool) -> None:
        if start < end:
            first, last = bisect.bisect_left(self._edges, start), bisect.bisect_right(self._edges, end)
            # An odd index lies inside a range. An edge is needed where the new state meets the other one.
            self._edges[first:last] = [
                edge for edge, index in ((start, first), (end, last)) if index % 2 != is_inside
            ]

    def _parts(self, start: int, end: int, is_inside: bool) -> list[Range]:
        if start >= end:
            return []
        first, last = bisect.bisect_right(self._edges, start), bisect.bisect_left(self._edges, end)
        edges = [start, *self._edges[first:last], end][first % 2 != is_inside :]
        return list(zip(edges[::2], edges[1::2], strict=False))


def total(ranges: list[Range]) -> int:
    return sum(end - start for start, end in ranges)
