"""Our side of each accelerated communicator, found by its MPI handle.

Routing by handle, rather than by object or class, makes every way to reach a communicator agree.
"""

from libc.stdint cimport uintptr_t
cimport cython

from ompi_py.runtime.outcomes cimport describe, wind_up
from ompi_py.system cimport caller
from ompi_py.system.libmpi cimport create_inherited_key, find_address_of, handle_of

import threading
from array import array

from mpi4py import MPI

from ompi_py.comm.errors import CallError, ChecksumError, call_error_handler
from ompi_py.runtime import needs

COLLECTIVE_CONTEXT = 1


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    void* PyGILState_GetThisThreadState()


cdef Handle WORLD = handle_of(MPI.COMM_WORLD), SELF = handle_of(MPI.COMM_SELF)
cdef dict by_handle = {}
latest = None
constants = Constants(MPI.ANY_SOURCE, MPI.ANY_TAG, MPI.PROC_NULL, 0)
address_of_handle = find_address_of("Comm")


@cython.final
cdef class Communicator:
    def next_context(self) -> int:
        """For a child whose making took all of our ranks, so that they agree on its number.

        The children of one call have no member in common, and can share it.
        """
        self.creations += 1
        cdef uint64_t mixed = self.context + self.creations * 0x9E3779B97F4A7C15ULL
        mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
        mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
        return (mixed ^ mixed >> 32) << 2 | <uint64_t>1 << 63

    def register_duplicate(self, child, uint64_t context) -> None:
        enroll(child, self.pml, self.selector, self.rank, self.members, context)

    def register_child(self, child, world_ranks, uint64_t context) -> None:
        enroll(child, self.pml, self.selector, child.Get_rank(), array("i", world_ranks), context)

    cdef int adopt(self, object choice) except -1:
        cdef int operation
        for operation in range(<int>OPERATIONS):
            self.most_bytes[operation] = choice.limits[operation]
        self.collectives = choice.collectives
        self.selection = EARNING_BOARD if choice.could_use_board else SETTLED
        return 0

    cdef int fail(self, str call, int error_class, str problem) except -1:
        from_engine = error_class in (MPI.ERR_OTHER, MPI.ERR_IN_STATUS)
        kind = ChecksumError if from_engine and self.engine.failure == caller.CHECKSUM_FAILED else CallError
        error = kind(error_class, f"{call}() on rank {self.rank}: {problem}")
        if self.native and not MPI.Is_finalized() and self.engine.failure != caller.FORKED:
            call_error_handler(self.native, error)
        raise error

    cdef int raise_outcome(self, str call, Outcome outcome, object buffers) except -1:
        wind_up(self.pml, outcome, buffers)
        return self.fail(call, error_class_of(outcome), describe(outcome, self.pml))


cdef int error_class_of(Outcome outcome) except -1:
    if outcome == caller.OK:
        return MPI.SUCCESS
    if outcome == caller.TRUNCATED:
        return MPI.ERR_TRUNCATE
    if outcome == caller.NO_MEMORY or outcome == caller.POOL_EXHAUSTED:
        return MPI.ERR_NO_MEM
    return MPI.ERR_NOT_SAME if outcome == caller.OUT_OF_STEP else MPI.ERR_OTHER


cdef Communicator look_up(Handle handle):
    global latest
    cdef Communicator found = by_handle.get(handle)
    if found is not None:
        latest = found
    return found


def is_accelerated(comm) -> bool:
    return ours(comm) is not None


def members_by_context() -> dict:
    """The world ranks of each communicator, under the context of its program's messages."""
    return {(<Communicator>comm).context: (<Communicator>comm).members for comm in list(by_handle.values())}


needs.members_by_context = members_by_context


def find(comm) -> Communicator | None:
    return ours(comm)


cdef Communicator enroll(comm, Pml pml, selector, int rank, members, uint64_t context):
    """Makes no MPI call on `comm`, which may be the result of an Idup that has not completed."""
    cdef Communicator new = Communicator.__new__(Communicator)
    new.engine = pml.engine
    new.pml = pml
    new.handle = read_handle(address_of_handle(comm))
    new.context = context
    new.rank = rank
    new.size = len(members)
    new.members = members
    new.world_ranks = <int*><uintptr_t>members.buffer_info()[0]
    new.native = MPI.Comm(comm)
    new.selector = selector
    new.turn = threading.Lock()
    by_handle[new.handle] = new
    return new


def register(comm, Pml pml not None, selector, world_ranks, uint64_t context) -> None:
    """Collective, since it gets its board at once."""
    members, rank = array("i", world_ranks), comm.Get_rank()
    choice = selector.select(rank, members, context, True, comm)
    constants.TAG_UB = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
    enroll(comm, pml, selector, rank, members, context).adopt(choice)


cdef int forget(Handle handle) except -1:
    """The communicator is being freed, and MPI may give its handle to another. Its requests go on."""
    global latest
    cdef Communicator old = by_handle.pop(handle, None)
    if old is not None:
        old.native = None
        latest = None
    return 0


def unregister(comm) -> None:
    forget(read_handle(address_of_handle(comm)))


cdef void forget_if_freed(Handle handle) noexcept nogil:
    cdef bint has_python = Py_IsInitialized() or PyGILState_GetThisThreadState() != NULL  # In teardown.
    if has_python and handle != WORLD and handle != SELF:  # Those two serve to the last.
        with gil:
            forget(handle)


def create_watching_key() -> int:
    """A communicator with this attribute is unregistered when it is freed.

    A key of mpi4py's would not do. Its callback asks MPI about the dying communicator, which can crash MPICH.
    """
    return create_inherited_key(forget_if_freed)
