from libc.stdint cimport uint64_t

from ompi_py.coll.coll cimport Collectives
from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.engine cimport Engine
from ompi_py.system.caller cimport Outcome
from ompi_py.system.libmpi cimport Handle, read_handle

cimport cython


@cython.final
cdef class Communicator:
    cdef Engine* engine
    cdef Pml pml
    cdef Handle handle
    cdef uint64_t context
    cdef int rank
    cdef int size
    cdef int* world_ranks
    cdef Collectives collectives  # None: they are native.
    cdef object native  # mpi4py's object.

    cdef int fail(self, str call, int error_class, str problem) except -1
    cdef int raise_outcome(self, str call, Outcome outcome, object buffers) except -1


cdef struct Constants:
    int ANY_SOURCE
    int ANY_TAG
    int PROC_NULL
    int TAG_UB


cdef Constants constants
cdef Communicator latest
cdef void* (*address_of_handle)(object comm) except NULL

cdef Communicator look_up(Handle handle)
cdef int error_class_of(Outcome outcome) except -1


cdef inline Communicator ours(object comm):
    """Our side of an mpi4py communicator, or None if it is native."""
    cdef Handle handle = read_handle(address_of_handle(comm))
    return latest if latest is not None and latest.handle == handle else look_up(handle)
