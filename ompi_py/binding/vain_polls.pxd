from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC_COARSE

from ompi_py.binding.communicator cimport Communicator
from ompi_py.pml.matching cimport Key
from ompi_py.system.linux cimport clock_ns


cdef int64_t next_look

cdef int look_for_native(Communicator comm, str call, list envelopes) except -1
cdef int look_for_ours(Communicator comm, str call, tuple envelope, request) except -1


cdef inline bint is_look_due() noexcept nogil:
    return clock_ns(CLOCK_MONOTONIC_COARSE) >= next_look


cdef inline tuple envelope_of(const Key* key):
    return key.context, key.source, key.tag
