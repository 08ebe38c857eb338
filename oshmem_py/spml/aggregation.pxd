from libc.stdint cimport uint64_t

from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml.am_deferred cimport TrailingAtomic
from oshmem_py.spml.am_protocol cimport MOST_AGGREGATED, AmState


cdef void start_aggregating(AmState* am_state, bint may_hold) noexcept nogil
cdef Outcome put(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    const TrailingAtomic* signal
) noexcept nogil
cdef Outcome get_nbi(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil
cdef Outcome atomic(
    AmState* am_state, Caller* caller, int pe, int verb, const Place* word, uint64_t operand,
    uint64_t comparand, char* fetched
) noexcept nogil
cdef void end_burst(AmState* am_state, Caller* caller) noexcept nogil


cdef inline bint is_small(const AmState* am_state, size_t size) noexcept nogil:
    return size <= min(<uint64_t>MOST_AGGREGATED, am_state.engine.limits.eager)


cdef inline bint is_in_burst(const AmState* am_state) noexcept nogil:
    return load_relaxed(&am_state.burst) | load_relaxed(&am_state.is_holding)
