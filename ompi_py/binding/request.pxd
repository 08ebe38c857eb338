from libc.stdint cimport uint32_t

from ompi_py.binding.collective_request cimport Collective
from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.pt2pt_args cimport BUFFERED, COLLECTIVE, PICKLED, Pickled, send_buffered
from ompi_py.datatype.contents cimport contents_differ
from ompi_py.datatype.staging cimport Staging
from ompi_py.pml cimport engine
from ompi_py.pml.ob1 cimport SENDS, Operation, Status, Transfer, add_spent, is_done, start_receive, start_send
from ompi_py.runtime.orphans cimport release_orphans
from ompi_py.system.atomics cimport load_relaxed, store_pointer
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

cimport cython


@cython.final
cdef class Request:
    cdef Communicator comm  # None once the request is null.
    cdef Operation operation  # Its `request` is NULL if the engine has no part, or no more.
    cdef object owner  # None for PROC_NULL.
    cdef Request paired_send  # The send of an Isendrecv.
    # Of a persistent send or receive: the call and its arguments, or its NativeForm once it `is_native`.
    cdef object origin
    cdef bint is_native  # The other fields are then those of a null request.
    cdef bint is_active
    cdef bint is_persistent
    cdef bint is_claimed  # A thread is completing it, perhaps without the GIL.
    cdef bint is_taken_back  # A receive whose `await` was cancelled. Its next use posts it again.
    cdef bint is_inspected  # The next two are set, and the program's buffer is filled.
    cdef Outcome outcome
    cdef Status pml_status
    cdef object __weakref__

    cdef int refuse_claim(self, str call) except -1
    cdef int wait_until_ready(self, str call) except -1
    cdef int inspect(self) except -1
    cdef Pickled retire(self, engine.Request** spent)
    cdef str describe_failure(self, Communicator comm)
    cdef object conclude(self, str call, status, bint loads)


@cython.final
cdef class NativeForm:
    cdef object request
    cdef Communicator comm
    cdef tuple envelope  # None but for a receive.


cdef int check_native_receives(tuple items, str call) except -1
cdef object lasting_spec(Communicator comm, buf)
cdef void resume_receive(Request request) noexcept
cdef bint test(Request request, str call) except -1
cdef int poll_once_for(Communicator comm, str call) except -1
cdef void recycle_spent(engine.Engine* its_engine, engine.Request* spent) noexcept


cdef inline object unwrapped(item):
    """What mpi4py has to be given for an item of a list."""
    if type(item) is Request and (<Request>item).is_native:
        return (<NativeForm>(<Request>item).origin).request
    return item


cdef inline bint awaits_message(Request request) noexcept:
    """It is an active receive, to which nothing has come."""
    cdef engine.Request* part = request.operation.request
    return part != NULL and load_relaxed(<uint32_t*>&part.stage) == engine.POSTED


cdef inline int claim(Request request, str call) except -1:
    if request.is_claimed:
        request.refuse_claim(call)
    request.is_claimed = True
    return 0


cdef inline engine.Request* awaited_part(Request request) noexcept:
    """A part of an active request that is not done, or NULL if it is ready to be completed."""
    if request.is_taken_back:
        resume_receive(request)
    cdef engine.Request* part = request.operation.request
    if part != NULL and not is_done(part):
        return part
    part = NULL if request.paired_send is None else request.paired_send.operation.request
    return part if part != NULL and not is_done(part) else NULL


cdef inline engine.Request* take_part(Request request) noexcept:
    cdef engine.Request* part = request.operation.request
    store_pointer(<void**>&request.operation.request, NULL)  # `cancel` reads it without the GIL.
    return part


cdef inline bint retire_if_plain(Request request, engine.Request** spent) noexcept:
    """`inspect` and `retire` in one, for an active request with no error, object or staging to see to."""
    cdef engine.Request* part = request.operation.request
    if request.operation.mode & (PICKLED | COLLECTIVE) or type(request.owner) is Staging:
        return False
    if request.is_claimed or request.is_taken_back or request.paired_send is not None:
        return False
    if part != NULL:
        if not is_done(part) or part.outcome != OK:
            return False
        if contents_differ(part.contents, request.operation.transfer.contents):
            return False
        spent[0] = add_spent(spent[0], take_part(request))
    request.is_active = request.is_inspected = False
    if not request.is_persistent:
        request.comm = request.owner = None
    return True


cdef inline Request new_request(Communicator comm, owner, const Transfer* transfer, int mode):
    """It is inactive."""
    release_orphans()
    cdef Request request = Request.__new__(Request)
    request.comm = comm
    request.owner = owner
    request.operation.mode = mode
    if owner is not None:
        request.operation.transfer = transfer[0]
    return request


cdef inline int launch(Request request, str call) except -1:
    """Make an inactive request active. No other thread can be using it."""
    cdef Communicator comm = request.comm
    cdef Operation* operation = &request.operation
    cdef Caller caller = python_caller()
    cdef Outcome outcome = OK
    if request.owner is None:
        pass
    elif operation.mode & COLLECTIVE:
        (<Collective>request.owner).restart(comm, call, &operation.request)
    elif operation.mode & BUFFERED:
        send_buffered(comm, call, request.owner, &operation.transfer)
    elif operation.mode & SENDS:
        outcome = start_send(comm.engine, &caller, &operation.transfer, operation.mode, &operation.request)
    else:
        outcome = start_receive(
            comm.engine, &caller, &operation.transfer, operation.mode, &operation.request
        )
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    request.is_active = True
    return 0


cdef inline Request start(Communicator comm, str call, owner, const Transfer* transfer, int mode):
    cdef Request request = new_request(comm, owner, transfer, mode)
    launch(request, call)
    return request


cdef inline str objection_to_starting(Request request):
    if request.comm is None:
        return "is null"
    if not request.is_persistent:
        return "is not persistent"
    if request.is_active:
        return "is already active"
    return "is listed twice, or another thread is starting it" if request.is_claimed else None
