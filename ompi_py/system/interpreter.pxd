from libc.stdint cimport uint32_t


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    void* PyGILState_GetThisThreadState()


cdef extern from * nogil:
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
    #endif
    """
    void* PyThreadState_GetUnchecked()


cdef bint enter_python(int* state) noexcept nogil
cdef void leave_python(int state) noexcept nogil
cdef void close_python() noexcept
cdef void count_lines(bint counts) noexcept
cdef uint32_t python_progress() noexcept nogil
cdef void probe_python() noexcept nogil


cdef inline bint holds_gil() noexcept nogil:
    """PyGILState_Check would not do: once a subinterpreter has existed, it always says yes."""
    cdef void* own = PyGILState_GetThisThreadState() if Py_IsInitialized() else NULL
    return own != NULL and own == PyThreadState_GetUnchecked()
