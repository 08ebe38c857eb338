"""pml ob1 as its users see it: start a send or a receive, wait for it, and dispose of it.

Any thread may call these, with or without the GIL. A request ends in exactly one of `finish`, `settle`,
`give_up` and `abandon`.
"""

from libc.stdint cimport uint32_t

from ompi_py.channel.vc cimport VC
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.pml.engine cimport DONE, POSTED, connection, free_request, leave, new_request, request_of_link
from ompi_py.pml.engine cimport unless_done
from ompi_py.pml.matching cimport ANY, remove
from ompi_py.pml.progress cimport ANY_PEER, NODE_PEER, wait_until
from ompi_py.pml.receiving cimport begin_receive
from ompi_py.pml.sending cimport begin_send, send_at_once
from ompi_py.system.atomics cimport fetch_add, load_pointer, load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED, NO_MEMORY, OK, drop_gil, lock, unlock
from ompi_py.system.links cimport append, is_empty, unlink


cdef inline void post_receive(
    Engine* engine, Request* request, const Transfer* transfer, bint will_wait
) noexcept nogil:
    request.is_awaited = will_wait
    request.vc = NULL if transfer.peer == ANY else engine.connections[transfer.peer]
    begin_receive(engine, request, &transfer.key, transfer.data, transfer.size)


cdef inline Request* post_send(
    Engine* engine, Request* request, VC* vc, const Transfer* transfer, bint will_wait
) noexcept nogil:
    """The request, or NULL if it is done and freed already."""
    request.is_awaited = will_wait
    begin_send(engine, request, vc, &transfer.key, transfer.data, transfer.size)
    return unless_done(engine, request)


cdef Outcome start_send(
    Engine* engine, Caller* caller, const Transfer* transfer, bint will_wait, Request** request
) noexcept nogil:
    """Leaves NULL in `request` if the message has gone already, or on failure."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    request[0] = NULL
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    cdef VC* vc = connection(engine, transfer.peer)
    if vc == NULL:
        outcome = NO_MEMORY
    elif not send_at_once(engine, vc, &transfer.key, transfer.data, transfer.size):
        request[0] = new_request(engine)
        if request[0] == NULL:
            outcome = engine.requests.failure
        else:
            request[0] = post_send(engine, request[0], vc, transfer, will_wait)
    leave(engine, caller)
    return outcome


cdef Outcome start_receive(
    Engine* engine, Caller* caller, const Transfer* transfer, bint will_wait, Request** request
) noexcept nogil:
    """Leaves NULL in `request` on failure."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    request[0] = NULL
    if outcome == OK:
        lock(&engine.sink.lock, caller)
        request[0] = new_request(engine)
        if request[0] == NULL:
            outcome = engine.requests.failure
        else:
            post_receive(engine, request[0], transfer, will_wait)
        leave(engine, caller)
    return outcome


cdef bint request_is_done(void* request) noexcept nogil:
    return is_done(<Request*>request)


cdef Outcome wait_for(Engine* engine, Caller* caller, Request* request) noexcept nogil:
    """Whatever this returns, the request is still the caller's."""
    if is_done(request):
        return OK
    if request.size > LONG_COPY:
        drop_gil(caller)
    cdef VC* vc = <VC*>load_pointer(<void**>&request.vc)  # A match may be setting it.
    cdef bint is_local = vc != NULL and vc.transport != engine.remote
    return wait_until(engine, caller, request_is_done, request, NODE_PEER if is_local else ANY_PEER, vc)


cdef Outcome finish(Engine* engine, Caller* caller, Request* request, Receipt* receipt) noexcept nogil:
    """Free a request that is done, and return how it went."""
    cdef Outcome outcome = request.outcome
    if receipt != NULL:
        receipt[0] = Receipt(request.entry.key, request.length, request.size)
    if load_relaxed(&engine.failure) != FORKED:  # There the lock's holder may be gone.
        lock(&engine.sink.lock, caller)
        free_request(engine, request)
        unlock(&engine.sink.lock)
    return outcome


