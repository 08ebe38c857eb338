"""Giving a group a collective segment on each node. It is unmapped with the last reference to its module.

The members can agree by our own messages, so they keep serving their peers, and need no native communicator.
"""

from __future__ import annotations

import marshal
import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from ..channel.segment import Segment
from ..channel.sharing import share
from .coll import Collectives
from .group import Group
from .shm import RANK_AREA_SIZE

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

MOST_SEGMENTS = 256
"""That a rank has an area in at one time, which bounds their memory."""
_LENGTH_SIZE = 4


class _Mapped:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment


_mapped: weakref.WeakSet[_Mapped] = weakref.WeakSet()


class _Neighbours:
    """As much of a communicator as `share` uses."""

    def __init__(self, collectives: Collectives) -> None:
        self._collectives = collectives
        self.rank = collectives.rank
        self.size = collectives.size

    def _allgather_bytes(self, own: bytes) -> list[bytearray]:
        whole = self._collectives.concatenate(own)
        return [whole[start : start + len(own)] for start in range(0, len(whole), len(own))]

    def allgather(self, value: Any) -> list[Any]:
        own = marshal.dumps(value)
        lengths = self._allgather_bytes(len(own).to_bytes(_LENGTH_SIZE, sys.byteorder))
        longest = max(int.from_bytes(length, sys.byteorder) for length in lengths)
        return [marshal.loads(part) for part in self._allgather_bytes(own.ljust(longest))]

    def bcast(self, value: Any) -> Any:
        return self.allgather(value)[0]


def with_segment(
    group: Group, segment_components: Sequence[str], neighbours: Intracomm | None = None
) -> Collectives:
    """Collective over the members on this node. They use messages unless all have room for it.

    Given a native communicator of these `neighbours`, they agree through that, and wire no connection.
    """
    if len(group.neighbours) == 1:
        return group.by_messages()
    if neighbours is None:
        neighbours = cast("Intracomm", _Neighbours(group.among_neighbours()))
    size = neighbours.size * RANK_AREA_SIZE
    segment = share(neighbours, size, segment_components).segment
    has_room = len(_mapped) < MOST_SEGMENTS
    try:
        if segment is not None and has_room:
            segment.reserve(neighbours.rank * RANK_AREA_SIZE, RANK_AREA_SIZE)
    except OSError:
        has_room = False
    if not all(neighbours.allgather(segment is not None and has_room)) or segment is None:
        return group.by_messages()
    shared = _Mapped(segment)
    _mapped.add(shared)
    return group.by_shared_memory(range(segment.address, segment.address + size, RANK_AREA_SIZE), shared)
