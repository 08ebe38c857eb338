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
from ompi_py.system.atomics cimport prefetch, release_fence
from ompi_py.system.caller cimport NO_MEMORY, OK
from oshmem_py.atomic cimport cpu
from oshmem_py.spml.am_protocol cimport BATCH, EXIT, FLUSH, FLUSHED, GET, LONG_PUT, MOST_PACKED, NO_REPLY, PUT
from oshmem_py.spml.am_protocol cimport AGGREGATE, FIRST_ATOMIC, REFUSED, STRIDED_GET, STRIDED_PUT
from oshmem_py.spml.am_protocol cimport UPDATES_AHEAD, AmState, ExposedRegion, Header, Peer, Record
from oshmem_py.spml.am_protocol cimport atomic_width, payload_size, run_in, store_bits, stride_in
from oshmem_py.spml.answers cimport note_answer
from oshmem_py.spml.rows cimport Batch, apply_rows, extent_of, row_size
from ompi_py.kernels.strided cimport Runs, pack, span, unpack


cdef inline char* locate(
    const AmState* am_state, uint32_t key, uint64_t offset, uint64_t size
) noexcept nogil:
    """NULL unless `size` bytes there lie inside a region of ours."""
    cdef uint32_t index = key & 0xFFFF
    if index >= am_state.exposed_count:
        return NULL
    cdef const ExposedRegion* exposed = &am_state.exposed_regions[index]
    if exposed.key != key or offset > exposed.size or size > exposed.size - offset:
        return NULL
    return exposed.base + offset


cdef inline char* resolve(const AmState* am_state, const Header* header, uint64_t size) noexcept nogil:
    return locate(am_state, header.key, header.offset, size)


cdef inline bint update_word(
    int verb, char* word, uint64_t operand, uint64_t comparand, uint64_t* old
) noexcept nogil:
    """With the instructions that our neighbours use. False unless it is an aligned word."""
    cdef size_t width = atomic_width(verb)
    if word == NULL or width not in (4, 8) or <uintptr_t>word & (width - 1):
        return False
    old[0] = cpu.apply(<cpu.Amo>(verb % FIRST_ATOMIC), word, width, operand, comparand)
    return True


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
            return lack_memory(engine)
        pack(packed, source, run_in(header), stride_in(header), 0, header.operand)
    request.on_done = free_packed
    begin_send(engine, request, vc, &key, packed, header.operand if packed else 0)
    return True


cdef void apply_atomic(
    AmState* am_state, VC* vc, int verb, const Header* header, Request* request
) noexcept nogil:
    """`request` carries the old value back, if the origin wants it."""
    cdef uint64_t old = 0
    cdef char* word = resolve(am_state, header, atomic_width(verb))
    cdef bint is_valid = update_word(verb, word, header.operand, header.comparand, &old)
    wake_memory_watchers(am_state.engine.mailbox)
    if request != NULL:
        (<uint64_t*>request.header)[0] = old
        reply(
            am_state.engine, request, vc, am_state.context, header.reply_tag, request.header, 8 * is_valid
        )
    elif not is_valid:
        am_state.flags[vc.rank] |= REFUSED


cdef bint apply_batch(
    AmState* am_state, const Header* header, const char* data, char* fetched
) noexcept nogil:
    """False if any of it was refused."""
    cdef const Batch* batch = <const Batch*>data
    if header.operand < sizeof(Batch):
        return False
    cdef char* array = resolve(am_state, header, extent_of(batch))
    if array == NULL:
        return False
    cdef size_t size = header.operand - sizeof(Batch), count = size // row_size(batch)
    if size % row_size(batch) or header.comparand % batch.item_size:
        return False
    if header.comparand // batch.item_size != (count if batch.fetches else 0):
        return False
    return apply_rows(batch, array, data + sizeof(Batch), count, fetched)


cdef inline size_t length_of(const Record* record) noexcept nogil:
    return sizeof(Record) + payload_size(record.verb, record.size)


