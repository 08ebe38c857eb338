from libc.stdint cimport uint32_t

from ompi_py.pml.engine cimport Engine


cdef int check_frames(Engine* engine, uint32_t retries, list hosts) except -1
cdef void fall_silent(Engine* engine) noexcept nogil
