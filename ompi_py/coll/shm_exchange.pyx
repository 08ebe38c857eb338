"""coll shm for the calls in which a member knows only the sizes of its own blocks.

In one step, each member gives those of its blocks that are short, and says which are not. These then follow
as messages. A member with one block for all its readers posts just that. Any other posts a directory, with
the offset of each member's records, and then the records: a length, and then unless that is LONG the bytes.
The bytes of every block are followed by their contents.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from ompi_py.coll.algorithms cimport run_by_messages
from ompi_py.coll.call cimport GATHER, GATHERV, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, ON_OBJECTS, Fault
from ompi_py.coll.call cimport Side
from ompi_py.coll.call cimport check_block, is_among_neighbors, latest_fault, own_block, report_fault
from ompi_py.coll.shm_segment cimport CHUNK, MOST_SHARERS, header_of
from ompi_py.coll.shm_steps cimport await_posts, chunk_of, fill_chunk, post, take_chunk
from ompi_py.datatype.convertor cimport copy_data, copy_data_tuned
from ompi_py.datatype.pieces cimport new_pieces
from ompi_py.system.caller cimport NO_MEMORY, OK


cdef enum:
    MOST_RECORDS = 2048  # Their lengths add to the chunk, of which the data ring must still hold three.


cdef uint32_t LONG = 0xFFFFFFFFU  # As a header's detail too, with the length inline if there is one block.


cdef inline void put_block(Group* group, char* place, const Block* block) noexcept nogil:
    copy_data_tuned(&group.segment.tuner, place, block.data, block.size)
    memcpy(place + block.size, &block.contents, sizeof(uint32_t))


cdef Outcome give_block(Group* group, Caller* caller, Block* block, unsigned readers) noexcept nogil:
    cdef uint64_t size = block.size
    cdef char* chunk = NULL
    block.has_moved = size <= CHUNK
    cdef Outcome outcome = (
        take_chunk(group, caller, group.begun, size + sizeof(uint32_t), &chunk) if block.has_moved
        else fill_chunk(group, caller, <char*>&size, sizeof(size))
    )
    if outcome == OK and block.has_moved:
        put_block(group, chunk, block)
    if outcome == OK:
        post(group, size if block.has_moved else LONG, readers)
    return outcome


cdef inline Outcome land(
    const Group* group, Block* block, const char* data, size_t length, bint is_elastic
) noexcept nogil:
    cdef uint32_t contents
    memcpy(&contents, data + length, sizeof(contents))
    if is_elastic:
        block.pieces = new_pieces(length, False)
        if block.pieces == NULL:
            return NO_MEMORY
        block.data, block.size = block.pieces.skeleton, length
    copy_data(block.data, data, min(length, block.size))
    block.length, block.has_moved = length, True
    return check_block(group.world_ranks[block.peer], block, contents)


cdef Outcome take_block(const Group* group, Block* block, bint is_elastic) noexcept nogil:
    """That which its peer has given. Of a long one, only the length."""
    cdef uint32_t room = header_of(group.segment, block.peer, group.begun).detail
    if room != LONG:
        return land(group, block, chunk_of(group, block.peer, room + sizeof(uint32_t)), room, is_elastic)
    memcpy(&block.length, chunk_of(group, block.peer, sizeof(uint64_t)), sizeof(uint64_t))
    return OK


cdef inline bint is_posted(const Block* block, int skipped) noexcept nogil:
    return block.peer >= 0 and block.peer != skipped


cdef inline uint32_t peers_of(const Side* side, int skipped, int* count) noexcept nogil:
    cdef uint32_t peers = 0
    cdef int index
    count[0] = 0
    for index in range(side.count):
        if is_posted(&side.blocks[index], skipped):
            peers |= 1U << side.blocks[index].peer
            count[0] += 1
    return peers


cdef Outcome give_records(
    Group* group, Caller* caller, const Side* side, int skipped, int count, uint32_t readers
) noexcept nogil:
    """In place, two members must agree whether their blocks for each other are short: the limit is even."""
    cdef uint32_t ends[MOST_SHARERS]
    cdef uint32_t length, room = group.size * sizeof(uint32_t), longest = <uint32_t>CHUNK // count
    cdef char* chunk = NULL
    cdef Block* block
    cdef int index
    for index in range(group.size):
        ends[index] = 0
    for index in range(side.count):
        block = &side.blocks[index]
        if is_posted(block, skipped):
            block.has_moved = block.size <= longest
            ends[block.peer] += sizeof(uint32_t) + (block.size + sizeof(uint32_t) if block.has_moved else 0)
    for index in range(group.size):
        ends[index], room = room, room + ends[index]
    cdef Outcome outcome = take_chunk(group, caller, group.begun, room, &chunk)
    if outcome != OK:
        return outcome
    for index in range(group.size):
        (<uint32_t*>chunk)[index] = ends[index]
    for index in range(side.count):
        block = &side.blocks[index]
        if is_posted(block, skipped):
            length = block.size if block.has_moved else LONG
            memcpy(chunk + ends[block.peer], &length, sizeof(length))
            ends[block.peer] += sizeof(length)
            if block.has_moved:
                put_block(group, chunk + ends[block.peer], block)
                ends[block.peer] += length + sizeof(uint32_t)
    post(group, room, readers)
    return OK


cdef inline Outcome take_record(
    const Group* group, Block* block, const char** cursor, bint is_elastic
) noexcept nogil:
    """`cursor` is NULL at the peer's first."""
    cdef uint32_t length, room = header_of(group.segment, block.peer, group.begun).detail
    if room == LONG:
        return OK
    if cursor[0] == NULL:
        cursor[0] = chunk_of(group, block.peer, room)
        cursor[0] += (<const uint32_t*>cursor[0])[group.rank]
    memcpy(&length, cursor[0], sizeof(length))
    cdef const char* data = cursor[0] + sizeof(length)
    cursor[0] = data if length == LONG else data + length + sizeof(uint32_t)
    return OK if length == LONG else land(group, block, data, length, is_elastic)


