"""mpi4py's blocking and nonblocking point-to-point methods for buffers."""

cimport numpy as cnp

from ompi_py.comm.communicator cimport Communicator, ours
from ompi_py.comm.request cimport Request, new_request, start
from ompi_py.comm.sides cimport BUFFERED_SEND, RECEIVE, STANDARD_SEND, SYNCHRONOUS_SEND
from ompi_py.comm.sides cimport prepare_receive, prepare_send, run_blocking, send_blocking, snapshot
from ompi_py.pml.ob1 cimport Receipt, Transfer, start_exchange
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.comm.patching import originals_of

cnp.import_array()

cdef dict native = originals_of(MPI.Comm)


cdef inline send(self, str call, buf, int dest, int tag, int manner):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing
    if comm is None:
        return native[call](self, buf, dest, tag)
    send_blocking(comm, call, prepare_send(comm, call, buf, dest, tag, &outgoing), &outgoing, manner)


cdef inline start_sending(self, str call, buf, int dest, int tag, int manner):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing
    if comm is None:
        return native[call](self, buf, dest, tag)
    return start(comm, call, prepare_send(comm, call, buf, dest, tag, &outgoing), &outgoing, manner)


def Send(self, buf, int dest, int tag=0):
    return send(self, "Send", buf, dest, tag, STANDARD_SEND)


def Ssend(self, buf, int dest, int tag=0):
    return send(self, "Ssend", buf, dest, tag, SYNCHRONOUS_SEND)


def Bsend(self, buf, int dest, int tag=0):
    return send(self, "Bsend", buf, dest, tag, BUFFERED_SEND)


def Rsend(self, buf, int dest, int tag=0):
    return send(self, "Rsend", buf, dest, tag, STANDARD_SEND)


def Isend(self, buf, int dest, int tag=0):
    return start_sending(self, "Isend", buf, dest, tag, STANDARD_SEND)


def Issend(self, buf, int dest, int tag=0):
    return start_sending(self, "Issend", buf, dest, tag, SYNCHRONOUS_SEND)


def Ibsend(self, buf, int dest, int tag=0):
    return start_sending(self, "Ibsend", buf, dest, tag, BUFFERED_SEND)


def Irsend(self, buf, int dest, int tag=0):
    return start_sending(self, "Irsend", buf, dest, tag, STANDARD_SEND)


def Recv(self, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    cdef Communicator comm = ours(self)
    cdef Transfer incoming
    cdef Receipt receipt
    if comm is None:
        return native["Recv"](self, buf, source, tag, status)
    received = prepare_receive(comm, "Recv", buf, source, tag, &incoming)
    run_blocking(comm, "Recv", None, NULL, received, &incoming, RECEIVE, status, &receipt)


def Irecv(self, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG):
    cdef Communicator comm = ours(self)
    cdef Transfer incoming
    if comm is None:
        return native["Irecv"](self, buf, source, tag)
    received = prepare_receive(comm, "Irecv", buf, source, tag, &incoming)
    return start(comm, "Irecv", received, &incoming, RECEIVE)


cdef enum:
    REPLACES = 1
    BLOCKS = 2


cdef trade(
    Communicator comm, str call, int form, sendbuf, int dest, int sendtag, recvbuf, int source, int recvtag,
    status
):
    cdef Transfer outgoing, incoming
    cdef Receipt receipt
    sent = prepare_send(comm, call, sendbuf, dest, sendtag, &outgoing)
    received = prepare_receive(comm, call, recvbuf, source, recvtag, &incoming)
    if form & REPLACES and received is not None:
        sent = snapshot(sent, &outgoing)
    if form & BLOCKS:
        run_blocking(comm, call, sent, &outgoing, received, &incoming, 0, status, &receipt)
        return None
    cdef Request twin = new_request(comm, sent, &outgoing, STANDARD_SEND)
    cdef Request request = new_request(comm, received, &incoming, RECEIVE)
    cdef Caller caller = python_caller()
    cdef Outcome outcome = start_exchange(
        comm.engine, &caller, NULL if sent is None else &outgoing, NULL if received is None else &incoming, 0,
        &twin.operation.request, &request.operation.request
    )
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    request.twin = twin
    request.is_active = True
    return request


def Sendrecv(
    self, sendbuf, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG,
    status=None
):
    cdef Communicator comm = ours(self)
    if comm is None:
        return native["Sendrecv"](self, sendbuf, dest, sendtag, recvbuf, source, recvtag, status)
    return trade(comm, "Sendrecv", BLOCKS, sendbuf, dest, sendtag, recvbuf, source, recvtag, status)


def Sendrecv_replace(
    self, buf, int dest, int sendtag=0, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG, status=None
):
    cdef Communicator comm = ours(self)
    if comm is None:
        return native["Sendrecv_replace"](self, buf, dest, sendtag, source, recvtag, status)
    return trade(
        comm, "Sendrecv_replace", BLOCKS | REPLACES, buf, dest, sendtag, buf, source, recvtag, status
    )


def Isendrecv(
    self, sendbuf, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG
):
    cdef Communicator comm = ours(self)
    if comm is None:
        return native["Isendrecv"](self, sendbuf, dest, sendtag, recvbuf, source, recvtag)
    return trade(comm, "Isendrecv", 0, sendbuf, dest, sendtag, recvbuf, source, recvtag, None)


def Isendrecv_replace(self, buf, int dest, int sendtag=0, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG):
    cdef Communicator comm = ours(self)
    if comm is None:
        return native["Isendrecv_replace"](self, buf, dest, sendtag, source, recvtag)
    return trade(comm, "Isendrecv_replace", REPLACES, buf, dest, sendtag, buf, source, recvtag, None)


METHODS = (
    Send, Ssend, Bsend, Rsend, Isend, Issend, Ibsend, Irsend, Recv, Irecv,
    Sendrecv, Sendrecv_replace, Isendrecv, Isendrecv_replace,
)
