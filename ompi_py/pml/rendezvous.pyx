"""Moving the body of a long message once it has matched. The engine's lock is held throughout.

Between nodes the body was sent direct, and the receiver claims it. Inside a node it streams as BODY frames,
so that both ranks copy at once; but that needs the sender, so while the sender is busy the receiver pulls
piece by piece, and hands the rest back as soon as the sender waits.

Streaming copies each byte twice, which costs little only in the caches. So the copy of a body that is likely
to lie outside them is shared: the receiver pulls one half while the sender pushes the other.

In an exchange, where no core is spare, `channel/exchange_tuner.pxd` chooses between streaming and pulling.

A body with gaps can be pulled if they part long runs at a fixed distance, which is all that an RTS can say of
a layout. Any other streams.
"""

from libc.stdint cimport int64_t, uint64_t, uintptr_t

from ompi_py.btl.btl cimport MOST_PULLED_RUNS, PULLED, PULL_FAILED, Btl, Pulled
from ompi_py.channel.exchange_tuner cimport BY_PULLING, BY_STREAMING, UNTUNED, Way, choose_way, note_copy
from ompi_py.channel.vc cimport ANSWERS, BULK, SINGLE_COPY_REFUSED, SharedPath
from ompi_py.datatype.convertor cimport either_is_packed, is_packed, spread_of
from ompi_py.datatype.pieces cimport count_filled, next_room
from ompi_py.instrument.record cimport is_recording
from ompi_py.kernels.strided cimport Spread, has_gaps, without_gaps
from ompi_py.pml.direct cimport claim_direct
from ompi_py.pml.engine cimport ALWAYS, AWAITING_CTS, HAS_PUSHED, INVITES, MOVING_DIRECT, NEVER, PULLING
from ompi_py.pml.engine cimport PUSHING, REFUSED, SENDER_WAITS, SENDING_BODY, SENDING_CTS, SENDING_PUSHED
from ompi_py.pml.engine cimport SENT_DIRECT, Stage, complete, counts_as_long
from ompi_py.pml.engine cimport free_request, leave_work_behind, new_request, request_of_list_item
from ompi_py.pml.engine cimport HAS_MATCHED, WANTS_RECEIPT, note_as_moving, transport
from ompi_py.pml.sending cimport enqueue, invite, tell_matched
from ompi_py.pml.storing cimport drop_pieces, is_split, store
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.linux cimport MICROSECOND, now_ns
from ompi_py.system.lists cimport append, is_empty, unlink
from ompi_py.system.memory cimport find_item


cdef enum:
    # A sender that has just called Isend is likely to call Wait next.
    SENDER_GRACE = 10 * MICROSECOND
    LEAST_PREFERRED_PULL = 96 << 10  # Below this the system call costs more than the copy that it saves.
    MOST_BYTES_IN_CACHE = 2 << 20
    EXCHANGE_PIECES = 8  # At a time: a sender that stays busy will not take the rest over in between.
    LONGEST_PULL = 1 << 30  # The kernel stops short of 2 GiB.
    TIMED_EVERY = 128 << 10  # Bytes of a stream.
    LEAST_TIMED = 8 << 10
    LEAST_SHARED = 4 << 20
    LEAST_SHARED_IF_NONBLOCKING = 192 << 10  # Such messages come many at a time, from as many buffers.


cdef inline bint either_has_gaps(const Request* receive) noexcept nogil:
    return is_packed(receive.data) or has_gaps(&receive.peer_buffer)


cdef inline bint prefers_pull(const Engine* engine, const Request* request) noexcept nogil:
    """Even from a sender that is waiting. Where the ranks outnumber the cores, one copy beats two."""
    if engine.limits.single_copy == ALWAYS or request.vc.shared == NULL or request.flags & INVITES:
        return True
    if request.end < LEAST_PREFERRED_PULL:
        return False
    if request.way != UNTUNED:
        return request.way == BY_PULLING
    if engine.backoff.is_packed or request.sender_is_busy:
        return True
    if engine.backoff.spin_ns == 0 and request.end >= MOST_BYTES_IN_CACHE:
        # Our own send counts even if it is over: the core that it freed goes to another rank.
        return engine.long_sends_begun != request.long_sends_over
    return engine.long_sends != 0


cdef inline bint sender_waits(const Request* request) noexcept nogil:
    return request.flags & SENDER_WAITS or load_relaxed(&request.vc.shared.mailbox.waiting_threads)


cdef inline bint can_pull(const Engine* engine, const Request* request) noexcept nogil:
    cdef const VC* vc = request.vc
    if request.moved == request.end or transport(vc).pull == NULL:
        return False
    if either_is_packed(<void*>spread_of(request.data).address, <void*>request.peer_buffer.address):
        return False
    if vc.shared == NULL:
        return not either_has_gaps(request)  # From ourselves.
    if engine.limits.single_copy == NEVER or vc.shared.single_copy == SINGLE_COPY_REFUSED:
        return False
    return request.failed_pulls < engine.limits.pull_failures


