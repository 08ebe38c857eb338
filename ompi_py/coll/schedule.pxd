from libc.stdint cimport int64_t, uint32_t, uint64_t

from ompi_py.coll.call cimport Call, Fault, Form, Signature
from ompi_py.coll.group cimport Group
from ompi_py.datatype.block cimport Block
from ompi_py.kernels.elements cimport Reduction
from ompi_py.pml.engine cimport Engine, Request, Task
from ompi_py.system.caller cimport Outcome
from ompi_py.system.lists cimport ListItem


cdef enum Action:
    SEND
    RECEIVE
    COPY
    COMBINE  # target = source OP operand.
    WAIT  # For every send and receive so far. That ends a round.


cdef struct Instruction:
    Action action
    int peer
    size_t size
    char* target
    const char* source
    const char* operand
    Block* block  # If it has a length and contents of its own; or NULL.
    Request* request  # While the transfer is under way.


cdef enum Purpose:
    # Of scratch memory. Rounds that use the same purpose share it.
    INCOMING
    PARTIAL
    GATHERED
    PLANNING  # Tables that no instruction uses.
    ENVELOPES
    PURPOSES


cdef struct Scratch:
    Scratch* outgrown
    size_t size


cdef struct Pace:
    # When to make the next inquiry.
    int64_t next_time
    int64_t interval
    uint32_t departures


cdef struct Schedule:
    Task task
    ListItem listed
    Engine* engine
    Group* group  # NULL once its caller has abandoned it.
    Form form
    const Reduction* reduction
    void* callback
    uint64_t number
    Signature signature

    Instruction* instructions
    size_t count
    size_t room
    size_t last_send  # One past it, as is the next.
    size_t last_transfer
    size_t bytes  # Of all instructions.
    bint is_long
    bint lacks_memory
    Fault own_fault  # If the member's own part does not suit its room.
    uint32_t contents
    uint32_t expected
    Scratch* scratch[<int>PURPOSES]

    # Of one run, under the engine's lock.
    uint32_t starts
    uint64_t key
    size_t next
    size_t round_start
    size_t done_bytes  # Of the next instruction.
    int pending
    uint32_t heard  # As `Group.contents`.
    bint is_running
    bint is_advancing
    bint is_unattended
    int deserter  # A member that has exited before it, or -1.
    Outcome outcome
    Fault fault
    Pace pace
    Request* request  # What a program waits for, unless the call is blocking.
    # Also read without the lock.
    uint32_t is_done
    uint32_t awaits_callback
    uint64_t moving_since


cdef Schedule* new_schedule(Group* group, const Call* call) noexcept nogil
cdef void free_schedule(Schedule* schedule) noexcept nogil
cdef char* scratch(Schedule* schedule, Purpose purpose, size_t size) noexcept nogil
cdef bint grow(Schedule* schedule) noexcept nogil
cdef void add_copy(Schedule* schedule, char* target, const char* source, size_t size) noexcept nogil
cdef void add_own_part(
    Schedule* schedule, char* target, size_t room, const char* source, size_t length
) noexcept nogil


cdef enum:
    SHORT_WORK = 16 << 10  # More bytes than this are not copied or combined in passing.


cdef inline void add(
    Schedule* schedule, Action action, int peer, size_t size, char* target, const char* source,
    const char* operand, Block* block
) noexcept nogil:
    if schedule.count < schedule.room or grow(schedule):
        schedule.instructions[schedule.count] = Instruction(
            action, peer, size, target, source, operand, block, NULL
        )
        schedule.count += 1
        schedule.bytes += size
        schedule.is_long |= size > SHORT_WORK


cdef inline void add_send(Schedule* schedule, int member, const char* source, size_t size) noexcept nogil:
    add(schedule, SEND, member, size, NULL, source, NULL, NULL)
    schedule.last_send = schedule.last_transfer = schedule.count


cdef inline void add_block_send(Schedule* schedule, Block* block, const char* source) noexcept nogil:
    add(schedule, SEND, block.peer, block.size, NULL, source, NULL, block)
    schedule.last_send = schedule.last_transfer = schedule.count


cdef inline void add_receive(Schedule* schedule, int member, char* target, size_t size) noexcept nogil:
    add(schedule, RECEIVE, member, size, target, NULL, NULL, NULL)
    schedule.last_transfer = schedule.count


cdef inline void add_block_receive(Schedule* schedule, Block* block) noexcept nogil:
    add(schedule, RECEIVE, block.peer, block.size, block.data, NULL, NULL, block)
    schedule.last_transfer = schedule.count


cdef inline void add_combine(
    Schedule* schedule, char* target, const char* left, const char* right, size_t size
) noexcept nogil:
    if size:
        add(schedule, COMBINE, -1, size, target, left, right, NULL)


cdef inline void add_wait(Schedule* schedule) noexcept nogil:
    if schedule.count and schedule.instructions[schedule.count - 1].action != WAIT:
        add(schedule, WAIT, -1, 0, NULL, NULL, NULL, NULL)
