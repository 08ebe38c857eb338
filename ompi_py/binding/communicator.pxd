from cpython.array cimport array
from libc.stdint cimport uint32_t, uint64_t

from ompi_py.coll.coll cimport Collectives
from ompi_py.datatype.reporter cimport Reporter
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Engine
from ompi_py.system.caller cimport Outcome
from ompi_py.system.libmpi cimport AddressOf, Handle, read_handle

cimport cython


cdef enum:
    # Added to a communicator's context, which is its messages'.
    COLLECTIVE_CONTEXT = 1
    SUBGROUP_CONTEXT = 2
    BRIDGE_CONTEXT = 3


@cython.final
cdef class Communicator(Reporter):
    cdef Engine* engine
    cdef Pml pml
    cdef Handle handle
    cdef uint64_t context
    cdef int rank
    cdef int size  # Of an intercommunicator, this and the next are of the remote group.
    cdef int* world_ranks
    cdef object members  # The array that holds them, shared among duplicates.
    cdef array local_members  # None but for an intercommunicator.
    cdef Communicator both_groups  # Of an intercommunicator: its barriers are this one's.
    cdef bint is_freed
    cdef uint64_t creations
    cdef bint is_watched  # It has the attribute by which we hear that it is freed.

    cdef object selector
    cdef bint has_selected
    cdef Collectives collectives  # None: they are native.
    cdef size_t shortest_native
    cdef bint wants_segment  # Its collectives use messages, until they have done enough to pay for one.
    cdef object turn  # A lock. As in mpi4py, threads take turns at collectives on objects.
    cdef tuple neighbors  # From the first call that needs them.
    cdef object met_for  # A constructor for which the ranks have met, and whose arguments were then refused.

    cdef object native(self)
    cdef Communicator everyone(self)
    cdef int select(self) except -1
    cdef int refuse_collective(self) except -1
    cdef uint64_t next_context(self) noexcept
    cdef int register_duplicate(self, child) except -1
    cdef int raise_outcome(self, str call, Outcome outcome, object buffers) except -1


cdef struct Constants:
    int ANY_SOURCE
    int ANY_TAG
    int PROC_NULL
    int TAG_UB


cdef Constants constants
cdef Communicator latest
cdef Handle latest_native
cdef uint32_t routing_changes  # Counts those to what `ours` says. Compiled callers read it without the GIL.
cdef AddressOf address_of_handle

cdef Communicator look_up(Handle handle)
cdef Communicator enroll(comm, Pml pml, selector, int rank, array members, uint64_t context)
cdef int enroll_intercomm(comm, Communicator parent, uint64_t context) except -1
cdef int watch(comm) except -1
cdef int unregister(comm) except -1
cpdef array world_ranks_of(comm)
cdef int error_class_of(Outcome outcome) except -1


cdef inline Communicator ours(object comm):
    """Our side of an mpi4py communicator, or None if it is native."""
    cdef Handle handle = read_handle(address_of_handle(comm))
    if latest is not None and latest.handle == handle:
        return latest
    return None if handle == latest_native else look_up(handle)
