"""pml ob1 as its users see it: start a send or a receive, wait for it, and dispose of it.

Any thread may call these, with or without the GIL. A request ends in exactly one of `finish`,
`wait_and_free`, `recycle` and `give_up`, unless it becomes an orphan.

A send is done only when its frames would outlive this process as well as a send of MPI's: they are in shared
memory, or MPI has completed their sends.
"""

from libc.stdint cimport uint32_t

from ompi_py.channel.vc cimport VC
from ompi_py.datatype.convertor cimport is_packed
from ompi_py.instrument.meter cimport note_data_moved_since, note_message
from ompi_py.instrument.record cimport RECEIVED, SENT, is_recording
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.pml.engine cimport AWAITING_BODY, AWAITING_MORE, DONE, MOVING_DIRECT, POSTED, PULLING
from ompi_py.pml.engine cimport RUNNING_TASK, SENDING_CTS, complete, connection, discard_request, free_request
from ompi_py.pml.engine cimport leave, new_request, new_uncapped_request, note_as_moving, unless_done
from ompi_py.pml.matching cimport ANY, remove
from ompi_py.pml.progress cimport ANY_PEER, NODE_PEER, Awaiting, count_call, progress, wait_until
from ompi_py.pml.receiving cimport begin_receive
from ompi_py.pml.sending cimport begin_send, send_at_once
from ompi_py.pml.wait_reasons cimport add_request
from ompi_py.system.atomics cimport fetch_add, load_pointer, load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED, NO_MEMORY, OK, PYTHON_RAISED, drop_gil, lock, retake_gil, unlock

from ompi_py.errors import WaitTimeout


cdef extern from *:
    "static _Thread_local int given_up_here;"
    int given_up_here


cdef extern from "Python.h" nogil:
    bint PyErr_ExceptionMatches(void* kind)
    void PyErr_Clear()


cdef void* timeout_class = <void*>WaitTimeout


cdef inline void post_receive(
    Engine* engine, Request* request, const Transfer* transfer, int mode
) noexcept nogil:
    request.is_awaited = mode & WILL_WAIT
    request.is_elastic = mode & ELASTIC
    request.peer = transfer.peer
    request.vc = NULL if transfer.peer == ANY else engine.connections[transfer.peer]
    begin_receive(engine, request, &transfer.key, transfer.data, transfer.size)


cdef void complete_behind_frames(Engine* engine, Request* request) noexcept nogil:
    """Continues a send to another node, whose last frame has been committed."""
    request.on_done = request.after_frames
    if request.vc.frames_in_flight == 0:
        complete(engine, request)
        return
    request.stage = MOVING_DIRECT
    note_as_moving(request)
    request.flags = 0
    request.direct.vc = request.vc
    request.direct.data = request.data
    request.direct.is_send = True
    store_relaxed(&engine.directs_in_flight, engine.directs_in_flight + 1)
    engine.remote.follow_frames(engine.remote, &request.direct)


cdef inline Request* post_send(
    Engine* engine, Request* request, VC* vc, const Transfer* transfer, int mode
) noexcept nogil:
    """The request, or NULL if it is done and freed already."""
    request.is_awaited = mode & WILL_WAIT
    request.is_synchronous = mode & SYNCHRONOUS
    request.sender_is_busy = mode & STAYS_BUSY
    request.contents = transfer.contents
    if vc.transport == engine.remote:
        request.on_done, request.after_frames = complete_behind_frames, NULL
    if is_recording and not mode & OF_A_TASK:
        note_message(SENT, vc.rank, vc.traffic.messages_sent + 1, transfer.size)
    begin_send(engine, request, vc, &transfer.key, transfer.data, transfer.size)
    return unless_done(engine, request)


cdef inline bint goes_at_once(Engine* engine, VC* vc, const Transfer* transfer) noexcept nogil:
    return send_at_once(engine, vc, &transfer.key, transfer.data, transfer.size, transfer.contents)


cdef inline Outcome send_under_lock(
    Engine* engine, const Transfer* transfer, int mode, Request** request
) noexcept nogil:
    cdef VC* vc = connection(engine, transfer.peer)
    if vc == NULL:
        return NO_MEMORY
    cdef bint needs_request = mode & SYNCHRONOUS or (
        vc.transport == engine.remote and (vc.frames_in_flight or engine.sink.is_batching)
    )
    if not needs_request and goes_at_once(engine, vc, transfer):
        if is_recording:
            note_message(SENT, vc.rank, vc.traffic.messages_sent, transfer.size)
        return OK
    cdef Request* new = new_request(engine)
    if new == NULL:
        return engine.requests.failure
    request[0] = post_send(engine, new, vc, transfer, mode)
    return OK


