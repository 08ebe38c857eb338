"""The schedules of barrier, broadcast, gather, scatter and allgather.

Over several nodes, short data is merged in each node, and only the nodes' leaders send between them.
"""

from ompi_py.coll.call cimport block_at
from ompi_py.coll.exchanges cimport WINDOW
from ompi_py.coll.group cimport Group, Tiers, has_two_tiers, member_at, node_of
from ompi_py.coll.schedule cimport GATHERED, PLANNING, add_copy, add_own_part, add_receive, add_send, add_wait
from ompi_py.coll.schedule cimport scratch
from ompi_py.coll.stand_ins cimport StandIns, first_place, last_place, power_within, stand_in_of
from ompi_py.coll.stand_ins cimport stand_ins_for
from ompi_py.datatype.block cimport Block, new_block


cdef enum:
    SEGMENT = 256 << 10  # Of a pipelined broadcast.
    MOST_FOR_BINOMIAL = 4  # With so few members, a pipeline would spare the root no send.
    # Up to so many members, gather and scatter send each block straight to its place, as they do long ones.
    MOST_FOR_LINEAR = 32
    LONGEST_MERGED = 1 << 10
    # Allgather does so too, in a small group. It merges blocks that are shorter on average, or uses a ring.
    MOST_FOR_DIRECT_IN_A_NODE = 8
    MOST_FOR_DIRECT = 3
    SHORTEST_IN_RING = 8 << 10
    LEAST_TOTAL_IN_RING = 96 << 10  # Where merging within the nodes would spare the network messages.


cdef struct Merged:
    # All members' blocks in a row, in the order of the tiers.
    char* data
    const size_t* in_node  # The offsets of our node's members, and one more.
    const size_t* by_node


cdef inline int member_in_order(const Tiers* tiers, int position) noexcept nogil:
    return position if tiers.order == NULL else tiers.order[position]


cdef inline int place_in_node(const Tiers* tiers, int member) noexcept nogil:
    cdef int place = 0
    while tiers.local.members[place] != member:
        place += 1
    return place


cdef inline int reach_of(int place, int size) noexcept nogil:
    """In the binomial tree from place 0, the parent lies this far away, and the children nearer."""
    return place & -place if place else 2 * power_within(size)


