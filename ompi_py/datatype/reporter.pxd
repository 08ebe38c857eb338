from libc.stdint cimport uint32_t


cdef class Reporter:
    cdef const uint32_t* engine_failure  # Once that is nonzero, MPI may not be called.

    cdef int fail(self, str call, int error_class, str problem) except -1
    cdef int note_device_buffer(self) except -1
