"""Looking at a message before receiving it, and taking it out of matching to receive it later."""

from libc.stdint cimport uint32_t

from ompi_py.pml.engine cimport leave, length_of, new_request, unexpected_of
from ompi_py.pml.matching cimport ANY, Entry, find_message, remove
from ompi_py.pml.needs cimport A_PROBE, Need, Needs, add_need
from ompi_py.pml.ob1 cimport ELASTIC, WILL_WAIT
from ompi_py.pml.progress cimport ANY_PEER, NODE_PEER, check_poll, look_around, tend_native, wait_until
from ompi_py.pml.receiving cimport receive_into_nothing, receive_unexpected
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport OK, STOPPED, lock, unlock
from ompi_py.system.links cimport append, unlink


cdef struct Search:
    Engine* engine
    Caller* caller
    const Transfer* wanted
    bint takes
    Sighting* sighting
    uint32_t arrivals  # The engine's, at the latest look.


cdef bint look(Search* search) noexcept nogil:
    cdef Engine* engine = search.engine
    cdef Unexpected* early
    lock(&engine.sink.lock, search.caller)
    search.arrivals = engine.arrivals
    cdef Entry* entry = find_message(&engine.unexpected, &search.wanted.key)
    if entry != NULL:
        early = unexpected_of(entry)
        search.sighting[0] = Sighting(True, entry.key, length_of(early), NULL)
        if search.takes:
            search.sighting.message = early
            remove(&engine.unexpected, entry)
            append(&engine.taken, &entry.order)
    unlock(&engine.sink.lock)
    return entry != NULL


cdef bint is_found(void* subject) noexcept nogil:
    cdef Search* search = <Search*>subject
    if search.sighting.is_found:
        return True
    return load_relaxed(&search.engine.arrivals) != search.arrivals and look(search)


cdef void explain_search(void* subject, Needs* needs) noexcept nogil:
    cdef const Transfer* wanted = (<Search*>subject).wanted
    add_need(needs, Need(A_PROBE, wanted.peer, wanted.key, 0))


cdef Outcome probe(
    Engine* engine, Caller* caller, const Transfer* wanted, bint waits, bint takes, Sighting* sighting
) noexcept nogil:
    """Find the message that a receive would get. On failure none has been taken."""
    cdef Search search = Search(engine, caller, wanted, takes, sighting, 0)
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    cdef bint is_local = wanted.peer != ANY and engine.node.node_ranks[wanted.peer] >= 0
    sighting.is_found = False
    if outcome != OK or look(&search):
        tend_native(engine, caller)
        return outcome
    if waits:
        outcome = wait_until(
            engine, caller, is_found, explain_search, &search, NODE_PEER if is_local else ANY_PEER, NULL
        )
        return OK if sighting.is_found else outcome
    outcome = look_around(engine, caller)
    if outcome == OK and load_relaxed(&engine.is_alert):
        return check_poll(engine, caller, is_found, explain_search, &search)
    return OK if is_found(&search) else outcome


cdef Outcome start_taken(
    Engine* engine, Caller* caller, Unexpected* message, const Transfer* transfer, int manner,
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
        new.is_awaited = manner & WILL_WAIT
        new.is_elastic = manner & ELASTIC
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
