"""Entering the interpreter from threads of our own, for as long as that is safe."""

from libc.stdint cimport uint32_t
from posix.unistd cimport usleep

from ompi_py.system.atomics cimport exchange, fetch_add, full_fence, load_acquire

import gc
import sys


cdef extern from "Python.h" nogil:
    int PyGILState_Ensure()
    void PyGILState_Release(int state)


cdef uint32_t visitors = 0  # With `is_closed`: each side writes its own, and then reads the other's.
cdef uint32_t is_closed = False


cdef bint enter_python(int* state) noexcept nogil:
    """Take the GIL on a thread that Python does not know. False once that is no longer safe."""
    fetch_add(&visitors, 1)
    full_fence()
    if load_acquire(&is_closed):
        fetch_add(&visitors, <uint32_t>-1)
        return False
    state[0] = PyGILState_Ensure()
    return True


cdef void leave_python(int state) noexcept nogil:
    PyGILState_Release(state)
    fetch_add(&visitors, <uint32_t>-1)


cdef void close_python() noexcept:
    """For the last moment before the interpreter takes itself apart. Waits for those that have entered."""
    exchange(&is_closed, True)
    full_fence()
    with nogil:
        while load_acquire(&visitors):
            usleep(1000)


def frames_by_thread() -> dict:
    """A garbage collection inside this call can deadlock Python 3.11.8 and earlier."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        if was_enabled:
            gc.enable()


cdef bint is_python_closed() noexcept nogil:
    return load_acquire(&is_closed)
