"""Giving a group a collective segment. It is unmapped with the last reference to the group's collectives.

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
from .coll import RANK_AREA_SIZE, Collectives

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

MOST_SEGMENTS = 256
"""That a rank has an area in at one time, which bounds their memory."""
_LENGTH_SIZE = 4


class _Mapped:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment


_mapped: weakref.WeakSet[_Mapped] = weakref.WeakSet()


class _Members:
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


def give_segment(
    collectives: Collectives, segment_components: Sequence[str], comm: Intracomm | None = None
) -> None:
    """Collective over a group that suits one. Its members go on with messages unless all have room for it.

    Given a native `comm` of them, they agree through that, and wire no connection.
    """
    if comm is None:
        comm = cast("Intracomm", _Members(collectives))
    size = comm.size * RANK_AREA_SIZE
    segment = share(comm, size, segment_components).segment
    has_room = len(_mapped) < MOST_SEGMENTS
    try:
        if segment is not None and has_room:
            segment.reserve(comm.rank * RANK_AREA_SIZE, RANK_AREA_SIZE)
    except OSError:
        has_room = False
    if all(comm.allgather(segment is not None and has_room)) and segment is not None:
        shared = _Mapped(segment)
        _mapped.add(shared)
        collectives.attach_segment(range(segment.address, segment.address + size, RANK_AREA_SIZE), shared)
