"""Matching arriving frames with receives, and keeping the messages that come first.

The engine's lock is held throughout. A frame that cannot be stored stays with its transport, so a full pool
loses nothing. A frame that makes no sense fails the engine rather than touch any buffer. A NULL payload has
been put in its place already, by pml csum.
"""

from libc.stdint cimport int32_t, uint16_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ompi_py.channel.layout cimport EXITED
from ompi_py.channel.waiting cimport wake
from ompi_py.datatype.contents cimport IN_PIECES
from ompi_py.datatype.convertor cimport copy_data, is_packed
from ompi_py.datatype.pieces cimport free_pieces, join_pieces
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.pml.backpressure cimport count_held, hold_back, weigh_in, weigh_out
from ompi_py.pml.departures cimport take_peer_state, tell_all_known
from ompi_py.pml.engine cimport ACTIVE, ACTIVE_HEADER, AWAITING_BODY, AWAITING_MORE, BODY, CTS, EAGER, MORE
from ompi_py.pml.engine cimport INQUIRY, PEER_STATE, POSTED, RTS, SENT_DIRECT, WAS_HELD, CtsHeader, RtsHeader
from ompi_py.pml.engine cimport complete, fail, free_request, new_request, new_uncapped_request
from ompi_py.pml.engine cimport IS_WHOLE, WANTS_RECEIPT, note_as_moving, transport, unexpected_of
from ompi_py.pml.matching cimport Entry, find_message, find_receive, push, remove
from ompi_py.pml.rendezvous cimport ask_for_rest, fetch_body, refuse, store_body, take_cts
from ompi_py.pml.storing cimport is_split, store, stretch_or_truncate
from ompi_py.system.atomics cimport store_pointer, store_relaxed, store_release
from ompi_py.system.caller cimport NO_MEMORY, OK, TRANSPORT_FAILED
from ompi_py.system.lists cimport ListItem, append, is_empty, make_empty, unlink
from ompi_py.system.memory cimport Pool, allocate, deallocate, find_item, return_item, take_item


cdef enum:
    MOST_POOLED = 32 << 20


cdef inline Request* request_of(Entry* entry) noexcept nogil:
    return <Request*>(<char*>entry - <size_t>&(<Request*>NULL).entry)


cdef inline void pair(Request* request, VC* vc, const Key* key, uint64_t length, bint splits) noexcept nogil:
    store_pointer(<void**>&request.vc, vc)  # Its waiter reads this without the lock.
    request.entry.key = key[0]
    request.length = length
    if length > request.size:
        stretch_or_truncate(request, splits)


cdef inline void accept_eager(
    Engine* engine, Request* request, const char* payload, size_t size
) noexcept nogil:
    store(request, payload, size)
    if size == request.length:
        complete(engine, request)
    else:
        request.end = request.length
        request.stage = AWAITING_MORE
        note_as_moving(request)
        request.vc.receiving = request


cdef inline RtsHeader rts_in(const char* payload) noexcept nogil:
    cdef RtsHeader rts
    memcpy(&rts, payload, sizeof(rts))
    return rts


cdef void accept_rts(
    Engine* engine, Request* request, VC* vc, const Key* key, uint8_t flags, const char* payload, size_t size
) noexcept nogil:
    cdef RtsHeader rts = rts_in(payload)
    pair(request, vc, key, rts.length, request.contents == IN_PIECES)
    request.end = min(request.length, request.size)
    store(request, payload + sizeof(RtsHeader), min(size - sizeof(RtsHeader), request.end))
    fetch_body(engine, request, &rts, flags)


cdef inline uint64_t weight_of(const Engine* engine, const Unexpected* message) noexcept nogil:
    return engine.unexpected_items.item_size + (message.size if message.data != <char*>(message + 1) else 0)


cdef inline Unexpected* new_unexpected(Engine* engine) noexcept nogil:
    """A pool never shrinks, so a flood is kept outside it."""
    cdef Pool* pool = &engine.unexpected_items
    if pool.in_use * pool.item_size < MOST_POOLED or pool.cap >= 0:
        return <Unexpected*>take_item(pool)
    cdef Unexpected* message = <Unexpected*>malloc(pool.item_size)
    pool.failure = NO_MEMORY
    if message != NULL:
        message.item.in_use = False
    return message


