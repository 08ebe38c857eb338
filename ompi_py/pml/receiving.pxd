from libc.stdint cimport uint64_t

from ompi_py.btl.btl cimport Sink
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine, Request, Unexpected
from ompi_py.pml.matching cimport Key


cdef void begin_receive(
    Engine* engine, Request* request, const Key* pattern, char* data, uint64_t size
) noexcept nogil
cdef void receive_unexpected(
    Engine* engine, Request* request, Unexpected* early, char* data, uint64_t size
) noexcept nogil
cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil
cdef void discard_unexpected(Engine* engine) noexcept nogil