cdef void forget(Engine* engine, Request* request) noexcept nogil:
    fetch_add(&engine.given_up, <uint32_t>-1)
    free_request(engine, request)


cdef void give_up(Engine* engine, Caller* caller, Request* request) noexcept nogil:
    """Withdraw a receive that has not matched. Anything else goes on, and counts in `given_up` until done."""
    if request == NULL or load_relaxed(&engine.failure) == FORKED:
        return
    lock(&engine.sink.lock, caller)
    if request.stage == POSTED:
        remove(&engine.posted, &request.entry)
    if request.stage == POSTED or request.stage == DONE:
        free_request(engine, request)
    else:
        fetch_add(&engine.given_up, 1)
        request.on_done = forget
    unlock(&engine.sink.lock)


cdef Outcome settle(Engine* engine, Caller* caller, Request* request, Receipt* receipt) noexcept nogil:
    """Wait for a request, which may be NULL, and finish it; or give it up if the wait fails."""
    if request == NULL:
        return OK
    cdef Outcome outcome = wait_for(engine, caller, request)
    if outcome == OK:
        return finish(engine, caller, request, receipt)
    give_up(engine, caller, request)
    return outcome


cdef Outcome start_both(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming,
    Request** sending, Request** receiving
) noexcept nogil:
    """Start both sides or neither, so that a full pool takes no message and sends none."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    cdef VC* vc = connection(engine, outgoing.peer)
    cdef Request* first = new_request(engine) if vc != NULL else NULL
    receiving[0] = new_request(engine) if first != NULL else NULL
    if receiving[0] != NULL:
        sending[0] = post_send(engine, first, vc, outgoing, True)
        post_receive(engine, receiving[0], incoming, True)
    else:
        outcome = engine.requests.failure if vc != NULL else NO_MEMORY
        if first != NULL:
            free_request(engine, first)
    leave(engine, caller)
    return outcome


cdef Outcome exchange(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, Receipt* receipt
) noexcept nogil:
    """A blocking send, receive or both: either side may be NULL."""
    cdef Request* sending = NULL
    cdef Request* receiving = NULL
    cdef Outcome outcome
    if incoming == NULL:
        outcome = OK if outgoing == NULL else start_send(engine, caller, outgoing, True, &sending)
    elif outgoing == NULL:
        outcome = start_receive(engine, caller, incoming, True, &receiving)
    else:
        outcome = start_both(engine, caller, outgoing, incoming, &sending, &receiving)
    if outcome == OK:
        outcome = settle(engine, caller, sending, NULL)
    if outcome == OK:
        return settle(engine, caller, receiving, receipt)
    give_up(engine, caller, receiving)
    return outcome


cdef void become_orphan(Engine* engine, Request* request) noexcept nogil:
    append(&engine.orphans, &request.queued)
    store_relaxed(&engine.has_orphans, True)


cdef bint abandon(Engine* engine, Caller* caller, Request* request, void* keepsake) noexcept nogil:
    """Let a request go on with no owner.

    True if it is still under way: `keepsake` then comes back from `next_orphaned_keepsake` when it is done.
    """
    if load_relaxed(&engine.failure):
        return True  # The lock may be held by a thread that a fork left behind.
    lock(&engine.sink.lock, caller)
    cdef bint goes_on = request.stage != DONE
    if goes_on:
        request.keepsake = keepsake
        request.on_done = become_orphan
    else:
        free_request(engine, request)
    unlock(&engine.sink.lock)
    return goes_on


cdef void* next_orphaned_keepsake(Engine* engine, Caller* caller) noexcept nogil:
    cdef void* keepsake = NULL
    cdef Request* request
    if load_relaxed(&engine.failure):
        return NULL
    lock(&engine.sink.lock, caller)
    if not is_empty(&engine.orphans):
        request = request_of_link(engine.orphans.next)
        unlink(&request.queued)
        keepsake = request.keepsake
        free_request(engine, request)
    store_relaxed(&engine.has_orphans, not is_empty(&engine.orphans))
    unlock(&engine.sink.lock)
    return keepsake
