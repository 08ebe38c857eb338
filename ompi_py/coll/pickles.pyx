"""Broadcast and allgather of blocks whose lengths only their givers know.

First the lengths go round, with the blocks that are short: in a step, or in envelopes of one size. The other
blocks then take the schedules of ordinary buffers, in rounds: one with long strings goes piece by piece, and
its giver copies each for itself while the others fetch it.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ompi_py.coll.algorithms cimport plan, run_and_end
from ompi_py.coll.call cimport ALLGATHER, ALLGATHERV, BLOCKING, BROADCAST, Side, describe_call
from ompi_py.coll.executor cimport end_schedule, run_schedule
from ompi_py.coll.schedule cimport ENVELOPES, Schedule, add_copy, new_schedule, scratch
from ompi_py.coll.shm_exchange cimport give_block, take_block
from ompi_py.coll.shm_steps cimport await_posts
from ompi_py.datatype.block cimport Block, new_block
from ompi_py.datatype.contents cimport IN_PIECES
from ompi_py.datatype.pieces cimport Pieces, make_room, new_pieces, outline
from ompi_py.system.caller cimport NO_MEMORY, OK


cdef enum:
    ENVELOPE_ROOM = 184  # It holds a NumPy scalar, and still travels in a ring.
    # The rounds before those of the parts, which count from 0.
    SKELETON_SIZES = -2
    SKELETONS = -1


cdef uint64_t IS_SPLIT = 1ULL << 63  # Added to a length.


cdef struct Envelope:
    uint64_t length
    char data[ENVELOPE_ROOM]


cdef inline uint64_t length_to_tell(const Block* given) noexcept nogil:
    return given.size if given.pieces == NULL else given.size | IS_SPLIT


cdef Outcome share_by_step(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef uint32_t givers = group.segment.others & (~0U if call.operation == ALLGATHER else 1U << call.root)
    cdef Outcome outcome = OK
    cdef int index
    cdef Block told
    if call.sent.count:
        told = new_block(call.sent.blocks.data, length_to_tell(call.sent.blocks), group.rank)
        outcome = give_block(group, caller, &told, group.segment.others)
        call.sent.blocks.has_moved = told.has_moved
    if outcome == OK and givers:
        outcome = await_posts(group, caller, givers, False)
    for index in range(call.received.count):
        if outcome == OK and call.received.blocks[index].peer >= 0:
            outcome = take_block(group, &call.received.blocks[index], True)
    return outcome


cdef Outcome open_envelope(const Envelope* envelope, Block* block) noexcept nogil:
    block.length, block.has_moved = envelope.length, envelope.length <= ENVELOPE_ROOM
    if block.has_moved:
        block.pieces = new_pieces(block.length, False)
        if block.pieces == NULL:
            return NO_MEMORY
        memcpy(block.pieces.skeleton, envelope.data, block.length)
    return OK


cdef Outcome share_by_envelopes(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef int index, count = group.size if call.operation == ALLGATHER else 1
    cdef Block* given = call.sent.blocks
    cdef Call phase
    describe_call(&phase, call.operation, BLOCKING, call.root)
    cdef Schedule* schedule = new_schedule(group, &phase)
    if schedule == NULL:
        return NO_MEMORY
    cdef Envelope* envelopes = <Envelope*>scratch(schedule, ENVELOPES, count * sizeof(Envelope))
    cdef Envelope* own = envelopes + (group.rank if count > 1 else 0)
    if envelopes != NULL and call.sent.count:
        memset(own, 0, sizeof(Envelope))
        own.length, given.has_moved = length_to_tell(given), given.size <= ENVELOPE_ROOM
        memcpy(own.data, given.data, given.size if given.has_moved else 0)
    phase.size = sizeof(Envelope)
    phase.sent = Side(<char*>own, phase.size, NULL, 0)
    phase.received = Side(<char*>envelopes, phase.size, NULL, 0)
    plan(schedule, &phase)
    cdef Outcome outcome = run_schedule(schedule, caller)
    for index in range(call.received.count):
        if outcome == OK and call.received.blocks[index].peer >= 0:
            outcome = open_envelope(&envelopes[index], &call.received.blocks[index])
    end_schedule(schedule, caller)
    return outcome


cdef Block piece_for(int round, Block* block, bint is_given) noexcept nogil:
    """Its bytes in that round, which may be none. A receiver keeps the size of the skeleton in `size`."""
    if block.has_moved:
        pass
    elif block.pieces == NULL:
        return new_block(block.data, block.size if round == SKELETONS else 0, 0)
    elif round == SKELETON_SIZES and block.pieces.is_split:
        return new_block(
            <char*>(&block.pieces.skeleton_size if is_given else &block.size), sizeof(uint64_t), 0
        )
    elif round == SKELETONS:
        return new_block(block.pieces.skeleton, block.pieces.skeleton_size if is_given else block.size, 0)
    elif 0 <= round < <ssize_t>block.pieces.count:
        return new_block(block.pieces.parts[round].data, block.pieces.parts[round].size, 0)
    return new_block(NULL, 0, 0)


cdef bint prepare_for(int round, Block* room) noexcept nogil:
    """False without memory."""
    if room.has_moved or room.peer < 0:
        return True
    if round == SKELETON_SIZES:
        room.size = room.length & ~IS_SPLIT
        room.pieces = new_pieces(room.size, room.length & IS_SPLIT != 0)
        return room.pieces != NULL
    if not room.pieces.is_split or round > 0:
        return True
    return make_room(room.pieces, room.size) if round == SKELETONS else outline(room.pieces, NULL)


cdef Outcome run_round(
    Group* group, Caller* caller, const Call* call, Block* shares, size_t total, int own, const char* source
) noexcept nogil:
    """`source` holds what we give, unless that is in its share already."""
    cdef Call phase
    describe_call(&phase, BROADCAST if call.operation == BROADCAST else ALLGATHERV, BLOCKING, call.root)
    phase.size = total
    if own >= 0:
        phase.sent = Side(shares[own].data, shares[own].size, NULL, 0)
    if source != NULL:
        phase.sent.data = <char*>source
    if call.operation == BROADCAST:
        phase.received.data = phase.sent.data if own >= 0 else shares.data
    else:
        phase.received = Side(NULL, 0, shares, group.size)
    cdef Schedule* schedule = new_schedule(group, &phase)
    if schedule == NULL:
        return NO_MEMORY
    plan(schedule, &phase)
    if call.operation == BROADCAST:
        add_copy(schedule, shares.data, phase.received.data, total)
    return run_and_end(schedule, caller)


cdef Outcome share_in_rounds(Group* group, Caller* caller, const Call* call, Block* shares) noexcept nogil:
    """`shares` is room for a block of each giver."""
    cdef int index, round = SKELETON_SIZES, givers = group.size if call.operation == ALLGATHER else 1
    cdef int own = -1 if call.sent.count == 0 else group.rank if givers > 1 else 0
    cdef const Pieces* given = NULL if own < 0 else call.sent.blocks.pieces
    cdef const char* source
    cdef Outcome outcome = OK
    cdef size_t total = 0
    while outcome == OK and (round <= SKELETONS or total):
        total = 0
        for index in range(givers):
            if index != own and not prepare_for(round, &call.received.blocks[index]):
                return NO_MEMORY
            shares[index] = piece_for(
                round, call.sent.blocks if index == own else &call.received.blocks[index], index == own
            )
            shares[index].peer = index
            total += shares[index].size
        source = given.parts[round].source if given != NULL and 0 <= round < <ssize_t>given.count else NULL
        if total:
            outcome = run_round(group, caller, call, shares, total, own, source)
        round += 1
    return outcome


cdef Outcome share_the_rest(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef bint has_rest = call.sent.count and not call.sent.blocks.has_moved
    cdef int index
    for index in range(call.received.count):
        has_rest |= call.received.blocks[index].peer >= 0 and not call.received.blocks[index].has_moved
    if not has_rest:
        return OK
    cdef Block* shares = <Block*>malloc(max(call.received.count, 1) * sizeof(Block))
    cdef Outcome outcome = NO_MEMORY if shares == NULL else share_in_rounds(group, caller, call, shares)
    free(shares)
    return outcome


cdef Outcome share_pickles(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """A giver has one block to send. The others' are received, one for each member or one for the root."""
    cdef Block* given = call.sent.blocks
    if call.sent.count and given.contents == IN_PIECES:
        given.pieces = new_pieces(given.size, True)
        if given.pieces == NULL or not outline(given.pieces, given.data):
            return NO_MEMORY
    cdef Outcome outcome = (
        share_by_envelopes(group, caller, call) if group.segment == NULL
        else share_by_step(group, caller, call)
    )
    return share_the_rest(group, caller, call) if outcome == OK else outcome
