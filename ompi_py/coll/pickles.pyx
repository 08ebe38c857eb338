"""Broadcast and allgather of blocks whose lengths only their givers know.

First the lengths go round, with the blocks that are short: in a step, or in envelopes of one size. The other
blocks then take the schedules of ordinary buffers.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ompi_py.coll.algorithms cimport plan, run_by_messages
from ompi_py.coll.call cimport ALLGATHER, ALLGATHERV, BLOCKING, BROADCAST, Side, describe_call
from ompi_py.coll.executor cimport end_schedule, run_schedule
from ompi_py.coll.schedule cimport ENVELOPES, Schedule, new_schedule, scratch
from ompi_py.coll.shm_exchange cimport give_block, take_block
from ompi_py.coll.shm_steps cimport await_posts
from ompi_py.datatype.block cimport Block, new_block
from ompi_py.system.caller cimport NO_MEMORY, OK


cdef enum:
    ENVELOPE_ROOM = 184  # It holds a NumPy scalar, and still travels in a ring.


cdef struct Envelope:
    uint64_t length
    char data[ENVELOPE_ROOM]


cdef Outcome share_by_step(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef uint32_t givers = group.segment.others & (~0U if call.operation == ALLGATHER else 1U << call.root)
    cdef Outcome outcome = OK
    cdef int index
    if call.sent.count:
        outcome = give_block(group, caller, call.sent.blocks, group.segment.others)
    if outcome == OK and givers:
        outcome = await_posts(group, caller, givers, False)
    for index in range(call.received.count):
        if outcome == OK and call.received.blocks[index].peer >= 0:
            outcome = take_block(group, &call.received.blocks[index], True)
    return outcome


cdef Outcome open_envelope(const Envelope* envelope, Block* block) noexcept nogil:
    block.length, block.has_moved = envelope.length, envelope.length <= ENVELOPE_ROOM
    if block.has_moved:
        block.data, block.size = <char*>malloc(block.length + 1), block.length
        if block.data == NULL:
            return NO_MEMORY
        memcpy(block.data, envelope.data, block.length)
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
        own.length, given.has_moved = given.size, given.size <= ENVELOPE_ROOM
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


cdef Outcome share_the_rest(Group* group, Caller* caller, const Call* call) noexcept nogil:
    cdef size_t total = call.sent.blocks.size if call.sent.count and not call.sent.blocks.has_moved else 0
    cdef Block* block
    cdef int index
    for index in range(call.received.count):
        block = &call.received.blocks[index]
        if block.peer >= 0 and not block.has_moved:
            block.data, block.size = <char*>malloc(block.length), block.length
            total += block.size
            if block.data == NULL:
                return NO_MEMORY
    if total == 0:
        return OK
    cdef Call phase
    describe_call(&phase, BROADCAST if call.operation == BROADCAST else ALLGATHERV, BLOCKING, call.root)
    phase.size = total
    if call.operation == BROADCAST:
        phase.received.data = call.sent.blocks.data if call.sent.count else call.received.blocks.data
        return run_by_messages(group, caller, &phase)
    cdef Block* rest = <Block*>malloc(group.size * sizeof(Block))
    if rest == NULL:
        return NO_MEMORY
    for index in range(group.size):
        block = call.sent.blocks if index == group.rank else &call.received.blocks[index]
        rest[index] = new_block(block.data, 0 if block.has_moved else block.size, index)
    phase.sent = Side(rest[group.rank].data, rest[group.rank].size, NULL, 0)
    phase.received = Side(NULL, 0, rest, group.size)
    cdef Outcome outcome = run_by_messages(group, caller, &phase)
    free(rest)
    return outcome


cdef Outcome share_pickles(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """A giver has one block to send. The others' are received, one for each member or one for the root."""
    cdef Outcome outcome = (
        share_by_envelopes(group, caller, call) if group.segment == NULL
        else share_by_step(group, caller, call)
    )
    return share_the_rest(group, caller, call) if outcome == OK else outcome
