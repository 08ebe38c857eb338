"""Matching arriving frames with receives, and keeping the messages that come first.

The engine's lock is held throughout. A frame that cannot be stored stays with its transport, so a full pool
loses nothing. A frame that makes no sense fails the engine rather than touch any buffer.
"""

from libc.stdint cimport uint8_t
from libc.stdlib cimport malloc

from ompi_py.channel.waiting cimport wake
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.pml.engine cimport ACTIVE, ACTIVE_HEADER, ANNOUNCE, AWAITING_BODY, AWAITING_MORE, BODY, CLEAR
from ompi_py.pml.engine cimport EAGER, MORE, POSTED, Announcement, Clearance, Unexpected
from ompi_py.pml.engine cimport complete, fail, free_request, new_request, unexpected_of
from ompi_py.pml.matching cimport Entry, find_message, find_receive, push, remove
from ompi_py.pml.rendezvous cimport fetch_body, take_clearance
from ompi_py.system.atomics cimport store_pointer, store_relaxed
from ompi_py.system.caller cimport NO_MEMORY, OK, TRANSPORT_FAILED, TRUNCATED, Outcome
from ompi_py.system.links cimport is_empty
from ompi_py.system.memory cimport allocate, deallocate, find_item, return_item, take_item


cdef inline Request* request_of(Entry* entry) noexcept nogil:
    return <Request*>(<char*>entry - <size_t>&(<Request*>NULL).entry)


cdef inline void store(Request* request, const char* payload, uint64_t size) noexcept nogil:
    """Take the message's next bytes. Those past the end of the buffer are dropped."""
    if request.moved < request.size:
        copy_bytes(request.data + request.moved, payload, min(size, request.size - request.moved))
    request.moved += size


cdef void stretch_or_truncate(Request* request) noexcept nogil:
    request.allocated = <char*>malloc(request.length) if request.is_elastic else NULL
    if request.allocated == NULL:
        request.outcome = NO_MEMORY if request.is_elastic else TRUNCATED
    else:
        request.data = request.allocated
        request.size = request.length


cdef inline void pair(Request* request, VC* vc, const Key* key, uint64_t length) noexcept nogil:
    store_pointer(<void**>&request.vc, vc)  # Its waiter reads this without the lock.
    request.entry.key = key[0]
    request.length = length
    if length > request.size:
        stretch_or_truncate(request)


cdef inline void accept_eager(
    Engine* engine, Request* request, VC* vc, const Key* key, uint64_t length,
    const char* payload, size_t size
) noexcept nogil:
    pair(request, vc, key, length)
    store(request, payload, size)
    if size == length:
        complete(engine, request)
    else:
        request.end = length
        request.stage = AWAITING_MORE
        vc.receiving = request


cdef void accept_announcement(
    Engine* engine, Request* request, VC* vc, const Key* key, uint8_t flags, const char* payload, size_t size
) noexcept nogil:
    cdef Announcement announcement = (<const Announcement*>payload)[0]
    pair(request, vc, key, announcement.length)
    request.end = min(request.length, request.size)
    store(request, payload + sizeof(Announcement), min(size - sizeof(Announcement), request.end))
    fetch_body(engine, request, &announcement, flags)


cdef void free_unexpected(Engine* engine, Unexpected* message) noexcept nogil:
    if message.data != <char*>(message + 1):
        deallocate(&engine.allocator, message.data, message.size)
    return_item(&engine.unexpected_items, message)


cdef void receive_unexpected(
    Engine* engine, Request* request, Unexpected* early, char* data, uint64_t size
) noexcept nogil:
    """`early` has been taken out of the queue."""
    cdef Key* key = &early.entry.key
    request.data = data
    request.size = size
    if early.vc.buffering == early:
        early.vc.buffering = NULL
    if early.kind == EAGER:
        accept_eager(engine, request, early.vc, key, early.size, early.data, early.stored)
    else:
        accept_announcement(engine, request, early.vc, key, early.flags, early.data, early.stored)
    free_unexpected(engine, early)


cdef void begin_receive(
    Engine* engine, Request* request, const Key* pattern, char* data, uint64_t size
) noexcept nogil:
    cdef Entry* entry = find_message(&engine.unexpected, pattern)
    if entry != NULL:
        remove(&engine.unexpected, entry)
        receive_unexpected(engine, request, unexpected_of(entry), data, size)
        return
    request.data = data
    request.size = size
    request.entry.key = pattern[0]
    request.stage = POSTED
    push(&engine.posted, &request.entry)


