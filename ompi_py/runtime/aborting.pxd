from libc.stdint cimport uint64_t

from ompi_py.channel.vc cimport VC


cdef enum:
    ABORT_VERB = -1  # Whoever replaces the engine's handler of active messages passes these on.


cdef bint take_abort_notice(
    void* state, VC* vc, int verb, const char* header, uint64_t offset, const char* data, size_t size
) noexcept nogil