cdef inline bint should_pull(const Engine* engine, const Request* request) noexcept nogil:
    return can_pull(engine, request) and (prefers_pull(engine, request) or not sender_waits(request))


cdef inline void tune_if_exchange(Engine* engine, Request* request) noexcept nogil:
    """A rank that has not promised to wait might leave half-way through a stream. Then both must pull."""
    cdef SharedPath* path = request.vc.shared
    if request.way != UNTUNED or not engine.long_sends or request.flags & INVITES or path == NULL:
        return
    cdef bint may_stream = request.flags & SENDER_WAITS and engine.awaits_long_send and engine.backoff.spin_ns
    request.sender_is_busy = True  # With its next, even once it has read ours and waits.
    if may_stream and request.end >= LEAST_PREFERRED_PULL and can_pull(engine, request):
        request.way = choose_way(
            &path.exchange_tuner, &path.reader.ring.costs, &path.writer.cursor.ring.costs, request.end
        )


cdef inline void time_copy(const Request* request, Way way, uint64_t size, int64_t began) noexcept nogil:
    if request.way == way and size >= LEAST_TIMED:
        note_copy(&request.vc.shared.reader.ring.costs, request.end, way, size, now_ns() - began)


cdef void store_body(Request* request, const char* payload, uint64_t size) noexcept nogil:
    cdef uint64_t since_timed = (request.moved + TIMED_EVERY // 2) % TIMED_EVERY
    cdef bint is_timed = request.way == BY_STREAMING and since_timed < size
    cdef int64_t began = now_ns() if is_timed else 0
    store(request, payload, size)
    if is_timed:
        time_copy(request, BY_STREAMING, size, began)


cdef inline void share_if_worthwhile(Engine* engine, Request* request) noexcept nogil:
    """The receive then ends at the middle, unless the sender reports that it has left its half."""
    cdef uint64_t left = request.end - request.moved, middle = request.moved + left // 2
    if left < <uint64_t>(LEAST_SHARED if request.flags & SENDER_WAITS else LEAST_SHARED_IF_NONBLOCKING):
        return
    if engine.long_sends or request.way != UNTUNED or prefers_pull(engine, request):
        return
    if is_split(request) or either_has_gaps(request):
        return
    if can_pull(engine, request) and sender_waits(request):
        if invite(engine, request, middle):
            request.flags |= INVITES
            request.end = middle


cdef void ask_for_rest(Engine* engine, Request* request) noexcept nogil:
    """If there is none, this completes both sides."""
    request.stage = SENDING_CTS
    enqueue(engine, request, ANSWERS)


cdef inline void start_copying(Engine* engine, Request* request, Stage stage) noexcept nogil:
    request.stage = stage
    append(&engine.pulls, &request.queued)
    leave_work_behind(engine)


cdef void fetch_body(
    Engine* engine, Request* request, const RtsHeader* rts, uint8_t flags
) noexcept nogil:
    """Go on with a receive that has matched an RTS and holds the bytes that came with it."""
    request.flags = flags & (SENDER_WAITS | SENT_DIRECT | WANTS_RECEIPT)
    request.peer_request = rts.request
    request.peer_buffer = rts.source
    request.failed_pulls = 0
    request.sender_is_busy, request.way = rts.sender_is_busy != 0, UNTUNED
    tune_if_exchange(engine, request)
    note_as_moving(request)
    if is_recording and (flags & SENT_DIRECT or can_pull(engine, request)):
        tell_matched(engine, request)
    if flags & SENT_DIRECT:
        claim_direct(engine, request)
        return
    share_if_worthwhile(engine, request)
    if should_pull(engine, request):
        request.pull_after_ns = now_ns() + SENDER_GRACE
        start_copying(engine, request, PULLING)
    else:
        ask_for_rest(engine, request)


cdef inline void stop_for_lack_of_memory(Request* request) noexcept nogil:
    drop_pieces(request)
    request.end = request.moved


cdef void pull_piece(Engine* engine, Request* request) noexcept nogil:
    cdef Btl* btl = transport(request.vc)
    cdef Spread target = spread_of(request.data)
    cdef uint64_t most = engine.limits.pull_size * (EXCHANGE_PIECES if request.sender_is_busy else 1)
    cdef uint64_t size = min(request.end - request.moved, most, <uint64_t>LONGEST_PULL)
    size = min(size, MOST_PULLED_RUNS * min(size, target.run, request.peer_buffer.run))
    cdef char* room
    if is_split(request):
        room = next_room(request.pieces, &size)
        if room == NULL:
            stop_for_lack_of_memory(request)
            return
        target.address = <uintptr_t>room - request.moved
    cdef int64_t began = now_ns()
    cdef Pulled result = btl.pull(btl, request.vc, &target, &request.peer_buffer, request.moved, size)
    if result == PULLED:
        time_copy(request, BY_PULLING, size, began)
        request.moved += size
        if is_split(request) and not count_filled(request.pieces, size):
            stop_for_lack_of_memory(request)
    request.failed_pulls += result == PULL_FAILED
    if request.vc.shared != NULL:
        engine.counters.single_copies += result == PULLED
        engine.counters.single_copy_bytes += size if result == PULLED else 0
        engine.counters.single_copy_failures += result != PULLED


cdef inline void end_push(Engine* engine, Request* request) noexcept nogil:
    unlink(&request.queued)
    request.stage = SENDING_PUSHED
    enqueue(engine, request, ANSWERS)


cdef void push_piece(Engine* engine, Request* request) noexcept nogil:
    cdef Btl* btl = transport(request.vc)
    cdef uint64_t size = min(request.end - request.moved, engine.limits.pull_size)
    cdef bint is_written = btl.push(
        btl, request.vc, request.peer_buffer.address + request.moved, request.data + request.moved, size
    )
    if is_written:
        request.moved += size
        engine.counters.pushed_bytes += size
    if not is_written or request.moved == request.end:
        end_push(engine, request)


cdef int advance_pulls(Engine* engine) noexcept nogil:
    """Take one step with the oldest pull or push, and tell whether there was one."""
    if is_empty(&engine.pulls):
        return 0
    cdef Request* request = request_of_list_item(engine.pulls.next)
    if request.stage == PUSHING:
        push_piece(engine, request)
        return 1
    tune_if_exchange(engine, request)
    share_if_worthwhile(engine, request)
    if should_pull(engine, request) and (prefers_pull(engine, request) or now_ns() >= request.pull_after_ns):
        pull_piece(engine, request)
    if should_pull(engine, request):
        return 1
    share_if_worthwhile(engine, request)  # The sender may have begun to wait just now.
    if not should_pull(engine, request):
        unlink(&request.queued)
        if request.flags & (INVITES | HAS_PUSHED) != INVITES:  # Or else the sender's report will go on.
            ask_for_rest(engine, request)
    return 1


cdef void refuse(Engine* engine, VC* vc, const RtsHeader* rts) noexcept nogil:
    """Tell the sender that our program is over, so that it does not wait for a receive."""
    cdef Request* request = new_request(engine)
    if request != NULL:
        request.on_done = free_request
        request.vc = vc
        request.flags = REFUSED
        request.peer_request = rts.request
        request.data = NULL
        request.end = 0
        ask_for_rest(engine, request)


cdef void take_invitation(Engine* engine, Request* request, uint64_t address) noexcept nogil:
    """A rank with other bodies to copy declines, since the receiver can pull sooner."""
    cdef const Request* other = NULL if is_empty(&engine.pulls) else request_of_list_item(engine.pulls.next)
    cdef bint is_free = other == NULL or (other.stage == PUSHING and other.vc == request.vc)
    request.peer_buffer = without_gaps(address)
    if is_free and transport(request.vc).push != NULL and engine.limits.single_copy != NEVER:
        start_copying(engine, request, PUSHING)
    else:
        end_push(engine, request)


cdef bint take_push_report(Engine* engine, VC* vc, const CtsHeader* left) noexcept nogil:
    cdef Request* request = <Request*>find_item(&engine.requests, left.receiver_request)
    if request == NULL or request.stage != PULLING or request.vc != vc:
        return False
    if request.flags & (INVITES | HAS_PUSHED) != INVITES:
        return False
    request.flags |= HAS_PUSHED
    if left.start != left.end:
        request.end = min(request.length, request.size)
    if not is_empty(&request.queued):
        return True
    if should_pull(engine, request):
        start_copying(engine, request, PULLING)
    else:
        ask_for_rest(engine, request)
    return True


cdef bint take_cts(Engine* engine, VC* vc, const CtsHeader* cts, uint8_t flags) noexcept nogil:
    """False if no send of ours could have been given this answer."""
    cdef Request* request = <Request*>find_item(&engine.requests, cts.sender_request)
    if flags & HAS_PUSHED:
        return take_push_report(engine, vc, cts)
    if flags & HAS_MATCHED:  # A direct send may be over by now.
        if request != NULL and request.vc == vc and request.stage in (AWAITING_CTS, MOVING_DIRECT):
            note_as_moving(request)
        return True
    if flags & REFUSED:
        if request != NULL and request.vc == vc and request.stage in (AWAITING_CTS, MOVING_DIRECT):
            if request.stage == MOVING_DIRECT and not request.flags & REFUSED:  # It rests until shutdown.
                store_relaxed(&engine.directs_in_flight, engine.directs_in_flight - 1)
            request.flags |= REFUSED
        return True
    if request == NULL or request.stage != AWAITING_CTS or request.vc != vc:
        return False
    if not cts.start <= cts.end <= request.size:
        return False
    if cts.start == cts.end and not flags & INVITES:
        engine.long_sends -= counts_as_long(engine, request)
        complete(engine, request)
        return True
    note_as_moving(request)
    request.peer_request = cts.receiver_request
    request.moved = cts.start
    request.end = cts.end
    if flags & INVITES:
        take_invitation(engine, request, cts.address)
    else:
        request.stage = SENDING_BODY
        enqueue(engine, request, BULK)
    return True
