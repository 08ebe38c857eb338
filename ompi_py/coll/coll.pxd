from libc.stdint cimport uint32_t, uint64_t

from ompi_py.kernels.copy cimport LONG_COPY, move_bytes
from ompi_py.kernels.elements cimport Reduction
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.progress cimport count_call
from ompi_py.system.atomics cimport compare_swap, load_relaxed, store_release
from ompi_py.system.caller cimport COLLECTIVE_BROKEN, COLLECTIVE_IN_PROGRESS, OK, OUT_OF_STEP, Caller, Outcome
from ompi_py.system.caller cimport drop_gil


cpdef enum Operation:
    BARRIER
    BROADCAST
    REDUCE
    ALLREDUCE
    GATHER
    SCATTER
    ALLGATHER
    ALLTOALL
    EXSCAN
    SCAN


cdef enum:
    OPERATIONS = <int>SCAN + 1


cdef struct Signature:
    # What a member thinks that the group is doing.
    uint64_t purpose
    uint64_t size


cdef enum Evidence:
    NO_DETAILS
    THIS_CALL
    A_MESSAGE  # The sizes are those of one message of this call.
    EARLIER_CALL
    FORGOTTEN_CALL  # An earlier one, whose signatures are no longer known.


cdef struct Mismatch:
    Evidence evidence
    int peer  # In the world. Negative: not known.
    Signature ours
    Signature theirs


cdef Mismatch take_mismatch() noexcept
cdef Outcome out_of_step(Evidence evidence, int peer, Signature ours, Signature theirs) noexcept nogil


cdef class Collectives:
    cdef Engine* engine
    cdef readonly int rank
    cdef readonly int size
    cdef uint32_t state  # OK, COLLECTIVE_IN_PROGRESS or COLLECTIVE_BROKEN.
    cdef bint survives_mismatch  # The members are still in step after some have seen OUT_OF_STEP.
    cdef int power  # The largest power of two within the size: the number of stand-ins.
    cdef int pairs  # The stand-ins that speak for two members.
    cdef size_t* even_offsets

    cdef Outcome barrier(self, Caller* caller) noexcept nogil
    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil
    cdef Outcome reduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil
    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil
    cdef Outcome gather(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil
    cdef Outcome scatter(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil
    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil
    cdef Outcome alltoall(self, Caller* caller, const char* source, char* target, size_t block) noexcept nogil


cdef inline int first_rank(int pairs, int stand_in) noexcept nogil:
    """The first of the one or two members that a stand-in speaks for."""
    return stand_in + min(stand_in, pairs)


cdef inline uint32_t purpose_of(Operation operation, int root, const Reduction* reduction) noexcept nogil:
    """What a member thinks that the group is doing, in 31 bits, for the others to compare."""
    cdef uint32_t arithmetic = 0 if reduction == NULL else reduction.op | reduction.element << 4
    return (operation | arithmetic << 4 | <uint32_t>root << 12) & 0x7FFFFFFF


# The ways in. Each claims the group for the length of the call. The caller must hold `group` in a local
# variable: passing an attribute would have Cython count references after the GIL has been dropped.

cdef inline Outcome barrier(Collectives group, Caller* caller) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, 0)
    return conclude(group, group.barrier(caller)) if outcome == OK else outcome


cdef inline Outcome broadcast(
    Collectives group, Caller* caller, const char* source, char* target, size_t size, int root
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, size)
    if outcome != OK:
        return outcome
    if group.rank == root:
        keep_own(target, source, size)
    return conclude(group, group.broadcast(caller, target, size, root))


cdef inline Outcome reduce(
    Collectives group, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction, int root
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, size)
    if outcome != OK:
        return outcome
    return conclude(group, group.reduce(caller, source, target, size, reduction, root))


cdef inline Outcome allreduce(
    Collectives group, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, size)
    if outcome != OK:
        return outcome
    return conclude(group, group.allreduce(caller, source, target, size, reduction))


cdef inline Outcome gather(
    Collectives group, Caller* caller, const char* source, char* target, size_t block, int root
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, block * group.size)
    if outcome != OK:
        return outcome
    if group.rank == root:
        keep_own(target + root * block, source, block)
    return conclude(group, group.gather(caller, source, target, block, root))


cdef inline Outcome scatter(
    Collectives group, Caller* caller, const char* source, char* target, size_t block, int root
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, block * group.size)
    if outcome != OK:
        return outcome
    outcome = group.scatter(caller, source, target, block, root)
    if outcome == OK and group.rank == root:
        keep_own(target, source + root * block, block)
    return conclude(group, outcome)


cdef inline Outcome allgather(
    Collectives group, Caller* caller, const char* source, char* target, const size_t* offsets
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, offsets[group.size])
    if outcome != OK:
        return outcome
    keep_own(target + offsets[group.rank], source, offsets[group.rank + 1] - offsets[group.rank])
    return conclude(group, group.allgather(caller, target, offsets))


cdef inline Outcome allgather_blocks(
    Collectives group, Caller* caller, const char* source, char* target, size_t block
) noexcept nogil:
    """`allgather`, for parts of one size."""
    cdef Outcome outcome = enter(group, caller, block * group.size)
    cdef int member
    if outcome != OK:
        return outcome
    for member in range(group.size + 1):
        group.even_offsets[member] = member * block
    keep_own(target + group.rank * block, source, block)
    return conclude(group, group.allgather(caller, target, group.even_offsets))


cdef inline Outcome alltoall(
    Collectives group, Caller* caller, const char* source, char* target, size_t block
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, block * group.size)
    if outcome != OK:
        return outcome
    keep_own(target + group.rank * block, source + group.rank * block, block)
    return conclude(group, group.alltoall(caller, source, target, block))


cdef inline void keep_own(char* target, const char* source, size_t size) noexcept nogil:
    if target != source:  # Data that is in place may be read-only.
        move_bytes(target, source, size)


cdef inline Outcome enter(Collectives group, Caller* caller, size_t size) noexcept nogil:
    if load_relaxed(&group.engine.failure):
        return <Outcome>load_relaxed(&group.engine.failure)
    caller.is_in_collective = True
    count_call(group.engine, caller)
    if size > LONG_COPY:
        drop_gil(caller)
    return <Outcome>compare_swap(&group.state, OK, COLLECTIVE_IN_PROGRESS)


cdef inline Outcome conclude(Collectives group, Outcome outcome) noexcept nogil:
    """A call that failed midway has left the members at different steps, for good."""
    cdef bint is_whole = outcome == OK or (outcome == OUT_OF_STEP and group.survives_mismatch)
    store_release(&group.state, OK if is_whole else COLLECTIVE_BROKEN)
    return outcome