cdef void pipeline(
    Schedule* schedule, const Subgroup* among, char* data, size_t size, int root
) noexcept nogil:
    """Down a binary tree, in which a member passes one segment on while it receives the next."""
    cdef int child, place = (among.place + among.size - root) % among.size
    cdef size_t start = 0
    while start < size + SEGMENT:
        for child in range(2 * place + 1, min(2 * place + 3, among.size) if start else 0):
            add_send(
                schedule, member_at(among, (child + root) % among.size), data + start - SEGMENT,
                min(size + SEGMENT - start, <size_t>SEGMENT)
            )
        if place and start < size:
            add_receive(
                schedule, member_at(among, ((place - 1) // 2 + root) % among.size), data + start,
                min(size - start, <size_t>SEGMENT)
            )
        add_wait(schedule)
        start += SEGMENT


cdef void broadcast_among(
    Schedule* schedule, const Subgroup* among, char* data, size_t size, int root
) noexcept nogil:
    """It may leave sends under way."""
    if size > SEGMENT and among.size > MOST_FOR_BINOMIAL:
        pipeline(schedule, among, data, size, root)
        return
    cdef int place = (among.place + among.size - root) % among.size, reach = reach_of(place, among.size)
    if place:
        add_receive(schedule, member_at(among, (place - reach + root) % among.size), data, size)
        add_wait(schedule)
    while reach > 1:
        reach //= 2
        if place + reach < among.size:
            add_send(schedule, member_at(among, (place + reach + root) % among.size), data, size)


cdef void plan_broadcast(Schedule* schedule, char* data, size_t size, int root) noexcept nogil:
    cdef const Tiers* tiers = &schedule.group.tiers
    cdef int local_root = place_in_node(tiers, root) if node_of(tiers, root) == tiers.leaders.place else 0
    if local_root:
        broadcast_among(schedule, &tiers.local, data, size, local_root)
    if tiers.local.place == 0:
        broadcast_among(schedule, &tiers.leaders, data, size, node_of(tiers, root))
    if not local_root:
        broadcast_among(schedule, &tiers.local, data, size, 0)


cdef inline size_t offset_at(const size_t* offsets, int place) noexcept nogil:
    return 0 if offsets == NULL else offsets[place]


cdef inline Block branch_of(
    const Subgroup* among, char* data, const size_t* offsets, int place, int peer
) noexcept nogil:
    """The blocks of a place and of all below it in the binomial tree, to be passed to or from `peer`."""
    cdef size_t start = offset_at(offsets, place)
    cdef size_t end = offset_at(offsets, min(place + (place & -place), among.size))
    return new_block(data + start, end - start, member_at(among, peer))


cdef void collect_among(
    Schedule* schedule, const Subgroup* among, char* data, const size_t* offsets
) noexcept nogil:
    """Up the binomial tree to place 0. Without `offsets` the messages are empty."""
    cdef int distance = 1, place = among.place, reach = reach_of(place, among.size)
    cdef Block branch
    while distance < min(reach, among.size - place):
        branch = branch_of(among, data, offsets, place + distance, place + distance)
        add_receive(schedule, branch.peer, branch.data, branch.size)
        distance *= 2
    add_wait(schedule)
    if place:
        branch = branch_of(among, data, offsets, place, place - reach)
        add_send(schedule, branch.peer, branch.data, branch.size)


cdef void distribute_among(
    Schedule* schedule, const Subgroup* among, char* data, const size_t* offsets
) noexcept nogil:
    cdef int place = among.place, reach = reach_of(place, among.size)
    cdef Block branch
    if place:
        branch = branch_of(among, data, offsets, place, place - reach)
        add_receive(schedule, branch.peer, branch.data, branch.size)
        add_wait(schedule)
    while reach > 1:
        reach //= 2
        if place + reach < among.size:
            branch = branch_of(among, data, offsets, place + reach, place + reach)
            add_send(schedule, branch.peer, branch.data, branch.size)


cdef void plan_barrier(Schedule* schedule) noexcept nogil:
    """A dissemination among the leaders."""
    cdef const Tiers* tiers = &schedule.group.tiers
    cdef const Subgroup* leaders = &tiers.leaders
    cdef int distance = 1
    if tiers.local.size > 1:
        collect_among(schedule, &tiers.local, NULL, NULL)
    while tiers.local.place == 0 and distance < leaders.size:
        add_send(schedule, member_at(leaders, (leaders.place + distance) % leaders.size), NULL, 0)
        add_receive(
            schedule, member_at(leaders, (leaders.place + leaders.size - distance) % leaders.size), NULL, 0
        )
        add_wait(schedule)
        distance *= 2
    if tiers.local.size > 1:
        broadcast_among(schedule, &tiers.local, NULL, 0, 0)


cdef Merged merge(Schedule* schedule, const Call* call) noexcept nogil:
    """Find room for it. `data` is NULL without memory."""
    cdef const Group* group = schedule.group
    cdef const Tiers* tiers = &group.tiers
    cdef size_t* offsets = <size_t*>scratch(schedule, PLANNING, (2 * group.size + 2) * sizeof(size_t))
    cdef int index
    if offsets == NULL:
        return Merged(NULL, NULL, NULL)
    offsets[0] = 0
    for index in range(group.size):
        offsets[index + 1] = offsets[index] + (
            call.size if call.received.blocks == NULL
            else call.received.blocks[member_in_order(tiers, index)].size
        )
    cdef char* data = scratch(schedule, GATHERED, offsets[group.size])
    if tiers.order == NULL:
        return Merged(data, offsets + group.rank, offsets)
    cdef size_t* by_node = offsets + group.size + 1
    for index in range(group.node_count + 1):
        by_node[index] = offsets[tiers.starts[index]]
    return Merged(data, offsets + tiers.starts[tiers.leaders.place], by_node)


cdef void add_spreading(Schedule* schedule, const Call* call, const char* merged) noexcept nogil:
    cdef Block block
    cdef int position
    for position in range(schedule.group.size):
        block = block_at(&call.received, member_in_order(&schedule.group.tiers, position))
        add_copy(schedule, block.data, merged, block.size)
        merged += block.size


cdef inline bint merges(const Group* group, const Call* call) noexcept nogil:
    return group.size > MOST_FOR_LINEAR and call.size <= LONGEST_MERGED


cdef void plan_gather(Schedule* schedule, const Call* call) noexcept nogil:
    cdef const Group* group = schedule.group
    cdef int member, root = call.root
    cdef const char* own = call.sent.data
    if group.rank == root:
        own = call.received.data + root * call.size
        add_own_part(schedule, <char*>own, call.size, call.sent.data, call.sent.size)
    if not merges(group, call):
        for member in range(group.size if group.rank == root else 0):
            if member != root:
                add_receive(schedule, member, call.received.data + member * call.size, call.size)
            if member % WINDOW == WINDOW - 1:
                add_wait(schedule)
        if group.rank != root:
            add_send(schedule, root, own, call.size)
        return
    cdef Merged merged = merge(schedule, call)
    if merged.data == NULL:
        return
    add_copy(schedule, merged.data + merged.in_node[group.tiers.local.place], own, call.size)
    collect_among(schedule, &group.tiers.local, merged.data, merged.in_node)
    if group.tiers.local.place == 0:
        collect_among(schedule, &group.tiers.leaders, merged.data, merged.by_node)
    if root and group.rank == 0:
        add_send(schedule, root, merged.data, group.size * call.size)
    elif root and group.rank == root:
        add_wait(schedule)
        add_receive(schedule, 0, merged.data, group.size * call.size)
        add_wait(schedule)
    if group.rank == root:
        add_spreading(schedule, call, merged.data)


cdef void scatter_merged(Schedule* schedule, const Call* call) noexcept nogil:
    cdef const Group* group = schedule.group
    cdef int position, root = call.root
    cdef Merged merged = merge(schedule, call)
    if merged.data == NULL:
        return
    for position in range(group.size if group.rank == root else 0):
        add_copy(
            schedule, merged.data + position * call.size,
            call.sent.data + member_in_order(&group.tiers, position) * call.size, call.size
        )
    if root and group.rank == root:
        add_send(schedule, 0, merged.data, group.size * call.size)
    elif root and group.rank == 0:
        add_receive(schedule, root, merged.data, group.size * call.size)
    add_wait(schedule)
    if group.tiers.local.place == 0:
        distribute_among(schedule, &group.tiers.leaders, merged.data, merged.by_node)
    distribute_among(schedule, &group.tiers.local, merged.data, merged.in_node)
    if group.rank != root:
        add_copy(
            schedule, call.received.data, merged.data + merged.in_node[group.tiers.local.place], call.size
        )


cdef void plan_scatter(Schedule* schedule, const Call* call) noexcept nogil:
    cdef const Group* group = schedule.group
    cdef int member, root = call.root
    if merges(group, call):
        scatter_merged(schedule, call)
    elif group.rank != root:
        add_receive(schedule, root, call.received.data, call.size)
    else:
        for member in range(group.size):
            if member != root:
                add_send(schedule, member, call.sent.data + member * call.size, call.size)
            if member % WINDOW == WINDOW - 1:
                add_wait(schedule)
    if group.rank == root:
        if <size_t>(call.received.data + call.size - call.sent.data) < (group.size + 1) * call.size:
            add_wait(schedule)  # The root's own part lands among those that it sends.
        add_own_part(
            schedule, call.received.data, call.received.size, call.sent.data + root * call.size, call.size
        )


cdef void double_among(
    Schedule* schedule, const Subgroup* among, char* data, const size_t* offsets
) noexcept nogil:
    """An allgather by recursive doubling, in which the second member of a pair plays its stand-in."""
    cdef StandIns stand_ins = stand_ins_for(among.size)
    cdef int place = among.place, own = stand_in_of(stand_ins, place), ours, theirs, partner, distance = 1
    cdef int mate = member_at(among, place ^ 1) if own < stand_ins.pairs else -1
    cdef size_t start, end, total = offsets[among.size]
    if mate >= 0 and place % 2 == 0:
        add_send(schedule, mate, data + offsets[place], offsets[place + 1] - offsets[place])
        add_wait(schedule)
        add_receive(schedule, mate, data, total)
        add_wait(schedule)
        return
    if mate >= 0:
        add_receive(schedule, mate, data + offsets[place - 1], offsets[place] - offsets[place - 1])
        add_wait(schedule)
    while distance < stand_ins.count:
        ours, theirs = own & -distance, (own & -distance) ^ distance
        partner = member_at(among, last_place(stand_ins, own ^ distance))
        start, end = offsets[first_place(stand_ins, ours)], offsets[first_place(stand_ins, ours + distance)]
        add_send(schedule, partner, data + start, end - start)
        start = offsets[first_place(stand_ins, theirs)]
        end = offsets[first_place(stand_ins, theirs + distance)]
        add_receive(schedule, partner, data + start, end - start)
        add_wait(schedule)
        distance *= 2
    if mate >= 0:
        add_send(schedule, mate, data, total)


cdef void allgather_merged(Schedule* schedule, const Call* call, Block own) noexcept nogil:
    cdef const Tiers* tiers = &schedule.group.tiers
    cdef Merged merged = merge(schedule, call)
    if merged.data == NULL:
        return
    add_copy(schedule, merged.data + merged.in_node[tiers.local.place], own.data, own.size)
    collect_among(schedule, &tiers.local, merged.data, merged.in_node)
    if tiers.local.place == 0:
        double_among(schedule, &tiers.leaders, merged.data, merged.by_node)
    else:
        add_wait(schedule)
    broadcast_among(schedule, &tiers.local, merged.data, merged.by_node[tiers.leaders.size], 0)
    add_spreading(schedule, call, merged.data)


cdef void allgather_in_a_ring(Schedule* schedule, const Call* call) noexcept nogil:
    """In the order of the tiers, so that each block enters each node once."""
    cdef const Tiers* tiers = &schedule.group.tiers
    cdef int step, size = schedule.group.size
    cdef int position = schedule.group.rank
    if tiers.order != NULL:
        position = tiers.starts[tiers.leaders.place] + tiers.local.place
    cdef int after = member_in_order(tiers, (position + 1) % size)
    cdef int before = member_in_order(tiers, (position + size - 1) % size)
    cdef Block block = block_at(&call.received, schedule.group.rank)
    for step in range(1, size):
        add_send(schedule, after, block.data, block.size)
        block = block_at(&call.received, member_in_order(tiers, (position + size - step) % size))
        add_receive(schedule, before, block.data, block.size)
        add_wait(schedule)


cdef void allgather_directly(Schedule* schedule, const Call* call, Block own) noexcept nogil:
    """The own part is copied while the others travel, if nothing can overwrite it meanwhile."""
    cdef int distance, size = schedule.group.size, rank = schedule.group.rank
    cdef const char* source = call.sent.data if call.sent.size == own.size else own.data
    cdef Block block
    for distance in range(size):
        block = block_at(&call.received, distance)
        if source < block.data + block.size and block.data < source + own.size:
            source = own.data
    if source == own.data:
        add_own_part(schedule, own.data, own.size, call.sent.data, call.sent.size)
    for distance in range(1, size):
        add_send(schedule, (rank + distance) % size, source, own.size)
    for distance in range(1, size):
        block = block_at(&call.received, (rank + size - distance) % size)
        add_receive(schedule, block.peer, block.data, block.size)
    add_copy(schedule, own.data, source, own.size)


cdef void plan_allgather(Schedule* schedule, const Call* call) noexcept nogil:
    """With a table of blocks, the call's size is their sum."""
    cdef const Group* group = schedule.group
    cdef Block own = block_at(&call.received, group.rank)
    if group.size <= (MOST_FOR_DIRECT_IN_A_NODE if group.node_count == 1 else MOST_FOR_DIRECT):
        allgather_directly(schedule, call, own)
        return
    add_own_part(schedule, own.data, own.size, call.sent.data, call.sent.size)
    cdef size_t total = call.size * group.size if call.received.blocks == NULL else call.size
    if total // group.size < SHORTEST_IN_RING or (has_two_tiers(group) and total < LEAST_TOTAL_IN_RING):
        allgather_merged(schedule, call, own)
    else:
        allgather_in_a_ring(schedule, call)
