from libc.stdint cimport int64_t

from ompi_py.pml.engine cimport Engine
from ompi_py.system.caller cimport Caller


cdef void open_reports(Engine* engine, int64_t grace_ns) noexcept nogil
cdef int report_failure(int status, str cause, bint is_consequence) except -1
cdef void ask_for_watch(Caller* caller) noexcept nogil
cdef bint has_reported_failure() noexcept nogil
cdef int first_status() noexcept nogil
