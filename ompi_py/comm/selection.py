"""Choosing a communicator's collective module, and the sizes from which the MPI library's are faster.

The choice depends only on the members and on parameters that all ranks share. Under pml csum it is always
p2p, since only messages are checked.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple

from mpi4py import MPI

from ..coll.boards import with_board
from ..coll.coll import Collectives
from ..coll.group import Group
from ..mca.selection import choose
from ..runtime.nodes import split
from ..runtime.startup import Runtime
from .communicator import COLLECTIVE_CONTEXT

NEVER, ALWAYS = -1, sys.maxsize
KIB = 1 << 10


class Limits(NamedTuple):
    """The most bytes in one rank's part for which a call is ours. In the order of coll's Operation."""

    barrier: int = ALWAYS
    broadcast: int = ALWAYS
    reduce: int = ALWAYS
    allreduce: int = ALWAYS
    gather: int = ALWAYS
    scatter: int = ALWAYS
    allgather: int = ALWAYS
    alltoall: int = ALWAYS


class Choice(NamedTuple):
    collectives: Collectives | None
    limits: Limits
    could_use_board: bool


# When every rank both gives and takes, no core is free to overlap our two copies, and a single copy wins.
INSIDE_A_NODE = Limits(allgather=128 * KIB, alltoall=128 * KIB)
# Our trees send whole buffers and our exchanges send block by block. Beyond these sizes, and for an exchange
# among many nodes, the libraries have algorithms that move less or merge messages.
OVER_NODES = Limits(
    broadcast=16 * KIB,
    reduce=4 * KIB,
    allreduce=4 * KIB,
    gather=NEVER,
    scatter=NEVER,
    allgather=KIB,
    alltoall=NEVER,
)
NATIVE = Choice(None, Limits(*[NEVER] * len(Limits._fields)), could_use_board=False)


class Selector:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._is_checked = runtime.is_checked

    def select(
        self,
        rank: int,
        members: Sequence[int],
        context: int,
        makes_board: bool,
        native: MPI.Intracomm | None = None,
    ) -> Choice:
        """Local, unless it `makes_board`. The members then confer through `native`, or else by messages."""
        settings = self._runtime.settings
        group = Group(self._runtime.pml, rank, members, self._runtime.node_of, context + COLLECTIVE_CONTEXT)
        if self._is_checked:
            return Choice(group.by_messages(), Limits(), could_use_board=False)
        accepts = {"shm": group.can_share_memory, "p2p": True, "native": True}
        component = choose(settings, "coll", accepts, "for ranks that share no memory")
        if component == "native":
            return NATIVE
        limits = Limits()
        if "native" in settings.components("coll") and len(members) > 1:
            limits = INSIDE_A_NODE if len(group.nodes) == 1 else OVER_NODES
        could_use_board = component == "shm" and len(members) > 1
        if not (could_use_board and makes_board):
            return Choice(group.by_messages(), limits, could_use_board)
        neighbours = native if native is None or len(group.nodes) == 1 else split(native, group.neighbours[0])
        collectives = with_board(group, settings.components("segment"), neighbours)
        if neighbours is not None and neighbours is not native:
            neighbours.Free()
        return Choice(collectives, limits, could_use_board=False)
