"""Whether this thread has the GIL, and halting threads that outlive the interpreter.

Before Python 3.13, `PyThreadState_GetUnchecked` has a private name, which the C compiler checks.
"""

from posix.unistd cimport getpid, pause


cdef extern from "Python.h" nogil:
    """
    #include <sys/syscall.h>
    #if PY_VERSION_HEX < 0x030D0000
    #define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
    #endif
    """
    bint Py_IsInitialized()
    void* PyInterpreterState_Main()
    void* own_thread_state "PyGILState_GetThisThreadState"()
    void* thread_state_with_gil "PyThreadState_GetUnchecked"()
    long syscall(long number, ...)
    enum: SYS_gettid


cdef inline bint has_gil(const void* own_state) noexcept nogil:
    """PyGILState_Check would not do: once a subinterpreter has existed, it always says yes."""
    return own_state != NULL and own_state == thread_state_with_gil()


cdef inline void halt_unless_main() noexcept nogil:
    """Sleep until the process has ended, as Python's daemon threads do. The thread must hold no lock."""
    while not has_gil(own_thread_state()) and syscall(SYS_gettid) != getpid():
        pause()


cdef inline void halt_if_python_is_ending() noexcept nogil:
    """Call this before taking the GIL.

    Once the exit handlers have run, only the thread that ends Python may enter it. Any other would be unwound
    through its caller's frames, or crash.
    """
    if not Py_IsInitialized():
        halt_unless_main()


cdef inline void halt_if_python_has_ended() noexcept nogil:
    """Call this before sending: the engine is about to drain, which a loop that goes on would prevent."""
    if PyInterpreterState_Main() == NULL:
        halt_unless_main()
