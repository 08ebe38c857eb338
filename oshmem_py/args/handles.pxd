cimport cython

from ompi_py.coll cimport coll
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.memheap.blocks cimport Block
from oshmem_py.runtime.world cimport TeamInfo, World, fence, quiet, running


cdef class Handle:
    cdef public object _resource  # None in an invalid handle.


cdef class TeamHandle(Handle):
    pass


cdef class ContextHandle(Handle):
    pass


@cython.final
cdef class Context:
    cdef readonly object team
    cdef readonly TeamInfo team_info
    cdef public bint is_live


cdef class Words:
    cdef readonly object _array
    cdef Block block


cpdef TeamInfo info_of_team(World world, str call, object team)
cpdef TeamInfo team_of_context(World world, str call, object ctx)
cdef bint is_usable(World world, str call, object ctx) except -1


cdef inline bint is_live(Context context) noexcept nogil:
    return context.is_live and (context.team_info is None or context.team_info.collectives is not None)


cdef inline TeamInfo members_of(World world, str call, object team):
    return world.everyone if team is None else info_of_team(world, call, team)


cdef inline int order(str call, bint completes, object ctx) except -1:
    """A quiet or a fence."""
    cdef World world = running(call)
    cdef Caller caller = python_caller()
    if ctx is not None and not is_usable(world, call, ctx):
        return 0
    cdef Outcome outcome = quiet(world, &caller) if completes else fence(world, &caller)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, None)
    return world.let_go() if world.kept else 0


cdef inline int meet(str call, bint completes, object team) except -1:
    """A barrier or a sync."""
    cdef World world = running(call)
    cdef Caller caller = python_caller()
    cdef coll.Collectives group = members_of(world, call, team).collectives
    cdef Outcome outcome = quiet(world, &caller) if completes else OK
    if outcome == OK:
        outcome = coll.barrier(group, &caller)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, None)
    settle_orphans()
    return world.let_go() if world.kept else 0
