"""The schedules in which members have a different block for each peer.

What a call sends does not overlap what it receives, unless it is in place.
"""

from ompi_py.coll.call cimport ALLTOALL, ALLTOALLV, ALLTOALLW, Side, block_at
from ompi_py.coll.call cimport is_among_neighbors, other_contents, own_block
from ompi_py.coll.schedule cimport GATHERED, INCOMING, PARTIAL, add_block_receive, add_copy, add_own_part
from ompi_py.coll.schedule cimport add_block_send, add_receive, add_send, add_wait, scratch
from ompi_py.coll.shm_segment cimport MOST_SHARERS
from ompi_py.datatype.block cimport Block, block_differs


cdef enum:
    # Bruck's algorithm sends far fewer messages, but each byte several times.
    FEWEST_FOR_BRUCK = 9
    LONGEST_FOR_BRUCK = 256


cdef void add_runs(
    Schedule* schedule, char* blocks, char* packed, size_t block, int distance, bint packs
) noexcept nogil:
    """Copy the blocks whose number has this bit."""
    cdef int first = distance, size = schedule.group.size
    cdef size_t length
    while first < size:
        length = min(distance, size - first) * block
        if packs:
            add_copy(schedule, packed, blocks + first * block, length)
        else:
            add_copy(schedule, blocks + first * block, packed, length)
        packed += length
        first += 2 * distance


cdef void alltoall_by_bruck(Schedule* schedule, const Call* call) noexcept nogil:
    """Block i is the one that has to go i members further. It takes the distance of each bit of i in turn."""
    cdef int index, count, distance = 1, rank = schedule.group.rank, size = schedule.group.size
    cdef size_t block = call.size
    cdef char* blocks = scratch(schedule, GATHERED, size * block)
    cdef char* outgoing = scratch(schedule, PARTIAL, size * block)
    cdef char* incoming = scratch(schedule, INCOMING, size * block)
    add_copy(schedule, blocks, call.sent.data + rank * block, (size - rank) * block)
    add_copy(schedule, blocks + (size - rank) * block, call.sent.data, rank * block)
    while distance < size:
        count = size // (2 * distance) * distance + max(size % (2 * distance) - distance, 0)
        add_runs(schedule, blocks, outgoing, block, distance, True)
        add_send(schedule, (rank + distance) % size, outgoing, count * block)
        add_receive(schedule, (rank + size - distance) % size, incoming, count * block)
        add_wait(schedule)
        add_runs(schedule, blocks, incoming, block, distance, False)
        distance *= 2
    for index in range(size):
        add_copy(
            schedule, call.received.data + (rank + size - index) % size * block, blocks + index * block, block
        )


cdef inline bint travels(const Schedule* schedule, const Call* call, const Block* block) noexcept nogil:
    """As in MPI, a sparse Alltoallv sends no empty blocks, unless they are cheap: they show a wrong count."""
    cdef bint are_cheap = schedule.group.node_count == 1 and schedule.group.size <= MOST_SHARERS
    if block.peer < 0 or block.has_moved:
        return False
    return block.size or are_cheap or call.operation not in (ALLTOALLV, ALLTOALLW)


cdef inline void add_own_block(Schedule* schedule, const Call* call) noexcept nogil:
    cdef int rank = schedule.group.rank
    cdef const Block* given = own_block(&call.sent, rank)
    cdef Block* room = own_block(&call.received, rank)
    if given != NULL and room != NULL:
        room.length = given.size
        if block_differs(room, given.contents):
            schedule.own_fault = other_contents(schedule.engine.rank, room.contents, given.contents)
        add_own_part(schedule, room.data, room.size, given.data, given.size)


cdef void exchange_in_pairs(Schedule* schedule, const Call* call) noexcept nogil:
    """In place, one partner at a time, from a copy of its block."""
    cdef int rank = schedule.group.rank, size = schedule.group.size
    cdef int round, partner, first = 0, window = 1 if call.is_in_place else WINDOW
    cdef size_t longest = 0
    cdef char* copy = NULL
    cdef Block block
    for partner in range(size if call.is_in_place else 0):
        longest = max(longest, block_at(&call.sent, partner).size if partner != rank else 0)
    if longest:
        copy = scratch(schedule, PARTIAL, longest)
    while first < size:
        for round in range(first, min(first + window, size)):
            block = block_at(&call.sent, partner_in(round, rank, size))
            if block.peer != rank and travels(schedule, call, &block):
                if call.is_in_place:
                    add_copy(schedule, copy, block.data, block.size)
                    block.data = copy
                if call.sent.blocks == NULL:
                    add_send(schedule, block.peer, block.data, block.size)
                else:
                    add_block_send(schedule, &call.sent.blocks[block.peer], block.data)
        for round in range(first, min(first + window, size)):
            partner = partner_in(round, rank, size)
            block = block_at(&call.received, partner)
            if partner == rank or not travels(schedule, call, &block):
                pass
            elif call.received.blocks == NULL:
                add_receive(schedule, partner, block.data, block.size)
            else:
                add_block_receive(schedule, &call.received.blocks[partner])
        if first == 0 and call.received.blocks != NULL:
            add_own_block(schedule, call)
        elif first == 0:
            add_copy(
                schedule, call.received.data + rank * call.size, call.sent.data + rank * call.size, call.size
            )
        add_wait(schedule)
        first += window


cdef void plan_alltoall(Schedule* schedule, const Call* call) noexcept nogil:
    if schedule.group.size >= FEWEST_FOR_BRUCK and call.size <= LONGEST_FOR_BRUCK:
        alltoall_by_bruck(schedule, call)
    else:
        exchange_in_pairs(schedule, call)


cdef inline void add_blocks(Schedule* schedule, const Call* call, const Side* side) noexcept nogil:
    """Neighbours list each other in no common order, so all of their blocks have to be posted at once."""
    cdef bint has_neighbors = is_among_neighbors(call)
    cdef Block* block
    cdef int index
    for index in range(side.count):
        block = &side.blocks[index]
        if not travels(schedule, call, block) or (block.peer == schedule.group.rank and not has_neighbors):
            pass
        elif side == &call.sent:
            add_block_send(schedule, block, block.data)
        else:
            add_block_receive(schedule, block)
        if index % WINDOW == WINDOW - 1 and not has_neighbors:
            add_wait(schedule)


cdef void plan_exchange(Schedule* schedule, const Call* call) noexcept nogil:
    if call.operation in (ALLTOALL, ALLTOALLV, ALLTOALLW):
        exchange_in_pairs(schedule, call)
        return
    add_blocks(schedule, call, &call.sent)
    add_blocks(schedule, call, &call.received)
    if not is_among_neighbors(call):
        add_own_block(schedule, call)