cdef Outcome keep_unexpected(
    Engine* engine, VC* vc, const Key* key, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Unexpected* early = <Unexpected*>take_item(&engine.unexpected_items)
    if early == NULL:
        return engine.unexpected_items.failure
    early.size = frame.length if frame.kind == EAGER else size
    early.data = <char*>(early + 1)
    if early.size > engine.limits.unexpected_inline:
        early.data = <char*>allocate(&engine.allocator, early.size)
        if early.data == NULL:
            return_item(&engine.unexpected_items, early)
            return NO_MEMORY
    early.vc = vc
    early.kind = frame.kind
    early.flags = frame.flags
    early.entry.key = key[0]
    early.stored = size
    copy_bytes(early.data, payload, size)
    push(&engine.unexpected, &early.entry)
    if size < early.size:
        vc.buffering = early
    engine.counters.unexpected_messages += 1
    store_relaxed(&engine.arrivals, engine.arrivals + 1)
    wake(&engine.mailbox.sleepers)  # For probes. The lock stands in for the fence, as in `complete`.
    return OK


cdef inline Outcome take_message(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Key key = Key(frame.context, frame.source, frame.tag)
    cdef bint is_eager = frame.kind == EAGER
    if size > frame.length if is_eager else size < sizeof(Announcement):
        return TRANSPORT_FAILED
    cdef uint64_t length = frame.length if is_eager else (<const Announcement*>payload).length
    cdef Entry* entry = find_receive(&engine.posted, &key)
    cdef Outcome outcome = OK
    if entry == NULL:
        outcome = keep_unexpected(engine, vc, &key, frame, payload, size)
    else:
        remove(&engine.posted, entry)
        if is_eager:
            accept_eager(engine, request_of(entry), vc, &key, length, payload, size)
        else:
            accept_announcement(engine, request_of(entry), vc, &key, frame.flags, payload, size)
    if outcome == OK:
        vc.traffic.messages_received += 1
        vc.traffic.bytes_received += length
    return outcome


cdef Outcome take_fragment(Engine* engine, Request* request, const char* payload, size_t size) noexcept nogil:
    if size > request.end - request.moved:
        return TRANSPORT_FAILED
    store(request, payload, size)
    if request.moved == request.end:
        if request.vc.receiving == request:
            request.vc.receiving = NULL
        complete(engine, request)
    return OK


cdef Outcome take_more(Engine* engine, VC* vc, const char* payload, size_t size) noexcept nogil:
    cdef Unexpected* early = <Unexpected*>vc.buffering
    if vc.receiving != NULL:
        return take_fragment(engine, <Request*>vc.receiving, payload, size)
    if early == NULL or size > early.size - early.stored:
        return TRANSPORT_FAILED
    copy_bytes(early.data + early.stored, payload, size)
    early.stored += size
    if early.stored == early.size:
        vc.buffering = NULL
    return OK


cdef Outcome take_other(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Request* request
    if frame.kind == MORE:
        return take_more(engine, vc, payload, size)
    if frame.kind == BODY:
        request = <Request*>find_item(&engine.requests, frame.tag)
        if request != NULL and request.stage == AWAITING_BODY and request.vc == vc:
            return take_fragment(engine, request, payload, size)
    elif frame.kind == CLEAR:
        if size == sizeof(Clearance) and take_clearance(engine, vc, <const Clearance*>payload):
            return OK
    elif frame.kind == ACTIVE and size >= ACTIVE_HEADER and engine.active_handler != NULL:
        size -= ACTIVE_HEADER
        if not engine.active_handler(
            engine.active_state, vc, frame.tag, payload, frame.context, payload + ACTIVE_HEADER, size
        ):
            return engine.requests.failure
        vc.traffic.messages_received += frame.context == 0
        vc.traffic.bytes_received += size
        return OK
    return TRANSPORT_FAILED


cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    cdef Outcome outcome
    if frame.sequence != vc.receive_sequence:
        outcome = TRANSPORT_FAILED
    elif frame.kind == EAGER or frame.kind == ANNOUNCE:
        outcome = take_message(engine, vc, frame, payload, size)
    else:
        outcome = take_other(engine, vc, frame, payload, size)

    if outcome == OK:
        vc.receive_sequence += 1
        engine.counters.frames_received += 1
    elif outcome == TRANSPORT_FAILED:
        fail(engine, outcome)
    else:
        store_relaxed(&engine.trouble, outcome)
    return outcome == OK


cdef void discard_unexpected(Engine* engine) noexcept nogil:
    """Receive every waiting message into nothing, which lets its sender finish."""
    cdef Request* request
    cdef Key key
    if engine.requests.cap >= 0:
        engine.requests.cap = engine.unexpected_items.cap = -1  # Nobody is left to raise to.
    while not is_empty(&engine.unexpected.entries):
        request = new_request(engine)
        if request == NULL:
            return
        request.on_done = free_request
        key = (<Entry*>engine.unexpected.entries.next).key
        begin_receive(engine, request, &key, NULL, 0)
