from ompi_py.comm.communicator cimport Communicator
from ompi_py.comm.sides cimport BUFFERED, PICKLED, Pickled, send_buffered
from ompi_py.comm.staging cimport Staging
from ompi_py.pml cimport engine
from ompi_py.pml.ob1 cimport SENDS, Operation, Receipt, Transfer, add_spent, is_done, start_receive
from ompi_py.pml.ob1 cimport start_send
from ompi_py.runtime.orphans cimport release_orphans
from ompi_py.system.atomics cimport store_pointer
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

cimport cython


@cython.final
cdef class Request:
    cdef Communicator comm  # None once the request is null.
    cdef Operation operation  # Its `request` is NULL if the engine has no part, or no more.
    cdef object keeper  # None for PROC_NULL.
    cdef Request twin  # The send of an Isendrecv.
    cdef bint is_active
    cdef bint is_persistent
    cdef bint is_claimed  # A thread is completing it, perhaps without the GIL.
    cdef bint is_inspected  # The next two are set, and the program's buffer is filled.
    cdef Outcome outcome
    cdef Receipt receipt
    cdef object __weakref__

    cdef int refuse_claim(self, str call) except -1
    cdef int wait_until_ready(self, str call) except -1
    cdef int inspect(self) except -1
    cdef Pickled retire(self, engine.Request** spent)
    cdef str describe_failure(self, Communicator comm)
    cdef object conclude(self, str call, status, bint loads)


cdef int look_around_for(Communicator comm, str call) except -1
cdef void recycle_spent(engine.Engine* owner, engine.Request* spent) noexcept


cdef inline int claim(Request request, str call) except -1:
    if request.is_claimed:
        request.refuse_claim(call)
    request.is_claimed = True
    return 0


cdef inline engine.Request* awaited_part(Request request) noexcept:
    """A part of an active request that is not done, or NULL if it is ready to be completed."""
    cdef engine.Request* part = request.operation.request
    if part != NULL and not is_done(part):
        return part
    part = NULL if request.twin is None else request.twin.operation.request
    return part if part != NULL and not is_done(part) else NULL


cdef inline engine.Request* take_part(Request request) noexcept:
    cdef engine.Request* part = request.operation.request
    store_pointer(<void**>&request.operation.request, NULL)  # `cancel` reads it without the GIL.
    return part


cdef inline bint retire_if_plain(Request request, engine.Request** spent) noexcept:
    """`inspect` and `retire` in one, for an active request with no error, object or staging to see to."""
    cdef engine.Request* part = request.operation.request
    if request.is_claimed or request.operation.manner & PICKLED or type(request.keeper) is Staging:
        return False
    if request.twin is not None or (part != NULL and not (is_done(part) and part.outcome == OK)):
        return False
    if part != NULL:
        spent[0] = add_spent(spent[0], take_part(request))
    request.is_active = request.is_inspected = False
    if not request.is_persistent:
        request.comm = request.keeper = None
    return True


cdef inline Request new_request(Communicator comm, keeper, const Transfer* transfer, int manner):
    """It is inactive."""
    release_orphans()
    cdef Request request = Request.__new__(Request)
    request.comm = comm
    request.keeper = keeper
    request.operation.manner = manner
    if keeper is not None:
        request.operation.transfer = transfer[0]
    return request


cdef inline int launch(Request request, str call) except -1:
    """Make an inactive request active. No other thread can be using it."""
    cdef Communicator comm = request.comm
    cdef Operation* operation = &request.operation
    cdef Caller caller = python_caller()
    cdef Outcome outcome = OK
    if request.keeper is None:
        pass
    elif operation.manner & BUFFERED:
        send_buffered(comm, call, request.keeper, &operation.transfer)
    elif operation.manner & SENDS:
        outcome = start_send(comm.engine, &caller, &operation.transfer, operation.manner, &operation.request)
    else:
        outcome = start_receive(
            comm.engine, &caller, &operation.transfer, operation.manner, &operation.request
        )
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    request.is_active = True
    return 0


cdef inline Request start(Communicator comm, str call, keeper, const Transfer* transfer, int manner):
    cdef Request request = new_request(comm, keeper, transfer, manner)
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
