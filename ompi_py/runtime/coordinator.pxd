from libc.stdint cimport int64_t

from ompi_py.pml.engine cimport Engine
from ompi_py.runtime.control cimport Control


cdef void open_coordinator(Engine* engine, int64_t grace_ns) noexcept nogil
cdef void watch_job() noexcept nogil
cdef void take_failure(const Control* header, const char* text, size_t length) noexcept nogil
cdef void take_state(int rank, const Control* state) noexcept nogil
cdef void stop_coordinator() noexcept nogil
cdef void print_first_cause() noexcept nogil