cdef inline bint gives_one_block(const Call* call) noexcept nogil:
    return call.operation in (GATHER, GATHERV, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV)


cdef inline Outcome give(Group* group, Caller* caller, const Call* call, int skipped) noexcept nogil:
    cdef int index, count = 0
    cdef uint32_t readers = peers_of(&call.sent, skipped, &count)
    cdef Outcome outcome = OK
    if count and gives_one_block(call):
        outcome = give_block(group, caller, call.sent.blocks, readers)
        for index in range(call.sent.count):
            call.sent.blocks[index].has_moved = call.sent.blocks[0].has_moved
    elif count > MOST_RECORDS:
        outcome = fill_chunk(group, caller, NULL, 0)
        if outcome == OK:
            post(group, LONG, readers)
    elif count:
        outcome = give_records(group, caller, &call.sent, skipped, count, readers)
    return outcome


cdef inline bint has_blocks_left(const Side* side, int skipped) noexcept nogil:
    cdef int index
    for index in range(side.count):
        if is_posted(&side.blocks[index], skipped) and not side.blocks[index].has_moved:
            return True
    return False


cdef inline Outcome keep_own_block(const Group* group, const Call* call) noexcept nogil:
    cdef const Block* given = own_block(&call.sent, group.rank)
    cdef Block* room = own_block(&call.received, group.rank)
    if given == NULL or room == NULL:
        return OK
    if room.data != given.data:
        copy_data(room.data, given.data, min(given.size, room.size))
    room.length, room.has_moved = given.size, True
    return check_block(group.engine.rank, room, given.contents)


cdef Outcome exchange_in_segment(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef const char* cursors[MOST_SHARERS]
    cdef int index, count = 0, skipped = -1 if is_among_neighbors(call) else group.rank
    cdef uint32_t givers = peers_of(&call.received, skipped, &count)
    cdef bint is_elastic = call.form == ON_OBJECTS
    cdef Outcome landed, outcome = give(group, caller, call, skipped)
    cdef Block* block
    cdef Fault fault
    if outcome == OK and givers:
        outcome = await_posts(group, caller, givers & group.segment.others, False)
    if outcome != OK:
        return outcome
    for index in range(group.size):
        cursors[index] = NULL
    for index in range(call.received.count):
        block = &call.received.blocks[index]
        if not is_posted(block, skipped):
            continue
        if gives_one_block(call):
            landed = take_block(group, block, is_elastic)
        else:
            landed = take_record(group, block, &cursors[block.peer], is_elastic)
        if landed == NO_MEMORY:
            return landed
        outcome = outcome if landed == OK else landed
    if outcome != OK:
        fault = latest_fault()
    if has_blocks_left(&call.sent, skipped) or has_blocks_left(&call.received, skipped):
        landed = run_by_messages(group, caller, call)
    else:
        landed = OK if skipped < 0 else keep_own_block(group, call)
    return landed if landed != OK or outcome == OK else report_fault(fault)
