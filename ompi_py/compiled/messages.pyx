"""The common, valid sends and receives, without the GIL. Any other is made in Python."""

from libc.stdint cimport int64_t

from ompi_py.binding.communicator cimport Communicator, constants
from ompi_py.binding.pt2pt_args cimport RECEIVE, STANDARD_SEND, SYNCHRONOUS_SEND
from ompi_py.binding.status cimport proc_null_status, write_status
from ompi_py.compiled.argument cimport ABSENT, DONE, FAILED_WITH_BUFFERS_IN_USE, ITEM, NONE, OBJECT, SIGNED
from ompi_py.compiled.argument cimport is_below, is_object_of
from ompi_py.compiled.buffers cimport Buffer, clear_buffer, close_buffer, open_buffer
from ompi_py.compiled.call cimport Irecv, Issend, Recv, Sendrecv, Ssend
from ompi_py.compiled.gil cimport GilState, begin, restore
from ompi_py.compiled.pointers cimport Status as Envelope
from ompi_py.compiled.replay cimport in_python, report, report_receive, settle
from ompi_py.compiled.requests cimport Pending, new_pending, retire
from ompi_py.compiled.routes cimport Route, leave_route, offset_of_handle, take_route
from ompi_py.datatype.contents cimport contents_differ
from ompi_py.pml.matching cimport ANY, Key
from ompi_py.pml.ob1 cimport Operation, Transfer, exchange_as, start_receive, start_send
from ompi_py.system.caller cimport OK, TRUNCATED, Outcome

from mpi4py import MPI


cdef struct Side:
    Transfer transfer
    Buffer buffer
    bint has_peer


cdef object StatusType = MPI.Status
cdef Py_ssize_t FIELDS_OFFSET = offset_of_handle("Status", MPI.Status())


cdef int* fields_of(const Argument* status) noexcept nogil:
    """NULL unless it is an MPI.Status."""
    return <int*>(status.address + FIELDS_OFFSET) if is_object_of(status, StatusType) else NULL


cdef inline bint is_envelope(const Argument* status) noexcept nogil:
    return status.kind == ITEM and status.dtype == NULL  # Numba's items have a text.


cdef bint is_status(const Argument* status) noexcept nogil:
    return status.kind <= NONE or is_envelope(status) or fields_of(status) != NULL


cdef void give_status(const Argument* status, const Status* pml_status) noexcept nogil:
    if status.kind == OBJECT:
        write_status(fields_of(status), pml_status)
    elif status.kind == ITEM:
        (<Envelope*>status.address)[0] = Envelope(
            pml_status.key.source, pml_status.key.tag, min(pml_status.length, pml_status.capacity)
        )


cdef inline bint equals(const Argument* number, int constant) noexcept nogil:
    return number.kind == SIGNED and <int64_t>number.bits == constant


cdef inline bint is_tag(const Argument* tag) noexcept nogil:
    return is_below(tag, <int64_t>constants.TAG_UB + 1)


cdef inline void clear_side(Side* side) noexcept nogil:
    clear_buffer(&side.buffer)
    side.has_peer = False


cdef inline bint open_side(const Argument* buf, bint writable, Side* side) noexcept nogil:
    side.has_peer = open_buffer(buf, writable, &side.buffer)
    side.transfer.data, side.transfer.size = side.buffer.span.data, side.buffer.span.size
    side.transfer.contents = side.buffer.span.contents
    return side.has_peer


cdef inline bint read_send(Communicator comm, const Call* call, Side* side) noexcept nogil:
    if not (call.sendtag.kind == ABSENT or is_tag(&call.sendtag)):
        return False
    if not is_below(&call.dest, comm.size):
        return equals(&call.dest, constants.PROC_NULL)
    side.transfer.key = Key(comm.context, comm.rank, 0 if call.sendtag.kind == ABSENT else call.sendtag.bits)
    side.transfer.peer = comm.world_ranks[call.dest.bits]
    return open_side(&call.sendbuf, False, side)


