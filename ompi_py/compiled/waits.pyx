"""The waits and tests, without the GIL while every request is the engine's and none has gone wrong.

Until a request is completed, nothing has happened that Python could not take up from there.
"""

from libc.stdint cimport int64_t

from ompi_py.binding.status cimport empty_status, proc_null_status
from ompi_py.binding.vain_polls cimport is_look_due
from ompi_py.compiled cimport call as methods
from ompi_py.compiled.argument cimport DONE, NONE
from ompi_py.compiled.gil cimport GilState, begin, has_python, restore
from ompi_py.compiled.messages cimport give_status, is_status
from ompi_py.compiled.replay cimport in_python, look_further, refuse_claim, report, settle
from ompi_py.compiled.requests cimport Pending, claim, has_gone_well, is_ready, pending_of, retire, unclaim
from ompi_py.compiled.routes cimport Route, needs_python
from ompi_py.pml.ob1 cimport SENDS, Status, status_of, wait_for
from ompi_py.pml.progress cimport ANY_PEER, poll_once, wait_until
from ompi_py.pml.wait_reasons cimport WaitReasons, add_request
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport OK, Caller, Outcome

from mpi4py import MPI

cdef int UNDEFINED = MPI.UNDEFINED


cdef enum Amount:
    ALL
    ANY
    SOME


cdef inline Amount amount_of(int method) noexcept nogil:
    return ALL if method < methods.Waitany else ANY if method < methods.Waitsome else SOME


cdef inline bint is_wait(int method) noexcept nogil:
    return method in (methods.Wait, methods.Waitall, methods.Waitany, methods.Waitsome)


cdef inline Pending* nth(const Call* call, int64_t index) noexcept nogil:
    return pending_of(call.requests[index])


cdef inline void unclaim_first(const Call* call, int64_t count) noexcept nogil:
    cdef int64_t index
    for index in range(count):
        if nth(call, index) != NULL:
            unclaim(nth(call, index))


cdef inline bint claim_all(const Call* call) noexcept nogil:
    cdef int64_t index
    for index in range(call.request_count):
        if nth(call, index) == NULL:
            call.requests[index] = 0
        elif not claim(nth(call, index)):
            unclaim_first(call, index)
            return False
    return True


cdef inline bint are_plain(const Call* call, Route** route) noexcept nogil:
    """Whether the call can do without Python. It leaves the route of a request, or NULL if all are null."""
    cdef Pending* pending
    cdef int64_t index
    for index in range(call.request_count):
        pending = nth(call, index)
        if pending != NULL:
            if pending.in_python != NULL:
                return False
            route[0] = pending.route
    if call.method == methods.Free:
        return False
    if route[0] != NULL and (needs_python(route[0].engine) or load_relaxed(&route[0].engine.is_alert)):
        return False
    if call.method == methods.is_live or call.status.kind <= NONE:
        return True
    cdef bint has_one_status = call.method < methods.Waitall or amount_of(call.method) == ANY
    return has_one_status and route[0] != NULL and is_status(&call.status)


cdef bint any_is_ready(void* subject) noexcept nogil:
    cdef const Call* call = <Call*>subject
    cdef int64_t index
    for index in range(call.request_count):
        if nth(call, index) != NULL and is_ready(nth(call, index)):
            return True
    return False


cdef inline bint all_are_ready(const Call* call) noexcept nogil:
    cdef int64_t index
    for index in range(call.request_count):
        if nth(call, index) != NULL and not is_ready(nth(call, index)):
            return False
    return True


cdef inline bint has_enough(const Call* call) noexcept nogil:
    return all_are_ready(call) if amount_of(call.method) == ALL else any_is_ready(<void*>call)


cdef void explain(void* subject, WaitReasons* reasons) noexcept nogil:
    cdef const Call* call = <Call*>subject
    cdef int64_t index
    for index in range(call.request_count):
        if nth(call, index) != NULL:
            add_request(reasons, nth(call, index).operation.request)


cdef inline Outcome wait(const Call* call, const Route** route, Caller* caller) noexcept nogil:
    """If it fails, `route` is that of a request for which it waited."""
    cdef Outcome outcome = OK
    cdef Pending* pending
    cdef int64_t index
    if amount_of(call.method) != ALL:
        return wait_until(route[0].engine, caller, any_is_ready, explain, <void*>call, ANY_PEER, NULL)
    for index in range(call.request_count):
        pending = nth(call, index)
        if outcome == OK and pending != NULL and not is_ready(pending):
            route[0] = pending.route
            outcome = wait_for(pending.route.engine, caller, pending.operation.request)
    return outcome


cdef inline Status status_of_ready(const Pending* pending) noexcept nogil:
    if pending.operation.mode & SENDS:
        return empty_status()
    return status_of(pending.operation.request) if pending.has_peer else proc_null_status()


cdef inline void take(const Call* call, int64_t index, Caller* caller) noexcept nogil:
    cdef Status pml_status
    if call.status.kind > NONE:
        pml_status = status_of_ready(nth(call, index))
        give_status(&call.status, &pml_status)
    retire(nth(call, index), caller)
    call.requests[index] = 0


cdef inline bint take_ready(const Call* call, Caller* caller) noexcept nogil:
    """Complete what the call is to, and give its result; or nothing, if one of those has gone wrong."""
    cdef Amount amount = amount_of(call.method)
    cdef int64_t index, found = 0
    for index in range(call.request_count):
        if nth(call, index) != NULL and is_ready(nth(call, index)):
            if not has_gone_well(nth(call, index)):
                return False
            if amount == ANY:
                call.results[0], call.results[1] = index, True
                take(call, index, caller)
                return True
            if amount == SOME:  # More may become ready before the next pass.
                found += 1
                call.results[found] = index
    call.results[0] = found if amount == SOME else 1
    for index in range(found):
        take(call, call.results[1 + index], caller)
    for index in range(call.request_count if amount == ALL else 0):
        if nth(call, index) != NULL:
            take(call, index, caller)
    return True


cdef inline CallStatus take_none(const Call* call, bint all_are_null) noexcept nogil:
    cdef Amount amount = amount_of(call.method)
    if amount == ANY:
        call.results[0], call.results[1] = UNDEFINED, all_are_null
    else:
        call.results[0] = <int>all_are_null if amount == ALL else -<int>all_are_null
    return DONE


cdef inline CallStatus complete_claimed(const Call* call) noexcept nogil:
    cdef Route* route = NULL
    if not are_plain(call, &route):
        return in_python(call)
    if call.method == methods.is_live:
        call.results[0] = route != NULL
        return DONE
    if route == NULL:
        return take_none(call, True)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = OK
    if is_wait(call.method):
        outcome = wait(call, <const Route**>&route, &gil_state.caller)
    elif amount_of(call.method) == SOME or not has_enough(call):
        outcome = poll_once(route.engine, &gil_state.caller)
    cdef bint has_any = outcome == OK and (is_wait(call.method) or has_enough(call))
    cdef bint has_taken = has_any and take_ready(call, &gil_state.caller)
    restore(&gil_state)
    if has_taken:
        return settle()
    if outcome == OK and not has_any:
        take_none(call, False)
        return look_further(call, route) if has_python(&gil_state) and is_look_due() else DONE
    return report(call, route, outcome) if outcome != OK and is_wait(call.method) else in_python(call)


cdef CallStatus complete(const Call* call) noexcept nogil:
    """Any method of a request, or of a list of them."""
    if call.method == methods.Cancel:
        return in_python(call)
    if not claim_all(call):
        return refuse_claim(call)
    cdef CallStatus status = complete_claimed(call)
    unclaim_first(call, call.request_count)
    return status
