"""Looking at a message before receiving it, and taking it out of matching to receive it later."""

from libc.stdint cimport uint32_t

from ompi_py.pml.engine cimport leave, length_of, new_request, unexpected_of
from ompi_py.pml.matching cimport ANY, Entry, find_message, remove
from ompi_py.pml.ob1 cimport ELASTIC, WILL_WAIT
from ompi_py.pml.progress cimport ANY_PEER, NODE_PEER, check_poll, count_call, poll_once, wait_until
from ompi_py.pml.receiving cimport receive_into_nothing, receive_unexpected
from ompi_py.pml.wait_reasons cimport A_PROBE, WaitReason, WaitReasons, add_reason
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport OK, STOPPED, lock, unlock
from ompi_py.system.lists cimport append, unlink


cdef struct Search:
    Engine* engine
    Caller* caller
    const Transfer* wanted
    bint takes
    ProbeResult* probe_result
    uint32_t arrivals  # The engine's, at the latest look.


cdef bint look(Search* search) noexcept nogil:
    cdef Engine* engine = search.engine
    cdef Unexpected* early
    lock(&engine.sink.lock, search.caller)
    search.arrivals = engine.arrivals
    cdef Entry* entry = find_message(&engine.unexpected, &search.wanted.key)
    if entry != NULL:
        early = unexpected_of(entry)
        search.probe_result[0] = ProbeResult(True, entry.key, length_of(early), NULL)
        if search.takes:
            search.probe_result.message = early
            remove(&engine.unexpected, entry)
            append(&engine.taken, &entry.order)
    unlock(&engine.sink.lock)
    return entry != NULL


cdef bint is_found(void* subject) noexcept nogil:
    cdef Search* search = <Search*>subject
    if search.probe_result.is_found:
        return True
    return load_relaxed(&search.engine.arrivals) != search.arrivals and look(search)


cdef void explain_search(void* subject, WaitReasons* reasons) noexcept nogil:
    cdef const Transfer* wanted = (<Search*>subject).wanted
    add_reason(reasons, WaitReason(A_PROBE, wanted.peer, wanted.key, 0))


cdef Outcome probe(
    Engine* engine, Caller* caller, const Transfer* wanted, bint waits, bint takes, ProbeResult* probe_result
) noexcept nogil:
    """Find the message that a receive would get. On failure none has been taken."""
    cdef Search search = Search(engine, caller, wanted, takes, probe_result, 0)
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    cdef bint is_local = wanted.peer != ANY and engine.node.node_ranks[wanted.peer] >= 0
    probe_result.is_found = False
    if outcome != OK or look(&search):
        count_call(engine, caller)
        return outcome
    if waits:
        outcome = wait_until(
            engine, caller, is_found, explain_search, &search, NODE_PEER if is_local else ANY_PEER, NULL
        )
        return OK if probe_result.is_found else outcome
    outcome = poll_once(engine, caller)
    if outcome == OK and load_relaxed(&engine.is_alert):
        return check_poll(engine, caller, is_found, explain_search, &search)
    return OK if is_found(&search) else outcome


cdef Outcome start_taken(
    Engine* engine, Caller* caller, Unexpected* message, const Transfer* transfer, int mode,
    Request** request
) noexcept nogil:
    """Receive a message that `probe` took. On failure it is still the caller's, and `request` is NULL."""
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    request[0] = NULL
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    cdef Request* new = NULL if engine.has_exited else new_request(engine)
    if new == NULL:
        outcome = STOPPED if engine.has_exited else engine.requests.failure
    else:
        unlink(&message.entry.order)
        new.is_awaited = mode & WILL_WAIT
        new.is_elastic = mode & ELASTIC
        receive_unexpected(engine, new, message, transfer.data, transfer.size)
        request[0] = new
    leave(engine, caller)
    return outcome


cdef void drop_taken(Engine* engine, Caller* caller, Unexpected* message) noexcept nogil:
    """Once the program is over, or without memory, that is left to shutdown."""
    if load_relaxed(&engine.failure):
        return
    lock(&engine.sink.lock, caller)
    if not engine.has_exited:
        receive_into_nothing(engine, message)
    leave(engine, caller)
