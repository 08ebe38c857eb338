"""A set of offsets, kept as ranges."""

from __future__ import annotations

import bisect
from array import array
from collections.abc import Iterator

import numpy

Range = tuple[int, int]
"""From a start up to an end, which is left out."""
_EDGES_AT_ONCE = 4096
"""Even. A search in one piece would spend most of its time faulting in its own arrays."""


class Ranges:
    """Its ranges are in order, and never touch."""

    def __init__(self) -> None:
        self._edges = array("q")  # Starts and ends, in turn.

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

    def first_fit(self, length: int, alignment: int) -> int | None:
        """The lowest multiple of `alignment`, a power of two, from which `length` offsets are in the set."""
        for first in range(0, len(self._edges), _EDGES_AT_ONCE):
            edges = numpy.frombuffer(self._edges[first : first + _EDGES_AT_ONCE], numpy.int64)
            starts = (edges[::2] + (alignment - 1)) & -alignment
            (fitting,) = (edges[1::2] - starts >= length).nonzero()
            if len(fitting):
                return int(starts[fitting[0]])
        return None

    def present(self, start: int, end: int) -> list[Range]:
        """The parts of a range that are in the set."""
        return self._parts(start, end, is_inside=True)

    def absent(self, start: int, end: int) -> list[Range]:
        return self._parts(start, end, is_inside=False)

    def _paint(self, start: int, end: int, is_inside: bool) -> None:
        if start < end:
            first, last = bisect.bisect_left(self._edges, start), bisect.bisect_right(self._edges, end)
            # An odd index lies inside a range. An edge is needed where the new state meets the other one.
            needed = [edge for edge, index in ((start, first), (end, last)) if index % 2 != is_inside]
            self._edges[first:last] = array("q", needed)

    def _parts(self, start: int, end: int, is_inside: bool) -> list[Range]:
        if start >= end:
            return []
        first, last = bisect.bisect_right(self._edges, start), bisect.bisect_left(self._edges, end)
        edges = [start, *self._edges[first:last], end][first % 2 != is_inside :]
        return list(zip(edges[::2], edges[1::2], strict=False))


def total(ranges: list[Range]) -> int:
    return sum(end - start for start, end in ranges)
