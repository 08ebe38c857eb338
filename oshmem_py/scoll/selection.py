"""Choosing who serves a team's collectives. `shm` and `basic` are those of `ompi_py.coll`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mpi4py import MPI

from ompi_py.coll.coll import RANK_AREA_SIZE, Collectives
from ompi_py.mca.selection import choose
from ompi_py.runtime.startup import Runtime

from .mpi import NativeCollectives

SYNC_AREA_SIZE = 2 * RANK_AREA_SIZE
"""What scoll needs of each PE's private area: a rank area for each predefined team."""


class Module(NamedTuple):
    collectives: Collectives
    comm: MPI.Intracomm | None = None
    """Its own communicator, to be freed with the team."""


def check_for_world(runtime: Runtime) -> None:
    """Raise if the settings ask for shared memory alone, and no two PEs have any."""
    accepts = _accepts(runtime, range(runtime.world.size))
    choose(runtime.settings, "scoll", accepts, "for PEs that share no memory")


def _accepts(runtime: Runtime, pes: Sequence[int]) -> dict[str, bool]:
    shares_memory = len({runtime.node_of[pe] for pe in pes}) < max(len(pes), 2)
    return {"shm": shares_memory, "basic": True, "mpi": not runtime.is_checked}


def select(
    runtime: Runtime,
    pes: Sequence[int],
    context: int,
    comm: MPI.Intracomm,
    give_segment: Callable[[Collectives], None],
) -> Module:
    """Collective over the PEs, whose native communicator is `comm`."""
    accepts = _accepts(runtime, pes)
    component = next((name for name in runtime.settings.components("scoll") if accepts[name]), "basic")
    if component == "mpi" and len(pes) > 1:
        private = comm.Dup()
        return Module(NativeCollectives(runtime.pml, pes, runtime.node_of, context, private), private)
    collectives = Collectives(runtime.pml, comm.rank, pes, runtime.node_of, context)
    if component == "shm" and collectives.suits_segment:
        give_segment(collectives)
    return Module(collectives)
