"""coll shm: blocking calls whose sizes all members know, as steps in a collective segment.

Data moves a chunk at a time, and is reduced straight from its giver's chunk. Each step takes a number of the
group's. A call of several steps starts with one in which all meet, so a mismatch costs every member exactly
one.
"""

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.coll cimport call as kinds
from ompi_py.coll.algorithms cimport run_by_messages
from ompi_py.coll.call cimport Operation, Side, block_at, check_fit, is_exchange
from ompi_py.coll.group cimport begin_step
from ompi_py.coll.shm_exchange cimport exchange_in_segment
from ompi_py.coll.shm_segment cimport CHUNK, MOST_SHARERS, CollSegment
from ompi_py.coll.shm_steps cimport await_posts, chunk_of, fill_chunk, meet, post, take_chunk
from ompi_py.coll.stand_ins cimport StandIns, first_place, power_within, stand_ins_for
from ompi_py.datatype.block cimport Block
from ompi_py.datatype.convertor cimport combine_data, copy_data, copy_data_tuned, move_data
from ompi_py.kernels.elements cimport Reduction
from ompi_py.system.caller cimport OK


cdef enum:
    # When the members' data adds up to more, each reduces a slice instead of everything.
    MOST_REDUCED_BY_ALL = 16 << 10
    MOST_MEMBERS_FOR_ROOT_ALONE = 3  # Likewise for a long reduction to one root.
    MOST_MEMBERS_FOR_LONG_SCANS = 4  # The last member combines everyone's data by itself.
    SLICE_UNIT = 64  # Holds whole elements of any type but some pairs, which are never sliced here.
    FOLD_WORDS = 512
    # When every member both gives and takes, or one gives to all, no core is free to overlap our two copies.
    # Beyond this size of a block, messages win by making one.
    LONGEST_TRADED = 128 << 10


cdef struct Fold:
    const Reduction* reduction
    const char* operands[MOST_SHARERS]
    StandIns stand_ins
    size_t start
    size_t count


cdef inline const char* fold_leaf(const Fold* fold, int stand_in, char* room) noexcept nogil:
    cdef const char* const* operands = &fold.operands[first_place(fold.stand_ins, stand_in)]
    if stand_in >= fold.stand_ins.pairs:
        return operands[0] + fold.start
    combine_data(fold.reduction, room, operands[0] + fold.start, operands[1] + fold.start, fold.count)
    return room