cdef inline void delete_unexpected(Engine* engine, Unexpected* message) noexcept nogil:
    if message.item.in_use:
        return_item(&engine.unexpected_items, message)
    else:
        free(message)


cdef inline void free_payload(Engine* engine, Unexpected* message) noexcept nogil:
    if message.data != <char*>(message + 1):
        deallocate(&engine.allocator, message.data, message.size)


cdef void free_unexpected(Engine* engine, Unexpected* message) noexcept nogil:
    cdef uint64_t weight = weight_of(engine, message)
    free_payload(engine, message)
    delete_unexpected(engine, message)
    weigh_out(engine, weight)


cdef inline void open_receive(Engine* engine, Request* request, char* data, uint64_t size) noexcept nogil:
    request.data = data
    request.size = size
    request.long_sends_over = <uint16_t>(engine.long_sends_begun - engine.long_sends)


cdef void receive_unexpected(
    Engine* engine, Request* request, Unexpected* early, char* data, uint64_t size
) noexcept nogil:
    """`early` has been taken out of the queue."""
    cdef Key* key = &early.entry.key
    open_receive(engine, request, data, size)
    request.ordinal, request.contents = early.ordinal, early.contents
    if early.fetching != NULL:
        store_pointer(<void**>&request.vc, early.vc)
        request.entry.key, request.length = key[0], early.fetching.length
        request.stage = AWAITING_MORE
        early.fetching.continuation_state = request
        return
    if early.vc.buffering == early:
        early.vc.buffering = NULL
    if early.kind == EAGER:
        pair(request, early.vc, key, early.size, False)
        if engine.checker != NULL:
            engine.checker.copy_waiting(engine, request, early)
        accept_eager(engine, request, early.data if engine.checker == NULL else NULL, early.stored)
    else:
        if early.flags & WAS_HELD:
            count_held(engine, -1)
        accept_rts(engine, request, early.vc, key, early.flags, early.data, early.stored)
    free_unexpected(engine, early)


cdef void land_held(Engine* engine, Request* fetch) noexcept nogil:
    """It becomes the EAGER message that it would have been."""
    cdef Unexpected* early = (<Unexpected**>fetch.header)[0]
    cdef Request* matched = <Request*>fetch.continuation_state
    engine.counters.unexpected_bytes -= weight_of(engine, early) - engine.unexpected_items.item_size
    free_payload(engine, early)
    early.kind, early.flags, early.fetching = EAGER, 0, NULL
    early.data = fetch.data
    early.size = early.stored = fetch.size
    if engine.checker != NULL:
        early.sum = engine.checker.sum(engine, early.data, early.size)
    free_request(engine, fetch)
    if matched != NULL:
        receive_unexpected(engine, matched, early, matched.data, matched.size)


cdef bint fetch_held(Engine* engine, Unexpected* early) noexcept nogil:
    """Store a message that WAS_HELD after all, which lets its sender go on. False without memory for it."""
    cdef uint64_t length = rts_in(early.data).length
    cdef char* body = <char*>allocate(&engine.allocator, length)
    cdef Request* fetch = new_request(engine) if body != NULL else NULL
    if fetch == NULL:
        free(body)
        return False
    count_held(engine, -1)
    weigh_in(engine, early.vc, length)
    early.fetching = fetch
    fetch.on_done, fetch.continuation_state = land_held, NULL
    (<Unexpected**>fetch.header)[0] = early
    open_receive(engine, fetch, body, length)
    accept_rts(engine, fetch, early.vc, &early.entry.key, early.flags, early.data, early.stored)
    return True


cdef void begin_receive(
    Engine* engine, Request* request, const Key* pattern, char* data, uint64_t size
) noexcept nogil:
    cdef Entry* entry = find_message(&engine.unexpected, pattern)
    if entry != NULL:
        remove(&engine.unexpected, entry)
        receive_unexpected(engine, request, unexpected_of(entry), data, size)
        return
    open_receive(engine, request, data, size)
    request.entry.key = pattern[0]
    request.stage = POSTED
    push(&engine.posted, &request.entry)


