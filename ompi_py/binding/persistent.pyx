"""Persistent requests: making them, and starting them one by one or many at once."""

from libc.stdint cimport uint64_t
cimport numpy as cnp

from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.pt2pt_args cimport BUFFERED, BUFFERED_SEND, COLLECTIVE, RECEIVE, STANDARD_SEND
from ompi_py.binding.pt2pt_args cimport SYNCHRONOUS_SEND, address_send, open_buffer, prepare_receive
from ompi_py.binding.request cimport Request, lasting_spec, launch, new_request, objection_to_starting
from ompi_py.binding.request cimport unwrapped
from ompi_py.datatype.spec cimport pack_staged
from ompi_py.instrument.meter cimport note_server
from ompi_py.instrument.record cimport Server, is_recording
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.pml.ob1 cimport SENDS, Operation, Transfer, start_batch
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil

import functools

from mpi4py import MPI

from ompi_py.binding.errors import CallError
from ompi_py.compat.mpi4py_types import original

cnp.import_array()

cdef object native_startall = original(MPI.Prequest, "Startall")
cdef object native_get_status = original(MPI.Request, "Get_status")


cdef Request persist(Communicator comm, owner, const Transfer* transfer, int mode, tuple origin):
    cdef Request request = new_request(comm, owner, transfer, mode)
    request.is_persistent, request.origin = True, origin
    return request


cdef persistent_send(Communicator comm, str call, buf, int dest, int tag, int mode):
    cdef Transfer outgoing
    owner = None
    if address_send(comm, call, dest, tag, &outgoing):
        owner = open_buffer(comm, call, buf, False, &outgoing)  # It is packed at each start.
    return persist(comm, owner, &outgoing, mode, (call, lasting_spec(comm, buf), dest, tag))


def Send_init(Communicator comm, buf, int dest, int tag=0):
    return persistent_send(comm, "Send_init", buf, dest, tag, STANDARD_SEND)


def Ssend_init(Communicator comm, buf, int dest, int tag=0):
    return persistent_send(comm, "Ssend_init", buf, dest, tag, SYNCHRONOUS_SEND)


def Bsend_init(Communicator comm, buf, int dest, int tag=0):
    return persistent_send(comm, "Bsend_init", buf, dest, tag, BUFFERED_SEND)


def Rsend_init(Communicator comm, buf, int dest, int tag=0):
    return persistent_send(comm, "Rsend_init", buf, dest, tag, STANDARD_SEND)


def Recv_init(Communicator comm, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG):
    cdef Transfer incoming
    owner = prepare_receive(comm, "Recv_init", buf, source, tag, &incoming)
    return persist(comm, owner, &incoming, RECEIVE, ("Recv_init", lasting_spec(comm, buf), source, tag))


cdef enum Starter:
    OURS
    ONE_BY_ONE
    NO_OPERATION
    NATIVE


cdef enum:
    MOST_IN_BATCH = 256


cdef inline Starter kind_of(item) noexcept:
    if type(item) is not Request:
        return NATIVE
    if (<Request>item).owner is None:
        return NO_OPERATION
    return ONE_BY_ONE if (<Request>item).operation.mode & (BUFFERED | COLLECTIVE) else OURS


cdef bint has_empty_status(request) except -1:
    """An inactive request has. One that is done but not completed has not."""
    status = MPI.Status()
    status.tag = 0
    return native_get_status(request, status) and status.tag == MPI.ANY_TAG


@functools.cache
def _status_shows_inactivity() -> bool:
    """Not in MPICH 4.0 and 4.1, for collective and partitioned requests. There MPI's Startall checks."""
    try:
        request = original(MPI.Comm, "Barrier_init")(MPI.COMM_SELF)
    except NotImplementedError:
        return True
    try:
        return has_empty_status(request)
    finally:
        request.Free()


cdef str objection_to_native(request, set handles):
    if not isinstance(request, MPI.Request):
        raise TypeError(f"Startall(): a {type(request).__name__} is not an MPI.Prequest")
    if not request:
        return "is null"
    if not isinstance(request, MPI.Prequest):
        return "is not persistent"
    if request.handle in handles:
        return "is listed twice"
    handles.add(request.handle)
    return None if has_empty_status(request) or not _status_shows_inactivity() else "is already active"


cdef int refuse(tuple items, Py_ssize_t place, str objection) except -1:
    problem = f"request {place} {objection}; nothing was started"
    for item in (items[place], *items):
        if type(item) is Request and item:
            (<Request>item).comm.fail("Startall", MPI.ERR_REQUEST, problem)
    raise CallError(MPI.ERR_REQUEST, f"Startall(): {problem}")


cdef int start_ours(tuple items, Py_ssize_t first, Py_ssize_t end) except -1:
    cdef Operation* operations[MOST_IN_BATCH]
    cdef Communicator comm = (<Request>items[first]).comm
    cdef Caller caller = python_caller()
    cdef size_t index, started, count = end - first
    cdef uint64_t size = 0
    for index in range(count):
        operations[index] = &(<Request>items[first + index]).operation
        size += operations[index].transfer.size
    if size > LONG_COPY:
        drop_gil(&caller)
    cdef Outcome outcome = start_batch(comm.engine, &caller, operations, count, &started)
    retake_gil(&caller)
    for index in range(started):
        (<Request>items[first + index]).is_active = True
    return 0 if outcome == OK else comm.raise_outcome("Startall", outcome, None)


cdef int start_run(Starter kind, tuple items, Py_ssize_t first, Py_ssize_t end) except -1:
    cdef Request request
    if kind == OURS:
        return start_ours(items, first, end)
    if kind != NATIVE:
        for request in items[first:end]:
            launch(request, "Startall")
    return 0


cdef int start_all(tuple items) except -1:
    """Check the whole list, then start ours in order, each run of neighbours of one kind as one batch.

    The native ones go first, since MPI may still refuse one. They match no message of ours.
    """
    cdef Py_ssize_t first = 0, end, last, checked = 0, count = len(items)
    cdef set handles = None
    cdef Request request
    cdef Starter kind
    try:
        for item in items:
            if type(item) is Request:
                request = <Request>item
                objection = objection_to_starting(request)
            else:
                request, handles = None, handles or set()
                objection = objection_to_native(item, handles)
            if objection is not None:
                refuse(items, checked, objection)
            checked += 1
            if request is not None:
                request.is_claimed = True
                if request.operation.mode & SENDS:
                    pack_staged(request.owner)
        if handles:
            native_startall(MPI.Prequest, [item for item in items if type(item) is not Request])
        while first < count:
            kind, end = kind_of(items[first]), first + 1
            last = min(count, first + <Py_ssize_t>MOST_IN_BATCH) if kind == OURS else count
            while end < last and kind_of(items[end]) == kind:
                end += 1
            start_run(kind, items, first, end)
            first = end
    finally:
        for end in range(checked):
            if type(items[end]) is Request:
                (<Request>items[end]).is_claimed = False
    return 0


def Startall(native, cls, requests):
    cdef tuple items = tuple(requests)  # A copy, since the GIL may be dropped.
    cdef bint has_ours = False
    for item in items:
        if type(item) is Request:
            if (<Request>item).is_native:
                return Startall(native, cls, [unwrapped(each) for each in items])
            has_ours = True
    if not has_ours:
        return native(cls, items)
    if is_recording:
        note_server(Server.OURS)
    start_all(items)
