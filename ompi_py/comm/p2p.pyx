"""mpi4py's point-to-point methods. Each checks all its arguments before a byte moves."""

cimport numpy as cnp

from ompi_py.comm.buffers cimport UNSUPPORTED, Span, open_spec, refuse_spec
from ompi_py.comm.communicator cimport Communicator, constants, ours
from ompi_py.comm.request cimport Request, new_request
from ompi_py.comm.status cimport check_status, describe_truncation, fill_status, null_receipt
from ompi_py.pml.matching cimport ANY, Key
from ompi_py.pml.ob1 cimport Receipt, Transfer, exchange, start_receive, start_send
from ompi_py.system.caller cimport OK, TRUNCATED, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.comm.patching import original

cnp.import_array()

cdef object native_send = original(MPI.Comm, "Send")
cdef object native_recv = original(MPI.Comm, "Recv")
cdef object native_sendrecv = original(MPI.Comm, "Sendrecv")
cdef object native_isend = original(MPI.Comm, "Isend")
cdef object native_irecv = original(MPI.Comm, "Irecv")


cdef int refuse_rank(Communicator comm, str call, str role, int rank) except -1:
    return comm.fail(
        call, MPI.ERR_RANK, f"{role} {rank} is not a rank of this communicator (0 to {comm.size - 1})"
    )


cdef int refuse_tag(Communicator comm, str call, int tag) except -1:
    return comm.fail(call, MPI.ERR_TAG, f"tag {tag} is outside the range 0 to {constants.TAG_UB}")


cdef inline object open_buffer(Communicator comm, str call, buf, bint writable, Transfer* transfer):
    cdef Span span
    keeper = open_spec(comm, call, buf, writable, &span)
    if keeper is UNSUPPORTED:
        refuse_spec(call)
    transfer.data = span.data
    transfer.size = span.size
    return keeper


cdef inline object prepare_send(Communicator comm, str call, buf, int dest, int tag, Transfer* transfer):
    """Fill in the transfer and return what keeps its buffer, which is None only for PROC_NULL."""
    if not 0 <= tag <= constants.TAG_UB:
        refuse_tag(comm, call, tag)
    if not 0 <= dest < comm.size:
        if dest == constants.PROC_NULL:
            return None
        refuse_rank(comm, call, "dest", dest)
    transfer.key = Key(comm.context, comm.rank, tag)
    transfer.peer = comm.world_ranks[dest]
    return open_buffer(comm, call, buf, False, transfer)


cdef inline object prepare_receive(Communicator comm, str call, buf, int source, int tag, Transfer* transfer):
    if tag == constants.ANY_TAG:
        tag = ANY
    elif not 0 <= tag <= constants.TAG_UB:
        refuse_tag(comm, call, tag)
    if 0 <= source < comm.size:
        transfer.peer = comm.world_ranks[source]
    elif source == constants.ANY_SOURCE:
        source = transfer.peer = ANY
    elif source == constants.PROC_NULL:
        return None
    else:
        refuse_rank(comm, call, "source", source)
    transfer.key = Key(comm.context, source, tag)
    return open_buffer(comm, call, buf, True, transfer)


cdef inline int run_blocking(
    Communicator comm, str call, sent, Transfer* outgoing, received, Transfer* incoming, status
) except -1:
    """`sent` and `received` keep the buffers; None means that there is no such side."""
    cdef Caller caller = python_caller()
    cdef Receipt receipt
    if status is not None:
        check_status(status)
        receipt = null_receipt()
    cdef Outcome outcome = exchange(
        comm.engine, &caller, NULL if sent is None else outgoing, NULL if received is None else incoming,
        &receipt
    )
    retake_gil(&caller)
    if outcome != OK and outcome != TRUNCATED:
        comm.raise_outcome(call, outcome, (sent, received))
    if status is not None:
        fill_status(status, &receipt)
    if outcome == TRUNCATED:
        comm.fail(call, MPI.ERR_TRUNCATE, describe_truncation(&receipt))
    return 0


cdef inline Request start(Communicator comm, str call, keeper, Transfer* transfer, bint is_send):
    cdef Request request = new_request(comm, is_send)
    cdef Caller caller = python_caller()
    cdef Outcome outcome
    if keeper is None:
        request.receipt = null_receipt()
        return request
    if is_send:
        outcome = start_send(comm.engine, &caller, transfer, False, &request.pending)
    else:
        outcome = start_receive(comm.engine, &caller, transfer, False, &request.pending)
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    request.buffer = keeper
    return request


def Send(self, buf, int dest, int tag=0):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing
    if comm is None:
        return native_send(self, buf, dest, tag)
    sent = prepare_send(comm, "Send", buf, dest, tag, &outgoing)
    run_blocking(comm, "Send", sent, &outgoing, None, NULL, None)


def Recv(self, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    cdef Communicator comm = ours(self)
    cdef Transfer incoming
    if comm is None:
        return native_recv(self, buf, source, tag, status)
    received = prepare_receive(comm, "Recv", buf, source, tag, &incoming)
    run_blocking(comm, "Recv", None, NULL, received, &incoming, status)


def Sendrecv(
    self, sendbuf, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG,
    status=None
):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing, incoming
    if comm is None:
        return native_sendrecv(self, sendbuf, dest, sendtag, recvbuf, source, recvtag, status)
    sent = prepare_send(comm, "Sendrecv", sendbuf, dest, sendtag, &outgoing)
    received = prepare_receive(comm, "Sendrecv", recvbuf, source, recvtag, &incoming)
    run_blocking(comm, "Sendrecv", sent, &outgoing, received, &incoming, status)


def Isend(self, buf, int dest, int tag=0):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing
    if comm is None:
        return native_isend(self, buf, dest, tag)
    return start(comm, "Isend", prepare_send(comm, "Isend", buf, dest, tag, &outgoing), &outgoing, True)


def Irecv(self, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG):
    cdef Communicator comm = ours(self)
    cdef Transfer incoming
    if comm is None:
        return native_irecv(self, buf, source, tag)
    return start(comm, "Irecv", prepare_receive(comm, "Irecv", buf, source, tag, &incoming), &incoming, False)


METHODS = (Send, Recv, Sendrecv, Isend, Irecv)
