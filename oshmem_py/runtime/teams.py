"""The teams that this PE belongs to: making them, and releasing what they hold.

A team has a native communicator, and on each node a collective segment. Those of the predefined teams lie in
the heap's private area; any other is mapped for as long as its team lasts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ompi_py.coll.coll import Collectives
from ompi_py.coll.group import Group
from ompi_py.coll.shm import RANK_AREA_SIZE
from ompi_py.coll.shm_setup import with_segment
from ompi_py.runtime.startup import Runtime, new_context

from .world import TeamInfo

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from ..memheap.heap import Heap
    from ..scoll.selection import Modules


class Membership(TeamInfo):
    """One team, as this PE knows it."""

    def __init__(self, group: Group, comm: Intracomm, modules: Modules) -> None:
        super().__init__(group.rank, group.world_ranks, modules.collectives, modules.scans)
        self.world_pes = group.world_ranks
        self.comm = comm
        """Lent to the program, and so used for nothing else."""
        self.communicators = [comm] if modules.comm is None else [comm, modules.comm]
        self.num_contexts = 0


class Teams:
    """Creating this is collective over `world`, a private duplicate."""

    def __init__(self, runtime: Runtime, world: Intracomm, heap: Heap) -> None:
        from ..scoll.selection import check_for_world

        self.runtime = runtime
        self._world = world
        self._live: dict[Membership, None] = {}  # In order, so that all PEs free the communicators alike.

        def predefined(group: Group, comm: Intracomm, index: int) -> Membership:
            rank_areas = [area + index * RANK_AREA_SIZE for area in heap.private_areas()]
            return self._open(
                group, comm.Dup(), lambda: group.by_shared_memory(rank_areas, heap.first_region)
            )

        context = new_context(world)
        everyone = self._group(range(world.size), context)
        check_for_world(runtime, everyone)
        self.everyone = predefined(everyone, world, 0)
        self.neighbours = predefined(self._group(runtime.node.members, context + 1), runtime.node.comm, 1)

    def _group(self, pes: Sequence[int], context: int) -> Group:
        return Group(self.runtime.pml, pes.index(self._world.rank), pes, self.runtime.node_of, context)

    def _open(self, group: Group, comm: Intracomm, by_shared_memory: Callable[[], Collectives]) -> Membership:
        from ..scoll.selection import select

        try:
            team = Membership(group, comm, select(self.runtime, group, comm, by_shared_memory))
        except BaseException:
            comm.Free()
            raise
        self._live[team] = None
        return team

    def create(self, pes: Sequence[int], context: int) -> Membership:
        """Collective over `pes`, which have just met. No other team that shares a member has the context."""
        from mpi4py import MPI

        everyone = self._world.Get_group()
        members = everyone.Incl(pes)
        try:
            # The tag keeps apart the teams that several threads create at once.
            comm = self._world.Create_group(members, context % (MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767))
        finally:
            members.Free()
            everyone.Free()
        group = self._group(pes, context)
        return self._open(
            group, comm, lambda: with_segment(group, self.runtime.settings.components("segment"))
        )

    def destroy(self, team: Membership, mpi_is_running: bool = True) -> None:
        """This waits for nobody: each member has a mapping of its own of the collective segment."""
        team.close()
        self._live.pop(team, None)
        while team.communicators and mpi_is_running:
            comm = team.communicators.pop()
            if comm:  # The program may have freed the one that it was lent.
                comm.Free()

    def close(self, mpi_is_running: bool) -> None:
        for team in list(self._live):
            self.destroy(team, mpi_is_running)
