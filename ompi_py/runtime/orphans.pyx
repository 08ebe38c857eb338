"""Orphans: transfers that go on after their request was freed or dropped, and buffered sends.

Releasing one takes the GIL, to unpack a staged receive and to let go of the buffer. Every call that hears
from other ranks ends in `settle_orphans`. For a program that hears in a way that we cannot see, such as a
barrier in compiled code, the thread that completes an orphan also has the interpreter release it.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport free, malloc

from ompi_py.pml.engine cimport DONE, POSTED, Engine, discard_request
from ompi_py.pml.progress cimport ANY_PEER, progress, progress_thoroughly, wait_until
from ompi_py.pml.wait_reasons cimport WaitReasons, add_request
from ompi_py.runtime.error_text cimport end_failed_call
from ompi_py.system.atomics cimport store_relaxed
from ompi_py.system.caller cimport PYTHON_RAISED, Caller, Outcome, collective_caller, drop_gil, lock
from ompi_py.system.caller cimport native_caller, python_caller, retake_gil, unlock
from ompi_py.system.lists cimport ListItem, append, is_empty, make_empty, unlink

import threading

ctypedef int (*PendingCall)(void* argument) noexcept


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    int Py_AddPendingCall(PendingCall function, void* argument)


cdef enum:
    MOST_TURNS = 128  # They empty a full ring. A peer that keeps sending must not hold us for longer.


cdef struct Orphan:
    ListItem list_item
    Request* request  # Until it is done.
    void* owner
    Unpack unpack  # NULL unless it is a staged receive.
    uint64_t stored
    bint is_visible


cdef Pml engine_pml = None
cdef Engine* engine = NULL
# Under the engine's lock. An orphan is in one of the three lists.
cdef ListItem long_receives, others, finished
cdef bint has_asked_interpreter = False
# Unpacking drops the GIL, and no other thread may take the orphan for released meanwhile.
cdef object releasing = threading.RLock()

make_empty(&long_receives)
make_empty(&others)
make_empty(&finished)


cdef int release_for_interpreter(void* _unused) noexcept:
    global has_asked_interpreter
    cdef Caller caller = python_caller()
    if not load_relaxed(&engine.failure):
        lock(&engine.sink.lock, &caller)
        has_asked_interpreter = False
        unlock(&engine.sink.lock)
        retake_gil(&caller)
        release_orphans()
    return 0


cdef void list_as_finished(Orphan* orphan) noexcept nogil:
    unlink(&orphan.list_item)
    append(&finished, &orphan.list_item)
    store_relaxed(&has_finished, True)


cdef void finish(Engine* engine, Request* request) noexcept nogil:
    global has_asked_interpreter
    cdef Orphan* orphan = <Orphan*>request.continuation_state
    orphan.stored = min(request.length, request.size)
    discard_request(engine, request)
    list_as_finished(orphan)
    if orphan.is_visible and not has_asked_interpreter and Py_IsInitialized():
        has_asked_interpreter = Py_AddPendingCall(release_for_interpreter, NULL) == 0


cdef void adopt(Pml pml, Request* request, owner, bint is_visible, bint receives, Unpack unpack) noexcept:
    """`owner` holds the request's bytes in place; for good, if the engine has failed or memory is out."""
    global engine_pml, engine, visible_count
    cdef Caller caller = python_caller()
    engine_pml, engine = pml, pml.engine
    Py_INCREF(owner)
    if load_relaxed(&engine.failure):
        return  # The lock may be held by a thread that a fork left behind.
    cdef Orphan* orphan = <Orphan*>malloc(sizeof(Orphan))
    if orphan == NULL:
        return
    orphan[0] = Orphan(ListItem(NULL, NULL), request, <void*>owner, unpack, 0, is_visible)
    visible_count += is_visible
    lock(&engine.sink.lock, &caller)
    cdef bint is_long = is_visible and receives and request.size > engine.limits.rts_payload
    append(&long_receives if is_long else &others, &orphan.list_item)
    request.continuation_state = orphan
    request.on_done = finish
    if request.stage == DONE:
        finish(engine, request)
    unlock(&engine.sink.lock)
    retake_gil(&caller)


cdef Orphan* take_finished() noexcept:
    cdef Caller caller = python_caller()
    cdef ListItem* list_item = NULL
    lock(&engine.sink.lock, &caller)
    if not is_empty(&finished):
        list_item = finished.next
        unlink(list_item)
    store_relaxed(&has_finished, not is_empty(&finished))
    unlock(&engine.sink.lock)
    retake_gil(&caller)
    return <Orphan*>list_item


cdef int release_finished() except -1:
    global visible_count
    cdef Orphan* orphan
    cdef list owners = []  # They go last, outside the lock, since their destructors are the program's code.
    if load_relaxed(&engine.failure):
        return 0
    with releasing:
        orphan = take_finished()
        while orphan != NULL:
            owner = <object>orphan.owner
            Py_DECREF(owner)
            try:
                owners.append(owner)
                if orphan.unpack != NULL:
                    orphan.unpack(owner, orphan.stored)
            finally:
                visible_count -= orphan.is_visible
                free(orphan)
            orphan = take_finished()
    return 0


cdef Request* first_arriving() noexcept nogil:
    """A receive that has matched. The engine's lock is held."""
    cdef ListItem* list_item = long_receives.next
    while list_item != &long_receives and (<Orphan*>list_item).request.stage == POSTED:
        list_item = list_item.next
    return NULL if list_item == &long_receives else (<Orphan*>list_item).request


cdef bint none_is_arriving(void* caller) noexcept nogil:
    lock(&engine.sink.lock, <Caller*>caller)
    cdef Request* arriving = first_arriving()
    unlock(&engine.sink.lock)
    return arriving == NULL


cdef void explain_arrival(void* _caller, WaitReasons* reasons) noexcept nogil:
    cdef Request* arriving = first_arriving()
    if arriving != NULL:
        add_request(reasons, arriving)


cdef int catch_up() except -1:
    """The proof may have overtaken the orphan's frames, by coll shm or through MPI. So take those first.

    Inside a node, a send is over only when its last frame is in our ring. Between nodes, its body may
    still be on the way, and comes whatever the sender does next.
    """
    cdef Caller caller = collective_caller()  # It may be between two rounds of one.
    cdef Outcome outcome
    cdef int _turn
    if load_relaxed(&engine.failure):
        return 0
    for _turn in range(MOST_TURNS):
        # Where no wait follows, take the lock: without it, frames can hide while another thread polls.
        if not (progress_thoroughly if engine.remote == NULL else progress)(engine, &caller):
            break
        drop_gil(&caller)
    if engine.remote != NULL:
        outcome = wait_until(engine, &caller, none_is_arriving, explain_arrival, &caller, ANY_PEER, NULL)
        retake_gil(&caller)
        if outcome == PYTHON_RAISED:  # Any other failure is for the next call to report.
            end_failed_call(engine_pml, outcome, None)
    retake_gil(&caller)
    return release_finished()


cdef void give_up_all(ListItem* orphans) noexcept nogil:
    while not is_empty(orphans):
        (<Orphan*>orphans.next).request.on_done = discard_request
        list_as_finished(<Orphan*>orphans.next)


cdef void release_at_shutdown() noexcept nogil:
    """The job has drained, so what is not done never will be. The engine and MPI are still running."""
    cdef Caller caller = native_caller(True)
    if engine == NULL or not Py_IsInitialized():
        return
    lock(&engine.sink.lock, &caller)
    give_up_all(&long_receives)
    give_up_all(&others)
    unlock(&engine.sink.lock)
    with gil:
        release_finished()