cdef bint apply_aggregate(
    AmState* am_state, const Header* header, const char* data, char* fetched
) noexcept nogil:
    """False if any of it was refused. The rest is applied all the same, as separate messages would be."""
    cdef size_t start = 0, ahead = 0, size = header.operand, unfilled = header.comparand, lead = 0
    cdef const Record* record
    cdef const uint64_t* payload
    cdef uint64_t old = 0
    cdef bint is_valid = True
    cdef char* place
    while start + sizeof(Record) <= size:
        while lead < UPDATES_AHEAD and ahead + sizeof(Record) <= size:
            record = <const Record*>(data + ahead)
            prefetch(locate(am_state, record.key, record.offset, 0))
            ahead += length_of(record)
            lead += 1
        lead -= 1
        record = <const Record*>(data + start)
        payload = <const uint64_t*>(record + 1)
        start += length_of(record)
        if start > size or (record.verb != PUT and record.size > unfilled):
            return False
        if record.verb >= FIRST_ATOMIC:
            place = locate(am_state, record.key, record.offset, atomic_width(record.verb))
            if record.size and record.size != atomic_width(record.verb):
                return False
            if not update_word(record.verb, place, payload[0], payload[1] if record.size else 0, &old):
                is_valid = False
            elif record.size:
                store_bits(fetched, old, record.size)
        else:
            place = locate(am_state, record.key, record.offset, record.size)
            if place == NULL or record.verb not in (PUT, GET):
                is_valid = False
            elif record.verb == GET:
                move_bytes(fetched, place, record.size)
            else:
                release_fence()  # As in `apply_put`.
                move_bytes(place, <const char*>payload, record.size)
        if record.verb != PUT and record.size:
            fetched += record.size
            unfilled -= record.size
    return is_valid and start == size and unfilled == 0


cdef bint lack_memory(Engine* engine) noexcept nogil:
    engine.requests.failure = NO_MEMORY  # What the engine reports of a frame that was not taken.
    return False


cdef bint apply_whole(
    AmState* am_state, VC* vc, int verb, const Header* header, const char* data
) noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef Key key = Key(am_state.context, engine.rank, header.reply_tag)
    cdef Request* request = NULL
    cdef char* fetched = NULL
    if header.comparand:
        request = new_request(engine)
        if request == NULL:
            return False
        fetched = <char*>malloc(header.comparand)
        if fetched == NULL:
            free_request(engine, request)
            return lack_memory(engine)
    cdef bint is_valid = (apply_batch if verb == BATCH else apply_aggregate)(am_state, header, data, fetched)
    wake_memory_watchers(engine.mailbox)
    if request != NULL:
        request.on_done = free_packed
        begin_send(engine, request, vc, &key, fetched, header.comparand if is_valid else 0)
    elif not is_valid:
        am_state.flags[vc.rank] |= REFUSED
    return True


cdef bint assemble(
    AmState* am_state, VC* vc, int verb, const Header* header, uint64_t offset, const char* data, size_t size
) noexcept nogil:
    """Take a frame of a message that is applied whole. Between nodes it is mostly the only one."""
    cdef Peer* peer = &am_state.peers[vc.rank]
    if offset == 0 and size == header.operand:
        return apply_whole(am_state, vc, verb, header, data)
    if offset == 0:
        free(peer.partial)
        peer.partial, peer.partial_size = <char*>malloc(header.operand), header.operand
        if peer.partial == NULL:
            return lack_memory(am_state.engine)
    cdef bint fits = offset <= header.operand == peer.partial_size and size <= header.operand - offset
    if peer.partial == NULL or not fits:
        am_state.flags[vc.rank] |= REFUSED
        return True
    memcpy(peer.partial + offset, data, size)
    if offset + size == header.operand:
        if not apply_whole(am_state, vc, verb, header, peer.partial):
            return False
        free(peer.partial)
        peer.partial = NULL
    return True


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
    if verb == AGGREGATE or verb == BATCH:
        return assemble(am_state, vc, verb, &header, offset, data, size)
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
    else:
        apply_atomic(am_state, vc, verb, &header, request)
    return True
