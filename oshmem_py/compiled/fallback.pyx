"""What a compiled call needs Python for: rare arguments, and exceptions."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compiled.argument cimport DONE, ITEM, OBJECT, Argument
from ompi_py.compiled.failures cimport keep_error
from ompi_py.compiled.values cimport room_of, to_python
from oshmem_py.compiled.call cimport CALL_VERSION
from oshmem_py.runtime.world cimport current, refuse, running

from ompi_py.compiled.failures import stale_code
from oshmem_py.compiled import replay


cdef CallStatus keep(error) noexcept:
    """A reply that is still to come may be for one of the call's arrays, unless those were refused."""
    cdef bint has_begun = not isinstance(error, (TypeError, ValueError, IndexError, OverflowError))
    cdef bint are_in_use = current is not None and (
        current.engine.given_up or (has_begun and current.am_state.unanswered)
    )
    return keep_error(error, are_in_use, False)


cdef CallStatus make_in_python(const Call* call) noexcept with gil:
    cdef const Argument* first = &call.target
    try:
        if call.version != CALL_VERSION:
            raise stale_code("version of oshmem_py")
        name = call.name.decode()
        result = replay.replay(name, [to_python(first + <int>slot, None) for slot in replay.slots_of(name)])
        if call.result.kind == OBJECT:
            result = replay.as_compiled(result, call.result.dtype.decode(), call.result.axes)
            Py_INCREF(result)
            (<PyObject**>call.result.address)[0] = <PyObject*>result
        elif call.result.kind == ITEM and (result is not None or "_any" in name):
            room_of(&call.result)[0] = -1 if result is None else result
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
