cdef class Segment:
    cdef char* base
    cdef readonly size_t size
    cdef bint is_sysv


cdef int reserve_pages(char* start, size_t size) noexcept nogil
