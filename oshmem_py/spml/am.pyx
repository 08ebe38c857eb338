"""spml am at the origin: puts and gets as active messages (am), which the target applies.

All operations on one PE travel in order on its VC, so a fence needs nothing. The data of a long put goes
beside that stream, so nothing follows until it has landed. Replies are ordinary messages under a fresh tag.
"""

from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
cimport cython

from ompi_py.channel.vc cimport VC
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Engine, Request, connection, free_request, leave, new_request, unless_done
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport GOES_ON, Status, Transfer, exchange, give_up, note_fate, start_receive
from ompi_py.pml.ob1 cimport wait_and_free
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.pml.sending cimport begin_active
from ompi_py.pml.wait_reasons cimport AN_ANSWER, WaitReasons, add_peer
from ompi_py.system.atomics cimport load_acquire, load_relaxed, store_relaxed
from ompi_py.system.caller cimport NO_MEMORY, OK, PYTHON_RAISED, REFUSED_BY_TARGET, lock, python_caller
from ompi_py.system.caller cimport retake_gil, unlock
from ompi_py.system.lists cimport make_empty
from oshmem_py.memheap.blocks cimport Region
from oshmem_py.spml.am_protocol cimport FLUSH, GET, LONG_PUT, NO_REPLY, PUT, UNFLUSHED, ExposedRegion
from oshmem_py.spml.am_protocol cimport Peer, fresh_tag, header_for, note_unflushed
from oshmem_py.spml.am_target cimport handle
from oshmem_py.spml.answers cimport close_epoch, expect_answer, is_over
from oshmem_py.spml.shipping cimport ship, ship_all


cdef struct Quieting:
    AmState* am_state
    uint32_t epoch


cdef struct LongPutWait:
    const uint32_t* count
    uint32_t before


cdef bint has_landed(void* subject) noexcept nogil:
    cdef LongPutWait* put_wait = <LongPutWait*>subject
    return load_acquire(put_wait.count) != put_wait.before


cdef void explain_answers(void* unused, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, AN_ANSWER, -1)


cdef Outcome await_turn(AmState* am_state, Caller* caller, int pe) noexcept nogil:
    """Every operation begins with this, so that none overtakes a long put that did not block."""
    cdef LongPutWait put_wait = LongPutWait(&am_state.landings[pe], load_acquire(&am_state.landings[pe]))
    if put_wait.before & 1:
        return wait_until(am_state.engine, caller, has_landed, explain_answers, &put_wait, ANY_PEER, NULL)
    return <Outcome>load_relaxed(&am_state.engine.failure)


cdef Outcome send_active(
    AmState* am_state, Caller* caller, int pe, int verb, const Header* header,
    const char* data, size_t size
) noexcept nogil:
    """Send an active message. One that expects no reply is left for `quiet` to confirm."""
    cdef Engine* engine = am_state.engine
    cdef Outcome outcome = await_turn(am_state, caller, pe)
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    ship(am_state, pe)
    cdef VC* vc = connection(engine, pe)
    cdef Request* request = new_request(engine) if vc != NULL else NULL
    if request == NULL:
        outcome = engine.requests.failure if vc != NULL else NO_MEMORY
    else:
        begin_active(engine, request, vc, verb, header, data, size)
        request = unless_done(engine, request)
        if header.reply_tag == NO_REPLY:
            note_unflushed(am_state, pe)
    leave(engine, caller)
    return wait_and_free(engine, caller, request, NULL) if outcome == OK else outcome


cdef Outcome request_reply(
    AmState* am_state, Caller* caller, int pe, int verb, Header* header, Transfer* data,
    char* reply, size_t size
) noexcept nogil:
    cdef Engine* engine = am_state.engine
    store_relaxed(&am_state.burst, 0)
    header.reply_tag = fresh_tag(am_state)
    cdef Transfer incoming = Transfer(Key(am_state.context, pe, header.reply_tag), pe, reply, size, 0)
    cdef Request* receiving = NULL
    cdef Status status
    cdef Outcome outcome = start_receive(engine, caller, &incoming, True, &receiving)
    if outcome == OK:
        outcome = send_active(am_state, caller, pe, verb, header, NULL, 0)
    cdef bint is_told = outcome == OK
    if outcome == OK and data != NULL:
        data.key = Key(am_state.context + 1, engine.rank, header.reply_tag)
        outcome = exchange(engine, caller, data, NULL, NULL)
    if outcome == OK:
        outcome = wait_and_free(engine, caller, receiving, &status)
    else:
        give_up(engine, caller, receiving)
    if is_told and outcome == PYTHON_RAISED:
        note_fate(GOES_ON)  # Only the reply has been withdrawn.
    return REFUSED_BY_TARGET if outcome == OK and status.length != size else outcome


cdef Outcome ask(
    AmState* am_state, Caller* caller, int pe, int verb, Header* header, char* reply, size_t size
) noexcept nogil:
    """Send an active message, and wait for a reply of exactly `size` bytes."""
    return request_reply(am_state, caller, pe, verb, header, NULL, reply, size)


