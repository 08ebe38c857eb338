from libc.stdint cimport uint64_t

from ompi_py.channel.vc cimport VC


cdef bint handle(
    void* state, VC* vc, int verb, const char* raw_header, uint64_t offset, const char* data, size_t size
) noexcept nogil
