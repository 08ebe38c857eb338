"""Communicators made from groups alone, on Open MPI.

With no parent to meet on, a peer's first message may come before the communicator exists here. Open MPI puts
it aside without a lock, and loses it if the helper thread receives it just as the communicator is being made.
So for the length of these calls the helper only acts on what their own polling brings in. They do not poll
while they wait for a member, which may need our helper in order to get there. So the members meet first.
"""

from __future__ import annotations

import zlib
from typing import Any

from mpi4py import MPI

from ..runtime.open_mpi import call_without_helper, is_helper_a_risk
from .children import world_ranks_in
from .patching import original, replace

_TAGS = 32768  # The fewest that an MPI may have.


class _Meeting:
    """Of those of a group that belong to our world."""

    def __init__(self, world: MPI.Intracomm, stringtag: object) -> None:
        self._world = world
        self._tag = zlib.crc32(str(stringtag).encode(errors="replace")) % _TAGS

    def world_ranks(self, group: object) -> list[int]:
        """An argument that is not valid has none, and is left for mpi4py to refuse."""
        if not isinstance(group, MPI.Group) or not group or MPI.Is_finalized():
            return []
        return world_ranks_in(group)

    def hold(self, ranks: list[int]) -> None:
        world, members = self._world, sorted(set(ranks) - {MPI.UNDEFINED})
        if not members or world.rank not in members:
            return
        host, *guests = members
        if world.rank != host:
            world.Sendrecv(b"", host, self._tag, bytearray(), host, self._tag)
            return
        for guest in guests:
            world.Recv(bytearray(), guest, self._tag)
        for guest in guests:
            world.Send(b"", guest, self._tag)


def _guard(world: MPI.Intracomm) -> None:
    def from_group(cls: type, group: Any, stringtag: Any = "org.mpi4py", *args: Any, **kwargs: Any) -> Any:
        meeting = _Meeting(world, stringtag)
        meeting.hold(meeting.world_ranks(group))
        create = original(MPI.Intracomm, "Create_from_group")
        return call_without_helper(create, cls, group, stringtag, *args, **kwargs)

    def from_groups(
        cls: type,
        local_group: Any,
        local_leader: Any,
        remote_group: Any,
        remote_leader: Any,
        stringtag: Any = "org.mpi4py",
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        meeting = _Meeting(world, stringtag)
        local = meeting.world_ranks(local_group)
        meeting.hold(local)
        if local and local_group.rank == local_leader:  # Only the leaders need know of each other.
            remote = dict(enumerate(meeting.world_ranks(remote_group)))
            meeting.hold([world.rank, remote.get(remote_leader, MPI.UNDEFINED)])
        meeting.hold(local)
        create = original(MPI.Intercomm, "Create_from_groups")
        groups = local_group, local_leader, remote_group, remote_leader
        return call_without_helper(create, cls, *groups, stringtag, *args, **kwargs)

    replace(MPI.Intracomm, "Create_from_group", from_group)
    replace(MPI.Intercomm, "Create_from_groups", from_groups)


def guard_group_constructors(world: MPI.Intracomm) -> None:
    """Collective."""
    if world.allreduce(is_helper_a_risk(), MPI.LOR):
        _guard(world.Dup())
