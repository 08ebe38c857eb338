"""spml am at the origin, for what does not wait for each reply: nonblocking and strided operations.

A reply is received by a request that nobody waits for. Its continuation finishes the operation, on whichever
thread drives the engine, and counts the answer for `quiet`. Until then the caller keeps its buffer alive.
"""

from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport Continuation, Engine, Request, connection, free_request, leave, new_request
from ompi_py.pml.engine cimport unless_done
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport wait_and_free
from ompi_py.pml.receiving cimport begin_receive
from ompi_py.pml.sending cimport begin_active, begin_send
from ompi_py.system.atomics cimport load_relaxed, store_release
from ompi_py.system.caller cimport NO_MEMORY, OK, lock, unlock
from oshmem_py.spml cimport am
from oshmem_py.spml.am_protocol cimport BATCH, GET, LONG_PUT, MOST_PACKED, PUT, STRIDED_GET, STRIDED_PUT
from oshmem_py.spml.am_protocol cimport fresh_tag, header_for, pattern_of
from oshmem_py.spml.answers cimport expect_answer, note_answer
from oshmem_py.spml.rows cimport Batch, place_fetched, row_size
from oshmem_py.spml.shipping cimport ship
from ompi_py.kernels.strided cimport pack, unpack


cdef enum:
    # A strided get asks for this many pieces before it waits, which bounds the copies on both sides.
    PIECES_AHEAD = 64


cdef struct ReplyAction:
    # What to do with a reply. It is kept in the request's header.
    char* destination  # For a long put: the request that is to send its trailing atomic, or NULL.
    uint64_t stride  # For a batch: the size of an item.
    uint32_t run  # For a batch: how many rows.
    uint32_t epoch
    uint64_t word  # Where a reply of one word lands.


cdef inline ReplyAction* action_of(Request* request) noexcept nogil:
    return <ReplyAction*>request.header


cdef inline bint was_served(const Request* request) noexcept nogil:
    return request.outcome == OK and request.length == request.size


cdef void count_answer(Engine* engine, Request* request) noexcept nogil:
    cdef AmState* am_state = <AmState*>request.continuation_state
    am_state.was_refused |= not was_served(request)
    note_answer(am_state, action_of(request).epoch)
    free_request(engine, request)


cdef void deposit_rows(Engine* engine, Request* request) noexcept nogil:
    """The rows' positions lie just before the reply."""
    cdef ReplyAction* action = action_of(request)
    cdef uint64_t* positions = <uint64_t*>request.data - action.run
    if was_served(request):
        place_fetched(action.destination, positions, request.data, action.run, action.stride)
    free(positions)
    count_answer(engine, request)


cdef void deposit_runs(Engine* engine, Request* request) noexcept nogil:
    cdef ReplyAction* action = action_of(request)
    if was_served(request):
        unpack(action.destination, request.data, action.run, action.stride, 0, request.size)
    free(request.data)
    count_answer(engine, request)


cdef void note_landing(Engine* engine, Request* request) noexcept nogil:
    cdef uint32_t* landings = &(<AmState*>request.continuation_state).landings[request.entry.key.source]
    cdef Request* trailing = <Request*>action_of(request).destination
    cdef Header header
    if trailing != NULL:
        header = (<Header*>trailing.header)[0]
        begin_active(engine, trailing, trailing.vc, trailing.entry.key.tag, &header, NULL, 0)
    store_release(landings, landings[0] + 1)
    wake(&engine.mailbox.sleepers)
    count_answer(engine, request)


cdef void unlock_without(Engine* engine, Request** requests, int count) noexcept nogil:
    cdef int index
    for index in range(count):
        free_request(engine, requests[index])
    unlock(&engine.sink.lock)


cdef Outcome lock_with_requests(
    AmState* am_state, Caller* caller, int pe, Request** requests, int count
) noexcept nogil:
    """Take the engine's lock and all the requests, each with the PE's VC; or fail with none of that."""
    cdef Engine* engine = am_state.engine
    cdef Outcome outcome = am.await_turn(am_state, caller, pe)
    cdef int taken = 0
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    ship(am_state, pe)
    cdef VC* vc = connection(engine, pe)
    while vc != NULL and taken < count:
        requests[taken] = new_request(engine)
        if requests[taken] == NULL:
            break
        requests[taken].vc = vc
        taken += 1
    if taken == count:
        return OK
    outcome = engine.requests.failure if vc != NULL else NO_MEMORY
    unlock_without(engine, requests, taken)
    return outcome


