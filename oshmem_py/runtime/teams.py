"""The teams that this PE belongs to: making them, and releasing what they hold.

A team has a native communicator, and may have a collective segment. Those of the predefined teams lie in
the heap's private area; any other is mapped for as long as its team lasts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ompi_py.coll.coll import RANK_AREA_SIZE, Collectives
from ompi_py.coll.shm_setup import give_segment
from ompi_py.runtime.startup import Runtime, new_context

from .world import TeamInfo

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from ..memheap.heap import Heap
    from ..scoll.selection import Module


class Membership(TeamInfo):
    """One team, as this PE knows it."""

    def __init__(self, pes: Sequence[int], comm: Intracomm, module: Module) -> None:
        super().__init__(module.collectives.rank, pes, module.collectives)
        self.world_pes = pes
        self.comm = comm
        """Lent to the program, and so used for nothing else."""
        self.communicators = [comm] if module.comm is None else [comm, module.comm]
        self.num_contexts = 0


class Teams:
    """Creating this is collective over `world`, a private duplicate."""

    def __init__(self, runtime: Runtime, world: Intracomm, heap: Heap) -> None:
        from ..scoll.selection import check_for_world

        self.runtime = runtime
        self._world = world
        self._live: dict[Membership, None] = {}  # In order, so that all PEs free the communicators alike.

        def predefined(pes: Sequence[int], comm: Intracomm, index: int) -> Membership:
            areas = [area + index * RANK_AREA_SIZE for area in heap.private_areas()]
            return self._open(
                pes, context + index, comm.Dup(), lambda team: team.attach_segment(areas, heap.first_region)
            )

        context = new_context(world)
        check_for_world(runtime)
        self.everyone = predefined(range(world.size), world, 0)
        self.neighbours = predefined(runtime.node.members, runtime.node.comm, 1)

    def _open(
        self, pes: Sequence[int], context: int, comm: Intracomm, give_segment: Callable[[Collectives], None]
    ) -> Membership:
        from ..scoll.selection import select

        try:
            team = Membership(pes, comm, select(self.runtime, pes, context, comm, give_segment))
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
        backings = self.runtime.settings.components("segment")
        return self._open(pes, context, comm, lambda team: give_segment(team, backings))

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
