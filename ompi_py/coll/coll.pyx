"""The collectives of a group: a communicator's, or a team's.

All members make the same calls in the same order. A blocking call takes steps in the group's collective
segment if it has one, and otherwise runs a schedule, as every nonblocking and persistent call does. Any
number of those may be under way beside one blocking call.
"""

from cpython.exc cimport PyErr_Occurred
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport calloc

from ompi_py.channel.node cimport mailbox_of
from ompi_py.coll.algorithms cimport plan, run_by_messages
from ompi_py.coll.call cimport ON_OBJECTS, PERSISTENT, REFUSAL, SCAN, is_exchange, other_contents
from ompi_py.coll.call cimport report_fault
from ompi_py.coll.executor cimport end_schedule, keep_schedule, start_schedule
from ompi_py.coll.group cimport enlist, enter, new_group, retire
from ompi_py.coll.inquiry cimport answer_inquiries, conclude
from ompi_py.coll.pickles cimport share_pickles
from ompi_py.coll.schedule cimport new_schedule
from ompi_py.coll.shm cimport meet_in_segment, run_in_segment
from ompi_py.coll.shm_segment cimport MOST_SHARERS, CollSegment, RankArea
from ompi_py.datatype.contents cimport contents_differ, merged
from ompi_py.datatype.convertor cimport move_data
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport store_pointer, store_release
from ompi_py.system.caller cimport NO_MEMORY, OK, drop_gil, python_caller, retake_gil

RANK_AREA_SIZE = sizeof(RankArea)


class CollectiveError(RuntimeError):
    """Its argument is the Outcome."""


cdef int propagate_exception() except -1:
    return -1 if PyErr_Occurred() != NULL else 0


cdef class Collectives:
    """`node_of` names each world rank's node. No other group of any member may ever have the context."""

    def __init__(self, Pml pml not None, int rank, world_ranks, node_of, uint64_t context):
        self.world_ranks = world_ranks if type(world_ranks) is array else array("i", world_ranks)
        self.rank, self.size = rank, len(self.world_ranks)
        self.group = new_group(rank, self.size, self.world_ranks.data.as_ints, node_of)
        self.node_count = self.group.node_count
        answer_inquiries(pml.engine)
        enlist(self.group, pml.engine, context)

    def __dealloc__(self):
        if self.group != NULL:
            retire(self.group)

    @property
    def suits_segment(self) -> bool:
        return self.node_count == 1 and 1 < self.size <= MOST_SHARERS

    @property
    def shares_memory(self) -> bool:
        """False only if the members all lie on different nodes."""
        return self.node_count == 1 or self.node_count < self.size

    def attach_segment(self, areas, memory) -> None:
        """Each area is the address of RANK_AREA_SIZE zeroed bytes, which `memory` keeps.

        All members do this after one call. One may read the others' areas until it returns from its last.
        """
        cdef Engine* engine = self.group.engine
        cdef list addresses = [<uintptr_t>area for area in areas]
        cdef CollSegment* segment = <CollSegment*>calloc(1, sizeof(CollSegment))
        cdef int member
        if segment == NULL:
            raise MemoryError
        for member in range(self.size):
            segment.areas[member] = <RankArea*><uintptr_t>addresses[member]
            segment.mailboxes[member] = mailbox_of(
                &engine.node, engine.node.node_ranks[self.group.world_ranks[member]]
            )
            segment.others |= <unsigned>(member != self.rank) << member
        segment.reached = self.group.begun
        self.memory = memory
        store_pointer(<void**>&self.group.segment, segment)

    def concatenate(self, bytes own not None) -> bytearray:
        """Every member's bytes, which have one length. For set-up code."""
        whole = bytearray(len(own) * self.size)
        cdef const char* source = own
        cdef char* target = whole
        cdef size_t block = len(own)
        cdef Caller caller = python_caller()
        cdef Outcome outcome = allgather(self, &caller, source, target, block)
        retake_gil(&caller)
        if outcome != OK:
            Py_INCREF(whole)  # A transfer that was given up may still use it.
            propagate_exception()
            raise CollectiveError(outcome)
        return whole

    cdef Outcome run(self, Caller* caller, const Call* call) noexcept nogil:
        cdef Group* group = self.group
        cdef Outcome outcome = enter(group, caller, call)
        if outcome != OK:
            return outcome
        if call.size * group.size > LONG_COPY:
            drop_gil(caller)
        if call.form == ON_OBJECTS and not is_exchange(call):
            outcome = share_pickles(group, caller, call)
        elif group.segment != NULL:
            outcome = run_in_segment(group, caller, call)
        elif group.size > 1 or call.operation > SCAN:
            outcome = run_by_messages(group, caller, call)
        elif call.reduction != NULL and call.received.data != call.sent.data:
            move_data(call.received.data, call.sent.data, call.size)
        if call.expected and outcome == OK and contents_differ(group.contents, call.expected):
            outcome = report_fault(other_contents(-1, call.expected, group.contents))
        return conclude(group, caller, call.operation, outcome)


cdef Outcome meet(Group* group, Caller* caller, const Call* call, uint32_t* contents) noexcept nogil:
    """A barrier under the call's signature, for a call that something else is to carry out.

    It gives the contents of all members' buffers, which are then the same for each.
    """
    cdef Outcome outcome = enter(group, caller, call)
    cdef Call phase
    if outcome != OK:
        return outcome
    group.contents = merged(call.contents, call.expected)
    if group.segment != NULL:
        outcome = meet_in_segment(group, caller)
    elif group.size > 1:
        describe_call(&phase, BARRIER, BLOCKING, 0)
        phase.contents = group.contents
        outcome = run_by_messages(group, caller, &phase)
    if contents != NULL:
        contents[0] = group.contents
    return conclude(group, caller, BARRIER, outcome)


cdef Outcome refuse(Group* group, Caller* caller) noexcept nogil:
    """Count a call for which this member has no part to give. Those that need one will hear of it."""
    cdef Call call
    describe_call(&call, REFUSAL, BLOCKING, 0)
    cdef Outcome outcome = enter(group, caller, &call)
    if outcome == OK:
        group.has_raised_fault = True
        store_release(&group.state, OK)
    return outcome


cdef Outcome prepare(
    Group* group, Caller* caller, const Call* call, Schedule** schedule, Request** request
) noexcept nogil:
    """Make the schedule of a persistent call, or make and start that of a nonblocking one."""
    cdef Outcome outcome = enter(group, caller, call)
    if outcome != OK:
        return outcome
    cdef Schedule* new = new_schedule(group, call)
    if new != NULL:
        plan(new, call)
    if new == NULL or new.lacks_memory:
        outcome = NO_MEMORY
    elif call.form == PERSISTENT:
        keep_schedule(new, caller)
    else:
        outcome = start_schedule(new, caller, request)
    if outcome == OK:
        schedule[0] = new
    elif new != NULL:
        end_schedule(new, caller)
    store_release(&group.state, OK)
    return outcome
