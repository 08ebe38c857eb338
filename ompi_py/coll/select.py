"""Choosing who serves a communicator's collectives.

The choice depends only on the members and on parameters that all ranks share. Under pml csum it is always
p2p, since only messages are checked.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..mca.selection import choose
from ..mca.settings import Settings
from ..pml.create import Pml
from .coll import Collectives
from .shm_setup import give_segment

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

NEVER = sys.maxsize
# Between nodes MPI knows the network, and may have its hardware's help. But the ranks have to meet first, so
# that a mismatch or a lost rank shows, and only beside a call this long does that cost next to nothing.
SHORTEST_NATIVE = 1 << 20


class Choice(NamedTuple):
    collectives: Collectives | None
    """None: all are native."""
    shortest_native: int
    """The bytes of one rank's part from which MPI moves the data of a blocking call."""
    wants_segment: bool


class Selector:
    def __init__(
        self, pml: Pml, settings: Settings, node_of: Sequence[int], is_thread_multiple: bool
    ) -> None:
        self._pml, self._settings, self._node_of = pml, settings, node_of
        self.leaves_operators_to_mpi = not is_thread_multiple and pml.hosts is None
        """Those of nonblocking calls, which no thread of ours could apply while the program is inside MPI."""

    def select(self, rank: int, members: Sequence[int], context: int) -> Choice:
        settings = self._settings
        collectives = Collectives(self._pml, rank, members, self._node_of, context)
        if self._pml.hosts is not None:
            return Choice(collectives, NEVER, wants_segment=False)
        accepts = {"shm": collectives.shares_memory, "p2p": True, "native": True}
        component = choose(settings, "coll", accepts, "for ranks that share no memory")
        if component == "native":
            return Choice(None, 0, wants_segment=False)
        uses_native = collectives.node_count > 1 and "native" in settings.components("coll")
        wants_segment = component == "shm" and collectives.suits_segment
        return Choice(collectives, SHORTEST_NATIVE if uses_native else NEVER, wants_segment)

    def give_segment(self, collectives: Collectives, native: Intracomm | None = None) -> None:
        """Collective. The members confer through `native`, or else by messages."""
        give_segment(collectives, self._settings.components("segment"), native)
