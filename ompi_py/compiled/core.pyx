"""MPI for compiled callers: all that Numba, `capi` and numba-mpi call. Any thread may, GIL or no GIL.

A call whose arguments are of the common kinds and valid is carried out in C. Any other is made in Python,
which raises, or else knows what was meant.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t

from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.status cimport source_in, tag_in
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compiled cimport call as methods
from ompi_py.compiled.argument cimport DONE
from ompi_py.compiled.collectives cimport collective
from ompi_py.compiled.messages cimport exchange, fields_of, start
from ompi_py.compiled.replay cimport in_python, refuse_stale
from ompi_py.compiled.requests cimport Pending, as_python, claim, drop, pending_for_python, pending_of
from ompi_py.compiled.requests cimport unclaim
from ompi_py.compiled.routes cimport Route, leave_route, take_route
from ompi_py.compiled.waits cimport complete

from mpi4py import MPI

from ompi_py.compiled import call as table

cdef int64_t VERSION = table.VERSION

ENTRY = <uintptr_t>carry_out


cdef inline CallStatus ask_communicator(const Call* call) noexcept nogil:
    cdef Route* route = take_route(&call.receiver)
    if route == NULL:
        return in_python(call)
    call.results[0] = route.own_size if call.method == methods.Get_size else (
        (<Communicator>route.communicator).rank
    )
    leave_route(route)
    return DONE


cdef inline CallStatus ask_status(const Call* call) noexcept nogil:
    cdef const int* fields = fields_of(&call.receiver)
    if fields == NULL:
        return in_python(call)
    call.results[0] = source_in(fields) if call.method == methods.Get_source else tag_in(fields)
    return DONE


cdef CallStatus carry_out(const Call* call) noexcept nogil:
    if call.method <= methods.Sendrecv:
        return exchange(call)
    if call.method <= methods.Irecv:
        return start(call)
    if call.method <= methods.Alltoallv:
        return collective(call)
    if call.method <= methods.Get_size:
        return ask_communicator(call)
    if methods.Wait <= call.method <= methods.Testsome:
        return complete(call)
    return ask_status(call) if methods.Get_source <= call.method <= methods.Get_tag else in_python(call)


cdef CallStatus enter(const Call* call) noexcept nogil:
    return carry_out(call) if call.version == VERSION else refuse_stale()


cdef int64_t unbox_request(PyObject* request) except 0 with gil:
    cdef Pending* pending = pending_for_python()
    Py_INCREF(<object>request)
    pending.in_python = request
    return pending.handle


cdef object box_request(int64_t handle) with gil:
    cdef Pending* pending = pending_of(handle)
    if pending == NULL:
        return MPI.Request()
    if not claim(pending):
        raise RuntimeError("a request cannot leave compiled code while another thread is completing it")
    try:
        return as_python(pending)
    finally:
        unclaim(pending)


cdef void drop_request(int64_t* cell) noexcept nogil:
    drop(cell[0])


cdef void drop_object(PyObject** cell) noexcept nogil:
    if cell[0] != NULL:
        halt_if_python_is_ending()
        with gil:
            Py_DECREF(<object>cell[0])
