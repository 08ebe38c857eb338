"""Choosing a scoll component. `shm` and `basic` are the modules of `ompi_py.coll`."""

from __future__ import annotations

from mpi4py import MPI

from ompi_py.coll.coll import Collectives
from ompi_py.coll.group import Group
from ompi_py.coll.shm import DESK_SIZE
from ompi_py.mca.selection import choose
from ompi_py.runtime.startup import Runtime, new_context

from ..memheap.heap import Heap
from .mpi import NativeCollectives

SYNC_AREA_SIZE = DESK_SIZE
"""What scoll needs of each PE's private area."""


def select_for_world(runtime: Runtime, world: MPI.Intracomm, heap: Heap) -> Collectives:
    """Collective."""
    group = Group(runtime.pml, runtime.rank, range(runtime.size), runtime.node_of, new_context(world))
    accepts = {"shm": group.can_share_memory, "basic": True, "mpi": True}
    component = choose(runtime.settings, "scoll", accepts, "for PEs that share no memory")
    if component == "shm":
        return group.by_shared_memory(heap.private_areas(), heap.first_region)
    return group.by_messages() if component == "basic" else NativeCollectives(runtime.pml, world)
