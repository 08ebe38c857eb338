"""Compiled code may call with the GIL or without, and on a thread that Python does not know."""

from ompi_py.compat.cpython_gil cimport halt_if_python_has_ended, has_gil, own_thread_state
from ompi_py.system.caller cimport Caller, PyThreadState, native_caller, python_caller, retake_gil


cdef struct GilState:
    Caller caller
    bint had_gil


cdef inline GilState begin(bint is_brief) noexcept nogil:
    """A brief call neither waits nor copies for long, so it need not find out whether it has the GIL."""
    cdef GilState gil_state = GilState(native_caller(True), False)
    if is_brief:
        return gil_state
    cdef PyThreadState* state = <PyThreadState*>own_thread_state()
    if has_gil(state):
        return GilState(python_caller(), True)
    if state == NULL:
        halt_if_python_has_ended()
    gil_state.caller.saved = state  # With this a wait can run signal handlers.
    return gil_state


cdef inline void restore(GilState* gil_state) noexcept nogil:
    if gil_state.had_gil:
        retake_gil(&gil_state.caller)


cdef inline bint has_python(const GilState* gil_state) noexcept nogil:
    """Whether Python knows the thread."""
    return gil_state.had_gil or gil_state.caller.saved != NULL
