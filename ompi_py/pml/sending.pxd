from libc.stdint cimport uint8_t, uint32_t, uint64_t

from ompi_py.btl.btl cimport LEAST_FRAGMENT
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC, SendQueue
from ompi_py.datatype.convertor cimport copy_data
from ompi_py.pml.engine cimport EAGER, IS_WHOLE, WANTS_RENDEZVOUS, Engine, Request, transport
from ompi_py.pml.matching cimport Key
from ompi_py.system.lists cimport is_empty


cdef void begin_send(
    Engine* engine, Request* request, VC* vc, const Key* key, const char* data, uint64_t size
) noexcept nogil
cdef void begin_active(
    Engine* engine, Request* request, VC* vc, int verb, const void* header, const char* data, uint64_t size
) noexcept nogil
cdef void enqueue(Engine* engine, Request* request, SendQueue queue) noexcept nogil
cdef bint invite(Engine* engine, Request* request, uint64_t start) noexcept nogil
cdef void tell_matched(Engine* engine, Request* request) noexcept nogil
cdef void tell_state(Engine* engine, VC* vc, uint8_t state_bits) noexcept nogil
cdef int resume_stalled(Engine* engine) noexcept nogil


cdef inline void commit(Engine* engine, VC* vc, Frame* frame, char* payload, size_t size) noexcept nogil:
    frame.sequence = vc.send_sequence
    vc.send_sequence += 1
    engine.counters.frames_sent += 1
    transport(vc).commit(transport(vc), vc, frame, payload, size)


cdef inline void count_sent(VC* vc, uint64_t size) noexcept nogil:
    vc.traffic.messages_sent += 1
    vc.traffic.bytes_sent += size


cdef inline bint send_at_once(
    Engine* engine, VC* vc, const Key* key, const char* data, size_t size, uint32_t contents
) noexcept nogil:
    """Send a short message without a request, if nothing is in its way."""
    if size > LEAST_FRAGMENT or size > engine.limits.eager or not is_empty(&vc.stalled):
        return False
    if vc.heard & WANTS_RENDEZVOUS:
        return False
    cdef char* payload = transport(vc).reserve(transport(vc), vc, &size)
    if payload == NULL:
        return False
    cdef Frame frame = Frame(key.context, key.source, key.tag, contents, 0, EAGER, IS_WHOLE)
    copy_data(payload, data, size)
    commit(engine, vc, &frame, payload, size)
    count_sent(vc, size)
    return True
