"""Choosing the modules of a team's collectives. `shm` and `basic` are those of `ompi_py.coll`.

The best component that the settings allow serves a team. Where the team spans nodes, shm leaves alltoall and
the scans to basic, since a node's members have nothing to merge in the one and no order in the other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mpi4py import MPI

from ompi_py.coll.coll import Collectives
from ompi_py.coll.group import Group
from ompi_py.coll.p2p import MessageCollectives
from ompi_py.coll.shm import RANK_AREA_SIZE
from ompi_py.mca.selection import choose
from ompi_py.runtime.startup import Runtime

from .mpi import NativeCollectives

SYNC_AREA_SIZE = 2 * RANK_AREA_SIZE
"""What scoll needs of each PE's private area: a rank area for each predefined team."""


class Modules(NamedTuple):
    collectives: Collectives
    scans: MessageCollectives | None = None
    """None if a scan is to gather its terms through `collectives`."""
    comm: MPI.Intracomm | None = None
    """A module's own communicator, to be freed with the team."""


def check_for_world(runtime: Runtime, group: Group) -> None:
    """Raise if the settings ask for shared memory alone, and no two PEs have any."""
    choose(runtime.settings, "scoll", _accepts(runtime, group), "for PEs that share no memory")


def _accepts(runtime: Runtime, group: Group) -> dict[str, bool]:
    return {"shm": group.can_share_memory, "basic": True, "mpi": not runtime.is_checked}


def select(
    runtime: Runtime, group: Group, comm: MPI.Intracomm, with_segment: Callable[[], Collectives]
) -> Modules:
    """Collective over the group, whose native communicator is `comm`."""
    if len(group.world_ranks) == 1:
        return Modules(Collectives(group.pml))
    accepts = _accepts(runtime, group)
    component = next((name for name in runtime.settings.components("scoll") if accepts[name]), "basic")
    if component == "mpi":
        private = comm.Dup()
        return Modules(NativeCollectives(group.pml, private), comm=private)
    if component == "shm" and len(group.nodes) == 1:
        return Modules(with_segment())
    scans = MessageCollectives(group.pml, group.rank, group.world_ranks, group.context)
    return Modules(with_segment() if component == "shm" else group.by_messages(), scans)
