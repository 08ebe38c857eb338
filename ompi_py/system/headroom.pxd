from libc.stdint cimport int64_t


cdef int64_t spare_memory(int sharers) noexcept nogil
cdef void return_free_memory() noexcept nogil
