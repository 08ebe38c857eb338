"""What a compiled MPI call needs Python for: rare arguments, native communicators, and exceptions.

The call is then made by mpi4py's method, so the two cannot differ in what they refuse, or in how. No frame of
ours lies between that and the program, whose line the profile and the deadlock table therefore name.
"""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint32_t

from ompi_py.binding.pt2pt_args cimport check_contents, refuse_result
from ompi_py.binding.vain_polls cimport envelope_of, look_for_native
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compat.free_threading cimport check_signals_unlocked
from ompi_py.compiled cimport call as methods
from ompi_py.compiled.argument cimport ABSENT, ITEM, Argument
from ompi_py.compiled.call cimport starts_request
from ompi_py.compiled.failures cimport keep_error, orphan
from ompi_py.compiled.pointers cimport Status as Envelope
from ompi_py.compiled.requests cimport Keeper, Pending, as_python, cancel_if_live, pending_for_python
from ompi_py.compiled.requests cimport pending_of, retire
from ompi_py.compiled.routes cimport communicator_of, known_engine
from ompi_py.compiled.values cimport to_python
from ompi_py.pml.engine cimport POSTED
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK

import collections

from mpi4py import MPI

from ompi_py.binding.errors import CallError
from ompi_py.compiled import call as table
from ompi_py.compiled import failures


cdef extern from "Python.h":
    int Py_MakePendingCalls() except -1


replayed = collections.Counter()
"""By method, the calls that were made in Python."""

cdef list NAMES = [method.name for method in sorted(table.Method)]


cdef CallStatus keep(error) noexcept:
    return keep_error(error, known_engine != NULL and known_engine.given_up, False)


cdef int give_result(const Call* call, result) except -1:
    if call.method == methods.Waitsome or call.method == methods.Testsome:
        result = (-1,) if result is None else (len(result), *result)
    elif call.method == methods.new_status:
        Py_INCREF(result)
        result = id(result)
    for index, number in enumerate(result if type(result) is tuple else () if result is None else (result,)):
        call.results[<Py_ssize_t>index] = number
    return 0


cdef object call_on_requests(const Call* call, dict keywords):
    """The caller has claimed them."""
    cdef Pending* pending
    cdef int64_t index
    cdef list requests = []
    for index in range(call.request_count):
        pending = pending_of(call.requests[index])
        requests.append(MPI.Request() if pending == NULL else as_python(pending))
    try:
        if call.method >= methods.Waitall:
            return getattr(MPI.Request, NAMES[call.method])(requests, **keywords)
        if call.method == methods.is_live:
            return bool(requests[0])
        return getattr(requests[0], NAMES[call.method])(**keywords)
    finally:
        for index in range(call.request_count):
            pending = pending_of(call.requests[index])
            if not requests[index]:
                call.requests[index] = 0
                if pending != NULL:
                    retire(pending, NULL)


cdef int64_t start_request(function, receiver, dict keywords) except 0:
    cdef Pending* pending = pending_for_python()
    try:
        request = function(receiver, **keywords)
    except BaseException:
        retire(pending, NULL)
        raise
    Py_INCREF(request)
    pending.in_python = <PyObject*>request
    return pending.handle


cdef object call_method(const Call* call, dict keywords):
    if call.method == methods.new_status:
        return MPI.Status()
    if call.method == methods.Cancel:
        return None if cancel_if_live(call.requests[0]) else MPI.Request().Cancel()  # That raises.
    if methods.Wait <= call.method <= methods.Testsome:
        return call_on_requests(call, keywords)
    mpi_class, receiver = table.class_of(call.method), to_python(&call.receiver, None)
    if not isinstance(receiver, mpi_class):
        raise TypeError(
            f"{NAMES[call.method]}() needs an MPI.{mpi_class.__name__}, not {type(receiver).__name__}"
        )
    function = getattr(mpi_class, NAMES[call.method])
    if starts_request(call.method):
        return start_request(function, receiver, keywords)
    return function(receiver, **keywords)


