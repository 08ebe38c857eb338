from libc.stdint cimport uint64_t

from ompi_py.pml.engine cimport Engine
from ompi_py.runtime.control cimport Control


cdef void open_suspicion(Engine* opened) noexcept nogil
cdef void suspect_deadlock() noexcept nogil
cdef void drop_suspicion() noexcept nogil
cdef void take_suspicion(const Control* header) noexcept nogil
cdef void take_wait_text(const Control* header, uint64_t offset, const char* data, size_t size) noexcept nogil