cdef inline Outcome receive_under_lock(
    Engine* engine, const Transfer* transfer, int mode, Request** request
) noexcept nogil:
    cdef Request* new = new_request(engine)
    if new == NULL:
        return engine.requests.failure
    post_receive(engine, new, transfer, mode)
    request[0] = new
    return OK


cdef Outcome send_for_task(
    Engine* engine, const Transfer* transfer, int mode, Continuation on_done, Request** request
) noexcept nogil:
    """Under the lock. Leaves NULL in `request` if the message has gone, and `on_done` is then not called."""
    cdef VC* vc = connection(engine, transfer.peer)
    request[0] = NULL
    if vc == NULL:
        return NO_MEMORY
    if vc.transport != engine.remote and goes_at_once(engine, vc, transfer):
        return OK
    cdef Request* new = new_uncapped_request(engine)
    if new == NULL:
        return NO_MEMORY
    request[0] = new = post_send(engine, new, vc, transfer, mode | OF_A_TASK)
    if new != NULL and new.on_done != NULL:
        new.after_frames = on_done
    elif new != NULL:
        new.on_done = on_done
    return OK


cdef void receive_for_task(
    Engine* engine, Request* request, const Transfer* transfer, int mode
) noexcept nogil:
    """Under the lock. The request's continuation may run at once."""
    post_receive(engine, request, transfer, mode)


cdef inline void leave_and_listen(Engine* engine, Caller* caller, uint64_t frames_before) noexcept nogil:
    """A rank that only sends polls once in 256 frames, or it might not hear that a receiver is full."""
    cdef bint is_due = (engine.counters.frames_sent ^ frames_before) >> 8 != 0
    leave(engine, caller)
    if is_due:
        progress(engine, caller)


cdef bint has_no_frame_in_flight(void* vc) noexcept nogil:
    return load_acquire(&(<VC*>vc).frames_in_flight) == 0  # Pairs with the release in btl mpi.


cdef Outcome follow_short_send(
    Engine* engine, Caller* caller, const Transfer* transfer, Request** request
) noexcept nogil:
    """It went without a request, but MPI has not completed it at once."""
    cdef VC* vc = engine.connections[transfer.peer]
    lock(&engine.sink.lock, caller)
    cdef Request* new = new_request(engine)
    if new != NULL:
        new.vc = vc
        new.entry.key = transfer.key
        new.data, new.contents = transfer.data, transfer.contents
        new.size = new.length = transfer.size
        new.after_frames = NULL
        complete_behind_frames(engine, new)
        request[0] = unless_done(engine, new)
    unlock(&engine.sink.lock)
    if new != NULL:
        return OK
    return wait_until(engine, caller, has_no_frame_in_flight, NULL, vc, ANY_PEER, vc)  # Too late to refuse.


cdef inline void lock_to_send(Engine* engine, Caller* caller, const Transfer* transfer) noexcept nogil:
    """A send with gaps to another node begins by packing megabytes."""
    if transfer.size > LONG_COPY and engine.remote != NULL and is_packed(transfer.data):
        drop_gil(caller)
    lock(&engine.sink.lock, caller)


cdef Outcome start_send(
    Engine* engine, Caller* caller, const Transfer* transfer, int mode, Request** request
) noexcept nogil:
    """Leaves NULL in `request` if the message has gone already, or on failure."""
    cdef uint64_t frames_before
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    request[0] = NULL
    if outcome == OK:
        lock_to_send(engine, caller, transfer)
        frames_before = engine.counters.frames_sent
        outcome = send_under_lock(engine, transfer, mode, request)
        leave_and_listen(engine, caller, frames_before)
    if engine.remote != NULL and outcome == OK and request[0] == NULL:
        if not has_no_frame_in_flight(engine.connections[transfer.peer]):
            return follow_short_send(engine, caller, transfer, request)
    return outcome


