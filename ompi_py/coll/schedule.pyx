"""A schedule: what one member does in a collective, as rounds of sends, receives, copies and combinations.

An algorithm is written once, as a function that adds instructions, and `executor` runs them for every form of
the call. Messages between two members match in the order of their instructions. Whoever adds instructions
need not check for lack of memory, since such a schedule is never run.
"""

from libc.stdlib cimport calloc, free, malloc, realloc

from ompi_py.coll.call cimport NO_FAULT, TOO_LONG
from ompi_py.system.atomics cimport exchange_pointer
from ompi_py.system.lists cimport make_empty


cdef enum:
    # One schedule is kept for the next call, so that its memory needs no new pages.
    MOST_SPARE_BYTES = 16 << 20
    SCRATCH_HEADER = 64


cdef void* spare = NULL


cdef Schedule* new_schedule(Group* group, const Call* call) noexcept nogil:
    """For the call that the group has just entered. NULL without memory."""
    cdef Schedule* schedule = <Schedule*>exchange_pointer(&spare, NULL)
    if schedule == NULL:
        schedule = <Schedule*>calloc(1, sizeof(Schedule))
        if schedule == NULL:
            return NULL
        make_empty(&schedule.task.queued)
        make_empty(&schedule.listed)
    schedule.engine, schedule.group, schedule.number = group.engine, group, group.begun
    schedule.form, schedule.reduction, schedule.callback = call.form, call.reduction, call.callback
    schedule.signature = group.signature
    schedule.contents, schedule.expected = call.contents, call.expected
    schedule.count = schedule.last_send = schedule.last_transfer = schedule.starts = schedule.bytes = 0
    schedule.is_long = schedule.lacks_memory = False
    schedule.own_fault.cause = NO_FAULT
    return schedule


cdef void free_chain(Scratch* memory) noexcept nogil:
    cdef Scratch* outgrown
    while memory != NULL:
        outgrown = memory.outgrown
        free(memory)
        memory = outgrown


cdef void free_schedule(Schedule* schedule) noexcept nogil:
    """It is not running, and in no list."""
    cdef size_t kept = schedule.room * sizeof(Instruction)
    cdef Scratch* memory
    cdef int purpose
    for purpose in range(<int>PURPOSES):
        memory = schedule.scratch[purpose]
        if memory != NULL:
            free_chain(memory.outgrown)
            memory.outgrown = NULL
            kept += memory.size
    if kept <= MOST_SPARE_BYTES:
        schedule = <Schedule*>exchange_pointer(&spare, schedule)
    if schedule != NULL:
        for purpose in range(<int>PURPOSES):
            free(schedule.scratch[purpose])
        free(schedule.instructions)
        free(schedule)


cdef char* scratch(Schedule* schedule, Purpose purpose, size_t size) noexcept nogil:
    cdef Scratch* memory = schedule.scratch[<int>purpose]
    if memory == NULL or memory.size < size:
        memory = <Scratch*>malloc(SCRATCH_HEADER + size)
        if memory == NULL:
            schedule.lacks_memory = True
            return NULL
        memory[0] = Scratch(schedule.scratch[<int>purpose], size)  # Earlier instructions may use the old one.
        schedule.scratch[<int>purpose] = memory
    return <char*>memory + SCRATCH_HEADER


cdef bint grow(Schedule* schedule) noexcept nogil:
    cdef size_t room = 2 * schedule.room + 8
    cdef void* larger = realloc(schedule.instructions, room * sizeof(Instruction))
    if larger == NULL:
        schedule.lacks_memory = True
        return False
    schedule.instructions, schedule.room = <Instruction*>larger, room
    return True


cdef void add_copy(Schedule* schedule, char* target, const char* source, size_t size) noexcept nogil:
    """The two may overlap. Data that is in place may be read-only, and is left alone."""
    cdef Instruction* last = schedule.instructions + schedule.count - 1 if schedule.count else NULL
    if size == 0 or target == source:
        return
    if last != NULL and last.action == COPY and last.target + last.size == target and (
        last.source + last.size == source
    ):
        last.size += size
        schedule.is_long |= last.size > SHORT_WORK
    else:
        add(schedule, COPY, -1, size, target, source, NULL, NULL)


cdef void add_own_part(
    Schedule* schedule, char* target, size_t room, const char* source, size_t length
) noexcept nogil:
    """As in MPI, it may fall short. One that is too long is an error once the call is over."""
    cdef const Group* group = schedule.group
    add_copy(schedule, target, source, min(length, room))
    if length > room:
        schedule.own_fault = Fault(
            TOO_LONG, group.world_ranks[group.rank], Signature(0, room), Signature(0, length)
        )
