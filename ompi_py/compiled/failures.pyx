"""The exceptions of compiled calls.

One is kept until it is asked for, since a thread without Python state would lose it.
"""

from cpython.exc cimport PyErr_SetObject

from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending, own_thread_state
from ompi_py.compiled.argument cimport FAILED, FAILED_WITH_BUFFERS_IN_USE

import threading

ctypedef int (*PendingCall)(void* argument) noexcept


cdef extern from "Python.h" nogil:
    int add_pending_call "Py_AddPendingCall"(PendingCall function, void* argument)
    void* running_frame "PyEval_GetFrame"()
    int PyGILState_Ensure()
    void* PyEval_SaveThread()


cdef dict errors = {}  # By thread.
orphan = None
cdef bint main_has_raised = False  # And has run no Python code since.
cdef unsigned long MAIN_THREAD = threading.main_thread().ident


cdef CallStatus keep_error(error, bint buffers_are_in_use, bint may_not_be_lost) noexcept:
    """Numba may catch the error and never ask for it. So it holds no frames, and Ctrl-C is raised anyway."""
    global orphan
    errors[threading.get_ident()] = error.with_traceback(None)
    if (may_not_be_lost or not isinstance(error, Exception)) and threading.get_ident() == MAIN_THREAD:
        orphan = error if add_pending_call(<PendingCall>raise_orphan, NULL) == 0 else None
    return FAILED_WITH_BUFFERS_IN_USE if buffers_are_in_use else FAILED


cpdef object take_error():
    """The exception of this thread's last call that failed."""
    global orphan
    error = errors.pop(threading.get_ident())
    if error is orphan:
        orphan = None
    return error


cdef int raise_orphan(void* _unused) except -1:
    """The interpreter calls this in the main thread, as soon as that runs Python code."""
    global orphan, main_has_raised
    error, orphan, main_has_raised = None if main_has_raised else orphan, None, False
    if error is not None:
        raise error
    return 0


def raise_for_numba(kind):
    """Numba drops the exceptions of a parallel loop's workers, so the main thread raises the first of them,
    unless it has one of its own."""
    global orphan, main_has_raised
    error = take_error()
    if threading.get_ident() == MAIN_THREAD:
        main_has_raised = main_has_raised or add_pending_call(<PendingCall>raise_orphan, NULL) == 0
    elif running_frame() == NULL and orphan is None:
        orphan = error if add_pending_call(<PendingCall>raise_orphan, NULL) == 0 else None
    raise error


cdef int set_error_with_gil() noexcept with gil:
    error = take_error()
    PyErr_SetObject(type(error), error)
    return -1


cdef int set_error() noexcept nogil:
    halt_if_python_is_ending()
    if own_thread_state() == NULL:  # A native thread needs a lasting state for the exception.
        PyGILState_Ensure()
        PyEval_SaveThread()
    return set_error_with_gil()


def stale_code(difference):
    return RuntimeError(
        f"this function was compiled for another {difference}; delete Numba's cache of it, "
        "the .nbi and .nbc files in __pycache__"
    )
