from libc.stdint cimport uint64_t

from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml.am_protocol cimport AmState, Header
from ompi_py.kernels.strided cimport Runs


cdef struct TrailingAtomic:
    # An atomic that is to follow a put.
    int verb
    Header header


cdef Outcome put_nbi(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    TrailingAtomic* trailing
) noexcept nogil
cdef Outcome get_nbi(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil
cdef Outcome send_batch(
    AmState* am_state, Caller* caller, int pe, const Place* array, const char* message, size_t count,
    char* results, const uint64_t* positions
) noexcept nogil
cdef Outcome put_runs(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, Runs runs
) noexcept nogil
cdef Outcome get_runs_nbi(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, Runs runs
) noexcept nogil
