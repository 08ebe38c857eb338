"""Choosing a communicator's collective module, and the sizes from which the MPI library's are faster.

The choice depends only on the members and on parameters that all ranks share. Under pml csum it is always
p2p, since only messages are checked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..mca.selection import choose
from ..mca.settings import Settings
from ..pml.create import Pml
from .coll import Collectives, Operation
from .group import Group
from .shm_setup import with_segment

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

COLLECTIVE_CONTEXT = 1
NEVER, KIB = -1, 1 << 10


class Choice(NamedTuple):
    collectives: Collectives | None
    limits: Mapping[Operation, int]
    """The most bytes in one rank's part for which a call is ours, where there is a limit."""
    could_use_segment: bool


# When every rank both gives and takes, no core is free to overlap our two copies, and a single copy wins.
INSIDE_A_NODE = {Operation.ALLGATHER: 128 * KIB, Operation.ALLTOALL: 128 * KIB}
# Our trees send whole buffers and our exchanges send block by block. Beyond these sizes, and for an exchange
# among many nodes, the libraries have algorithms that move less or merge messages.
OVER_NODES = {
    Operation.BROADCAST: 16 * KIB,
    Operation.REDUCE: 4 * KIB,
    Operation.ALLREDUCE: 4 * KIB,
    Operation.ALLGATHER: KIB,
    **dict.fromkeys((Operation.GATHER, Operation.SCATTER, Operation.ALLTOALL), NEVER),
}
NATIVE = Choice(None, dict.fromkeys(Operation.__members__.values(), NEVER), could_use_segment=False)


class Selector:
    def __init__(self, pml: Pml, settings: Settings, node_of: Sequence[int]) -> None:
        self._pml, self._settings, self._node_of = pml, settings, node_of

    def select(
        self,
        rank: int,
        members: Sequence[int],
        context: int,
        makes_segment: bool,
        native: Intracomm | None = None,
    ) -> Choice:
        """Local, unless it `makes_segment`. The members then confer through `native`, or else by messages."""
        settings = self._settings
        group = Group(self._pml, rank, members, self._node_of, context + COLLECTIVE_CONTEXT)
        if self._pml.hosts is not None:
            return Choice(group.by_messages(), {}, could_use_segment=False)
        accepts = {"shm": group.can_share_memory, "p2p": True, "native": True}
        component = choose(settings, "coll", accepts, "for ranks that share no memory")
        if component == "native":
            return NATIVE
        limits = {}
        if "native" in settings.components("coll") and len(members) > 1:
            limits = INSIDE_A_NODE if len(group.nodes) == 1 else OVER_NODES
        could_use_segment = component == "shm" and len(members) > 1
        if not (could_use_segment and makes_segment):
            return Choice(group.by_messages(), limits, could_use_segment)
        neighbours = native
        if native is not None and len(group.nodes) > 1:
            neighbours = type(native)(native.Split(group.neighbours[0], rank))
        collectives = with_segment(group, settings.components("segment"), neighbours)
        if neighbours is not None and neighbours is not native:
            neighbours.Free()
        return Choice(collectives, limits, could_use_segment=False)
