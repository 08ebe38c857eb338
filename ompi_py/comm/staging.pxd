from libc.stdint cimport int64_t, uint64_t

from ompi_py.comm.communicator cimport Communicator
from ompi_py.pml.engine cimport Engine
from ompi_py.system.libmpi cimport Handle

cimport cython


@cython.final
cdef class HeldType:
    cdef object datatype
    cdef Handle handle
    cdef const Engine* engine


@cython.final
cdef class Staging:
    cdef char* packed
    cdef uint64_t size
    cdef Communicator comm
    cdef str call
    # The program's side.
    cdef object keeper
    cdef char* address
    cdef int64_t count
    cdef uint64_t item_size
    cdef HeldType held
    cdef bint is_on_device

    cdef int pack(self) except -1
    cdef int unpack(self, uint64_t size) except -1


cdef HeldType hold(Communicator comm, object datatype)
cdef int check_committed(Communicator comm, str call, object datatype) except -1