cdef Outcome start_receive(
    Engine* engine, Caller* caller, const Transfer* transfer, int mode, Request** request
) noexcept nogil:
    """Leaves NULL in `request` on failure."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    request[0] = NULL
    if outcome == OK:
        lock(&engine.sink.lock, caller)
        outcome = receive_under_lock(engine, transfer, mode, request)
        leave(engine, caller)
    return outcome


cdef Outcome start_batch(
    Engine* engine, Caller* caller, Operation** operations, size_t count, size_t* started
) noexcept nogil:
    """Start operations in order, up to the first that fails. Their `request` is NULL beforehand."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    cdef Operation* next
    cdef size_t done = 0
    started[0] = 0
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    cdef uint64_t frames_before = engine.counters.frames_sent
    engine.sink.is_batching = True
    while done < count and outcome == OK:
        next = operations[done]
        if next.mode & SENDS:
            outcome = send_under_lock(engine, &next.transfer, next.mode, &next.request)
        else:
            outcome = receive_under_lock(engine, &next.transfer, next.mode, &next.request)
        done += outcome == OK
    engine.sink.is_batching = False
    if engine.shm != NULL:
        engine.shm.end_batch(engine.shm)
    leave_and_listen(engine, caller, frames_before)
    started[0] = done
    return outcome


cdef void withdraw(Engine* engine, Request* request) noexcept nogil:
    remove(&engine.posted, &request.entry)
    request.is_cancelled = True
    request.length = 0
    complete(engine, request)


cdef void cancel(Engine* engine, Caller* caller, Request** slot) noexcept nogil:
    """Complete a receive that has not matched, as cancelled. Anything else goes on.

    Another thread may be waiting for the request. It empties `slot` before it frees the request.
    """
    if load_relaxed(&engine.failure):
        return
    lock(&engine.sink.lock, caller)
    cdef Request* request = <Request*>load_pointer(<void**>slot)
    if request != NULL and request.stage == POSTED:
        withdraw(engine, request)
    unlock(&engine.sink.lock)


cdef bint request_is_done(void* request) noexcept nogil:
    return is_done(<Request*>request)


cdef void explain_request(void* request, WaitReasons* reasons) noexcept nogil:
    reasons.needs_all = (<Request*>request).stage == RUNNING_TASK
    add_request(reasons, <Request*>request)


cdef Outcome wait_for(Engine* engine, Caller* caller, Request* request) noexcept nogil:
    """Whatever this returns, the request is still the caller's."""
    if is_done(request):
        return OK
    if request.size > LONG_COPY:
        drop_gil(caller)
    cdef VC* vc = <VC*>load_pointer(<void**>&request.vc)  # A match may be setting it.
    cdef Awaiting awaiting = NODE_PEER if vc != NULL and vc.transport != engine.remote else ANY_PEER
    cdef Outcome outcome = wait_until(engine, caller, request_is_done, explain_request, request, awaiting, vc)
    if is_recording:
        note_data_moved_since(moving_since(request))
    return outcome


cdef Outcome finish(Engine* engine, Caller* caller, Request* request, Status* status) noexcept nogil:
    """Free a request that is done, and return how it went."""
    cdef Outcome outcome = request.outcome
    if status != NULL:
        status[0] = status_of(request)
    recycle(engine, caller, add_spent(NULL, request))
    return outcome


cdef void recycle(Engine* engine, Caller* caller, Request* spent) noexcept nogil:
    """Free a chain from `add_spent`."""
    cdef Request* request
    if spent == NULL or load_relaxed(&engine.failure) == FORKED:  # There the lock's holder may be gone.
        return
    lock(&engine.sink.lock, caller)
    while spent != NULL:
        request, spent = spent, <Request*>spent.item.next_free
        if is_recording and request.ordinal:
            note_message(RECEIVED, request.vc.rank, request.ordinal, request.length)
        free_request(engine, request)
    unlock(&engine.sink.lock)
    count_call(engine, caller)


cdef void forget(Engine* engine, Request* request) noexcept nogil:
    fetch_add(&engine.given_up, <uint32_t>-1)
    discard_request(engine, request)


cdef void note_fate(int fate) noexcept nogil:
    global given_up_here
    given_up_here |= fate


cdef void give_up(Engine* engine, Caller* caller, Request* request) noexcept nogil:
    """Withdraw a receive that has not matched. Anything else goes on, and counts in `given_up` until done."""
    if request == NULL or load_relaxed(&engine.failure) == FORKED:
        return
    lock(&engine.sink.lock, caller)
    if request.stage == POSTED:
        remove(&engine.posted, &request.entry)
    elif not request.is_cancelled:
        note_fate(OBJECT_IS_LOST if request.is_elastic else WAS_DONE if request.stage == DONE else GOES_ON)
    if request.stage == POSTED or request.stage == DONE:
        discard_request(engine, request)
    else:
        fetch_add(&engine.given_up, 1)
        request.on_done = forget
    unlock(&engine.sink.lock)


