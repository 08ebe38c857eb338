"""What an event loop needs: to hear through a descriptor that a request is done, and to take a receive back.

No thread of the program's drives the engine while the loop sleeps, so the helper does.
"""

from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport DONE, NOTIFIES, POSTED, leave, request_of_list_item, reset_request
from ompi_py.pml.ob1 cimport receive_for_task, withdraw
from ompi_py.pml.receiving cimport put_back
from ompi_py.system.atomics cimport full_fence, load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED, OK, lock, unlock
from ompi_py.system.lists cimport is_empty, unlink


cdef bint begin_notifying(
    Engine* engine, Caller* caller, Request* request, Notifier* notifier
) noexcept nogil:
    """False if it is done already. Or else `end_notifying` follows, before it is freed."""
    lock(&engine.sink.lock, caller)
    cdef bint is_pending = not request.is_done
    if is_pending:
        request.is_awaited |= NOTIFIES
        request.continuation_state = notifier
        store_relaxed(&engine.notified_requests, engine.notified_requests + 1)
        store_relaxed(&engine.notifications_asked, engine.notifications_asked + 1)
    unlock(&engine.sink.lock)
    if is_pending:
        full_fence()  # Pairs with the helper's, before it sleeps.
        wake(&engine.mailbox.helper_bell)
    return is_pending


cdef void end_notifying(Engine* engine, Caller* caller, Request* request) noexcept nogil:
    if load_relaxed(&engine.failure) == FORKED:  # There the lock's holder may be gone.
        return
    lock(&engine.sink.lock, caller)
    request.is_awaited &= ~NOTIFIES
    store_relaxed(&engine.notified_requests, engine.notified_requests - 1)
    if request.is_done:
        unlink(&request.queued)
    unlock(&engine.sink.lock)


cdef Request* next_done(Engine* engine, Caller* caller, Notifier* notifier) noexcept nogil:
    """NULL if there is none. Read the descriptor first, and then call this until it says so."""
    cdef Request* request = NULL
    lock(&engine.sink.lock, caller)
    if not is_empty(&notifier.done):
        request = request_of_list_item(notifier.done.next)
        unlink(&request.queued)
    unlock(&engine.sink.lock)
    return request


cdef bint take_back(Engine* engine, Caller* caller, Request* receive) noexcept nogil:
    """Leave it cancelled, with any message that it has received free for another. False if that cannot be."""
    cdef bint is_taken_back = False
    if load_relaxed(&engine.failure):
        return False
    lock(&engine.sink.lock, caller)
    if receive.stage == POSTED:
        withdraw(engine, receive)
        is_taken_back = True
    elif receive.stage == DONE and receive.outcome == OK and not receive.is_cancelled:
        is_taken_back = put_back(engine, receive)
    leave(engine, caller)
    return is_taken_back


cdef void post_again(
    Engine* engine, Caller* caller, Request* receive, const Transfer* transfer, int mode
) noexcept nogil:
    """One that has been taken back."""
    if load_relaxed(&engine.failure) == FORKED:
        return
    lock(&engine.sink.lock, caller)
    reset_request(receive)
    receive_for_task(engine, receive, transfer, mode)
    leave(engine, caller)