cdef inline void entrust(
    AmState* am_state, Request* request, Continuation on_done, ReplyAction action
) noexcept nogil:
    action.epoch = expect_answer(am_state)
    action_of(request)[0] = action
    request.continuation_state = am_state
    request.on_done = on_done


cdef inline void expect_reply(
    AmState* am_state, Request* request, Header* header, char* reply, size_t size
) noexcept nogil:
    header.reply_tag = fresh_tag(am_state)
    cdef Key key = Key(am_state.context, request.vc.rank, header.reply_tag)
    begin_receive(am_state.engine, request, &key, reply, size)


cdef Outcome send_for(
    AmState* am_state, Caller* caller, int pe, int verb, Header* header, const char* data, char* reply,
    size_t size, Continuation on_done, ReplyAction action
) noexcept nogil:
    """Ask for `size` bytes, with the header's `operand` bytes of any data. Waits only for room to ask."""
    cdef Engine* engine = am_state.engine
    cdef Request* requests[2]
    cdef Outcome outcome = lock_with_requests(am_state, caller, pe, requests, 2)
    if outcome != OK:
        if on_done != count_answer:
            free(reply - (action.run * sizeof(uint64_t) if on_done == deposit_rows else 0))
        return outcome
    cdef Request* asking = requests[0]
    cdef Request* receiving = requests[1]
    entrust(am_state, receiving, on_done, action)
    expect_reply(am_state, receiving, header, reply, size)
    begin_active(engine, asking, asking.vc, verb, header, data, header.operand if data else 0)
    asking = unless_done(engine, asking)
    leave(engine, caller)
    return wait_and_free(engine, caller, asking, NULL)


cdef inline ReplyAction nothing_more() noexcept nogil:
    return ReplyAction(NULL, 0, 0, 0, 0)


cdef Outcome put_now(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    const TrailingAtomic* trailing
) noexcept nogil:
    cdef Outcome outcome = am.put(am_state, caller, pe, target, source, size)
    if outcome == OK and trailing != NULL:
        outcome = am.send_active(am_state, caller, pe, trailing.verb, &trailing.header, NULL, 0)
    return outcome


cdef void hold_back(
    AmState* am_state, TrailingAtomic* trailing, Request* asking, Request* receiving
) noexcept nogil:
    """Prepare `asking` for `note_landing`. A flush may overtake it, so a quiet needs its reply."""
    entrust(am_state, receiving, count_answer, nothing_more())
    expect_reply(am_state, receiving, &trailing.header, <char*>&action_of(receiving).word, sizeof(uint64_t))
    (<Header*>asking.header)[0] = trailing.header
    asking.entry.key.tag = trailing.verb
    asking.on_done = free_request


cdef Outcome put_nbi(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    TrailingAtomic* trailing
) noexcept nogil:
    """A long put goes on by itself. Its trailing atomic, and the next operation on the PE, wait for it."""
    cdef Engine* engine = am_state.engine
    cdef Request* requests[5]
    cdef int count = 3 if trailing == NULL else 5
    if size <= engine.limits.eager:
        return put_now(am_state, caller, pe, target, source, size, trailing)
    cdef Outcome outcome = lock_with_requests(am_state, caller, pe, requests, count)
    if outcome != OK:
        return outcome
    if am_state.landings[pe] & 1:  # Another thread has just started one.
        unlock_without(engine, requests, count)
        return put_now(am_state, caller, pe, target, source, size, trailing)

    cdef Request* asking = requests[0]
    cdef Request* sending = requests[1]
    cdef Request* receiving = requests[2]
    cdef Header header = header_for(target, pe, size, 0)
    cdef ReplyAction action = nothing_more()
    if trailing != NULL:
        hold_back(am_state, trailing, requests[3], requests[4])
        action.destination = <char*>requests[3]
    store_release(&am_state.landings[pe], am_state.landings[pe] + 1)
    entrust(am_state, receiving, note_landing, action)
    expect_reply(am_state, receiving, &header, <char*>&action_of(receiving).word, 1)
    asking.on_done = free_request
    begin_active(engine, asking, asking.vc, LONG_PUT, &header, NULL, 0)
    cdef Key key = Key(am_state.context + 1, engine.rank, header.reply_tag)
    entrust(am_state, sending, count_answer, nothing_more())
    begin_send(engine, sending, sending.vc, &key, source, size)
    leave(engine, caller)
    return OK


