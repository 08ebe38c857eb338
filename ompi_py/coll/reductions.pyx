"""The schedules of reductions and scans. All combine in the order of `stand_ins`, and so none is a ring.

Short data doubles recursively. Long data is halved recursively, which leaves each stand-in a slice to reduce,
and then gathered. A program's own operator always gets whole operands, in the order of their ranks. A call's
target is its source, or does not overlap it.
"""

from ompi_py.coll.call cimport EXSCAN, REDUCE, block_at
from ompi_py.coll.exchanges cimport WINDOW, partner_in
from ompi_py.coll.group cimport Group, Subgroup, Tiers, has_two_tiers, member_at, node_of
from ompi_py.coll.schedule cimport GATHERED, INCOMING, PLANNING, PARTIAL, add_combine, add_copy, add_receive
from ompi_py.coll.schedule cimport add_send, add_wait, scratch
from ompi_py.coll.stand_ins cimport StandIns, first_place, last_place, stand_in_of, stand_ins_for
from ompi_py.coll.trees cimport broadcast_among
from ompi_py.datatype.block cimport Block


cdef enum:
    EVERYONE = -1  # As a root.
    # Long data goes in pieces, which bounds the scratch memory and keeps it in the caches.
    PIECE = 512 << 10
    PIECE_OVER_NODES = 4 << 20
    PIECE_PER_MEMBER = 16 << 10
    SHORTEST_HALVED = 8 << 10
    SHORTEST_HALVED_BY_TWO = 128 << 10  # Two stand-ins send as much either way, and save only on combining.
    # Between two nodes that is worth a second message only if the halves then go eagerly over TCP.
    LONGEST_EAGER_OVER_TCP = 63 << 10
    SHORTEST_DEALT = 2 << 10  # A block of a reduce-scatter.
    LEAST_TOTAL_DEALT = 48 << 10  # Where reducing within the nodes would spare the network messages.
    MOST_LEVELS = 32


cdef struct Slice:
    size_t start
    size_t size


cdef inline size_t whole_items(const Schedule* schedule, size_t size) noexcept nogil:
    return size - size % schedule.reduction.item_size


cdef inline size_t piece_of(const Schedule* schedule, size_t size) noexcept nogil:
    cdef const Group* group = schedule.group
    cdef size_t piece = PIECE if group.node_count == 1 else PIECE_OVER_NODES
    piece = max(piece, <size_t>group.size * PIECE_PER_MEMBER)
    return size if schedule.callback != NULL or size <= piece else whole_items(schedule, piece)


cdef inline void absorb(
    Schedule* schedule, int member, const char* partial, char* target, size_t size, bint ours_first
) noexcept nogil:
    """End the round by combining `partial` with the member's."""
    cdef char* room = target if target != partial else scratch(schedule, INCOMING, size)
    cdef const char* theirs = room
    add_receive(schedule, member, room, size)
    add_wait(schedule)
    add_combine(schedule, target, partial if ours_first else theirs, theirs if ours_first else partial, size)


cdef inline int player_of(const Subgroup* among, StandIns stand_ins, int stand_in, int root) noexcept nogil:
    """The root plays its own stand-in."""
    cdef bint is_the_roots = root != EVERYONE and stand_in_of(stand_ins, root) == stand_in
    return member_at(among, root if is_the_roots else last_place(stand_ins, stand_in))


cdef void double_recursively(
    Schedule* schedule, const Subgroup* among, const char* partial, char* target, size_t size, int root
) noexcept nogil:
    cdef StandIns stand_ins = stand_ins_for(among.size)
    cdef int partner, own = stand_in_of(stand_ins, among.place), distance = 1
    cdef int away = 0 if root == EVERYONE else own ^ stand_in_of(stand_ins, root)
    while distance < stand_ins.count:
        partner = player_of(among, stand_ins, own ^ distance, root)
        if root == EVERYONE or away & distance:
            add_send(schedule, partner, partial, size)
        if away & distance:
            return
        absorb(schedule, partner, partial, target, size, not own & distance)
        partial = target
        distance *= 2


