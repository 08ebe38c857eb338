"""Turning requests into frames, as far as each transport has room. The engine's lock is held throughout."""

from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from ompi_py.btl.btl cimport NEEDS_ANSWER
from ompi_py.channel.vc cimport MESSAGES, SEND_QUEUES
from ompi_py.datatype.convertor cimport copy_data_tuned, is_packed, spread_of
from ompi_py.pml.direct cimport release_piece, send_direct, take_source
from ompi_py.pml.engine cimport ACTIVE, ACTIVE_HEADER, AWAITING_BODY, AWAITING_CTS, BODY, CTS, DONE
from ompi_py.pml.engine cimport HAS_EXITED, HAS_FAILED, HAS_PUSHED, INVITES, MORE, PEER_STATE, REFUSED, RTS
from ompi_py.pml.engine cimport SENDER_WAITS, SENDING_ACTIVE, SENDING_BODY, SENDING_CTS, SENDING_EAGER
from ompi_py.pml.engine cimport SENDING_MORE, SENDING_PUSHED, SENDING_RTS, SENT_DIRECT
from ompi_py.pml.engine cimport WAS_HELD, CtsHeader, RtsHeader, complete, counts_as_long, leave_work_behind
from ompi_py.pml.engine cimport HAS_MATCHED, WANTS_RECEIPT, note_backlog, request_of_list_item
from ompi_py.system.lists cimport ListItem, append, unlink


cdef inline bint send_frame(
    Engine* engine, Request* request, Frame* frame, const void* prefix, size_t prefix_size, uint64_t wanted
) noexcept nogil:
    """Send `prefix` and as many of the request's next `wanted` bytes as fit. False if there is no room."""
    cdef VC* vc = request.vc
    cdef size_t size = prefix_size + wanted
    cdef char* payload = transport(vc).reserve(transport(vc), vc, &size)
    if payload == NULL:
        return False
    memcpy(payload, prefix, prefix_size)
    cdef const char* data = request.data + request.moved
    if frame.kind == EAGER and size == wanted:
        frame.flags |= IS_WHOLE
    elif frame.kind == EAGER:
        frame.length = request.size
    if engine.checker != NULL and is_packed(data):
        copy_data(payload + prefix_size, data, size - prefix_size)
        engine.checker.fill(vc, frame, payload, size, payload, 0)
    elif engine.checker != NULL:
        engine.checker.fill(vc, frame, payload, prefix_size, data, size - prefix_size)
    elif vc.shared != NULL:
        copy_data_tuned(&vc.shared.tuner, payload + prefix_size, data, size - prefix_size)
    else:
        copy_data(payload + prefix_size, data, size - prefix_size)
    commit(engine, vc, frame, payload, size)
    request.moved += size - prefix_size
    return True


cdef inline bint wants_receipt(const Engine* engine, const Request* send) noexcept nogil:
    """A checked frame may have to be sent again, long after a synchronous send would seem to be over."""
    return send.is_synchronous and engine.checker != NULL


cdef bint send_data(Engine* engine, Request* request, Frame* frame) noexcept nogil:
    cdef size_t prefix_size = ACTIVE_HEADER if frame.kind == ACTIVE else 0
    if not send_frame(engine, request, frame, request.header, prefix_size, request.end - request.moved):
        return False
    engine.control_frames_sent += frame.kind == ACTIVE and frame.tag < 0
    if request.moved < request.end:
        if request.stage == SENDING_EAGER:
            request.stage = SENDING_MORE
    elif wants_receipt(engine, request):
        request.stage = AWAITING_CTS
    else:
        engine.long_sends -= request.stage == SENDING_BODY and counts_as_long(engine, request)
        request.stage = DONE
    return True


