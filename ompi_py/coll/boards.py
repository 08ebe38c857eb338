"""Giving a group a board: a segment per node, which is unmapped with the last reference to its collectives.

The members agree by our own messages, so they keep serving their peers, and need no native communicator.
"""

from __future__ import annotations

import marshal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from ..channel.sharing import share
from .coll import Collectives
from .group import Group
from .shm import DESK_SIZE

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_LENGTH_SIZE = 4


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


def with_board(group: Group, segment_components: Sequence[str], is_willing: bool = True) -> Collectives:
    """Collective over the members on this node. They use messages unless all are willing and have room."""
    if len(group.neighbours) == 1:
        return group.by_messages()
    neighbours = _Neighbours(group.among_neighbours())
    size = neighbours.size * DESK_SIZE
    board = share(cast("Intracomm", neighbours), size, segment_components).segment
    try:
        if board is not None and is_willing:
            board.reserve(neighbours.rank * DESK_SIZE, DESK_SIZE)
    except OSError:
        board = None
    if not all(neighbours.allgather(board is not None and is_willing)) or board is None:
        return group.by_messages()
    return group.by_shared_memory(range(board.address, board.address + size, DESK_SIZE), board)
