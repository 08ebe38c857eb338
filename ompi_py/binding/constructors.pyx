"""The communicators that are made from an accelerated one are accelerated too.

mpi4py makes them, so their classes, attributes, topologies and errors are its own. What C code or mpi4py
duplicates for itself never passes through here, and stays native.

No signal handler may run between the making and the counting of a child, or one that raises would leave this
rank's count behind. These functions run no bytecode there.
"""

from cpython.array cimport array
from libc.stdint cimport uint64_t

from ompi_py.binding.communicator cimport Communicator, enroll, ours, unregister, watch, world_ranks_of

from ompi_py.compat.cpython_signal import uninterrupted
from ompi_py.runtime.startup import new_context


def duplicate(native, comm, *args, **kwargs):
    cdef Communicator parent = ours(comm)
    child = native(comm, *args, **kwargs)
    if parent is not None:
        parent.register_duplicate(child)
    return child


def start_duplicate(native, comm, *args, **kwargs):
    """The child may not be touched yet, so it inherits the attribute by which we watch it."""
    cdef Communicator parent = ours(comm)
    if parent is not None and not parent.is_watched:
        watch(comm)
        parent.is_watched = True
    child, request = native(comm, *args, **kwargs)
    if parent is not None:
        parent.register_duplicate(child)
    return child, request


cdef register_child(Communicator parent, child, uint64_t context):
    cdef array members = world_ranks_of(child)
    cdef int rank = 0
    while members.data.as_ints[rank] != parent.engine.rank:
        rank += 1
    watch(child)
    enroll(child, parent.pml, parent.selector, rank, members, context)


def derive(native, comm, *args, **kwargs):
    cdef Communicator parent = ours(comm)
    child = native(comm, *args, **kwargs)
    if parent is not None:
        context = parent.next_context()  # Ranks that are left out count the call too.
        if child:
            register_child(parent, child, context)
    return child


def Create_group(native, comm, *args, **kwargs):
    """Only the members call this, and a count per tag and group would grow for good. So they confer."""
    cdef Communicator parent = ours(comm)
    child = native(comm, *args, **kwargs)
    if parent is not None and child:
        register_child(parent, child, uninterrupted(new_context)(child))
    return child


def Revoke(native, comm):
    """MPI fails every later call, if we let it have them."""
    native(comm)
    if comm.Is_revoked():
        unregister(comm)