cdef bint send_rts(Engine* engine, Request* request, Frame* frame) noexcept nogil:
    cdef RtsHeader rts = RtsHeader(
        request.size, spread_of(request.data), request.item.id, request.sender_is_busy
    )
    cdef char* source = take_source(engine, request)
    cdef bint direct = source != NULL
    frame.kind = RTS
    frame.flags = NEEDS_ANSWER | (SENDER_WAITS if request.is_awaited else 0) | (SENT_DIRECT if direct else 0)
    cdef uint64_t first_bytes = min(request.size, engine.limits.rts_payload)
    if request.size <= engine.limits.eager and not request.is_synchronous:
        frame.flags |= WAS_HELD
    if wants_receipt(engine, request):
        frame.flags |= WANTS_RECEIPT
    if direct or request.vc.heard & WANTS_RENDEZVOUS:
        first_bytes = 0
    if not send_frame(engine, request, frame, &rts, sizeof(rts), first_bytes):
        if direct:
            release_piece(engine, request, source, True)
        return False
    engine.counters.rendezvous_sends += 1
    engine.counters.direct_sends += direct
    if direct:
        send_direct(engine, request, source)
    else:
        request.stage = AWAITING_CTS
        if counts_as_long(engine, request):
            engine.long_sends += 1
            engine.long_sends_begun += 1
            engine.awaits_long_send = request.is_awaited
    return True


cdef bint clear_to_send(Engine* engine, Request* request, Frame* frame) noexcept nogil:
    cdef CtsHeader cts = CtsHeader(request.peer_request, request.item.id, request.moved, request.end, 0)
    frame.kind = CTS
    frame.flags = NEEDS_ANSWER if request.moved < request.end else request.flags & REFUSED
    if not send_frame(engine, request, frame, &cts, sizeof(cts), 0):
        return False
    request.stage = AWAITING_BODY if request.moved < request.end else DONE
    return True


cdef bint invite(Engine* engine, Request* request, uint64_t start) noexcept nogil:
    """Ask the sender to write a receive's bytes from `start` on. False if there is no room to ask now."""
    cdef Frame frame = Frame(0, 0, 0, 0, 0, CTS, NEEDS_ANSWER | INVITES)
    cdef CtsHeader share = CtsHeader(
        request.peer_request, request.item.id, start, request.end, <uintptr_t>request.data
    )
    return send_frame(engine, request, &frame, &share, sizeof(share), 0)


cdef void tell_matched(Engine* engine, Request* request) noexcept nogil:
    """If there is room: only a measurement depends on it."""
    cdef Frame frame = Frame(0, 0, 0, 0, 0, CTS, HAS_MATCHED)
    cdef CtsHeader nothing = CtsHeader(request.peer_request, request.item.id, 0, 0, 0)
    send_frame(engine, request, &frame, &nothing, sizeof(nothing), 0)


cdef bint report_push(Engine* engine, Request* request, Frame* frame) noexcept nogil:
    cdef CtsHeader left = CtsHeader(request.item.id, request.peer_request, request.moved, request.end, 0)
    frame.kind = CTS
    frame.flags = NEEDS_ANSWER | HAS_PUSHED
    if not send_frame(engine, request, frame, &left, sizeof(left), 0):
        return False
    request.stage = AWAITING_CTS
    return True


cdef bint send_next_frame(Engine* engine, Request* request) noexcept nogil:
    cdef Key* key = &request.entry.key
    cdef Frame frame = Frame(key.context, key.source, key.tag, request.contents, 0, EAGER, 0)
    cdef bint is_held = request.vc.heard & WANTS_RENDEZVOUS and key.context != engine.active_context
    if request.stage == SENDING_RTS or (request.stage == SENDING_EAGER and is_held):
        return send_rts(engine, request, &frame)
    if request.stage == SENDING_CTS:
        return clear_to_send(engine, request, &frame)
    if request.stage == SENDING_PUSHED:
        return report_push(engine, request, &frame)
    if request.stage == SENDING_MORE:
        frame.kind = MORE
    elif request.stage == SENDING_BODY:
        frame.kind = BODY
        frame.tag = request.peer_request
    elif request.stage == SENDING_ACTIVE:
        frame.kind = ACTIVE
        frame.flags = NEEDS_ANSWER
        frame.context = request.moved
    return send_data(engine, request, &frame)


