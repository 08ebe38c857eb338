"""What a compiled call needs Python for: rare arguments, and exceptions.

An exception is kept until it is asked for, since a thread without Python state would lose it.
"""

from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_FromKindAndData
from libc.stdint cimport int64_t, uintptr_t

from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from oshmem_py.args.rules cimport CONTIGUOUS, C_ORDER, F_ORDER, WRITABLE
from oshmem_py.compiled.call cimport CALL_VERSION, DONE, FAILED, FAILED_WITH_BUFFERS_IN_USE, ITEM, NONE
from oshmem_py.compiled.call cimport OBJECT, REAL, SIGNED, TEXT, UNKNOWN, UNSIGNED, Argument
from oshmem_py.runtime.world cimport current, refuse, running

import threading

from oshmem_py.compiled import replay

ctypedef int (*PendingCall)(void* argument) noexcept


cdef extern from "Python.h" nogil:
    int add_pending_call "Py_AddPendingCall"(PendingCall function, void* argument)
    void* running_frame "PyEval_GetFrame"()


cdef dict errors = {}  # By thread.
orphan = None
cdef bint main_has_raised = False  # And has run no Python code since.
cdef unsigned long MAIN_THREAD = threading.main_thread().ident


cdef object to_python(const Argument* argument):
    if argument.kind == NONE:
        return None
    if argument.kind == SIGNED:
        return <int64_t>argument.bits
    if argument.kind == UNSIGNED:
        return argument.bits
    if argument.kind == REAL:
        return (<const double*>&argument.bits)[0]
    if argument.kind == TEXT:
        return PyUnicode_FromKindAndData(argument.item_size, argument.address, argument.count)
    if argument.kind == OBJECT:
        return <object><PyObject*>argument.address
    if argument.kind == UNKNOWN:
        return replay.unknown(argument.dtype.decode())
    if argument.kind == ITEM:
        return array_at(argument, 1, CONTIGUOUS).copy()[0]
    array = array_at(argument, argument.count, argument.flags)
    cdef int order = argument.flags & CONTIGUOUS
    if order != C_ORDER and order != F_ORDER:
        return array
    shape = [argument.shape[axis] for axis in range(argument.axes)]
    return array.reshape(shape, order="C" if order == C_ORDER else "F")


cdef object array_at(const Argument* argument, size_t count, int flags):
    dtype = argument.number if argument.dtype == NULL else argument.dtype.decode()
    return replay.array_at(
        <uintptr_t>argument.address, count, dtype, flags & CONTIGUOUS != 0, flags & WRITABLE != 0
    )


cdef CallStatus keep(error) noexcept:
    """Numba may catch the error and never ask for it. So it holds no frames, and Ctrl-C is raised anyway."""
    global orphan
    errors[threading.get_ident()] = error.with_traceback(None)
    if not isinstance(error, Exception) and threading.get_ident() == MAIN_THREAD:
        orphan = error if add_pending_call(<PendingCall>raise_orphan, NULL) == 0 else None
    return FAILED_WITH_BUFFERS_IN_USE if current is not None and current.engine.given_up else FAILED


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


cdef CallStatus make_in_python(const Call* call) noexcept with gil:
    cdef const Argument* first = &call.target
    try:
        if call.version != CALL_VERSION:
            raise RuntimeError(
                "this function was compiled for another version of oshmem_py; delete Numba's cache of it, "
                "the .nbi and .nbc files in __pycache__"
            )
        name = call.name.decode()
        result = replay.replay(name, [to_python(first + <int>slot) for slot in replay.slots_of(name)])
        if result is not None and call.result.kind == ITEM:
            array_at(&call.result, 1, CONTIGUOUS | WRITABLE)[0] = result
    except BaseException as error:
        return keep(error)
    return DONE


cdef CallStatus keep_outcome(const Call* call, Outcome outcome) noexcept with gil:
    cdef str name = call.name.decode()
    try:
        (running(name) if current is None else current).check(name, outcome, None)
    except BaseException as error:
        return keep(error)
    return DONE


cdef CallStatus keep_overflow(const Call* call, uint64_t seen) noexcept with gil:
    cdef str name = call.name.decode()
    problem = (
        f"the signal is {seen}, which does not fit an int64; "
        "signal_wait_until() returns a uint64 if its value is one, such as numpy.uint64(0)"
    )
    try:
        refuse(running(name), name, OverflowError, problem)
    except BaseException as error:
        return keep(error)


cdef CallStatus in_python(const Call* call) noexcept nogil:
    halt_if_python_is_ending()
    return make_in_python(call)


cdef CallStatus report(const Call* call, Outcome outcome) noexcept nogil:
    halt_if_python_is_ending()
    return keep_outcome(call, outcome)


cdef CallStatus refuse_as_signed(const Call* call, uint64_t seen) noexcept nogil:
    halt_if_python_is_ending()
    return keep_overflow(call, seen)
