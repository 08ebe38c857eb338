from libc.stdint cimport int64_t, uint32_t, uint64_t

from ompi_py.datatype.reporter cimport Reporter
from ompi_py.system.libmpi cimport Handle

cimport cython


@cython.final
cdef class HeldType:
    cdef object datatype
    cdef Handle handle
    cdef const uint32_t* engine_failure  # NULL for a predefined one.


@cython.final
cdef class Staging:
    cdef char* packed
    cdef uint64_t size
    cdef Reporter reporter
    cdef str call
    # The program's side.
    cdef object owner
    cdef char* address
    cdef int64_t count
    cdef uint64_t item_size
    cdef HeldType held
    cdef bint is_on_device
    cdef size_t pair_extent  # Nonzero for the pairs of MINLOC, which are too simple to trouble MPI with.
    cdef size_t index_offset

    cdef int pack(self) except -1
    cdef int unpack(self, uint64_t size) except -1


cdef HeldType hold(Reporter reporter, object datatype)
cdef int check_committed(Reporter reporter, str call, object datatype) except -1
