from libc.stdint cimport uint64_t

from ompi_py.compiled.argument cimport CallStatus
from ompi_py.system.caller cimport Outcome
from oshmem_py.compiled.call cimport Call


cdef CallStatus in_python(const Call* call) noexcept nogil
cdef CallStatus report(const Call* call, Outcome outcome) noexcept nogil
cdef CallStatus refuse_as_signed(const Call* call, uint64_t seen) noexcept nogil
