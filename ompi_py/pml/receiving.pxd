from libc.stdint cimport uint8_t, uint64_t

from ompi_py.btl.btl cimport Sink
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine, Request, Unexpected
from ompi_py.pml.matching cimport Key
from ompi_py.system.caller cimport Outcome


cdef struct Landing:
    # Where the payload of a MORE or BODY frame goes.
    char* target
    size_t room  # What does not fit is dropped.
    uint64_t offset  # In the message.
    int tag
    bint is_symmetric  # The program may be reading it meanwhile.
    bint has_gaps  # Then `target` is no use, and the payload is to be passed to `take_frame`.


cdef void begin_receive(
    Engine* engine, Request* request, const Key* pattern, char* data, uint64_t size
) noexcept nogil
cdef void receive_unexpected(
    Engine* engine, Request* request, Unexpected* early, char* data, uint64_t size
) noexcept nogil
cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil
cdef Outcome take_frame(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil
cdef bint find_landing(
    Engine* engine, VC* vc, const Frame* frame, size_t size, Landing* landing
) noexcept nogil
cdef bint put_back(Engine* engine, Request* receive) noexcept nogil
cdef bint fetch_held(Engine* engine, Unexpected* early) noexcept nogil
cdef void take_leave(Engine* engine, uint8_t state_bits) noexcept nogil
cdef bint receive_into_nothing(Engine* engine, Unexpected* taken) noexcept nogil
cdef void discard_matching(Engine* engine, const Key* pattern) noexcept nogil
cdef void discard_unexpected(Engine* engine) noexcept nogil
