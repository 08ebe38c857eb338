from ompi_py.system.caller cimport Outcome
from oshmem_py.api.calls cimport Call, Status


cdef object orphan  # An exception that Numba may drop, on its way to the main thread.

cdef Status in_python(const Call* call) noexcept with gil
cdef Status report(const Call* call, Outcome outcome) noexcept with gil
cpdef object take_error()
