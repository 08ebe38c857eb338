"""To whom a buffer's faults are reported. A communicator is one, and passes them to its error handler."""


cdef class Reporter:
    cdef int fail(self, str call, int error_class, str problem) except -1:
        raise ValueError(f"{call}(): {problem}")

    cdef int note_device_buffer(self) except -1:
        return 0
