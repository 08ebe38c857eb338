from libc.stdint cimport uint32_t, uint64_t

from ompi_py.btl.btl cimport Btl, Commit


cdef enum FaultKind:
    BIT
    BURST
    STALE
    DROP
    DUPLICATE
    FAULT_KINDS


cdef struct FaultCounts:
    uint64_t injected
    uint64_t dropped


cdef Commit commit_without_faults(const Btl* btl) noexcept nogil
cdef bint inject_faults(
    Btl* btl, double rate, uint32_t kinds, uint64_t seed, FaultCounts* counts
) noexcept nogil