cdef int fate_of_given_up() noexcept nogil:
    """What has become of the transfers that this thread has given up since it last asked."""
    global given_up_here
    cdef int fate = given_up_here
    given_up_here = 0
    return fate


cdef bint forget_timeout(Caller* caller) noexcept nogil:
    """Clear the exception that is set, if it is a WaitTimeout."""
    retake_gil(caller)
    cdef bint is_timeout = PyErr_ExceptionMatches(timeout_class)
    if is_timeout:
        PyErr_Clear()
    drop_gil(caller)
    return is_timeout


cdef Outcome outlast_timeout(Engine* engine, Caller* caller, Request* request) noexcept nogil:
    """A receive that has matched as its time runs out gets as long again, for as long as more of it comes.

    One that has not is withdrawn in the same look, so that no message is lost to luck.
    """
    cdef Outcome outcome = PYTHON_RAISED
    cdef uint64_t moved = <uint64_t>-1
    cdef bint is_arriving
    while outcome == PYTHON_RAISED:
        lock(&engine.sink.lock, caller)
        is_arriving = request.stage == DONE or request.moved != moved and (
            request.stage in (SENDING_CTS, AWAITING_MORE, AWAITING_BODY, PULLING)
            or (request.stage == MOVING_DIRECT and not request.direct.is_send)
        )
        moved = request.moved
        if request.stage == POSTED:
            withdraw(engine, request)
        unlock(&engine.sink.lock)
        if not (is_arriving and forget_timeout(caller)):
            break
        outcome = wait_for(engine, caller, request)
    return outcome


cdef Outcome wait_and_free(Engine* engine, Caller* caller, Request* request, Status* status) noexcept nogil:
    """Wait for a request, which may be NULL, and finish it; or give it up if the wait fails."""
    if request == NULL:
        return OK
    cdef Outcome outcome = wait_for(engine, caller, request)
    if outcome == PYTHON_RAISED:
        outcome = outlast_timeout(engine, caller, request)
    if outcome == OK:
        return finish(engine, caller, request, status)
    give_up(engine, caller, request)
    return outcome


cdef Outcome start_both(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, int mode,
    Request** sending, Request** receiving
) noexcept nogil:
    """Start both sides or neither, so that a full pool takes no message and sends none."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    if outcome != OK:
        return outcome
    lock_to_send(engine, caller, outgoing)
    cdef VC* vc = connection(engine, outgoing.peer)
    cdef Request* first = new_request(engine) if vc != NULL else NULL
    receiving[0] = new_request(engine) if first != NULL else NULL
    if receiving[0] != NULL:
        sending[0] = post_send(engine, first, vc, outgoing, mode)
        post_receive(engine, receiving[0], incoming, mode)
    else:
        outcome = engine.requests.failure if vc != NULL else NO_MEMORY
        if first != NULL:
            free_request(engine, first)
    leave(engine, caller)
    return outcome


cdef Outcome start_exchange(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, int mode,
    Request** sending, Request** receiving
) noexcept nogil:
    """Either side may be NULL. Both requests are NULL beforehand, and on failure."""
    if incoming == NULL:
        return OK if outgoing == NULL else start_send(engine, caller, outgoing, mode, sending)
    if outgoing == NULL:
        return start_receive(engine, caller, incoming, mode, receiving)
    return start_both(engine, caller, outgoing, incoming, mode, sending, receiving)


cdef Outcome exchange_as(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, int mode,
    Status* status
) noexcept nogil:
    """A blocking send, receive or both: either side may be NULL."""
    cdef Request* sending = NULL
    cdef Request* receiving = NULL
    cdef Outcome outcome = start_exchange(
        engine, caller, outgoing, incoming, mode | WILL_WAIT, &sending, &receiving
    )
    if sending == NULL and receiving == NULL:
        count_call(engine, caller)
    if outcome == OK:
        outcome = wait_and_free(engine, caller, sending, NULL)
    if outcome == OK:
        return wait_and_free(engine, caller, receiving, status)
    give_up(engine, caller, receiving)
    return outcome
