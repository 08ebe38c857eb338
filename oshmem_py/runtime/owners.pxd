from libc.stdint cimport uint32_t

from ompi_py.system.caller cimport Caller
from oshmem_py.spml.am_protocol cimport AmState

ctypedef void (*Counting)(void* memory) noexcept nogil


cdef struct Owner:
    # Memory that compiled code frees with its last reference, and the functions that add and drop one.
    void* memory
    Counting retain
    Counting release


cdef uint32_t kept_owners  # How many. Read without a lock.

cdef void keep_owner(AmState* am_state, Caller* caller, const Owner* owner) noexcept nogil
cdef void release_owners(AmState* am_state, Caller* caller) noexcept nogil