cdef inline bint read_receive(
    Communicator comm, const Argument* buf, const Argument* source, const Argument* tag, Side* side
) noexcept nogil:
    side.transfer.key, side.transfer.peer = Key(comm.context, ANY, ANY), ANY
    if is_tag(tag):
        side.transfer.key.tag = tag.bits
    elif not (tag.kind == ABSENT or equals(tag, constants.ANY_TAG)):
        return False
    if is_below(source, comm.size):
        side.transfer.key.source, side.transfer.peer = source.bits, comm.world_ranks[source.bits]
    elif not (source.kind == ABSENT or equals(source, constants.ANY_SOURCE)):
        return equals(source, constants.PROC_NULL)
    return open_side(buf, True, side)


cdef inline bint read_both(Communicator comm, const Call* call, Side* sent, Side* received) noexcept nogil:
    if call.method == Recv:
        return is_status(&call.status) and read_receive(
            comm, &call.sendbuf, &call.source, &call.sendtag, received
        )
    if call.method == Sendrecv and not (
        is_status(&call.status) and read_receive(comm, &call.recvbuf, &call.source, &call.recvtag, received)
    ):
        return False
    return read_send(comm, call, sent)


cdef inline CallStatus run(const Call* call, const Route* route, Side* sent, Side* received) noexcept nogil:
    cdef Status pml_status
    cdef bint has_status = (call.method == Recv or call.method == Sendrecv) and call.status.kind > NONE
    if has_status:
        pml_status = proc_null_status()
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = exchange_as(
        route.engine, &gil_state.caller, &sent.transfer if sent.has_peer else NULL,
        &received.transfer if received.has_peer else NULL,
        SYNCHRONOUS_SEND if call.method == Ssend else 0, &pml_status
    )
    restore(&gil_state)
    if has_status and (outcome == OK or outcome == TRUNCATED):
        give_status(&call.status, &pml_status)
    cdef const Transfer* incoming = &received.transfer
    if outcome != OK or (received.has_peer and contents_differ(pml_status.contents, incoming.contents)):
        return report_receive(call, route, outcome, incoming, &pml_status)
    return settle()


cdef CallStatus exchange(const Call* call) noexcept nogil:
    """A blocking send, receive or both."""
    cdef Route* route = take_route(&call.receiver)
    cdef Side sent, received
    cdef CallStatus status
    if route == NULL:
        return in_python(call)
    clear_side(&sent)
    clear_side(&received)
    if read_both(<Communicator>route.communicator, call, &sent, &received):
        status = run(call, route, &sent, &received)
    else:
        status = in_python(call)
    if status != FAILED_WITH_BUFFERS_IN_USE:
        close_buffer(&sent.buffer)
        close_buffer(&received.buffer)
    leave_route(route)
    return status


cdef inline bint read_start(Communicator comm, const Call* call, Side* side) noexcept nogil:
    if call.method == Irecv:
        return read_receive(comm, &call.sendbuf, &call.source, &call.sendtag, side)
    return read_send(comm, call, side)


cdef inline Outcome launch(Route* route, Operation* operation) noexcept nogil:
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = (start_receive if operation.mode == RECEIVE else start_send)(
        route.engine, &gil_state.caller, &operation.transfer, operation.mode, &operation.request
    )
    restore(&gil_state)
    return outcome


cdef CallStatus start(const Call* call) noexcept nogil:
    """A nonblocking send or receive."""
    cdef Route* route = take_route(&call.receiver)
    cdef Pending* pending = NULL
    cdef Side side
    clear_side(&side)
    if route != NULL and read_start(<Communicator>route.communicator, call, &side):
        pending = new_pending()
    if pending == NULL:
        close_buffer(&side.buffer)
        leave_route(route)
        return in_python(call)
    pending.route, pending.view, pending.owner = route, side.buffer.view, call.owner
    pending.has_peer, pending.operation.transfer = side.has_peer, side.transfer
    pending.operation.mode = (
        RECEIVE if call.method == Irecv else SYNCHRONOUS_SEND if call.method == Issend else STANDARD_SEND
    )
    cdef Outcome outcome = launch(route, &pending.operation) if side.has_peer else OK
    if outcome == OK:
        call.results[0] = pending.handle
        return DONE
    cdef CallStatus status = report(call, route, outcome)
    retire(pending, NULL)
    return status
