"""Communicators made from groups alone, on Open MPI.

With no parent to meet on, a peer's first message may come before the communicator exists here. Open MPI puts
it aside without a lock, and loses it if the helper thread receives it just as the communicator is being made.
So for the length of these calls the helper only acts on what their own polling brings in. They do not poll
while they wait for a member, which may need our helper in order to get there. So the members meet first.
"""

import zlib
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..runtime.helper import call_without_helper
from .communicator import world_ranks_in
from .intercommunicators import adopt

_TAGS = 32768  # The fewest that an MPI may have.

_world = MPI.Intracomm()


def meet_on(world: MPI.Intracomm) -> None:
    global _world
    _world = world


def _world_ranks(group: object) -> list[int]:
    """An argument that is not valid has none, and is left for mpi4py to refuse."""
    return world_ranks_in(group) if isinstance(group, MPI.Group) and group and not MPI.Is_finalized() else []


def _meet(ranks: list[int], stringtag: object) -> None:
    """A barrier of those among the ranks that belong to our world."""
    members = sorted(set(ranks) - {MPI.UNDEFINED})
    tag = zlib.crc32(str(stringtag).encode(errors="replace")) % _TAGS
    if not members or _world.rank not in members:
        return
    first, *others = members
    if _world.rank != first:
        _world.Sendrecv(b"", first, tag, bytearray(), first, tag)
        return
    for rank in others:
        _world.Recv(bytearray(), rank, tag)
    for rank in others:
        _world.Send(b"", rank, tag)


def Create_from_group(
    native: Callable[..., Any],
    cls: type,
    group: Any,
    stringtag: Any = "org.mpi4py",
    *args: Any,
    **kwargs: Any,
) -> Any:
    _meet(_world_ranks(group), stringtag)
    return call_without_helper(native, cls, group, stringtag, *args, **kwargs)


def Create_from_groups(
    native: Callable[..., Any],
    cls: type,
    local_group: Any,
    local_leader: Any,
    remote_group: Any,
    remote_leader: Any,
    stringtag: Any = "org.mpi4py",
    *args: Any,
    **kwargs: Any,
) -> Any:
    local = _world_ranks(local_group)
    _meet(local, stringtag)
    if local and local_group.rank == local_leader:  # Only the leaders need know of each other.
        remote = dict(enumerate(_world_ranks(remote_group)))
        _meet([_world.rank, remote.get(remote_leader, MPI.UNDEFINED)], stringtag)
    _meet(local, stringtag)
    groups = local_group, local_leader, remote_group, remote_leader
    made = call_without_helper(native, cls, *groups, stringtag, *args, **kwargs)
    return adopt("Create_from_groups", made, True)
