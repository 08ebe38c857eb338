"""Whether the program still runs Python.

A stack cannot tell a loop of compiled calls from one call that never returns. So a probe gives each thread a
trace function, which counts the thread's next line and then puts back the one that it found. That reads the
thread states of CPython 3.10 to 3.14, which takes the GIL. On a free-threaded or later one, `sys.monitoring`
reports the next line. Failing that, only the main thread is probed, by a pending call.
"""

from cpython.object cimport PyObject

from ompi_py.system.atomics cimport exchange, fetch_add, load_relaxed, store_release
from ompi_py.system.interpreter cimport enter_python, is_python_closed, leave_python
from ompi_py.system.threads cimport start_thread

import sys
import threading

from ompi_py.system.interpreter import frames_by_thread

ctypedef int (*Trace)(PyObject* argument, void* frame, int event, PyObject* detail) except -1


cdef extern from "Python.h" nogil:
    int Py_AddPendingCall(int (*function)(void*) noexcept nogil, void* argument)


cdef extern from "Python.h":
    """
    static _Thread_local int skips_lines;

    #define first_thread() PyInterpreterState_ThreadHead(PyInterpreterState_Get())
    #define trace_this_thread(function, argument) PyEval_SetTrace((Py_tracefunc)function, argument)

    #if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED)
    #define KNOWS_TRACERS 1
    #define tracer_of(thread) ((void *)(thread)->c_tracefunc)
    #define tracers_argument(thread) ((thread)->c_traceobj)
    #define ident_of(thread) ((thread)->thread_id)
    #else
    #define KNOWS_TRACERS 0
    #define tracer_of(thread) NULL
    #define tracers_argument(thread) NULL
    #define ident_of(thread) 0
    #endif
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
    ctypedef struct PyThreadState
    enum: KNOWS_TRACERS
    void* tracer_of(PyThreadState* thread)
    PyObject* tracers_argument(PyThreadState* thread)
    unsigned long ident_of(PyThreadState* thread)
    PyThreadState* PyThreadState_Next(PyThreadState* thread)
    PyThreadState* first_thread()
    void trace_this_thread(void* function, PyObject* argument)
    void trace_all_threads(void* function)
    int skips_lines


cdef uint32_t is_probing = False
cdef uint32_t lines_seen = 0
cdef dict tracers_found = {}  # By thread: the program's own trace function and its argument.
cdef set idlers = set()  # Threads whose lines do not count.
cdef object tool = None  # Our number in `sys.monitoring`.
cdef object get_ident = threading.get_ident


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


def note_monitored_line(code, line) -> None:
    if not skips_lines and get_ident() not in idlers:
        fetch_add(&lines_seen, 1)
        sys.monitoring.set_events(tool, 0)


cdef bint monitor_lines() except -1:
    """False if other tools have all the numbers."""
    global tool
    monitoring = sys.monitoring
    if tool is None:
        free = [number for number in (4, 3, 5) if monitoring.get_tool(number) is None]  # The least sought.
        if not free:
            return False
        monitoring.use_tool_id(free[0], "ompi-py")
        tool = free[0]
        monitoring.register_callback(tool, monitoring.events.LINE, note_monitored_line)
    monitoring.set_events(tool, monitoring.events.LINE)
    return True


cdef bint set_tracers() noexcept with gil:
    global idlers
    count_lines(False)  # Of this thread, which an earlier probe may be monitoring.
    idlers = find_idlers()
    if not KNOWS_TRACERS:
        return monitor_lines()
    cdef void* tracer
    cdef PyThreadState* thread = first_thread()
    while thread != NULL:
        tracer = tracer_of(thread)
        if tracer != NULL and tracer != <void*>note_line:
            argument = None if tracers_argument(thread) == NULL else <object>tracers_argument(thread)
            tracers_found[ident_of(thread)] = <size_t>tracer, argument
        thread = PyThreadState_Next(thread)
    trace_all_threads(<void*>note_line)
    trace_this_thread(NULL, NULL)
    return True


cdef void* probe(void* unused) noexcept nogil:
    cdef int state
    cdef bint is_done = True
    if enter_python(&state):
        is_done = set_tracers()
        leave_python(state)
    if is_done:
        store_release(&is_probing, False)
    else:
        probe_main_thread()
    return NULL


cdef int note_bytecode(void* unused) noexcept nogil:
    fetch_add(&lines_seen, not skips_lines)
    store_release(&is_probing, False)
    return 0


cdef void probe_main_thread() noexcept nogil:
    if Py_AddPendingCall(note_bytecode, NULL) != 0:
        store_release(&is_probing, False)


cdef void probe_python() noexcept nogil:
    """Have the program's next line of Python change `python_progress`. This waits for nothing."""
    if is_python_closed() or exchange(&is_probing, True):
        return
    if not start_thread(b"ompi-py-probe", probe):  # The rank may have failed for want of threads.
        probe_main_thread()


cdef uint32_t python_progress() noexcept nogil:
    return load_relaxed(&lines_seen)
