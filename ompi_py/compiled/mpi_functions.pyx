"""The functions of MPI's C interface that numba-mpi calls, on our engine.

They serve COMM_WORLD while it is accelerated, and pass all else on to the library. An error that MPI would
also find is returned as its class. For any other they keep the exception, and return the CallStatus. They
fill no status: numba-mpi reads none, and has freed the room by then.
"""

from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc

from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.operators cimport OPERATORS, operator_with
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compiled cimport call as methods
from ompi_py.compiled.argument cimport ABSENT, ARRAY, DONE, IN_BOTH_ORDERS, IS_WRITABLE, NONE, OBJECT, SIGNED
from ompi_py.compiled.argument cimport Argument, CallStatus, set_number
from ompi_py.compiled.call cimport Call, Owner, let_go_of
from ompi_py.compiled.core cimport carry_out
from ompi_py.compiled.failures cimport keep_error, take_error
from ompi_py.compiled.requests cimport Pending, pending_of, place_of, retire
from ompi_py.compiled.routes cimport Route, find_route, leave_route
from ompi_py.datatype.spec cimport array_types
from ompi_py.kernels.elements cimport OTHER_OPERATOR
from ompi_py.system.libmpi cimport Handle, handle_of, handles_are_narrow, read_handle, request_slot

from mpi4py import MPI

from ompi_py.compiled import call as table

ctypedef int (*Native)(uintptr_t first, ...) noexcept nogil  # Every argument fits a word, and travels as one.


cdef enum:
    MOST_DATATYPES = 32
    FEW_REQUESTS = 32
    # One of our requests is a marked, odd number. That is no valid handle in MPICH, and no address.
    MARK = 1 << 28 | 1
    KEPT_BITS = 27  # Of our own handle.
    SENT = MARK - 2  # A send that was over at once. Programs that never wait for those leak nothing in MPI.


cdef struct World:
    int rank
    int size


cdef Native natives[<int>methods.new_status]
cdef Handle datatype_handles[MOST_DATATYPES]
cdef int datatype_numbers[MOST_DATATYPES]
cdef int datatype_count = 0
cdef PyObject* operator_objects[<int>OTHER_OPERATOR]
cdef object WORLD = MPI.COMM_WORLD
cdef Handle WORLD_HANDLE = handle_of(WORLD), REQUEST_NULL = handle_of(MPI.REQUEST_NULL)
cdef int ERR_COUNT = MPI.ERR_COUNT, ERR_TYPE = MPI.ERR_TYPE, ERR_OP = MPI.ERR_OP
cdef int ERR_REQUEST = MPI.ERR_REQUEST, ERR_NO_MEM = MPI.ERR_NO_MEM
cdef tuple RETURNED = (
    MPI.ERR_BUFFER, MPI.ERR_COUNT, MPI.ERR_TAG, MPI.ERR_RANK, MPI.ERR_ROOT, MPI.ERR_OP, MPI.ERR_TRUNCATE,
    MPI.ERR_REQUEST,
)


def open_functions(dict natives_by_name, dict datatypes):
    """The addresses of the library's functions, and NumPy's number for each datatype's handle."""
    global datatype_count
    for name, address in natives_by_name.items():
        natives[<int>table.Method[name]] = <Native><uintptr_t>address
    for handle, number in list(datatypes.items())[:MOST_DATATYPES]:
        datatype_handles[datatype_count], datatype_numbers[datatype_count] = narrowed(handle), number
        datatype_count += 1
    for index, op in enumerate(OPERATORS):
        operator_objects[<int>index] = <PyObject*>op


cdef inline Handle narrowed(Handle word) noexcept nogil:
    return read_handle(&word)


cdef inline bint is_ours(Handle comm, World* world) noexcept nogil:
    cdef Route* route = find_route(<PyObject*>WORLD) if narrowed(comm) == WORLD_HANDLE else NULL
    cdef bint is_accelerated = route != NULL and route.communicator != NULL
    if is_accelerated:
        world[0] = World((<Communicator>route.communicator).rank, (<Communicator>route.communicator).size)
    leave_route(route)
    return is_accelerated


cdef inline int set_buffer(Argument* array, void* data, int64_t count, Handle datatype) noexcept nogil:
    """0, or the class of the error."""
    cdef int index
    if count < 0:
        return ERR_COUNT
    for index in range(datatype_count):
        if datatype_handles[index] == narrowed(datatype):
            array.kind, array.address, array.count, array.dtype = ARRAY, <char*>data, count, NULL
            array.number, array.flags = datatype_numbers[index], IN_BOTH_ORDERS | IS_WRITABLE
            array.item_size = array_types[array.number].item_size
            return 0
    return ERR_TYPE


