"""The requests of compiled code, which knows them by number.

Each is a transfer of the engine's, until anything rare befalls it: an error, a way into Python, or being
dropped while under way. Then it becomes one of Python's requests, for good, and follows their rules.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport calloc
cimport cython

from ompi_py.binding.request cimport Request, new_request
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compiled.buffers cimport return_view
from ompi_py.compiled.call cimport let_go_of
from ompi_py.compiled.gil cimport GilState, begin, restore
from ompi_py.compiled.routes cimport communicator_of, known_engine, leave_route
from ompi_py.pml.engine cimport Request as EngineRequest
from ompi_py.pml.ob1 cimport add_spent, cancel, recycle
from ompi_py.system.atomics cimport store_pointer
from ompi_py.system.caller cimport Lock, lock, native_caller, python_caller, retake_gil, unlock

cdef Lock table_lock
cdef Pending* first_free = NULL
cdef size_t used_places = 0


@cython.final
@cython.no_gc
cdef class Keeper:
    """Holds a compiled caller's buffer in place, for as long as Python needs it."""

    def __dealloc__(self):
        if self.view != NULL:
            return_view(self.view)
        let_go_of(self.owner)


cdef Pending* next_place() noexcept nogil:
    global used_places
    cdef size_t chunk = used_places >> CHUNK_BITS
    if used_places >> PLACE_BITS:
        return NULL
    if chunks[chunk] == NULL:
        store_pointer(<void**>&chunks[chunk], calloc(1 << CHUNK_BITS, sizeof(Pending)))
    cdef Pending* pending = place_of(used_places)
    if pending != NULL:
        pending.handle = -<int64_t>used_places
        used_places += 1
    return pending


cdef Pending* new_pending() noexcept nogil:
    """With nothing in it, or NULL."""
    global first_free
    cdef Caller caller = native_caller(False)
    lock(&table_lock, &caller)
    cdef Pending* pending = first_free if first_free != NULL else next_place()
    if first_free != NULL:
        first_free = pending.next_free
    unlock(&table_lock)
    if pending != NULL:
        pending.handle = (1 << PLACE_BITS) - pending.handle
        pending.in_python = pending.view = NULL
        pending.route, pending.operation.request, pending.owner.owned = NULL, NULL, NULL
    return pending


cdef Pending* pending_for_python() except NULL:
    cdef Pending* pending = new_pending()
    if pending == NULL:
        raise MemoryError(f"no room for another request; compiled code can hold {1 << PLACE_BITS} at most")
    return pending


cdef void retire(Pending* pending, Caller* caller) noexcept nogil:
    """It is ready, or has never begun. With the GIL if it is Python's."""
    global first_free
    cdef Caller locker = native_caller(False)
    cdef PyObject* in_python = pending.in_python
    cdef Owner owner = pending.owner
    cdef EngineRequest* spent = pending.operation.request
    if spent != NULL:
        store_pointer(<void**>&pending.operation.request, NULL)  # For `cancel`.
        recycle(pending.route.engine, caller, add_spent(NULL, spent))
    if pending.view != NULL:
        return_view(pending.view)
    leave_route(pending.route)
    pending.handle = -pending.handle
    unclaim(pending)
    lock(&table_lock, &locker)
    pending.next_free, first_free = first_free, pending
    unlock(&table_lock)
    if in_python != NULL:
        with gil:
            Py_DECREF(<object>in_python)
    let_go_of(owner)


cdef object as_python(Pending* pending):
    if pending.in_python != NULL:
        return <object>pending.in_python
    cdef Keeper keeper = Keeper.__new__(Keeper)
    cdef Request request = new_request(
        communicator_of(pending.route), keeper if pending.has_peer else None, &pending.operation.transfer,
        pending.operation.mode
    )
    request.operation.request, request.is_active = pending.operation.request, True
    keeper.view, keeper.owner = pending.view, pending.owner
    leave_route(pending.route)
    pending.route, pending.operation.request, pending.view, pending.owner.owned = NULL, NULL, NULL, NULL
    Py_INCREF(request)
    pending.in_python = <PyObject*>request
    return request


cdef bint cancel_if_live(int64_t handle) except -1:
    """It needs no claim, since another thread may be waiting for the request. False if that is null."""
    cdef Caller caller = python_caller()
    lock(&table_lock, &caller)  # Keeps its place from being used again.
    cdef Pending* pending = pending_of(handle)
    cdef bint was_live = pending != NULL
    if was_live and known_engine != NULL:
        cancel(known_engine, &caller, &pending.operation.request)
    unlock(&table_lock)
    retake_gil(&caller)
    pending = pending_of(handle)
    if pending != NULL and pending.in_python != NULL:  # Even if it has become Python's just now.
        request = <object>pending.in_python
        if request:
            request.Cancel()
    return was_live


cdef void drop_in_python(Pending* pending) noexcept with gil:
    as_python(pending)
    retire(pending, NULL)


cdef void drop(int64_t handle) noexcept nogil:
    """Nobody knows the handle any more. A transfer that is under way goes on as an orphan."""
    cdef Pending* pending = pending_of(handle)
    cdef GilState gil_state
    if pending == NULL:
        return
    if pending.in_python == NULL and is_ready(pending):
        gil_state = begin(False)
        retire(pending, &gil_state.caller)
        restore(&gil_state)
    else:
        halt_if_python_is_ending()
        drop_in_python(pending)
