"""mpi4py's blocking and nonblocking point-to-point methods for buffers."""

cimport numpy as cnp

from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.pt2pt_args cimport BUFFERED_SEND, RECEIVE, STANDARD_SEND, SYNCHRONOUS_SEND
from ompi_py.binding.pt2pt_args cimport prepare_receive, prepare_send, run_blocking, send_blocking, snapshot
from ompi_py.binding.request cimport Request, new_request, start
from ompi_py.pml.ob1 cimport Status, Transfer, start_exchange
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

cnp.import_array()


cdef inline send(Communicator comm, str call, buf, int dest, int tag, int mode):
    cdef Transfer outgoing
    send_blocking(comm, call, prepare_send(comm, call, buf, dest, tag, &outgoing), &outgoing, mode)


cdef inline start_sending(Communicator comm, str call, buf, int dest, int tag, int mode):
    cdef Transfer outgoing
    return start(comm, call, prepare_send(comm, call, buf, dest, tag, &outgoing), &outgoing, mode)


def Send(Communicator comm, buf, int dest, int tag=0):
    return send(comm, "Send", buf, dest, tag, STANDARD_SEND)


def Ssend(Communicator comm, buf, int dest, int tag=0):
    return send(comm, "Ssend", buf, dest, tag, SYNCHRONOUS_SEND)


def Bsend(Communicator comm, buf, int dest, int tag=0):
    return send(comm, "Bsend", buf, dest, tag, BUFFERED_SEND)


def Rsend(Communicator comm, buf, int dest, int tag=0):
    return send(comm, "Rsend", buf, dest, tag, STANDARD_SEND)


def Isend(Communicator comm, buf, int dest, int tag=0):
    return start_sending(comm, "Isend", buf, dest, tag, STANDARD_SEND)


def Issend(Communicator comm, buf, int dest, int tag=0):
    return start_sending(comm, "Issend", buf, dest, tag, SYNCHRONOUS_SEND)


def Ibsend(Communicator comm, buf, int dest, int tag=0):
    return start_sending(comm, "Ibsend", buf, dest, tag, BUFFERED_SEND)


def Irsend(Communicator comm, buf, int dest, int tag=0):
    return start_sending(comm, "Irsend", buf, dest, tag, STANDARD_SEND)


def Recv(Communicator comm, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    cdef Transfer incoming
    cdef Status pml_status
    received = prepare_receive(comm, "Recv", buf, source, tag, &incoming)
    run_blocking(comm, "Recv", None, NULL, received, &incoming, RECEIVE, status, &pml_status)


def Irecv(Communicator comm, buf, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG):
    cdef Transfer incoming
    received = prepare_receive(comm, "Irecv", buf, source, tag, &incoming)
    return start(comm, "Irecv", received, &incoming, RECEIVE)


cdef enum:
    REPLACES = 1
    BLOCKS = 2


cdef sendrecv(
    Communicator comm, str call, int form, sendbuf, int dest, int sendtag, recvbuf, int source, int recvtag,
    status
):
    cdef Transfer outgoing, incoming
    cdef Status pml_status
    sent = prepare_send(comm, call, sendbuf, dest, sendtag, &outgoing)
    received = prepare_receive(comm, call, recvbuf, source, recvtag, &incoming)
    if form & REPLACES and received is not None:
        sent = snapshot(sent, &outgoing)
    if form & BLOCKS:
        run_blocking(comm, call, sent, &outgoing, received, &incoming, 0, status, &pml_status)
        return None
    cdef Request paired_send = new_request(comm, sent, &outgoing, STANDARD_SEND)
    cdef Request request = new_request(comm, received, &incoming, RECEIVE)
    cdef Caller caller = python_caller()
    cdef Outcome outcome = start_exchange(
        comm.engine, &caller, NULL if sent is None else &outgoing, NULL if received is None else &incoming, 0,
        &paired_send.operation.request, &request.operation.request
    )
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    request.paired_send = paired_send
    request.is_active = True
    return request


def Sendrecv(
    Communicator comm, sendbuf, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE,
    int recvtag=MPI.ANY_TAG, status=None
):
    return sendrecv(comm, "Sendrecv", BLOCKS, sendbuf, dest, sendtag, recvbuf, source, recvtag, status)


def Sendrecv_replace(
    Communicator comm, buf, int dest, int sendtag=0, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG,
    status=None
):
    return sendrecv(
        comm, "Sendrecv_replace", BLOCKS | REPLACES, buf, dest, sendtag, buf, source, recvtag, status
    )


def Isendrecv(
    Communicator comm, sendbuf, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE,
    int recvtag=MPI.ANY_TAG
):
    return sendrecv(comm, "Isendrecv", 0, sendbuf, dest, sendtag, recvbuf, source, recvtag, None)


def Isendrecv_replace(
    Communicator comm, buf, int dest, int sendtag=0, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG
):
    return sendrecv(comm, "Isendrecv_replace", REPLACES, buf, dest, sendtag, buf, source, recvtag, None)