cdef Outcome put(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size
) noexcept nogil:
    cdef Header header = header_for(target, pe, size, 0)
    if size <= am_state.engine.limits.eager:
        return send_active(am_state, caller, pe, PUT, &header, source, size)
    cdef Transfer data = Transfer(Key(0, 0, 0), pe, <char*>source, size, 0)
    return request_reply(am_state, caller, pe, LONG_PUT, &header, &data, <char*>&am_state.confirmation, 1)


cdef Outcome get(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil:
    cdef Header header = header_for(source, pe, size, 0)
    return ask(am_state, caller, pe, GET, &header, target, size)


cdef bint has_been_quiet(void* subject) noexcept nogil:
    cdef Quieting* quieting = <Quieting*>subject
    return is_over(quieting.am_state, quieting.epoch)


cdef Outcome send_flushes(AmState* am_state) noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef Header header = Header(0, NO_REPLY, 0, 0, 0)
    cdef Request* request
    cdef int pe
    while am_state.unflushed_count:
        request = new_request(engine)
        if request == NULL:
            return engine.requests.failure
        am_state.unflushed_count -= 1
        pe = am_state.unflushed[am_state.unflushed_count]
        am_state.flags[pe] &= ~UNFLUSHED
        header.comparand = expect_answer(am_state)
        request.on_done = free_request
        begin_active(engine, request, engine.connections[pe], FLUSH, &header, NULL, 0)
    return OK


cdef Outcome see_through(AmState* am_state, Caller* caller, bint flushes) noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    store_relaxed(&am_state.burst, 0)
    ship_all(am_state)
    if flushes:
        outcome = send_flushes(am_state)
    cdef Quieting quieting = Quieting(am_state, close_epoch(am_state))
    leave(engine, caller)
    if outcome == OK:
        outcome = wait_until(engine, caller, has_been_quiet, explain_answers, &quieting, ANY_PEER, NULL)
    if outcome == OK:
        lock(&engine.sink.lock, caller)
        outcome = REFUSED_BY_TARGET if am_state.was_refused else OK
        am_state.was_refused = False
        unlock(&engine.sink.lock)
    return outcome


cdef Outcome await_answers(AmState* am_state, Caller* caller) noexcept nogil:
    """Wait for the replies to the operations that did not block."""
    return see_through(am_state, caller, False)


cdef Outcome quiet(AmState* am_state, Caller* caller) noexcept nogil:
    """The same, and until the targets have applied all that was sent. Another thread's flush may serve."""
    return see_through(am_state, caller, True)


@cython.final
cdef class ActiveMessages:
    """Serves this PE's heap to the others, until `close` or until the process ends.

    Its state is never freed: the engine goes on serving peers after the interpreter has gone.
    """

    def __cinit__(self, Pml pml not None, uint64_t context):
        cdef AmState* am_state = <AmState*>calloc(1, sizeof(AmState))
        cdef uint8_t* flags = <uint8_t*>calloc(pml.engine.size, sizeof(uint8_t))
        cdef int* unflushed = <int*>calloc(pml.engine.size, sizeof(int))
        cdef uint32_t* landings = <uint32_t*>calloc(pml.engine.size, sizeof(uint32_t))
        cdef Peer* peers = <Peer*>calloc(pml.engine.size, sizeof(Peer))
        if am_state == NULL or flags == NULL or unflushed == NULL or landings == NULL or peers == NULL:
            free(peers)
            free(am_state)
            free(flags)
            free(unflushed)
            free(landings)
            raise MemoryError
        am_state.engine = pml.engine
        am_state.context = context
        am_state.flags = flags
        am_state.unflushed = unflushed
        am_state.landings = landings
        am_state.peers = peers
        make_empty(&am_state.held)
        make_empty(&am_state.shipper.queued)
        self.am_state = am_state
        self.regions = []
        Py_INCREF(self)

    def expose(self, Region region not None) -> None:
        """Let peers reach a region by its key. Regions come in the order of their keys."""
        cdef AmState* am_state = self.am_state
        cdef Engine* engine = am_state.engine
        cdef Caller caller = python_caller()
        cdef ExposedRegion exposed = ExposedRegion(region.base, region.size, region.keys[engine.rank])
        self.regions.append(region)
        lock(&engine.sink.lock, &caller)
        cdef ExposedRegion* exposed_regions = <ExposedRegion*>realloc(
            am_state.exposed_regions, (am_state.exposed_count + 1) * sizeof(ExposedRegion)
        )
        if exposed_regions != NULL:
            am_state.exposed_regions = exposed_regions
            exposed_regions[am_state.exposed_count] = exposed
            am_state.exposed_count += 1
            engine.active_state = am_state
            engine.active_context = am_state.context
            engine.active_handler = handle
        unlock(&engine.sink.lock)
        retake_gil(&caller)
        if exposed_regions == NULL:
            raise MemoryError

    def close(self) -> None:
        """Every PE has finished all its operations. Refuse any more, and let go of the regions."""
        cdef Engine* engine = self.am_state.engine
        cdef Caller caller = python_caller()
        lock(&engine.sink.lock, &caller)
        self.am_state.exposed_count = 0
        cdef bint is_idle = engine.requests.in_use == 0
        unlock(&engine.sink.lock)
        retake_gil(&caller)
        if is_idle:  # Otherwise the reply to a get that was interrupted may still be reading one.
            self.regions.clear()