cdef int replay(const Call* call) except -1:
    cdef Keeper keeper = None
    cdef const Argument* argument
    cdef dict keywords = {}
    if starts_request(call.method):
        keeper = Keeper.__new__(Keeper)
        keeper.owner = call.owner
    if orphan is not None:
        Py_MakePendingCalls()
    replayed[NAMES[call.method]] += 1
    status = None
    for name, slot in table.slots_of(call.method).items():
        argument = &call.receiver + <int>slot
        if argument == &call.status and argument.kind == ITEM and argument.dtype == NULL:
            status = keywords[name] = MPI.Status()
        elif argument.kind != ABSENT:
            keywords[name] = to_python(argument, keeper)
    try:
        return give_result(call, call_method(call, keywords))
    finally:
        if status is not None:
            (<Envelope*>call.status.address)[0] = Envelope(status.source, status.tag, status.Get_count())


cdef CallStatus replay_with_gil(const Call* call) noexcept with gil:
    try:
        replay(call)
    except BaseException as error:
        return keep(error)
    return DONE


cdef CallStatus in_python(const Call* call) noexcept nogil:
    halt_if_python_is_ending()
    return replay_with_gil(call)


cdef CallStatus refuse_stale() noexcept nogil:
    halt_if_python_is_ending()
    with gil:
        return keep_error(failures.stale_code("version of ompi-py, or another MPI"), False, False)


cdef CallStatus refuse_claim(const Call* call) noexcept nogil:
    halt_if_python_is_ending()
    with gil:
        return keep(
            CallError(
                MPI.ERR_REQUEST,
                f"{NAMES[call.method]}(): the request is listed twice, or another thread is completing it"
            )
        )


cdef CallStatus keep_result(
    const Call* call, const Route* route, Outcome outcome, const Transfer* incoming, const Status* status
) noexcept with gil:
    """No Python code may run before these, since a signal handler's exception may be set."""
    try:
        if incoming == NULL:
            communicator_of(route).raise_outcome(NAMES[call.method], outcome, None)
        elif outcome != OK:
            refuse_result(communicator_of(route), NAMES[call.method], outcome, status, None, (None,))
        else:
            check_contents(communicator_of(route), NAMES[call.method], None, incoming, status)
    except BaseException as error:
        return keep(error)
    return DONE


cdef CallStatus report(const Call* call, const Route* route, Outcome outcome) noexcept nogil:
    return report_receive(call, route, outcome, NULL, NULL)


cdef CallStatus report_receive(
    const Call* call, const Route* route, Outcome outcome, const Transfer* incoming, const Status* status
) noexcept nogil:
    """It has failed, or its contents differ."""
    halt_if_python_is_ending()
    return keep_result(call, route, outcome, incoming, status)


cdef CallStatus look_with_gil(const Call* call, const Route* route) noexcept with gil:
    cdef Pending* pending
    cdef int64_t index
    try:
        check_signals_unlocked()
        envelopes = []
        for index in range(call.request_count):
            pending = pending_of(call.requests[index])
            if pending != NULL and pending.operation.request != NULL:
                if load_relaxed(<uint32_t*>&pending.operation.request.stage) == POSTED:
                    envelopes.append(envelope_of(&pending.operation.transfer.key))
        look_for_native(communicator_of(route), NAMES[call.method], envelopes)
    except BaseException as error:
        return keep(error)
    return DONE


cdef CallStatus look_further(const Call* call, const Route* route) noexcept nogil:
    """Now and then after a test in vain: for Ctrl-C, and for a message that has gone the native way."""
    halt_if_python_is_ending()
    return look_with_gil(call, route)


cdef CallStatus settle_with_gil() noexcept with gil:
    try:
        settle_orphans()
    except BaseException as error:
        return keep(error)
    return DONE


cdef CallStatus settle_in_python() noexcept nogil:
    halt_if_python_is_ending()
    return settle_with_gil()
