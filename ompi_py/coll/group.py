"""A group of ranks laid over the nodes, and the collective modules that can serve it."""

from __future__ import annotations

from collections.abc import Sequence

from ..pml.create import Pml
from .coll import Collectives
from .hierarchy import Hierarchy
from .p2p import MessageCollectives
from .shm import SharedCollectives


class Group:
    """`world_ranks` are the members in order, `node_of` gives each world rank's node, and `rank` is ours."""

    def __init__(
        self, pml: Pml, rank: int, world_ranks: Sequence[int], node_of: Sequence[int], context: int
    ) -> None:
        self.pml = pml
        self.rank = rank
        self.world_ranks = world_ranks
        self.context = context
        by_node: dict[int, list[int]] = {}
        for member, world_rank in enumerate(world_ranks):
            by_node.setdefault(node_of[world_rank], []).append(member)
        self.nodes = list(by_node.values())
        self.neighbours = by_node[node_of[world_ranks[rank]]]
        """The members on our node, ourselves among them."""

    @property
    def can_share_memory(self) -> bool:
        """False only if the members all lie on different nodes, and so need messages for everything."""
        return len(self.nodes) == 1 or len(self.nodes) < len(self.world_ranks)

    def by_messages(self) -> Collectives:
        return self._over_nodes(self.among_neighbours())

    def among_neighbours(self) -> Collectives:
        """The members on our node as a group of their own, by messages."""
        return self._messages_among(self.neighbours)

    def by_shared_memory(self, areas: Sequence[int], memory: object) -> Collectives:
        """`areas` are the neighbours' areas in the collective segment, which `memory` keeps mapped."""
        if len(self.neighbours) == 1:
            return self.by_messages()
        world_ranks = [self.world_ranks[member] for member in self.neighbours]
        own = self.neighbours.index(self.rank)
        return self._over_nodes(SharedCollectives(self.pml, own, world_ranks, areas, memory))

    def _messages_among(self, members: Sequence[int]) -> Collectives:
        if len(members) == 1 or self.rank not in members:
            return Collectives(self.pml)
        world_ranks = [self.world_ranks[member] for member in members]
        return MessageCollectives(self.pml, members.index(self.rank), world_ranks, self.context)

    def _over_nodes(self, local: Collectives) -> Collectives:
        if len(self.nodes) == 1:
            return local
        leaders = self._messages_among([members[0] for members in self.nodes])
        if len(self.nodes) == len(self.world_ranks):
            return leaders
        return Hierarchy(self.pml, self.rank, self.world_ranks, self.context, self.nodes, local, leaders)