cdef void halve_and_gather(
    Schedule* schedule, const Subgroup* among, const char* partial, char* target, size_t size, int root
) noexcept nogil:
    cdef StandIns stand_ins = stand_ins_for(among.size)
    cdef int partner, level = 0, own = stand_in_of(stand_ins, among.place)
    cdef int away = 0 if root == EVERYONE else own ^ stand_in_of(stand_ins, root)
    cdef Slice given[MOST_LEVELS]
    cdef Slice lower, upper, kept = Slice(0, size)
    while 1 << level < stand_ins.count:
        partner = player_of(among, stand_ins, own ^ 1 << level, root)
        lower = Slice(kept.start, whole_items(schedule, kept.size // 2))
        upper = Slice(kept.start + lower.size, kept.size - lower.size)
        kept, given[level] = (upper, lower) if own >> level & 1 else (lower, upper)
        add_send(schedule, partner, partial + given[level].start, given[level].size)
        absorb(schedule, partner, partial + kept.start, target + kept.start, kept.size, not own >> level & 1)
        partial = target
        level += 1
    while level:
        level -= 1
        partner = player_of(among, stand_ins, own ^ 1 << level, root)
        if root == EVERYONE or away >> level & 1:
            add_send(schedule, partner, target + kept.start, kept.size)
        if away >> level & 1:
            return
        add_receive(schedule, partner, target + given[level].start, given[level].size)
        add_wait(schedule)
        kept = Slice(min(kept.start, given[level].start), kept.size + given[level].size)


cdef inline bint halves(const Schedule* schedule, StandIns stand_ins, size_t size, int root) noexcept nogil:
    if schedule.callback != NULL or size < SHORTEST_HALVED:
        return False
    if stand_ins.count > 2:
        return True
    if schedule.group.node_count > 1:
        return root == EVERYONE and size // 2 <= LONGEST_EAGER_OVER_TCP < size
    return root == EVERYONE and size >= SHORTEST_HALVED_BY_TWO


cdef const char* reduce_among(
    Schedule* schedule, const Subgroup* among, const char* partial, char* target, size_t size, int root
) noexcept nogil:
    """Gives where the result lies for those that get it. Any may use `target`, and leave sends going."""
    if among.size == 1:
        return partial
    cdef StandIns stand_ins = stand_ins_for(among.size)
    cdef int own = stand_in_of(stand_ins, among.place)
    cdef int mate = member_at(among, among.place ^ 1) if own < stand_ins.pairs else -1
    if mate >= 0 and mate == player_of(among, stand_ins, own, root):
        add_send(schedule, mate, partial, size)
        if root == EVERYONE:
            add_wait(schedule)
            add_receive(schedule, mate, target, size)
            add_wait(schedule)
        return target
    if mate >= 0:
        absorb(schedule, mate, partial, target, size, among.place % 2 == 0)
        partial = target
    if halves(schedule, stand_ins, size, root):
        halve_and_gather(schedule, among, partial, target, size, root)
    else:
        double_recursively(schedule, among, partial, target, size, root)
    if mate >= 0 and root == EVERYONE:
        add_send(schedule, mate, target, size)
    return target


cdef void reduce_piece(
    Schedule* schedule, const char* source, char* target, size_t size, int root
) noexcept nogil:
    cdef const Group* group = schedule.group
    cdef bint may_reorder = schedule.callback == NULL or group.is_in_node_order
    cdef const Tiers* tiers = &group.tiers if may_reorder else &group.flat
    cdef int node = EVERYONE if root == EVERYONE else node_of(tiers, root)
    cdef const char* result = reduce_among(schedule, &tiers.local, source, target, size, 0)
    if tiers.local.place == 0:
        result = reduce_among(schedule, &tiers.leaders, result, target, size, node)
        if root == EVERYONE or root == group.rank:
            add_copy(schedule, target, result, size)
    else:
        add_wait(schedule)
    if root == EVERYONE:
        broadcast_among(schedule, &tiers.local, target, size, 0)
    elif node == tiers.leaders.place and root != tiers.local.members[0]:
        if tiers.local.place == 0:
            add_send(schedule, root, result, size)
        elif group.rank == root:
            add_receive(schedule, tiers.local.members[0], target, size)
    add_wait(schedule)


cdef void plan_reduction(Schedule* schedule, const Call* call) noexcept nogil:
    cdef int root = <int>call.root if call.operation == REDUCE else EVERYONE
    cdef size_t size, done = 0, piece = piece_of(schedule, call.size)
    cdef bint receives = root == EVERYONE or root == schedule.group.rank
    while True:
        size = min(call.size - done, piece)
        reduce_piece(
            schedule, call.sent.data + done,
            call.received.data + done if receives else scratch(schedule, PARTIAL, size), size, root
        )
        done += size
        if done == call.size:
            return


cdef void scan_piece(
    Schedule* schedule, const char* partial, char* target, size_t size, bint is_exclusive
) noexcept nogil:
    """Each round doubles the members that `partial` covers. An exclusive scan first shifts all by one."""
    cdef int rank = schedule.group.rank, members = schedule.group.size, distance = 1
    if is_exclusive:
        if rank + 1 < members:
            add_send(schedule, rank + 1, partial, size)
        if rank == 0:
            add_wait(schedule)
            return
        partial = target if target != partial else scratch(schedule, PARTIAL, size)
        add_receive(schedule, rank - 1, <char*>partial, size)
        add_wait(schedule)
    while distance < members:
        if rank + distance < members:
            add_send(schedule, rank + distance, partial, size)
        if rank - distance >= is_exclusive:
            absorb(schedule, rank - distance, partial, target, size, False)
            partial = target
        distance *= 2
    add_copy(schedule, target, partial, size)
    add_wait(schedule)


cdef void plan_scan(Schedule* schedule, const Call* call) noexcept nogil:
    cdef size_t size, done = 0, piece = piece_of(schedule, call.size)
    while True:
        size = min(call.size - done, piece)
        scan_piece(schedule, call.sent.data + done, call.received.data + done, size, call.operation == EXSCAN)
        done += size
        if done == call.size:
            return


cdef struct Term:
    const char* value
    char* room  # Where a result that includes it may go.


cdef inline Term combined(Schedule* schedule, const Term* pair, size_t size) noexcept nogil:
    add_combine(schedule, pair.room, pair[0].value, pair[1].value, size)
    return Term(pair.room, pair.room)


cdef Term fold(Schedule* schedule, Term* terms, int count, size_t size) noexcept nogil:
    """This spoils `terms`."""
    cdef StandIns stand_ins = stand_ins_for(count)
    cdef const Term* leaf
    cdef int index
    for index in range(stand_ins.count):
        leaf = terms + first_place(stand_ins, index)
        terms[index] = combined(schedule, leaf, size) if index < stand_ins.pairs else leaf[0]
    while stand_ins.count > 1:
        stand_ins.count //= 2
        for index in range(stand_ins.count):
            terms[index] = combined(schedule, terms + 2 * index, size)
    return terms[0]


cdef const char* fold_stripes(
    Schedule* schedule, const char* own, char* stripes, size_t stride, size_t size
) noexcept nogil:
    """Every member has a place in `stripes`, but ours is still empty."""
    cdef const Group* group = schedule.group
    cdef const Tiers* tiers = &group.tiers
    cdef Term* terms = <Term*>scratch(schedule, PLANNING, group.size * sizeof(Term))
    cdef int index, member
    if terms == NULL:
        return own
    for index in range(group.size):
        member = index if tiers.order == NULL else tiers.order[index]
        terms[index].value = terms[index].room = stripes + member * stride
        if member == group.rank:
            terms[index].value = own
    for index in range(0 if tiers.order == NULL else group.node_count):
        terms[index] = fold(
            schedule, terms + tiers.starts[index], tiers.starts[index + 1] - tiers.starts[index], size
        )
    return fold(schedule, terms, tiers.leaders.size, size).value


cdef inline size_t left_of(Block block, size_t done, size_t stripe) noexcept nogil:
    return min(block.size - min(done, block.size), stripe)


cdef void deal_and_fold(Schedule* schedule, const Call* call) noexcept nogil:
    """A pairwise exchange, a stripe of every block at a time."""
    cdef int round, first, rank = schedule.group.rank, size = schedule.group.size
    cdef size_t longest = 0, done = 0
    cdef Block block, own = block_at(&call.sent, rank)
    cdef const char* result
    for round in range(size):
        longest = max(longest, block_at(&call.sent, round).size)
    cdef size_t count, stride = whole_items(
        schedule, min(longest, 2 * piece_of(schedule, <size_t>-1) // size)
    )
    cdef char* stripes = scratch(schedule, GATHERED, size * stride)
    while done < longest:
        count, first = left_of(own, done, stride), 0
        while first < size:
            for round in range(first, min(first + WINDOW, size)):
                block = block_at(&call.sent, partner_in(round, rank, size))
                if block.peer != rank and block.size > done:
                    add_send(schedule, block.peer, block.data + done, left_of(block, done, stride))
            for round in range(first, min(first + WINDOW, size) if count else 0):
                block.peer = partner_in(round, rank, size)
                if block.peer != rank:
                    add_receive(schedule, block.peer, stripes + block.peer * stride, count)
            add_wait(schedule)
            first += WINDOW
        result = fold_stripes(schedule, own.data + done, stripes, stride, count)
        if count and size > 1 and not (call.is_in_place or schedule.lacks_memory):
            # The last combination.
            schedule.instructions[schedule.count - 1].target = call.received.data + done
        else:  # In place, this overwrites only what has been sent or combined by now.
            add_copy(schedule, call.received.data + done, result, count)
        done += stride


cdef void plan_reduce_scatter(Schedule* schedule, const Call* call) noexcept nogil:
    """The blocks lie in a row, and the call's size is their sum."""
    cdef const Group* group = schedule.group
    cdef bint spares_network = has_two_tiers(group) and call.size < LEAST_TOTAL_DEALT
    if schedule.callback == NULL and call.size // group.size >= SHORTEST_DEALT and not spares_network:
        deal_and_fold(schedule, call)
        return
    cdef Block own = block_at(&call.sent, group.rank)
    cdef size_t size, start, end, done = 0, piece = piece_of(schedule, call.size)
    cdef size_t offset = own.data - call.sent.data
    cdef char* total = scratch(schedule, GATHERED, piece)
    while True:
        size = min(call.size - done, piece)
        reduce_piece(schedule, call.sent.data + done, total, size, EVERYONE)
        start, end = max(done, offset), min(done + size, offset + own.size)
        if start < end:
            add_copy(schedule, call.received.data + start - offset, total + start - done, end - start)
        done += size
        if done == call.size:
            return
