"""The part of teams, contexts, signals and locks that compiled calls read. `api.teams` has the rest.

A handle names a resource, and so do its copies. That of a team is a TeamInfo, or for a predefined team a
name, which stands for a TeamInfo of whichever World is running.
"""

cimport cython

from oshmem_py.memheap.blocks cimport find_block
from oshmem_py.runtime.world cimport refuse

cdef str everyone = "TEAM_WORLD", neighbours = "TEAM_SHARED"
EVERYONE, NEIGHBOURS = everyone, neighbours


cdef class Handle:
    pass


cdef class TeamHandle(Handle):
    def my_pe(self):
        """This PE's number in the team."""
        return info_of_team(running("Team.my_pe"), "Team.my_pe", self).rank

    def n_pes(self):
        """The number of PEs in the team."""
        return info_of_team(running("Team.n_pes"), "Team.n_pes", self).size

    def barrier(self):
        """Complete this PE's operations as `quiet` does, then wait for every member to do the same."""
        meet("Team.barrier", True, self)

    def sync(self):
        """Wait for every member. This does not complete puts and atomics; `quiet` does."""
        meet("Team.sync", False, self)


cdef class ContextHandle(Handle):
    def fence(self):
        """Make the context's earlier puts and atomics to each PE arrive there before later ones."""
        order("Ctx.fence", False, self)

    def quiet(self):
        """Wait until the context's earlier operations are complete and visible to all."""
        order("Ctx.quiet", True, self)


@cython.final
cdef class Context:
    """`team` is the resource of its team. The default context has no `team_info`: it outlives each World."""

    def __cinit__(self, team, TeamInfo team_info):
        self.team = team
        self.team_info = team_info
        self.is_live = True


cdef class Words:
    """A symmetric array of the runtime's own."""

    def __init__(self, array):
        self._array = array
        self.block = find_block(array)


cpdef TeamInfo info_of_team(World world, str call, object team):
    if not isinstance(team, TeamHandle):
        refuse(world, call, TypeError, f"team must be a shmem.Team or None, not {type(team).__name__}")
    resource = (<Handle>team)._resource
    if resource is everyone:
        return world.everyone
    if resource is neighbours:
        return world.neighbours
    if resource is None:
        refuse(world, call, RuntimeError, "the team is invalid: this PE is no member, or has destroyed it")
    if (<TeamInfo?>resource).collectives is None:
        refuse(world, call, RuntimeError, "the team has been destroyed")
    return <TeamInfo>resource


cdef bint is_usable(World world, str call, object ctx) except -1:
    if not isinstance(ctx, ContextHandle):
        refuse(world, call, TypeError, f"ctx must be a shmem.Ctx or None, not {type(ctx).__name__}")
    cdef Context context = (<Handle>ctx)._resource
    return context is not None and is_live(context)


cpdef TeamInfo team_of_context(World world, str call, object ctx):
    if not is_usable(world, call, ctx):
        refuse(world, call, RuntimeError, "the context is invalid, or it or its team has been destroyed")
    cdef TeamInfo team_info = (<Context>(<Handle>ctx)._resource).team_info
    return world.everyone if team_info is None else team_info
