from libc.stdint cimport int64_t, uint32_t, uint64_t

from ompi_py.datatype.reporter cimport Reporter

cimport cython


@cython.final
cdef class HeldType:
    cdef object datatype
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
    cdef HeldType held  # None if the convertor can copy it.
    cdef int64_t count

    cdef int pack(self) except -1
    cdef int unpack(self, uint64_t size) except -1


cdef Staging new_staging(Reporter reporter, str call, object owner, char* address, uint64_t size)
cdef HeldType hold(Reporter reporter, object datatype)
cdef HeldType hold_record(Reporter reporter, object dtype)
cdef int check_committed(Reporter reporter, str call, object datatype) except -1
