"""Moving communicators to our engine."""

from __future__ import annotations

import functools

from mpi4py import MPI

from ..coll.boards import with_board
from ..coll.coll import Collectives
from ..coll.group import Group
from ..mca.selection import choose
from ..runtime.startup import Runtime, new_context
from .communicator import is_accelerated, register, unregister
from .routing import route


def _select_collectives(runtime: Runtime, group: Group) -> Collectives | None:
    accepts = {"shm": group.can_share_memory, "p2p": True, "native": True}
    component = choose(runtime.settings, "coll", accepts, "for ranks that share no memory")
    if component == "shm":
        return with_board(group, runtime.settings.components("segment"))
    return group.by_messages() if component == "p2p" else None


@functools.cache
def _unregistering_key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, _key, _value: unregister(comm))


def _world_ranks(comm: MPI.Intracomm) -> list[int]:
    members, world = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    try:
        return members.Translate_ranks(None, world)
    finally:
        members.Free()
        world.Free()


def accelerate(runtime: Runtime, comm: MPI.Intracomm) -> None:
    """Collective over `comm`."""
    route(runtime.pml)
    if is_accelerated(comm):
        return
    world_ranks = _world_ranks(comm)
    if MPI.UNDEFINED in world_ranks:
        raise ValueError(
            "accelerate(): the communicator reaches outside COMM_WORLD, so it has to stay native"
        )
    context = new_context(comm)
    group = Group(runtime.pml, comm.rank, world_ranks, runtime.node_of, context + 1)
    register(comm, runtime.pml, world_ranks, context, _select_collectives(runtime, group))
    if comm not in (MPI.COMM_WORLD, MPI.COMM_SELF):
        comm.Set_attr(_unregistering_key(), True)
