from libc.stdint cimport uint32_t


cdef void count_lines(bint counts) noexcept
cdef uint32_t python_progress() noexcept nogil
cdef void probe_python() noexcept nogil
