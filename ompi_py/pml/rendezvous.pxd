from libc.stdint cimport uint8_t

from ompi_py.btl.btl cimport Direct, Sink
from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Announcement, Clearance, Engine, Request


cdef void fetch_body(
    Engine* engine, Request* request, const Announcement* announcement, uint8_t flags
) noexcept nogil
cdef int advance_pulls(Engine* engine) noexcept nogil
cdef void refuse(Engine* engine, VC* vc, const Announcement* announcement) noexcept nogil
cdef bint take_clearance(Engine* engine, VC* vc, const Clearance* clearance, uint8_t flags) noexcept nogil
cdef void direct_done(Sink* sink, Direct* direct) noexcept nogil
