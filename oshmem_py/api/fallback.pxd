from libc.stdint cimport uint64_t

from ompi_py.system.caller cimport Outcome
from oshmem_py.api.calls cimport Call, Status


cdef object orphan  # An exception that Numba may drop, on its way to the main thread.

cdef Status in_python(const Call* call) noexcept nogil
cdef Status report(const Call* call, Outcome outcome) noexcept nogil
cdef Status refuse_as_signed(const Call* call, uint64_t seen) noexcept nogil
cpdef object take_error()
