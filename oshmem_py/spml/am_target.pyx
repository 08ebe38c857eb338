"""spml am at the target: applying a peer's operations to our heap, in the order sent.

This runs under the engine's lock, on whichever thread drives it. Every key and range is checked here,
whatever the origin has checked. A refusal is an empty reply, or is reported with the next flush.
"""

from libc.stdint cimport UINT64_MAX, uint32_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.pml.engine cimport Engine, Request, free_request, new_request, reset_request
from ompi_py.pml.matching cimport Key
from ompi_py.pml.receiving cimport begin_receive
from ompi_py.pml.sending cimport begin_active, begin_send
from ompi_py.system.atomics cimport release_fence
from ompi_py.system.caller cimport NO_MEMORY, OK
from oshmem_py.spml.am_protocol cimport BATCH, EXIT, FLUSH, FLUSHED, GET, LONG_PUT, MOST_PACKED, NO_REPLY, PUT
from oshmem_py.spml.am_protocol cimport REFUSED, STRIDED_GET, STRIDED_PUT, UPDATES_AHEAD, AmState
from oshmem_py.spml.am_protocol cimport ExposedRegion, Header, Update, atomic_width, prefetch, run_in
from oshmem_py.spml.am_protocol cimport stride_in
from oshmem_py.spml.answers cimport note_answer
from ompi_py.kernels.strided cimport Runs, pack, span, unpack


cdef char* resolve(const AmState* am_state, const Header* header, uint64_t size) noexcept nogil:
    """The address that the header names, or NULL unless `size` bytes there lie inside a region of ours."""
    cdef uint32_t index = header.key & 0xFFFF
    if index >= am_state.exposed_count:
        return NULL
    cdef const ExposedRegion* exposed = &am_state.exposed_regions[index]
    if exposed.key != header.key or header.offset > exposed.size or size > exposed.size - header.offset:
        return NULL
    return exposed.base + header.offset