cdef inline int set_operator(Argument* op, Handle handle) noexcept nogil:
    cdef int index = operator_with(narrowed(handle))
    if index == <int>OTHER_OPERATOR:
        return ERR_OP
    op.kind, op.address = OBJECT, <char*>operator_objects[index]
    return 0


cdef inline void begin(Call* call, int method, int peer, int tag) noexcept nogil:
    call.method, call.status.kind, call.owner.owned = method, ABSENT, NULL
    call.receiver.kind, call.receiver.address = OBJECT, <char*><PyObject*>WORLD
    call.sendbuf.kind = call.recvbuf.kind = NONE
    set_number(&call.dest, SIGNED, <int64_t>peer)
    set_number(&call.source, SIGNED, <int64_t>peer)
    set_number(&call.sendtag, SIGNED, <int64_t>tag)


cdef int code_of(CallStatus failure) noexcept with gil:
    """Code that was compiled before we came takes that for a code, so the exception must not be lost."""
    error = take_error()
    if isinstance(error, MPI.Exception) and error.error_class in RETURNED:
        return error.error_class
    keep_error(error, False, True)
    return failure


cdef inline int end(const Call* call) noexcept nogil:
    cdef CallStatus status = carry_out(call)
    return 0 if status == DONE else code_of(status)


cdef int MPI_Send(void* buf, int count, Handle datatype, int dest, int tag, Handle comm) noexcept nogil:
    cdef World world
    cdef Call call
    if not is_ours(comm, &world):
        return natives[<int>methods.Send](<uintptr_t>buf, count, datatype, dest, tag, comm)
    begin(&call, methods.Send, dest, tag)
    return set_buffer(&call.sendbuf, buf, count, datatype) or end(&call)


cdef int MPI_Recv(
    void* buf, int count, Handle datatype, int source, int tag, Handle comm, void* status
) noexcept nogil:
    cdef World world
    cdef Call call
    if not is_ours(comm, &world):
        return natives[<int>methods.Recv](<uintptr_t>buf, count, datatype, source, tag, comm, status)
    begin(&call, methods.Recv, source, tag)
    return set_buffer(&call.sendbuf, buf, count, datatype) or end(&call)


cdef int MPI_Sendrecv(
    void* sendbuf, int sendcount, Handle sendtype, int dest, int sendtag, void* recvbuf, int recvcount,
    Handle recvtype, int source, int recvtag, Handle comm, void* status
) noexcept nogil:
    cdef World world
    cdef Call call
    if not is_ours(comm, &world):
        return natives[<int>methods.Sendrecv](
            <uintptr_t>sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source,
            recvtag, comm, status
        )
    begin(&call, methods.Sendrecv, dest, sendtag)
    set_number(&call.source, SIGNED, <int64_t>source)
    set_number(&call.recvtag, SIGNED, <int64_t>recvtag)
    return (
        set_buffer(&call.sendbuf, sendbuf, sendcount, sendtype)
        or set_buffer(&call.recvbuf, recvbuf, recvcount, recvtype) or end(&call)
    )


cdef inline void write_handle(void* requests, size_t index, Handle handle) noexcept nogil:
    if handles_are_narrow:
        (<int*>requests)[index] = handle
    else:
        (<Handle*>requests)[index] = handle


cdef inline Handle handle_at(const void* requests, size_t index) noexcept nogil:
    return read_handle(request_slot(<void*>requests, index))


cdef inline bint is_marked(Handle handle) noexcept nogil:
    return handle == SENT or handle & ~<Handle>((1 << KEPT_BITS + 1) - 2) == MARK


cdef inline int64_t own_handle(Handle handle) noexcept nogil:
    """0 unless it is that of a request which we still have."""
    cdef int64_t kept = handle >> 1 & (1 << KEPT_BITS) - 1
    cdef Pending* pending = place_of(kept) if is_marked(handle) and handle != SENT else NULL
    if pending == NULL or pending.handle <= 0 or pending.handle & (1 << KEPT_BITS) - 1 != kept:
        return 0
    return pending.handle


cdef inline int start(
    int method, void* buf, int count, Handle datatype, int peer, int tag, Handle comm, void* request
) noexcept nogil:
    cdef World world
    cdef Call call
    cdef int64_t handle = 0
    if not is_ours(comm, &world):
        return natives[method](<uintptr_t>buf, count, datatype, peer, tag, comm, request)
    begin(&call, method, peer, tag)
    call.results = &handle
    cdef int error = set_buffer(&call.sendbuf, buf, count, datatype) or end(&call)
    cdef Pending* pending = pending_of(handle)
    if error:
        write_handle(request, 0, REQUEST_NULL)
    elif pending.in_python == NULL and pending.operation.request == NULL:
        retire(pending, NULL)
        write_handle(request, 0, SENT)
    else:
        write_handle(request, 0, MARK | (handle & (1 << KEPT_BITS) - 1) << 1)
    return error


