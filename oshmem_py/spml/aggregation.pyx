"""spml am at the origin, for small puts and gets and for atomics: many travel as one message.

Each becomes a record in its PE's aggregate. The first few of a burst leave at once, so that a lone one never
waits. Later ones are held until the aggregate is full, anything else goes to that PE, or the program ends the
burst by a fence, a quiet, a signal or a wait.

While any is held, the `shipper` task is ready. So whichever thread next drives the engine ships them, in an
MPI call too, and the helper does if none does. For the same reason the engine counts them as a transfer under
way, and no deadlock is suspected.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport calloc, free, realloc

from ompi_py.channel.vc cimport VC
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.pml.engine cimport Engine, Request, Task, connection, leave, leave_work_behind, new_request
from ompi_py.pml.progress cimport ANY_PEER, poll_once, wait_until
from ompi_py.pml.wait_reasons cimport AN_ANSWER, WaitReasons, add_peer
from ompi_py.system.atomics cimport load_acquire, load_relaxed64, store_relaxed, store_relaxed64
from ompi_py.system.caller cimport NO_MEMORY, OK, lock, unlock
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, now_ns
from ompi_py.system.lists cimport append
from oshmem_py.spml.am cimport await_turn
from oshmem_py.spml.am_protocol cimport FULL_MESSAGE, GET, PUT, Aggregate, Destination, Record, atomic_width
from oshmem_py.spml.am_protocol cimport note_unflushed, payload_size
from oshmem_py.spml.answers cimport expect_answer
from oshmem_py.spml.shipping cimport ship, ship_all


cdef enum:
    # Operations this close together are a burst. A message over TCP costs its sender about a third of it.
    BURST_GAP = 20 * MICROSECOND
    SENT_AT_ONCE = 8  # Of a burst: enough for a flag to each neighbour in a plane.
    LONGEST_HOLD = MILLISECOND  # While full aggregates keep the helper away.
    LEAST_ROOM = 512
    LEAST_DESTINATIONS = 16


cdef void take_turn(Task* shipper) noexcept nogil:
    ship_all(<AmState*>shipper)


cdef void start_aggregating(AmState* am_state, bint may_hold) noexcept nogil:
    """Nothing may be held unless the helper could send it."""
    am_state.shipper.take_turn = take_turn
    am_state.may_hold = may_hold


cdef Outcome open_aggregate(AmState* am_state, int pe, size_t size) noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef VC* vc = connection(engine, pe)
    cdef Aggregate* aggregate = <Aggregate*>calloc(1, sizeof(Aggregate))
    cdef bint has_memory = vc != NULL and aggregate != NULL and widen(aggregate, size)
    cdef Request* sending = new_request(engine) if has_memory else NULL
    if sending == NULL:
        free(aggregate.records if has_memory else NULL)
        free(aggregate)
        return engine.requests.failure if has_memory else NO_MEMORY
    sending.vc = vc
    aggregate.am_state, aggregate.pe, aggregate.sending = am_state, pe, sending
    am_state.peers[pe].filling = aggregate
    append(&am_state.held, &aggregate.held)
    return OK


cdef bint widen(Aggregate* aggregate, size_t needed) noexcept nogil:
    cdef size_t room = max(aggregate.room, <size_t>LEAST_ROOM)
    while room < needed:
        room *= 2
    if room == aggregate.room:
        return True
    cdef char* records = <char*>realloc(aggregate.records, room)
    if records != NULL:
        aggregate.records, aggregate.room = records, room
    return records != NULL


cdef Outcome make_room(AmState* am_state, int pe, size_t size, size_t fetched) noexcept nogil:
    cdef Outcome outcome = OK if am_state.peers[pe].filling != NULL else open_aggregate(am_state, pe, size)
    if outcome != OK:
        return outcome
    cdef Aggregate* aggregate = am_state.peers[pe].filling
    cdef size_t room = max(2 * aggregate.fetch_room, <size_t>LEAST_DESTINATIONS)
    cdef void* destinations
    if not widen(aggregate, max(aggregate.size + size, aggregate.reply_size + fetched)):
        return NO_MEMORY
    if fetched and aggregate.fetches == aggregate.fetch_room:
        destinations = realloc(aggregate.destinations, room * sizeof(Destination))
        if destinations == NULL:
            return NO_MEMORY
        aggregate.destinations, aggregate.fetch_room = <Destination*>destinations, room
    if fetched and aggregate.receiving == NULL:
        aggregate.receiving = new_request(am_state.engine)
        if aggregate.receiving == NULL:
            return am_state.engine.requests.failure
        aggregate.epoch = expect_answer(am_state)
    return OK


cdef inline Outcome begin(
    AmState* am_state, Caller* caller, int pe, size_t size, size_t fetched
) noexcept nogil:
    """Take the lock, and room for records of `size` that fetch so many bytes; or fail without either."""
    cdef Outcome outcome = OK
    if load_acquire(&am_state.landings[pe]) & 1 or load_relaxed(&am_state.engine.failure):
        outcome = await_turn(am_state, caller, pe)
        if outcome != OK:
            return outcome
    lock(&am_state.engine.sink.lock, caller)
    cdef Aggregate* aggregate = am_state.peers[pe].filling
    if (
        aggregate == NULL
        or max(aggregate.size + size, aggregate.reply_size + fetched) > aggregate.room
        or (fetched and (aggregate.fetches == aggregate.fetch_room or aggregate.receiving == NULL))
    ):
        outcome = make_room(am_state, pe, size, fetched)
    if outcome != OK:
        ship(am_state, pe)
        leave(am_state.engine, caller)
    elif not fetched:
        note_unflushed(am_state, pe)
    return outcome


cdef inline size_t room_for(int verb, size_t size) noexcept nogil:
    return sizeof(Record) + payload_size(verb, size)


cdef inline char* add_record(
    Aggregate* aggregate, int verb, uint32_t key, uint64_t offset, size_t size
) noexcept nogil:
    """Returns the place for its payload."""
    cdef Record* record = <Record*>(aggregate.records + aggregate.size)
    record[0] = Record(verb, size, key, offset)
    aggregate.size += room_for(verb, size)
    return <char*>(record + 1)


cdef inline char* add_access(Aggregate* aggregate, int verb, const Place* place, size_t size) noexcept nogil:
    return add_record(aggregate, verb, place.keys[aggregate.pe], place.address - place.region_base, size)


cdef inline void add_destination(Aggregate* aggregate, char* address, size_t size) noexcept nogil:
    aggregate.destinations[aggregate.fetches] = Destination(address, size)
    aggregate.fetches += 1
    aggregate.reply_size += size


cdef inline Outcome finish(AmState* am_state, Caller* caller, Aggregate* aggregate) noexcept nogil:
    if am_state.is_holding and max(aggregate.size, aggregate.reply_size) < FULL_MESSAGE:
        unlock(&am_state.engine.sink.lock)
        return OK
    if am_state.is_holding:
        return send_full(am_state, caller, aggregate.pe)
    return send_or_hold(am_state, caller, aggregate.pe)


cdef inline void keep_helper_away(Engine* engine) noexcept nogil:
    """It would ship each aggregate as soon as it had a record."""
    store_relaxed(&engine.turns, load_relaxed(&engine.turns) + 1)


cdef Outcome send_or_hold(AmState* am_state, Caller* caller, int pe) noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef int64_t now = now_ns()
    cdef bint follows = now - <int64_t>load_relaxed64(&am_state.last_sent_ns) < BURST_GAP
    cdef uint32_t burst = load_relaxed(&am_state.burst) + 1 if follows else 1
    store_relaxed(&am_state.burst, burst)
    if burst <= SENT_AT_ONCE or not am_state.may_hold:
        ship(am_state, pe)
        leave(engine, caller)
    else:
        store_relaxed(&am_state.is_holding, True)
        am_state.held_since_ns = now
        append(&engine.tasks.ready, &am_state.shipper.queued)
        keep_helper_away(engine)
        leave_work_behind(engine)
        unlock(&engine.sink.lock)
    return await_room(am_state, caller, pe)


cdef Outcome send_full(AmState* am_state, Caller* caller, int pe) noexcept nogil:
    """The peers are likely to be sending too, and MPI has to be polled for either to get on."""
    cdef Engine* engine = am_state.engine
    cdef bint is_overdue = now_ns() - am_state.held_since_ns > LONGEST_HOLD
    cdef Outcome outcome = OK
    ship(am_state, pe)
    leave(engine, caller)
    if is_overdue:
        outcome = poll_once(engine, caller)
    else:
        keep_helper_away(engine)
        engine.remote.exchange(engine.remote, caller)
    return await_room(am_state, caller, pe) if outcome == OK else outcome


cdef bint is_zero(void* count) noexcept nogil:
    return load_acquire(<uint32_t*>count) == 0


cdef void explain_room(void* unused, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, AN_ANSWER, -1)


cdef Outcome await_room(AmState* am_state, Caller* caller, int pe) noexcept nogil:
    """This bounds what piles up for a PE that is slow."""
    cdef Outcome outcome = wait_until(
        am_state.engine, caller, is_zero, explain_room, &am_state.peers[pe].unsent, ANY_PEER, NULL
    )
    store_relaxed64(&am_state.last_sent_ns, now_ns())
    return outcome


cdef Outcome put(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    const TrailingAtomic* signal
) noexcept nogil:
    """A signal, unless it is NULL, goes in the same message, and at once."""
    cdef size_t for_signal = room_for(signal.verb, 0) if signal != NULL else 0
    cdef Outcome outcome = begin(am_state, caller, pe, room_for(PUT, size) + for_signal, 0)
    if outcome != OK:
        return outcome
    cdef Aggregate* aggregate = am_state.peers[pe].filling
    cdef uint64_t* payload = <uint64_t*>add_access(aggregate, PUT, target, size)
    if size % 8:
        payload[size // 8] = 0
    move_bytes(<char*>payload, source, size)
    if signal == NULL:
        return finish(am_state, caller, aggregate)
    payload = <uint64_t*>add_record(aggregate, signal.verb, signal.header.key, signal.header.offset, 0)
    payload[0] = signal.header.operand
    store_relaxed(&am_state.burst, 0)
    ship_all(am_state)
    leave(am_state.engine, caller)
    return await_room(am_state, caller, pe)


cdef Outcome get_nbi(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil:
    cdef Outcome outcome = begin(am_state, caller, pe, room_for(GET, size), size)
    if outcome != OK:
        return outcome
    cdef Aggregate* aggregate = am_state.peers[pe].filling
    add_access(aggregate, GET, source, size)
    add_destination(aggregate, target, size)
    return finish(am_state, caller, aggregate)


cdef Outcome atomic(
    AmState* am_state, Caller* caller, int pe, int verb, const Place* word, uint64_t operand,
    uint64_t comparand, char* fetched
) noexcept nogil:
    """Unless `fetched` is NULL, the old value is there by the next quiet."""
    cdef size_t size = atomic_width(verb) if fetched != NULL else 0
    cdef Outcome outcome = begin(am_state, caller, pe, room_for(verb, size), size)
    if outcome != OK:
        return outcome
    cdef Aggregate* aggregate = am_state.peers[pe].filling
    cdef uint64_t* payload = <uint64_t*>add_access(aggregate, verb, word, size)
    payload[0] = operand
    if fetched != NULL:
        payload[1] = comparand
        add_destination(aggregate, fetched, size)
    return finish(am_state, caller, aggregate)


cdef void end_burst(AmState* am_state, Caller* caller) noexcept nogil:
    """Send all that is held. The next operations go at once."""
    store_relaxed(&am_state.burst, 0)
    if load_relaxed(&am_state.is_holding) and not load_relaxed(&am_state.engine.failure):
        lock(&am_state.engine.sink.lock, caller)
        ship_all(am_state)
        leave(am_state.engine, caller)