cdef uint64_t span_of_runs(const Header* header) noexcept nogil:
    """More than any region holds if the pattern makes no sense."""
    cdef uint64_t run = run_in(header), stride = stride_in(header), size = header.operand
    if not (0 < run <= size <= MOST_PACKED and run <= stride and size % run == 0):
        return UINT64_MAX
    return span(Runs(size // run, run, stride, stride), stride)


cdef void reply(
    Engine* engine, Request* request, VC* vc, uint64_t context, int tag, const char* data, uint64_t size
) noexcept nogil:
    cdef Key key = Key(context, engine.rank, tag)
    request.on_done = free_request
    begin_send(engine, request, vc, &key, data, size)


cdef void confirm_long_put(Engine* engine, Request* request) noexcept nogil:
    cdef uint64_t size = request.outcome == OK
    cdef Key key = request.entry.key
    wake_memory_watchers(engine.mailbox)
    reset_request(request)
    reply(engine, request, request.vc, key.context - 1, key.tag, request.header, size)


cdef void apply_put(
    AmState* am_state, VC* vc, int verb, const Header* header, uint64_t offset, const char* data,
    size_t size
) noexcept nogil:
    cdef char* target = resolve(am_state, header, header.operand if verb == PUT else span_of_runs(header))
    if target == NULL or offset > header.operand or size > header.operand - offset:
        am_state.flags[vc.rank] |= REFUSED
        return
    release_fence()  # The origin's fence is free because of this one: a flag never shows before its data.
    if verb == PUT:
        move_bytes(target + offset, data, size)
    else:
        unpack(target, data, run_in(header), stride_in(header), offset, size)
    wake_memory_watchers(am_state.engine.mailbox)


cdef void free_packed(Engine* engine, Request* request) noexcept nogil:
    free(request.data)
    free_request(engine, request)


cdef bint reply_with_runs(
    AmState* am_state, VC* vc, const Header* header, Request* request
) noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef Key key = Key(am_state.context, engine.rank, header.reply_tag)
    cdef char* source = resolve(am_state, header, span_of_runs(header))
    cdef char* packed = NULL
    if source != NULL:
        packed = <char*>malloc(header.operand)
        if packed == NULL:
            free_request(engine, request)
            engine.requests.failure = NO_MEMORY  # What the engine reports of a frame that was not taken.
            return False
        pack(packed, source, run_in(header), stride_in(header), 0, header.operand)
    request.on_done = free_packed
    begin_send(engine, request, vc, &key, packed, header.operand if packed else 0)
    return True


cdef void apply_atomic(
    AmState* am_state, VC* vc, int verb, const Header* header, Request* request
) noexcept nogil:
    """`request` carries the old value back, if the origin wants it."""
    cdef size_t width = atomic_width(verb)
    cdef char* word = resolve(am_state, header, width) if width == 4 or width == 8 else NULL
    cdef bint is_valid = word != NULL and <uintptr_t>word % width == 0
    cdef uint64_t old = am_state.apply_atomic(verb, word, header) if is_valid else 0
    wake_memory_watchers(am_state.engine.mailbox)
    if request != NULL:
        (<uint64_t*>request.header)[0] = old
        reply(
            am_state.engine, request, vc, am_state.context, header.reply_tag, request.header, 8 * is_valid
        )
    elif not is_valid:
        am_state.flags[vc.rank] |= REFUSED


cdef bint apply_batch(AmState* am_state, Header* header, const char* data, size_t size) noexcept nogil:
    """False if any of it was refused."""
    cdef int verb = header.comparand
    cdef uint64_t width = atomic_width(verb), extent = header.operand
    cdef char* words = resolve(am_state, header, extent) if width == 4 or width == 8 else NULL
    if words == NULL or (<uintptr_t>words | extent) & (width - 1) or size % sizeof(Update):
        return False
    cdef bint is_valid = True
    cdef Update update
    cdef size_t index, count = size // sizeof(Update)
    for index in range(count):
        memcpy(&update, data + min(index + UPDATES_AHEAD, count - 1) * sizeof(Update), sizeof(Update))
        prefetch(words + min(update.offset, extent), 1)
        memcpy(&update, data + index * sizeof(Update), sizeof(Update))
        if update.offset < extent and update.offset & (width - 1) == 0:
            header.operand = update.operand
            am_state.apply_atomic(verb, words + update.offset, header)
        else:
            is_valid = False
    wake_memory_watchers(am_state.engine.mailbox)
    return is_valid


cdef bint handle(
    void* state, VC* vc, int verb, const char* raw_header, uint64_t offset, const char* data, size_t size
) noexcept nogil:
    cdef AmState* am_state = <AmState*>state
    cdef Engine* engine = am_state.engine
    cdef Header header
    memcpy(&header, raw_header, sizeof(header))
    cdef Request* request = NULL
    cdef char* place
    cdef Key key
    if header.reply_tag != NO_REPLY or verb in (FLUSH, GET, LONG_PUT, STRIDED_GET):
        request = new_request(engine)
        if request == NULL:
            return False

    if verb == GET:
        place = resolve(am_state, &header, header.operand)
        reply(engine, request, vc, am_state.context, header.reply_tag, place, header.operand if place else 0)
    elif verb == LONG_PUT:
        place = resolve(am_state, &header, header.operand)
        key = Key(am_state.context + 1, vc.rank, header.reply_tag)
        request.on_done = confirm_long_put
        release_fence()
        begin_receive(engine, request, &key, place, header.operand if place else 0)
    elif verb == FLUSH:
        header.operand = am_state.flags[vc.rank] & REFUSED
        am_state.flags[vc.rank] &= ~REFUSED
        request.on_done = free_request
        begin_active(engine, request, vc, FLUSHED, &header, NULL, 0)
    elif verb == FLUSHED:
        am_state.was_refused |= header.operand != 0
        note_answer(am_state, header.comparand)
    elif verb == EXIT:
        am_state.take_exit_message(vc, &header)
    elif verb == STRIDED_GET:
        return reply_with_runs(am_state, vc, &header, request)
    elif verb == PUT or verb == STRIDED_PUT:
        apply_put(am_state, vc, verb, &header, offset, data, size)
    elif verb == BATCH:
        if offset % sizeof(Update) or not apply_batch(am_state, &header, data, size):
            am_state.flags[vc.rank] |= REFUSED
    else:
        apply_atomic(am_state, vc, verb, &header, request)
    return True
