"""Shared communicators: their own traffic is MPI's, for compiled code to join, but their children are ours.

Compiled code may also make a child on some ranks, while Python does on others. So the ranks neither meet nor
confer, and a child's context counts only the earlier children with the same members.
"""

from cpython.array cimport array
from libc.stdint cimport uint64_t
cimport cython

from ompi_py.binding.communicator cimport constants, enroll, unregister, watch, world_ranks_of
from ompi_py.pml.create cimport Pml
from ompi_py.system.libmpi cimport handle_of

import functools
from hashlib import blake2b

from mpi4py import MPI

from ompi_py.binding import communicator, table
from ompi_py.binding.method import wrap


@cython.final
@cython.internal
cdef class Shared:
    cdef Pml pml
    cdef object selector
    cdef array members
    cdef uint64_t context
    cdef dict children  # How many, by a digest of their members.

    cdef int adopt(self, child, array members, int tag) except -1:
        digest = blake2b(members.tobytes() + b"%d %d" % (self.context, tag), digest_size=16).digest()
        count = self.children[digest] = self.children.get(digest, 0) + 1
        own_digest = blake2b(digest + b"%d" % count, digest_size=8).digest()
        cdef uint64_t drawn = int.from_bytes(own_digest, "little")
        rank = members.index(self.pml.engine.rank)
        enroll(child, self.pml, self.selector, rank, members, drawn << 2 | <uint64_t>1 << 63)
        return 0


def _construct(constructor, native, comm, *args, **kwargs):
    cdef Shared parent = None if isinstance(comm, type) else communicator.shared.get(handle_of(comm))
    made = constructor(native, comm, *args, **kwargs)
    if parent is None:
        pass
    elif type(made) is tuple:  # Of an Idup. The child may not be touched yet, and inherits being watched.
        parent.adopt(made[0], parent.members, 0)
    elif made and isinstance(made, MPI.Intracomm):
        # Threads may call this one at the same time, with different tags.
        tag = (*args[1:], kwargs.get("tag", 0))[0] if native.__name__ == "Create_group" else 0
        watch(made)
        parent.adopt(made, world_ranks_of(made), tag)
    return made


@functools.cache
def _follow_constructors() -> None:
    for row in table.COMMUNICATORS:
        for class_name, name in row if row.served_by == table.CONSTRUCTOR else ():
            method = wrap(getattr(MPI, class_name), name)
            method.around = functools.partial(_construct, method.around)


def share(comm, Pml pml not None, selector, array members, uint64_t context) -> None:
    cdef Shared new = Shared()
    new.pml, new.selector, new.members, new.context, new.children = pml, selector, members, context, {}
    constants.TAG_UB = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
    _follow_constructors()
    unregister(comm)
    watch(comm)
    communicator.shared[handle_of(comm)] = new
