"""Moving the body of a long message once it has matched. The engine's lock is held throughout.

There are three ways. Between nodes the body was sent direct, and the receiver claims it. Inside a node it
streams as BODY frames, so that both ranks copy at once; but that needs the sender, so while the sender is
busy the receiver pulls piece by piece, and hands the rest back as soon as the sender waits.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc

from ompi_py.btl.btl cimport PULL_FAILED, PULLED, Btl, Pulled
from ompi_py.channel.vc cimport ANSWERS, BULK, SINGLE_COPY_REFUSED
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.pml.engine cimport ALWAYS, AWAITING_CLEAR, NEVER, PULLING, SENDER_WAITS, SENDING_BODY
from ompi_py.pml.engine cimport SENDING_CLEAR, SENT_DIRECT, complete, fail, leave_work_behind
from ompi_py.pml.engine cimport MOVING_DIRECT, REFUSED, free_request, new_request
from ompi_py.pml.engine cimport request_of_link, start_direct, transport
from ompi_py.pml.sending cimport enqueue
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport NO_MEMORY
from ompi_py.system.links cimport append, is_empty, unlink
from ompi_py.system.linux cimport MICROSECOND, now_ns
from ompi_py.system.memory cimport find_item


cdef enum:
    # A sender that has just called Isend is likely to call Wait next.
    SENDER_GRACE = 10 * MICROSECOND
    LEAST_CROSSING_PULL = 256 << 10  # Below this the system call costs more than the copy that it saves.


cdef inline bint prefers_pull(const Engine* engine, const Request* request) noexcept nogil:
    """Even from a sender that is waiting.

    While we send too, no core is spare. Between cores that share no cache, one copy then beats two.
    """
    if engine.limits.single_copy == ALWAYS or request.vc.shared == NULL:
        return True
    return engine.long_sends and request.vc.shared.handover.bypasses and request.end >= LEAST_CROSSING_PULL


cdef inline bint should_pull(const Engine* engine, const Request* request) noexcept nogil:
    cdef const VC* vc = request.vc
    if request.moved == request.end or transport(vc).pull == NULL:
        return False
    if vc.shared == NULL:
        return True  # From ourselves.
    if engine.limits.single_copy == NEVER or vc.shared.single_copy == SINGLE_COPY_REFUSED:
        return False
    if request.failed_pulls >= engine.limits.pull_failures:
        return False
    return prefers_pull(engine, request) or not (
        request.flags & SENDER_WAITS or load_relaxed(&vc.shared.mailbox.waiting_threads)
    )


cdef inline void ask_for_rest(Engine* engine, Request* request) noexcept nogil:
    request.stage = SENDING_CLEAR
    enqueue(engine, request, ANSWERS)


cdef void claim_direct(Engine* engine, Request* request) noexcept nogil:
    # MPI must be given room for all of it, so a message that will be truncated lands in a scratch buffer.
    cdef char* landing = request.data if request.end == request.length else <char*>malloc(request.length)
    if landing == NULL:
        fail(engine, NO_MEMORY)
    else:
        start_direct(engine, request, landing, request.peer_request, False)


cdef void direct_done(Sink* sink, Direct* direct) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    cdef Request* request = <Request*>(<char*>direct - <size_t>&(<Request*>NULL).direct)
    if direct.data != request.data:
        copy_bytes(request.data, direct.data, request.end)
        free(direct.data)
    if not request.flags & REFUSED:
        store_relaxed(&engine.directs_in_flight, engine.directs_in_flight - 1)
    complete(engine, request)


cdef void fetch_body(
    Engine* engine, Request* request, const Announcement* announcement, uint8_t flags
) noexcept nogil:
    """Go on with a receive that has matched an announcement and holds the bytes that came with it."""
    request.flags = flags & (SENDER_WAITS | SENT_DIRECT)
    request.peer_request = announcement.request
    request.peer_address = announcement.address
    request.failed_pulls = 0
    if flags & SENT_DIRECT:
        claim_direct(engine, request)
    elif should_pull(engine, request):
        request.stage = PULLING
        request.pull_after_ns = now_ns() + SENDER_GRACE
        append(&engine.pulls, &request.queued)
        leave_work_behind(engine)
    else:
        ask_for_rest(engine, request)


cdef void pull_piece(Engine* engine, Request* request) noexcept nogil:
    cdef Btl* btl = transport(request.vc)
    cdef uint64_t size = min(request.end - request.moved, engine.limits.pull_size)
    cdef Pulled result = btl.pull(
        btl, request.vc, request.data + request.moved, request.peer_address + request.moved, size
    )
    if result == PULLED:
        request.moved += size
    request.failed_pulls += result == PULL_FAILED
    if request.vc.shared != NULL:
        engine.counters.single_copies += result == PULLED
        engine.counters.single_copy_bytes += size if result == PULLED else 0
        engine.counters.single_copy_failures += result != PULLED


cdef int advance_pulls(Engine* engine) noexcept nogil:
    """Take one step with the oldest pull, and tell whether there was one."""
    if is_empty(&engine.pulls):
        return 0
    cdef Request* request = request_of_link(engine.pulls.next)
    if should_pull(engine, request) and (prefers_pull(engine, request) or now_ns() >= request.pull_after_ns):
        pull_piece(engine, request)
    if not should_pull(engine, request):
        unlink(&request.queued)
        ask_for_rest(engine, request)
    return 1


cdef void refuse(Engine* engine, VC* vc, const Announcement* announcement) noexcept nogil:
    """Tell the sender that our program is over, so that it does not wait for a receive."""
    cdef Request* request = new_request(engine)
    if request != NULL:
        request.on_done = free_request
        request.vc = vc
        request.flags = REFUSED
        request.peer_request = announcement.request
        request.data = NULL
        request.end = 0
        ask_for_rest(engine, request)


cdef bint take_clearance(Engine* engine, VC* vc, const Clearance* clearance, uint8_t flags) noexcept nogil:
    """False if no send of ours could have been given this answer."""
    cdef Request* request = <Request*>find_item(&engine.requests, clearance.sender_request)
    if flags & REFUSED:
        if request != NULL and request.vc == vc and request.stage in (AWAITING_CLEAR, MOVING_DIRECT):
            if request.stage == MOVING_DIRECT and not request.flags & REFUSED:  # It rests until shutdown.
                store_relaxed(&engine.directs_in_flight, engine.directs_in_flight - 1)
            request.flags |= REFUSED
        return True
    if request == NULL or request.stage != AWAITING_CLEAR or request.vc != vc:
        return False
    if not clearance.start <= clearance.end <= request.size:
        return False
    if clearance.start == clearance.end:
        engine.long_sends -= 1
        complete(engine, request)
        return True
    request.peer_request = clearance.receiver_request
    request.moved = clearance.start
    request.end = clearance.end
    request.stage = SENDING_BODY
    enqueue(engine, request, BULK)
    return True
