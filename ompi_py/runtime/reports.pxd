from libc.stdint cimport int64_t

from ompi_py.pml.engine cimport Engine
from ompi_py.system.caller cimport Caller


cdef void open_reports(Engine* engine, int64_t grace_ns) noexcept nogil
cdef void report_failure(Caller* caller, int status, const char* cause, bint is_consequence) noexcept nogil
cdef void ask_for_watch(Caller* caller) noexcept nogil
cdef bint has_reported_failure() noexcept nogil
cdef bint has_raised_deadlock() noexcept nogil
cdef int first_status() noexcept nogil