cdef inline uint64_t eager_length(const Frame* frame, size_t size) noexcept nogil:
    return size if frame.flags & IS_WHOLE else frame.length


cdef inline Unexpected* room_for_unexpected(Engine* engine, uint64_t size, Outcome* failure) noexcept nogil:
    cdef Unexpected* early = new_unexpected(engine)
    if early == NULL:
        failure[0] = engine.unexpected_items.failure
        return NULL
    early.size, early.data = size, <char*>(early + 1)
    if size > engine.limits.unexpected_inline:
        early.data = <char*>allocate(&engine.allocator, size)
        if early.data == NULL:
            delete_unexpected(engine, early)
            failure[0] = NO_MEMORY
            return NULL
    return early


cdef void insert_in_order(Engine* engine, Unexpected* message) noexcept nogil:
    """Before the messages that its sender has sent since. The queue can only be added to at its end."""
    cdef ListItem* list_item = engine.unexpected.entries.next
    cdef Unexpected* other
    cdef ListItem later
    make_empty(&later)
    while list_item != &engine.unexpected.entries:
        other, list_item = unexpected_of(<Entry*>list_item), list_item.next
        if other.vc == message.vc and <int32_t>(other.ordinal - message.ordinal) > 0:
            remove(&engine.unexpected, &other.entry)
            append(&later, &other.entry.order)
    push(&engine.unexpected, &message.entry)
    while not is_empty(&later):
        list_item = later.next
        unlink(list_item)
        push(&engine.unexpected, <Entry*>list_item)


cdef bint put_back(Engine* engine, Request* receive) noexcept nogil:
    """Have the whole message of a receive that is done arrive anew, and cancel that. False without memory."""
    cdef Outcome failure = OK
    cdef Unexpected* early = room_for_unexpected(engine, receive.length, &failure)
    if early == NULL:
        return False
    if receive.pieces == NULL:
        copy_data(early.data, receive.data, receive.length)
    else:
        join_pieces(receive.pieces, early.data)
    early.vc, early.kind, early.flags, early.fetching = receive.vc, EAGER, 0, NULL
    early.entry.key, early.stored = receive.entry.key, early.size
    early.ordinal, early.contents = receive.ordinal, receive.contents
    early.sum = 0 if engine.checker == NULL else engine.checker.sum(engine, early.data, early.size)
    weigh_in(engine, early.vc, weight_of(engine, early))
    free_pieces(receive.pieces)
    receive.pieces, receive.length, receive.ordinal, receive.is_cancelled = NULL, 0, 0, True
    cdef Entry* waiting = find_receive(&engine.posted, &early.entry.key)
    cdef Request* other
    if waiting == NULL:
        insert_in_order(engine, early)
        announce_arrival(engine)
    else:
        remove(&engine.posted, waiting)
        other = request_of(waiting)
        receive_unexpected(engine, other, early, other.data, other.size)
    return True


cdef inline void announce_arrival(Engine* engine) noexcept nogil:
    store_relaxed(&engine.arrivals, engine.arrivals + 1)
    wake(&engine.mailbox.sleepers)  # For probes. The lock stands in for the fence, as in `complete`.


