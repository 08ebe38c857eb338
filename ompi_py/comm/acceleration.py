"""Moving communicators to our engine."""

from __future__ import annotations

import functools

from mpi4py import MPI

from ..channel.sharing import share
from ..coll.coll import Collectives
from ..coll.group import Group
from ..coll.shm import DESK_SIZE
from ..mca.selection import choose
from ..runtime.nodes import split
from ..runtime.startup import Runtime, new_context
from .communicator import is_accelerated, register, unregister
from .routing import route


def _shared_collectives(runtime: Runtime, comm: MPI.Intracomm, group: Group) -> Collectives | None:
    """Collective. None on every rank if any node has no memory for its board."""
    local = comm if len(group.nodes) == 1 else split(comm, group.neighbours[0])
    board = share(local, local.size * DESK_SIZE, runtime.settings.components("segment")).segment
    try:
        if board is not None:
            board.reserve(local.rank * DESK_SIZE, DESK_SIZE)
    except OSError:
        board = None
    if local is not comm:
        local.Free()
    if not all(comm.allgather(board is not None)) or board is None:
        return None
    return group.by_shared_memory(
        [board.address + i * DESK_SIZE for i in range(len(group.neighbours))], board
    )


def _select_collectives(runtime: Runtime, comm: MPI.Intracomm, group: Group) -> Collectives | None:
    shared = None
    if group.can_share_memory and "shm" in runtime.settings.components("coll"):
        shared = _shared_collectives(runtime, comm, group) if comm.size > 1 else group.by_messages()
    accepts = {"shm": shared is not None, "p2p": True, "native": True}
    component = choose(runtime.settings, "coll", accepts, "for ranks that share no memory")
    return group.by_messages() if component == "p2p" else shared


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
    register(comm, runtime.pml, world_ranks, context, _select_collectives(runtime, comm, group))
    if comm not in (MPI.COMM_WORLD, MPI.COMM_SELF):
        comm.Set_attr(_unregistering_key(), True)
