from ompi_py.btl.btl cimport Direct, Sink
from ompi_py.pml.engine cimport Engine, Request


cdef char* take_source(Engine* engine, Request* send) noexcept nogil
cdef void release_piece(Engine* engine, Request* request, char* piece, bint is_send) noexcept nogil
cdef void send_direct(Engine* engine, Request* send, char* source) noexcept nogil
cdef void claim_direct(Engine* engine, Request* receive) noexcept nogil
cdef void direct_done(Sink* sink, Direct* direct) noexcept nogil
