from libc.stdint cimport uint8_t, uint64_t

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport CtsHeader, Engine, Request, RtsHeader


cdef void ask_for_rest(Engine* engine, Request* request) noexcept nogil
cdef void store_body(Request* request, const char* payload, uint64_t size) noexcept nogil
cdef void fetch_body(
    Engine* engine, Request* request, const RtsHeader* rts, uint8_t flags
) noexcept nogil
cdef int advance_pulls(Engine* engine) noexcept nogil
cdef void refuse(Engine* engine, VC* vc, const RtsHeader* rts) noexcept nogil
cdef bint take_cts(Engine* engine, VC* vc, const CtsHeader* cts, uint8_t flags) noexcept nogil
