from ompi_py.compiled.argument cimport DONE, CallStatus


cdef object orphan  # An exception that compiled code may drop, on its way to the main thread.

cdef CallStatus keep_error(error, bint buffers_are_in_use, bint may_not_be_lost) noexcept
cpdef object take_error()
cdef int set_error() noexcept nogil


cdef inline int set_if_failed(CallStatus status) noexcept nogil:
    """For Cython's callers: 0, or -1 with the exception set."""
    return 0 if status == DONE else set_error()