cdef int MPI_Isend(
    void* buf, int count, Handle datatype, int dest, int tag, Handle comm, void* request
) noexcept nogil:
    return start(methods.Isend, buf, count, datatype, dest, tag, comm, request)


cdef int MPI_Irecv(
    void* buf, int count, Handle datatype, int source, int tag, Handle comm, void* request
) noexcept nogil:
    return start(methods.Irecv, buf, count, datatype, source, tag, comm, request)


cdef void hold(const void* request, void* owned, Release release) noexcept nogil:
    """Take over a reference to the buffer of a request that has just been started."""
    cdef Pending* pending = pending_of(own_handle(handle_at(request, 0)))
    if pending != NULL:
        pending.owner = Owner(owned, release)
    else:
        let_go_of(Owner(owned, release))


cdef void release_object(void* owned) noexcept nogil:
    halt_if_python_is_ending()
    with gil:
        Py_DECREF(<object>owned)


def hold_object(uintptr_t request_address, array):
    Py_INCREF(array)
    hold(<void*>request_address, <void*>array, release_object)


cdef inline bint has_ours(const void* requests, int count) noexcept nogil:
    """Or a zero, which is no handle in any MPI, and crashes Open MPI."""
    cdef int index
    for index in range(count):
        if is_marked(handle_at(requests, index)) or handle_at(requests, index) == 0:
            return True
    return False


cdef inline int complete_with(
    int method, void* requests, int count, int64_t* handles, int64_t* results
) noexcept nogil:
    cdef bint wants_any = method == methods.Waitany or method == methods.Testany
    cdef Call call
    cdef Handle handle
    cdef int index
    for index in range(count):
        handle = handle_at(requests, index)
        if handle == SENT and wants_any:
            write_handle(requests, index, REQUEST_NULL)
            results[0], results[1] = index, True
            return 0
        if handle != REQUEST_NULL and not is_marked(handle):  # A zero, or one of MPI's among ours.
            return ERR_REQUEST
        handles[index] = own_handle(handle)
    call.method, call.status.kind, call.results = method, ABSENT, results
    call.requests, call.request_count = handles, count
    cdef int error = end(&call)
    for index in range(count):
        if handles[index] == 0 and (handle_at(requests, index) != SENT or results[0]):
            write_handle(requests, index, REQUEST_NULL)
    return error


cdef int complete(int method, void* requests, int count, int* index, int* flag) noexcept nogil:
    cdef int64_t few[FEW_REQUESTS]
    cdef int64_t results[2]
    cdef int64_t* handles = few
    if count > FEW_REQUESTS:
        handles = <int64_t*>malloc(count * sizeof(int64_t))
    if handles == NULL:
        return ERR_NO_MEM
    results[0] = results[1] = 0
    cdef int error = complete_with(method, requests, count, handles, results)
    if index != NULL:
        index[0] = results[0]
    if flag != NULL:
        flag[0] = results[index != NULL]
    if count > FEW_REQUESTS:
        free(handles)
    return error


cdef int MPI_Wait(void* request, void* status) noexcept nogil:
    if has_ours(request, 1):
        return complete(methods.Wait, request, 1, NULL, NULL)
    return natives[<int>methods.Wait](<uintptr_t>request, status)


cdef int MPI_Test(void* request, int* flag, void* status) noexcept nogil:
    if has_ours(request, 1):
        return complete(methods.Test, request, 1, NULL, flag)
    return natives[<int>methods.Test](<uintptr_t>request, flag, status)


cdef int MPI_Waitall(int count, void* requests, void* statuses) noexcept nogil:
    if has_ours(requests, count):
        return complete(methods.Waitall, requests, count, NULL, NULL)
    return natives[<int>methods.Waitall](count, requests, statuses)


cdef int MPI_Testall(int count, void* requests, int* flag, void* statuses) noexcept nogil:
    if has_ours(requests, count):
        return complete(methods.Testall, requests, count, NULL, flag)
    return natives[<int>methods.Testall](count, requests, flag, statuses)


cdef int MPI_Waitany(int count, void* requests, int* index, void* status) noexcept nogil:
    if has_ours(requests, count):
        return complete(methods.Waitany, requests, count, index, NULL)
    return natives[<int>methods.Waitany](count, requests, index, status)


cdef int MPI_Testany(int count, void* requests, int* index, int* flag, void* status) noexcept nogil:
    if has_ours(requests, count):
        return complete(methods.Testany, requests, count, index, flag)
    return natives[<int>methods.Testany](count, requests, index, flag, status)


cdef int MPI_Barrier(Handle comm) noexcept nogil:
    cdef World world
    cdef Call call
    if not is_ours(comm, &world):
        return natives[<int>methods.Barrier](comm)
    begin(&call, methods.Barrier, 0, 0)
    return end(&call)