cdef bint send_state(Engine* engine, VC* vc) noexcept nogil:
    """Say what has changed, if anything. That we have exited waits until the last message has gone."""
    cdef uint8_t state_bits = vc.state_bits
    cdef size_t size = 0
    if not is_empty(&vc.pending[<int>MESSAGES]):
        state_bits &= vc.told | ~(HAS_EXITED | HAS_FAILED)
    if state_bits == vc.told:
        return True
    cdef char* payload = transport(vc).reserve(transport(vc), vc, &size)
    cdef Frame frame = Frame(0, 0, state_bits, 0, 0, PEER_STATE, NEEDS_ANSWER)
    if payload != NULL:
        commit(engine, vc, &frame, payload, 0)
        engine.control_frames_sent += 1
        vc.told = state_bits
    return payload != NULL


cdef enum:
    FRAMES_PER_TURN = 256  # A peer that keeps up must not keep the lock from our other threads for good.


cdef int send_pending(Engine* engine, VC* vc) noexcept nogil:
    """Send what the VC has pending, and take it off the stalled list if that was all. Counts the frames."""
    cdef Request* request
    cdef int queue = 0, sent = 0
    if vc.state_bits != vc.told and not send_state(engine, vc):
        return 0
    while queue < SEND_QUEUES:
        if is_empty(&vc.pending[queue]):
            queue += 1
            continue
        request = request_of_list_item(vc.pending[queue].next)
        if sent == FRAMES_PER_TURN:
            leave_work_behind(engine)
            return sent
        if not send_next_frame(engine, request):
            return sent
        sent += 1
        if request.stage > SENDING_ACTIVE:
            unlink(&request.queued)
        if request.stage == DONE:
            complete(engine, request)
            queue = 0  # A continuation may have queued more.
    if vc.state_bits == vc.told or send_state(engine, vc):
        unlink(&vc.stalled)
    return sent


cdef inline void serve(Engine* engine, VC* vc) noexcept nogil:
    """Send at once, unless the VC is stalled or is being served."""
    if is_empty(&vc.stalled):
        append(&engine.stalled, &vc.stalled)
        send_pending(engine, vc)
        if not is_empty(&vc.stalled):
            note_backlog(engine, True)


cdef void enqueue(Engine* engine, Request* request, SendQueue queue) noexcept nogil:
    append(&request.vc.pending[<int>queue], &request.queued)
    serve(engine, request.vc)


cdef void tell_state(Engine* engine, VC* vc, uint8_t state_bits) noexcept nogil:
    vc.state_bits = state_bits
    serve(engine, vc)


cdef int resume_stalled(Engine* engine) noexcept nogil:
    cdef ListItem* list_item = engine.stalled.next
    cdef VC* vc
    cdef int sent = 0
    while list_item != &engine.stalled:
        vc = <VC*>list_item
        list_item = list_item.next
        sent += send_pending(engine, vc)
    return sent


cdef inline void set_source(Request* request, VC* vc, const char* data, uint64_t size) noexcept nogil:
    request.vc = vc
    request.data = <char*>data
    request.size = request.length = request.end = size


cdef void begin_send(
    Engine* engine, Request* request, VC* vc, const Key* key, const char* data, uint64_t size
) noexcept nogil:
    """An RTS is answered only once it has matched, which is all that synchronous asks."""
    set_source(request, vc, data, size)
    count_sent(vc, size)
    request.entry.key = key[0]
    cdef bint is_eager = size <= engine.limits.eager and not request.is_synchronous
    request.stage = SENDING_EAGER if is_eager else SENDING_RTS
    enqueue(engine, request, MESSAGES)


cdef void begin_active(
    Engine* engine, Request* request, VC* vc, int verb, const void* header, const char* data, uint64_t size
) noexcept nogil:
    """Send an active message, in order with the VC's other messages. It completes once it is on its way."""
    set_source(request, vc, data, size)
    if verb >= 0:
        count_sent(vc, size)
    memcpy(request.header, header, ACTIVE_HEADER)
    request.entry.key = Key(0, 0, verb)
    request.stage = SENDING_ACTIVE
    enqueue(engine, request, MESSAGES)