cdef Outcome keep_unexpected(
    Engine* engine, VC* vc, const Key* key, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Outcome failure = OK
    cdef Unexpected* early = room_for_unexpected(
        engine, eager_length(frame, size) if frame.kind == EAGER else size, &failure
    )
    if early == NULL:
        if failure == NO_MEMORY:
            hold_back(engine, vc)
        return failure
    early.vc = vc
    early.kind = frame.kind
    early.flags = frame.flags
    early.entry.key = key[0]
    early.stored = size
    early.sum = 0
    early.ordinal = vc.traffic.messages_received + 1
    early.contents = frame.length  # Or else a MORE will bring them.
    early.fetching = NULL
    copy_bytes(early.data, payload, size)
    push(&engine.unexpected, &early.entry)
    if size < early.size:
        vc.buffering = early
    weigh_in(engine, vc, weight_of(engine, early))
    if early.kind == RTS and early.flags & WAS_HELD:
        count_held(engine, 1)
    if engine.has_exited and early.kind == RTS:
        refuse(engine, vc, <const RtsHeader*>early.data)
    engine.counters.unexpected_messages += 1
    announce_arrival(engine)
    return OK


cdef inline Outcome take_message(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Key key = Key(frame.context, frame.source, frame.tag)
    cdef bint is_eager = frame.kind == EAGER
    if size > eager_length(frame, size) if is_eager else size < sizeof(RtsHeader):
        return TRANSPORT_FAILED
    if frame.flags & SENT_DIRECT and transport(vc).start_direct == NULL:
        return TRANSPORT_FAILED
    cdef uint64_t length = eager_length(frame, size) if is_eager else rts_in(payload).length
    cdef Entry* entry = find_receive(&engine.posted, &key)
    cdef Outcome outcome = OK
    if entry == NULL:
        outcome = keep_unexpected(engine, vc, &key, frame, payload, size)
    else:
        remove(&engine.posted, entry)
        request_of(entry).ordinal = vc.traffic.messages_received + 1
        request_of(entry).contents = frame.length
        if is_eager:
            pair(request_of(entry), vc, &key, length, False)
            accept_eager(engine, request_of(entry), payload, size)
        else:
            accept_rts(engine, request_of(entry), vc, &key, frame.flags, payload, size)
    if outcome == OK:
        vc.traffic.messages_received += 1
        vc.traffic.bytes_received += length
    return outcome


cdef Outcome take_fragment(Engine* engine, Request* request, const char* payload, size_t size) noexcept nogil:
    if size > request.end - request.moved:
        return TRANSPORT_FAILED
    if request.stage == AWAITING_BODY:
        store_body(request, payload, size)
    else:
        store(request, payload, size)
    if request.moved == request.end:
        if request.vc.receiving == request:
            request.vc.receiving = NULL
        if request.flags & WANTS_RECEIPT:
            ask_for_rest(engine, request)
        else:
            complete(engine, request)
    return OK


cdef Outcome take_more(
    Engine* engine, VC* vc, uint32_t contents, const char* payload, size_t size
) noexcept nogil:
    cdef Unexpected* early = <Unexpected*>vc.buffering
    if vc.receiving != NULL:
        (<Request*>vc.receiving).contents = contents
        return take_fragment(engine, <Request*>vc.receiving, payload, size)
    if early == NULL or size > early.size - early.stored:
        return TRANSPORT_FAILED
    if payload != NULL:
        copy_bytes(early.data + early.stored, payload, size)
    early.stored += size
    early.contents = contents
    if early.stored == early.size:
        vc.buffering = NULL
    return OK


cdef inline Request* awaiting_body(Engine* engine, VC* vc, const Frame* frame) noexcept nogil:
    cdef Request* request = <Request*>find_item(&engine.requests, frame.tag)
    return request if request != NULL and request.stage == AWAITING_BODY and request.vc == vc else NULL


cdef bint find_landing(
    Engine* engine, VC* vc, const Frame* frame, size_t size, Landing* landing
) noexcept nogil:
    """False if nothing awaits so many bytes."""
    cdef Unexpected* early = <Unexpected*>vc.buffering
    cdef Request* request = <Request*>vc.receiving if frame.kind == MORE else awaiting_body(engine, vc, frame)
    cdef uint64_t filled
    if request != NULL:
        filled = min(request.moved, request.size)
        landing[0] = Landing(
            request.data + filled, min(size, request.size - filled), request.moved, request.entry.key.tag,
            request.entry.key.context >> 1 == engine.active_context >> 1,
            is_packed(request.data) or is_split(request)
        )
        return size <= request.end - request.moved
    if frame.kind != MORE or early == NULL:
        return False
    landing[0] = Landing(early.data + early.stored, size, early.stored, early.entry.key.tag, False, False)
    return size <= early.size - early.stored


cdef Outcome take_other(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Request* request
    cdef CtsHeader cts
    if frame.kind == MORE:
        return take_more(engine, vc, frame.length, payload, size)
    if frame.kind == BODY:
        request = awaiting_body(engine, vc, frame)
        if request != NULL:
            return take_fragment(engine, request, payload, size)
    elif frame.kind == CTS and size == sizeof(CtsHeader):
        memcpy(&cts, payload, size)
        if take_cts(engine, vc, &cts, frame.flags):
            return OK
    elif frame.kind == PEER_STATE:
        take_peer_state(engine, vc, frame.tag)
        engine.control_frames_received += 1
        return OK
    elif frame.kind == ACTIVE and size >= ACTIVE_HEADER and frame.tag == INQUIRY:
        if engine.tasks.take_inquiry != NULL:
            engine.tasks.take_inquiry(engine, vc, payload + ACTIVE_HEADER, size - ACTIVE_HEADER)
        engine.control_frames_received += 1
        return OK
    elif frame.kind == ACTIVE and size >= ACTIVE_HEADER and frame.tag < 0 and engine.control_handler != NULL:
        engine.control_handler(NULL, vc, frame.tag, payload, 0, payload + ACTIVE_HEADER, size - ACTIVE_HEADER)
        engine.control_frames_received += 1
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


cdef inline Outcome take(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    cdef Outcome outcome
    if frame.kind == EAGER or frame.kind == RTS:
        outcome = take_message(engine, vc, frame, payload, size)
    else:
        outcome = take_other(engine, vc, frame, payload, size)
    if outcome == TRANSPORT_FAILED:
        fail(engine, outcome)
    elif outcome != OK:
        store_relaxed(&engine.trouble, outcome)
    return outcome


cdef Outcome take_frame(
    Engine* engine, VC* vc, const Frame* frame, const char* payload, size_t size
) noexcept nogil:
    """For a layer that keeps the order and the count of frames itself."""
    return take(engine, vc, frame, payload, size)


cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    if frame.sequence != vc.receive_sequence:
        fail(engine, TRANSPORT_FAILED)
        return False
    if take(engine, vc, frame, payload, size) != OK:
        return False
    vc.receive_sequence += 1
    engine.counters.frames_received += 1
    return True


cdef void refuse_all(Engine* engine, ListItem* messages) noexcept nogil:
    cdef ListItem* list_item = messages.next
    cdef Unexpected* early
    while list_item != messages:
        early = unexpected_of(<Entry*>list_item)
        list_item = list_item.next
        if early.kind == RTS and early.fetching == NULL:
            refuse(engine, early.vc, <const RtsHeader*>early.data)


cdef void take_leave(Engine* engine, uint8_t state_bits) noexcept nogil:
    """The program is over. Tell the peers, so that none waits for it in vain."""
    engine.has_exited = True
    engine.requests.cap = engine.unexpected_items.cap = -1  # Nobody is left to raise to.
    refuse_all(engine, &engine.taken)
    refuse_all(engine, &engine.unexpected.entries)
    tell_all_known(engine, state_bits)
    store_release(&engine.mailbox.presence, EXITED)


cdef bint receive_into_nothing(Engine* engine, Unexpected* taken) noexcept nogil:
    """This lets its sender finish. Nobody could be told of a full pool, so only lack of memory stops it."""
    cdef Request* request = new_uncapped_request(engine)
    if request != NULL:
        unlink(&taken.entry.order)
        request.on_done = free_request
        receive_unexpected(engine, request, taken, NULL, 0)
    return request != NULL


cdef void discard_matching(Engine* engine, const Key* pattern) noexcept nogil:
    cdef Entry* entry = find_message(&engine.unexpected, pattern)
    while entry != NULL:
        remove(&engine.unexpected, entry)
        append(&engine.taken, &entry.order)
        receive_into_nothing(engine, unexpected_of(entry))
        entry = find_message(&engine.unexpected, pattern)


cdef void discard_unexpected(Engine* engine) noexcept nogil:
    cdef Entry* entry
    while not is_empty(&engine.unexpected.entries):
        entry = <Entry*>engine.unexpected.entries.next
        remove(&engine.unexpected, entry)
        append(&engine.taken, &entry.order)
    while not is_empty(&engine.taken):
        if not receive_into_nothing(engine, unexpected_of(<Entry*>engine.taken.next)):
            return