cdef Outcome get_nbi(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil:
    cdef Header header = header_for(source, pe, size, 0)
    return send_for(am_state, caller, pe, GET, &header, NULL, target, size, count_answer, nothing_more())


cdef Outcome send_batch(
    AmState* am_state, Caller* caller, int pe, const Place* array, const char* message, size_t count,
    char* results, const uint64_t* positions
) noexcept nogil:
    """A Batch with `count` rows. What they fetch goes to those positions, by the time of `await_answers`."""
    cdef const Batch* batch = <const Batch*>message
    cdef size_t size = count * batch.item_size * batch.fetches, listed = count * sizeof(uint64_t)
    cdef Header header = header_for(array, pe, sizeof(Batch) + count * row_size(batch), size)
    if not batch.fetches:
        return am.send_active(am_state, caller, pe, BATCH, &header, message, header.operand)
    cdef ReplyAction action = ReplyAction(results, batch.item_size, count, 0, 0)
    cdef char* room = <char*>malloc(listed + size)
    if room == NULL:
        return NO_MEMORY
    memcpy(room, positions, listed)
    return send_for(am_state, caller, pe, BATCH, &header, message, room + listed, size, deposit_rows, action)


cdef inline size_t runs_per_piece(size_t run, size_t remote_stride) noexcept nogil:
    """With 1, each run travels as plain data: it fills a frame anyway, or the header cannot describe it."""
    return max(<size_t>MOST_PACKED // run, <size_t>1) if remote_stride <= UINT32_MAX else 1


cdef Outcome put_runs(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, Runs runs
) noexcept nogil:
    """The runs go packed, in pieces, and none waits for a reply."""
    cdef size_t most = min(runs_per_piece(runs.size, runs.target_stride), runs.count), done = 0
    cdef bint must_pack = most > 1 and runs.source_stride != runs.size
    cdef char* packed = <char*>malloc(most * runs.size) if must_pack else NULL
    cdef Outcome outcome = NO_MEMORY if must_pack and packed == NULL else OK
    cdef Header header = header_for(target, pe, 0, pattern_of(runs.size, runs.target_stride))
    cdef int verb = STRIDED_PUT if most > 1 else PUT
    cdef const char* piece
    while outcome == OK and done < runs.count:
        header.operand = min(most, runs.count - done) * runs.size
        piece = source
        if must_pack:
            pack(packed, source, runs.size, runs.source_stride, 0, header.operand)
            piece = packed
        outcome = am.send_active(am_state, caller, pe, verb, &header, piece, header.operand)
        header.offset += most * runs.target_stride
        source += most * runs.source_stride
        done += most
    if outcome == OK or not load_relaxed(&am_state.engine.given_up):  # Else a send may still be reading it.
        free(packed)
    return outcome


cdef Outcome get_runs_nbi(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, Runs runs
) noexcept nogil:
    """The target packs the runs, in pieces, of which many are asked for at once. The last are not awaited."""
    cdef size_t most = min(runs_per_piece(runs.size, runs.source_stride), runs.count), done = 0
    cdef Outcome outcome = OK
    cdef Header header = header_for(source, pe, 0, pattern_of(runs.size, runs.source_stride))
    cdef int verb = STRIDED_GET if most > 1 else GET
    cdef ReplyAction action = ReplyAction(target, runs.target_stride, runs.size, 0, 0)
    cdef Continuation on_done = count_answer
    cdef char* reply
    if most > 1 and runs.target_stride != runs.size:
        on_done = deposit_runs
    while outcome == OK and done < runs.count:
        header.operand = min(most, runs.count - done) * runs.size
        reply = <char*>malloc(header.operand) if on_done == deposit_runs else action.destination
        if reply == NULL:
            return NO_MEMORY
        outcome = send_for(am_state, caller, pe, verb, &header, NULL, reply, header.operand, on_done, action)
        header.offset += most * runs.source_stride
        action.destination += most * runs.target_stride
        done += most
        if outcome == OK and done // most % PIECES_AHEAD == 0:
            outcome = am.await_answers(am_state, caller)
    return outcome