cdef void fold_tree(const Fold* fold, int first, int stand_ins, char* result) noexcept nogil:
    cdef uint64_t spare[FOLD_WORDS]
    cdef const char* left = result
    cdef const char* right = <char*>spare
    if stand_ins == 2:
        left = fold_leaf(fold, first, result)
        right = fold_leaf(fold, first + 1, <char*>spare)
    else:
        fold_tree(fold, first, stand_ins // 2, result)
        fold_tree(fold, first + stand_ins // 2, stand_ins // 2, <char*>spare)
    combine_data(fold.reduction, result, left, right, fold.count)


cdef const char* fold_prefix(const Fold* fold, int first, int members, char* room) noexcept nogil:
    """In the order of a scan by recursive doubling, which takes the last power of two of them together."""
    cdef uint64_t spare[FOLD_WORDS]
    if members == 1:
        return fold.operands[first] + fold.start
    cdef int earlier = members - power_within(members - 1)
    cdef const char* left = fold_prefix(fold, first, earlier, room)
    combine_data(
        fold.reduction, room, left, fold_prefix(fold, first + earlier, members - earlier, <char*>spare),
        fold.count
    )
    return room


cdef void fold_in_blocks(
    Fold* fold, int members, bint is_scan, char* result, size_t size, bint aside
) noexcept nogil:
    """It goes `aside` first if the result would overwrite an operand too early."""
    cdef uint64_t spare[FOLD_WORDS]
    cdef char* room
    fold.stand_ins, fold.start = stand_ins_for(members), 0
    while fold.start < size:
        fold.count = min(size - fold.start, sizeof(spare))
        room = <char*>spare if aside else result + fold.start
        if is_scan:
            room = <char*>fold_prefix(fold, 0, members, room)
        else:
            fold_tree(fold, 0, fold.stand_ins.count, room)
        keep_own(result + fold.start, room, fold.count)
        fold.start += fold.count


cdef inline void keep_own(char* target, const char* source, size_t size) noexcept nogil:
    if target != source:  # Data that is in place may be read-only.
        move_data(target, source, size)


cdef inline void fold_all(
    const Group* group, const Call* call, Fold* fold, char* result, size_t size
) noexcept nogil:
    if group.size == 2:
        combine_data(call.reduction, result, fold.operands[0], fold.operands[1], size)
    else:
        fold.reduction = call.reduction
        fold_in_blocks(
            fold, group.size, False, result, size, call.sent.data == call.received.data and group.rank > 0
        )


cdef inline void reduce_chunks(
    const Group* group, const Call* call, char* result, const char* own, size_t room, size_t start,
    size_t size
) noexcept nogil:
    """Combine `size` bytes from `start` of every chunk, with `own` in place of ours."""
    cdef Fold fold
    cdef int member
    for member in range(group.size):
        fold.operands[member] = own if member == group.rank else chunk_of(group, member, room) + start
    fold_all(group, call, &fold, result, size)


cdef inline size_t portion_of(const Group* group, size_t block) noexcept nogil:
    """How much of each other member's block a chunk holds."""
    cdef size_t others = group.size - 1
    return block if block * others <= CHUNK else CHUNK // others // SLICE_UNIT * SLICE_UNIT


cdef inline size_t part_of(Block block, size_t done, size_t count) noexcept nogil:
    return min(block.size - min(done, block.size), count)


cdef inline size_t longest_of(const Group* group, const Side* side) noexcept nogil:
    cdef size_t longest = side.size if side.blocks == NULL else 0
    cdef int member
    for member in range(0 if side.blocks == NULL else group.size):
        longest = max(longest, side.blocks[member].size)
    return longest


cdef inline Outcome deal(
    Group* group, Caller* caller, const Side* side, size_t done, size_t count
) noexcept nogil:
    """Take a chunk, and fill it with up to `count` bytes of each other member's block."""
    cdef char* chunk = NULL
    cdef Outcome outcome = take_chunk(group, caller, group.begun, count * (group.size - 1), &chunk)
    cdef Block block
    cdef int member
    for member in range(group.size if outcome == OK else 0):
        if member != group.rank:
            block = block_at(side, member)
            copy_data_tuned(&group.segment.tuner, chunk, block.data + done, part_of(block, done, count))
            chunk += count
    return outcome


cdef inline const char* dealt_by(
    const Group* group, int dealer, size_t count, const char* own
) noexcept nogil:
    if dealer == group.rank:
        return own
    return chunk_of(group, dealer, count * (group.size - 1)) + (group.rank - (group.rank > dealer)) * count


cdef Outcome meet_in_segment(Group* group, Caller* caller) noexcept nogil:
    cdef Outcome outcome = fill_chunk(group, caller, NULL, 0)
    return meet(group, caller) if outcome == OK else outcome


cdef inline Outcome fan_out(Group* group, Caller* caller, int root, bint is_first_of_many) noexcept nogil:
    """Everyone hears the root, which has filled its chunk."""
    if is_first_of_many:
        return meet(group, caller) if group.rank == root else meet_in_segment(group, caller)
    if group.rank != root:
        return await_posts(group, caller, 1U << root, False)
    post(group, group.contents, group.segment.others)
    return OK


cdef inline Outcome fan_in(
    Group* group, Caller* caller, const Call* call, size_t done, size_t count
) noexcept nogil:
    """The root hears the next `count` bytes of everyone's part."""
    cdef bint is_first_of_many = done == 0 and count < call.size
    if group.rank == <int>call.root and is_first_of_many:
        return meet_in_segment(group, caller)
    if group.rank == <int>call.root:
        return await_posts(group, caller, group.segment.others, False)
    cdef Outcome outcome = fill_chunk(group, caller, call.sent.data + done, count)
    if outcome == OK and is_first_of_many:
        return meet(group, caller)
    if outcome == OK:
        post(group, group.contents, 1U << call.root)
    return outcome


cdef inline bint goes_on(Group* group, Outcome outcome, size_t done, size_t size) noexcept nogil:
    """Begin the call's next step, if it has one."""
    if outcome != OK or done == size:
        return False
    begin_step(group)
    return True


cdef inline Outcome broadcast(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t count, done = 0
    cdef int root = call.root
    cdef Outcome outcome = OK
    while True:
        count = min(call.size - done, <size_t>CHUNK)
        if group.rank == root:
            outcome = fill_chunk(group, caller, call.received.data + done, count)
        if outcome == OK:
            outcome = fan_out(group, caller, root, done == 0 and count < call.size)
        if outcome == OK and group.rank != root:
            copy_data(call.received.data + done, chunk_of(group, root, count), count)
        done += count
        if not goes_on(group, outcome, done, call.size):
            return outcome


cdef Outcome reduce_by_slices(
    Group* group, Caller* caller, const Call* call, const char* source, char* target, size_t count
) noexcept nogil:
    """In two steps. `target` is NULL on the members that do not want the result."""
    cdef CollSegment* segment = group.segment
    cdef size_t width = (count + group.size * SLICE_UNIT - 1) // (group.size * SLICE_UNIT) * SLICE_UNIT
    cdef size_t start = min(group.rank * width, count), end = min(start + width, count)
    cdef char* chunk = NULL
    cdef int member
    cdef Outcome outcome = take_chunk(group, caller, group.begun, count, &chunk)
    if outcome == OK:
        copy_data_tuned(&segment.tuner, chunk, source, start)
        copy_data_tuned(&segment.tuner, chunk + end, source + end, count - end)
        outcome = meet(group, caller)
    if outcome == OK:
        outcome = take_chunk(group, caller, group.begun + 1, width, &chunk)
    if outcome != OK:
        return outcome

    reduce_chunks(
        group, call, chunk if target == NULL else target + start, source + start, count, start, end - start
    )
    if target != NULL:
        copy_data_tuned(&segment.tuner, chunk, target + start, end - start)
    begin_step(group)
    outcome = meet(group, caller)
    for member in range(group.size if outcome == OK and target != NULL else 0):
        start = min(member * width, count)
        if member != group.rank:
            copy_data(target + start, chunk_of(group, member, width), min(width, count - start))
    return outcome


cdef inline Outcome reduce(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t count, done = 0
    cdef char* result
    cdef Outcome outcome
    while True:
        count = min(call.size - done, <size_t>CHUNK)
        result = call.received.data + done if group.rank == <int>call.root else NULL
        if call.size > CHUNK and group.size > MOST_MEMBERS_FOR_ROOT_ALONE:
            outcome = reduce_by_slices(group, caller, call, call.sent.data + done, result, count)
        else:
            outcome = fan_in(group, caller, call, done, count)
            if outcome == OK and group.rank == <int>call.root:
                reduce_chunks(group, call, result, call.sent.data + done, count, 0, count)
        done += count
        if not goes_on(group, outcome, done, call.size):
            return outcome


cdef inline Outcome allreduce(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t count, done = 0
    cdef Outcome outcome
    while True:
        count = min(call.size - done, <size_t>CHUNK)
        if count * group.size > MOST_REDUCED_BY_ALL:
            outcome = reduce_by_slices(
                group, caller, call, call.sent.data + done, call.received.data + done, count
            )
        else:
            outcome = fill_chunk(group, caller, call.sent.data + done, count)
            if outcome == OK:
                outcome = meet(group, caller)
            if outcome == OK:
                reduce_chunks(group, call, call.received.data + done, call.sent.data + done, count, 0, count)
        done += count
        if not goes_on(group, outcome, done, call.size):
            return outcome


cdef Outcome scan(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """Each member hears those before it."""
    cdef int member, terms = group.rank + (call.operation == kinds.SCAN)
    cdef uint32_t earlier = (1U << group.rank) - 1
    cdef size_t count, done = 0
    cdef const char* own
    cdef Outcome outcome = OK
    cdef bint all_meet
    cdef Fold fold
    while True:
        count, own = min(call.size - done, <size_t>CHUNK), call.sent.data + done
        all_meet = done == 0 and (count < call.size or call.root == kinds.ALL_MEET)
        if group.rank + 1 < group.size:
            outcome = fill_chunk(group, caller, own, count)
            if outcome == OK:
                post(
                    group, group.contents,
                    group.segment.others if all_meet else group.segment.others & ~earlier
                )
            if outcome == OK:
                outcome = await_posts(group, caller, group.segment.others if all_meet else earlier, False)
        else:
            outcome = (
                meet_in_segment(group, caller) if all_meet else await_posts(group, caller, earlier, False)
            )
        if outcome == OK and terms:
            for member in range(terms):
                fold.operands[member] = own if member == group.rank else chunk_of(group, member, count)
            fold.reduction = call.reduction
            fold_in_blocks(
                &fold, terms, True, call.received.data + done, count, call.sent.data == call.received.data
            )
        done += count
        if not goes_on(group, outcome, done, call.size):
            return outcome


cdef Outcome reduce_scatter(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """In place, the result overwrites only what has been dealt or combined by then."""
    cdef size_t count, done = 0, longest = longest_of(group, &call.sent)
    cdef Block own = block_at(&call.sent, group.rank)
    cdef Outcome outcome
    cdef Fold fold
    cdef int member
    while True:
        count = portion_of(group, longest - done)
        outcome = deal(group, caller, &call.sent, done, count)
        if outcome == OK:
            outcome = meet(group, caller)
        if outcome == OK:
            for member in range(group.size):
                fold.operands[member] = dealt_by(group, member, count, own.data + done)
            fold_all(group, call, &fold, call.received.data + done, part_of(own, done, count))
        done += count
        if not goes_on(group, outcome, done, longest):
            return outcome


cdef inline Outcome gather(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t count, done = 0, block = call.size
    cdef int member, root = call.root
    cdef Outcome outcome
    while True:
        count = min(block - done, <size_t>CHUNK)
        outcome = fan_in(group, caller, call, done, count)
        if outcome == OK and group.rank == root:
            if done == 0:
                keep_own(call.received.data + root * block, call.sent.data, min(call.sent.size, block))
            for member in range(group.size):
                if member != root:
                    copy_data(
                        call.received.data + member * block + done, chunk_of(group, member, count), count
                    )
        done += count
        if not goes_on(group, outcome, done, block):
            return outcome if outcome != OK else check_fit(group.engine.rank, block, call.sent.size)


cdef inline Outcome scatter(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t count, done = 0, block = call.size
    cdef int root = call.root
    cdef Outcome outcome = OK
    while True:
        count = portion_of(group, block - done)
        if group.rank == root:
            outcome = deal(group, caller, &call.sent, done, count)
        if outcome == OK:
            outcome = fan_out(group, caller, root, done == 0 and count < block)
        if outcome == OK and group.rank != root:
            copy_data(call.received.data + done, dealt_by(group, root, count, NULL), count)
        done += count
        if not goes_on(group, outcome, done, block):
            break
    if outcome != OK or group.rank != root:
        return outcome
    keep_own(call.received.data, call.sent.data + root * block, min(call.received.size, block))
    return check_fit(group.engine.rank, call.received.size, block)


cdef inline Outcome allgather(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t room, done = 0, longest = longest_of(group, &call.received)
    cdef Block block, own = block_at(&call.received, group.rank)
    cdef char* chunk = NULL
    cdef int member
    cdef Outcome outcome
    keep_own(own.data, call.sent.data, min(call.sent.size, own.size))
    while True:
        room = min(longest - done, <size_t>CHUNK)
        outcome = take_chunk(group, caller, group.begun, room, &chunk)
        if outcome == OK:
            copy_data_tuned(&group.segment.tuner, chunk, own.data + done, part_of(own, done, room))
            outcome = meet(group, caller)
        for member in range(group.size if outcome == OK else 0):
            if member != group.rank:
                block = block_at(&call.received, member)
                copy_data(block.data + done, chunk_of(group, member, room), part_of(block, done, room))
        done += room
        if not goes_on(group, outcome, done, longest):
            return outcome if outcome != OK else check_fit(group.engine.rank, own.size, call.sent.size)


cdef inline Outcome alltoall(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t count, done = 0, block = call.size
    cdef const char* source
    cdef int member
    cdef Outcome outcome
    while True:
        count = portion_of(group, block - done)
        outcome = deal(group, caller, &call.sent, done, count)
        if outcome == OK:
            outcome = meet(group, caller)
        for member in range(group.size if outcome == OK else 0):
            source = dealt_by(group, member, count, call.sent.data + member * block + done)
            keep_own(call.received.data + member * block + done, source, count)
        done += count
        if not goes_on(group, outcome, done, block):
            return outcome


cdef inline bint suits_steps(const Group* group, const Call* call) noexcept nogil:
    if call.reduction != NULL:
        if call.callback != NULL:
            return False
        if call.reduction.item_size & (call.reduction.item_size - 1):
            return call.size * group.size <= FOLD_WORDS * sizeof(uint64_t)
        if call.operation in (kinds.SCAN, kinds.EXSCAN) and call.root != kinds.ALL_MEET:
            return group.size <= MOST_MEMBERS_FOR_LONG_SCANS or call.size * group.size <= CHUNK
        return True
    if call.operation == kinds.ALLGATHERV:
        return call.size <= <size_t>LONGEST_TRADED * group.size
    return call.size <= LONGEST_TRADED or call.operation not in (
        kinds.SCATTER, kinds.ALLGATHER, kinds.ALLTOALL
    )


cdef Outcome run_in_segment(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """Or by messages, where those are better."""
    cdef Operation operation = call.operation
    if is_exchange(call):
        return exchange_in_segment(group, caller, call)
    if not suits_steps(group, call):
        return run_by_messages(group, caller, call)
    if operation == kinds.ALLREDUCE:
        return allreduce(group, caller, call)
    if operation == kinds.BROADCAST:
        return broadcast(group, caller, call)
    if operation == kinds.REDUCE:
        return reduce(group, caller, call)
    if operation in (kinds.SCAN, kinds.EXSCAN):
        return scan(group, caller, call)
    if operation in (kinds.REDUCE_SCATTER, kinds.REDUCE_SCATTER_BLOCK):
        return reduce_scatter(group, caller, call)
    if operation == kinds.GATHER:
        return gather(group, caller, call)
    if operation == kinds.SCATTER:
        return scatter(group, caller, call)
    if operation in (kinds.ALLGATHER, kinds.ALLGATHERV):
        return allgather(group, caller, call)
    if operation == kinds.ALLTOALL:
        return alltoall(group, caller, call)
    return meet_in_segment(group, caller)
