from libc.stdint cimport uint64_t

from ompi_py.pml.engine cimport Engine
from ompi_py.runtime.control cimport Control


cdef void open_suspicion(Engine* opened) noexcept nogil
cdef bint suspect_deadlock(bint will_report) noexcept nogil
cdef bint is_reported() noexcept nogil
cdef const char* wait_text(int rank, size_t* length) noexcept nogil
cdef void answer_suspicion(uint64_t suspicion, const char* text, size_t length) noexcept nogil
cdef void drop_suspicion() noexcept nogil
cdef void take_suspicion(const Control* header) noexcept nogil
cdef void take_wait_text(const Control* header, uint64_t offset, const char* data, size_t size) noexcept nogil