cdef int MPI_Bcast(void* buf, int count, Handle datatype, int root, Handle comm) noexcept nogil:
    cdef World world
    cdef Call call
    if not is_ours(comm, &world):
        return natives[<int>methods.Bcast](<uintptr_t>buf, count, datatype, root, comm)
    begin(&call, methods.Bcast, root, 0)
    return set_buffer(&call.sendbuf, buf, count, datatype) or end(&call)


cdef inline int combine(
    int method, void* sendbuf, void* recvbuf, int count, Handle datatype, Handle op, int root
) noexcept nogil:
    cdef Call call
    begin(&call, method, root, 0)
    return (
        set_buffer(&call.sendbuf, sendbuf, count, datatype)
        or set_buffer(&call.recvbuf, recvbuf, count, datatype) or set_operator(&call.op, op) or end(&call)
    )


cdef int MPI_Reduce(
    void* sendbuf, void* recvbuf, int count, Handle datatype, Handle op, int root, Handle comm
) noexcept nogil:
    cdef World world
    if not is_ours(comm, &world):
        return natives[<int>methods.Reduce](<uintptr_t>sendbuf, recvbuf, count, datatype, op, root, comm)
    return combine(methods.Reduce, sendbuf, recvbuf, count, datatype, op, root)


cdef int MPI_Allreduce(
    void* sendbuf, void* recvbuf, int count, Handle datatype, Handle op, Handle comm
) noexcept nogil:
    cdef World world
    if not is_ours(comm, &world):
        return natives[<int>methods.Allreduce](<uintptr_t>sendbuf, recvbuf, count, datatype, op, comm)
    return combine(methods.Allreduce, sendbuf, recvbuf, count, datatype, op, 0)


cdef inline int move(
    int method, void* sendbuf, int sendcount, Handle sendtype, void* recvbuf, int recvcount, Handle recvtype,
    int root, const World* world
) noexcept nogil:
    """The side that has a block for each rank counts only where it is used."""
    cdef int64_t blocks = world.size if method == methods.Allgather or world.rank == root else 0
    cdef int64_t sent = blocks if method == methods.Scatter else 1
    cdef int64_t received = 1 if method == methods.Scatter else blocks
    cdef Call call
    begin(&call, method, root, 0)
    return (
        set_buffer(&call.sendbuf, sendbuf, sendcount * sent, sendtype)
        or set_buffer(&call.recvbuf, recvbuf, recvcount * received, recvtype) or end(&call)
    )


cdef int MPI_Gather(
    void* sendbuf, int sendcount, Handle sendtype, void* recvbuf, int recvcount, Handle recvtype, int root,
    Handle comm
) noexcept nogil:
    cdef World world
    if not is_ours(comm, &world):
        return natives[<int>methods.Gather](
            <uintptr_t>sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm
        )
    return move(methods.Gather, sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, &world)


cdef int MPI_Scatter(
    void* sendbuf, int sendcount, Handle sendtype, void* recvbuf, int recvcount, Handle recvtype, int root,
    Handle comm
) noexcept nogil:
    cdef World world
    if not is_ours(comm, &world):
        return natives[<int>methods.Scatter](
            <uintptr_t>sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm
        )
    return move(methods.Scatter, sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, &world)


cdef int MPI_Allgather(
    void* sendbuf, int sendcount, Handle sendtype, void* recvbuf, int recvcount, Handle recvtype, Handle comm
) noexcept nogil:
    cdef World world
    if not is_ours(comm, &world):
        return natives[<int>methods.Allgather](
            <uintptr_t>sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm
        )
    return move(methods.Allgather, sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, 0, &world)


FUNCTIONS = {
    **{"Send": <uintptr_t>MPI_Send, "Recv": <uintptr_t>MPI_Recv, "Sendrecv": <uintptr_t>MPI_Sendrecv},
    **{"Isend": <uintptr_t>MPI_Isend, "Irecv": <uintptr_t>MPI_Irecv},
    **{"Wait": <uintptr_t>MPI_Wait, "Waitall": <uintptr_t>MPI_Waitall, "Waitany": <uintptr_t>MPI_Waitany},
    **{"Test": <uintptr_t>MPI_Test, "Testall": <uintptr_t>MPI_Testall, "Testany": <uintptr_t>MPI_Testany},
    **{"Barrier": <uintptr_t>MPI_Barrier, "Bcast": <uintptr_t>MPI_Bcast},
    **{"Reduce": <uintptr_t>MPI_Reduce, "Allreduce": <uintptr_t>MPI_Allreduce},
    **{"Gather": <uintptr_t>MPI_Gather, "Scatter": <uintptr_t>MPI_Scatter},
    **{"Allgather": <uintptr_t>MPI_Allgather},
}
