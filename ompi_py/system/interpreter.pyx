"""The interpreter as our own threads see it: whether they may enter it, and whether the program runs Python.

A stack cannot tell a loop of compiled calls from one call that never returns. So a probe gives each thread a
trace function, which counts the thread's next line and then puts back the one that it found.
"""

from cpython.object cimport PyObject
from posix.unistd cimport usleep

from ompi_py.system.atomics cimport exchange, fetch_add, full_fence, load_acquire, load_relaxed, store_release
from ompi_py.system.threads cimport start_thread

import gc
import sys
import threading

ctypedef int (*Trace)(PyObject* argument, void* frame, int event, PyObject* detail) except -1


cdef extern from "Python.h" nogil:
    int Py_AddPendingCall(int (*function)(void*) noexcept nogil, void* argument)
    int PyGILState_Ensure()
    void PyGILState_Release(int state)


cdef extern from "Python.h":
    """
    static _Thread_local int skips_lines;

    #define first_thread() PyInterpreterState_ThreadHead(PyInterpreterState_Get())
    #define trace_this_thread(function, argument) PyEval_SetTrace((Py_tracefunc)function, argument)

    static void trace_all_threads(void *function)
    {
    #if PY_VERSION_HEX >= 0x030C0000
        PyEval_SetTraceAllThreads((Py_tracefunc)function, NULL);
    #else
        for (PyThreadState *thread = first_thread(); thread; thread = PyThreadState_Next(thread))
            if (_PyEval_SetTrace(thread, (Py_tracefunc)function, NULL) < 0)
                PyErr_Clear();
    #endif
    }
    """
    ctypedef struct PyThreadState:
        unsigned long thread_id
        void* c_tracefunc
        PyObject* c_traceobj
    PyThreadState* PyThreadState_Next(PyThreadState* thread)
    PyThreadState* first_thread()
    void trace_this_thread(void* function, PyObject* argument)
    void trace_all_threads(void* function)
    int skips_lines


cdef uint32_t visitors = 0  # With `is_closed`: each side writes its own, and then reads the other's.
cdef uint32_t is_closed = False
cdef uint32_t is_probing = False
cdef uint32_t lines_seen = 0
cdef dict tracers_found = {}  # By thread: the program's own trace function and its argument.
cdef set idlers = set()  # Threads whose lines do not count.
cdef object get_ident = threading.get_ident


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


cdef void count_lines(bint counts) noexcept:
    """Pairs of calls, False and then True, go round Python of ours that runs in a wait."""
    global skips_lines
    skips_lines += -1 if counts else 1


cdef int note_line(PyObject* unused, void* frame, int event, PyObject* detail) except -1:
    if skips_lines:
        return 0
    thread = get_ident()
    if thread not in idlers:
        fetch_add(&lines_seen, 1)
    address, argument = tracers_found.pop(thread, (0, None))
    cdef void* found = <void*><size_t>address
    cdef PyObject* its_argument = NULL if argument is None else <PyObject*>argument
    trace_this_thread(found, its_argument)
    return 0 if found == NULL else (<Trace>found)(its_argument, frame, event, detail)


cdef set find_idlers():
    """A daemon thread, such as a progress bar's, keeps no program alive unless the main thread awaits it."""
    main = frames_by_thread().get(threading.main_thread().ident)
    if main is not None and main.f_globals is vars(threading) and main.f_code.co_name != "_shutdown":
        return set()
    return {thread.ident for thread in threading.enumerate() if thread.daemon}


cdef void set_tracers() noexcept with gil:
    global idlers
    idlers = find_idlers()
    cdef PyThreadState* thread = first_thread()
    while thread != NULL:
        if thread.c_tracefunc != NULL and thread.c_tracefunc != <void*>note_line:
            argument = None if thread.c_traceobj == NULL else <object>thread.c_traceobj
            tracers_found[thread.thread_id] = <size_t>thread.c_tracefunc, argument
        thread = PyThreadState_Next(thread)
    trace_all_threads(<void*>note_line)
    trace_this_thread(NULL, NULL)


cdef void* probe(void* unused) noexcept nogil:
    cdef int state
    if enter_python(&state):
        set_tracers()
        leave_python(state)
    store_release(&is_probing, False)
    return NULL


cdef int note_bytecode(void* unused) noexcept nogil:
    fetch_add(&lines_seen, not skips_lines)
    store_release(&is_probing, False)
    return 0


cdef void probe_python() noexcept nogil:
    """Have the program's next line of Python change `python_progress`. This waits for nothing."""
    if load_acquire(&is_closed) or exchange(&is_probing, True):
        return
    # A rank that has failed for want of threads still shows its main thread.
    if not start_thread(b"ompi-py-probe", probe) and Py_AddPendingCall(note_bytecode, NULL) != 0:
        store_release(&is_probing, False)


cdef uint32_t python_progress() noexcept nogil:
    return load_relaxed(&lines_seen)
