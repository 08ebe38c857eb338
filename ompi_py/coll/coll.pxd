from libc.stdint cimport uint32_t

from ompi_py.kernels.copy cimport LONG_COPY, move_bytes
from ompi_py.kernels.elements cimport Reduction
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport compare_swap, load_relaxed, store_release
from ompi_py.system.caller cimport COLLECTIVE_BROKEN, COLLECTIVE_IN_PROGRESS, OK, OUT_OF_STEP
from ompi_py.system.caller cimport Caller, Outcome, drop_gil


cdef class Collectives:
    cdef Engine* engine
    cdef readonly int rank
    cdef readonly int size
    cdef uint32_t state  # OK, COLLECTIVE_IN_PROGRESS or COLLECTIVE_BROKEN.
    cdef bint survives_mismatch  # Every member sees OUT_OF_STEP at the same point.

    cdef Outcome barrier(self, Caller* caller) noexcept nogil
    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil
    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil
    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil


# The four ways in. Each claims the group for the length of the call. The caller must hold `group` in a local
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
        move_bytes(target, source, size)
    return conclude(group, group.broadcast(caller, target, size, root))


cdef inline Outcome allreduce(
    Collectives group, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, size)
    if outcome != OK:
        return outcome
    return conclude(group, group.allreduce(caller, source, target, size, reduction))


cdef inline Outcome allgather(
    Collectives group, Caller* caller, const char* source, char* target, const size_t* offsets
) noexcept nogil:
    cdef Outcome outcome = enter(group, caller, offsets[group.size])
    if outcome != OK:
        return outcome
    move_bytes(target + offsets[group.rank], source, offsets[group.rank + 1] - offsets[group.rank])
    return conclude(group, group.allgather(caller, target, offsets))


cdef inline Outcome enter(Collectives group, Caller* caller, size_t size) noexcept nogil:
    if load_relaxed(&group.engine.failure):
        return <Outcome>load_relaxed(&group.engine.failure)
    if size > LONG_COPY:
        drop_gil(caller)
    return <Outcome>compare_swap(&group.state, OK, COLLECTIVE_IN_PROGRESS)


cdef inline Outcome conclude(Collectives group, Outcome outcome) noexcept nogil:
    """A call that failed midway has left the members at different steps, for good."""
    cdef bint is_whole = outcome == OK or (outcome == OUT_OF_STEP and group.survives_mismatch)
    store_release(&group.state, OK if is_whole else COLLECTIVE_BROKEN)
    return outcome
