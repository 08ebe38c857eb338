"""mpi4py's point-to-point methods for objects. A message's bytes are exactly `MPI.pickle.dumps(obj)`."""

cimport numpy as cnp

from ompi_py.comm.communicator cimport Communicator, ours
from ompi_py.comm.request cimport start
from ompi_py.comm.sides cimport BUFFERED_SEND, STANDARD_SEND, SYNCHRONOUS_SEND, aim_receive, aim_send
from ompi_py.comm.sides cimport open_landing, open_pickle, pickled_in, run_blocking, send_blocking
from ompi_py.pml.ob1 cimport Receipt, Transfer

import warnings

from mpi4py import MPI

from ompi_py.comm.patching import originals_of

cnp.import_array()

cdef dict native = originals_of(MPI.Comm)


cdef inline prepare_pickle(Communicator comm, str call, obj, int dest, int tag, Transfer* transfer):
    return open_pickle(obj, transfer) if aim_send(comm, call, dest, tag, transfer) else None


cdef inline prepare_landing(
    Communicator comm, str call, buf, int source, int tag, Transfer* transfer, int* manner
):
    if not aim_receive(comm, call, source, tag, transfer):
        return None
    return open_landing(comm, call, buf, transfer, manner)


cdef send_object(self, str call, obj, int dest, int tag, int manner, bint blocks):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing
    if comm is None:
        return native[call](self, obj, dest, tag)
    sent = prepare_pickle(comm, call, obj, dest, tag, &outgoing)
    if not blocks:
        return start(comm, call, sent, &outgoing, manner)
    send_blocking(comm, call, sent, &outgoing, manner)


def send(self, obj, int dest, int tag=0):
    return send_object(self, "send", obj, dest, tag, STANDARD_SEND, True)


def ssend(self, obj, int dest, int tag=0):
    return send_object(self, "ssend", obj, dest, tag, SYNCHRONOUS_SEND, True)


def bsend(self, obj, int dest, int tag=0):
    return send_object(self, "bsend", obj, dest, tag, BUFFERED_SEND, True)


def isend(self, obj, int dest, int tag=0):
    return send_object(self, "isend", obj, dest, tag, STANDARD_SEND, False)


def issend(self, obj, int dest, int tag=0):
    return send_object(self, "issend", obj, dest, tag, SYNCHRONOUS_SEND, False)


def ibsend(self, obj, int dest, int tag=0):
    return send_object(self, "ibsend", obj, dest, tag, BUFFERED_SEND, False)


cdef receive_object(Communicator comm, str call, sent, Transfer* outgoing, buf, int source, int tag, status):
    cdef Transfer incoming
    cdef Receipt receipt
    cdef int manner = 0
    if buf is not None:
        warnings.warn("the 'buf' argument is deprecated", UserWarning, stacklevel=1)
    landing = prepare_landing(comm, call, buf, source, tag, &incoming, &manner)
    run_blocking(comm, call, sent, outgoing, landing, &incoming, manner, status, &receipt)
    return None if landing is None else pickled_in(landing, &incoming, &receipt).load()


def recv(self, buf=None, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    cdef Communicator comm = ours(self)
    if comm is None:
        return native["recv"](self, buf, source, tag, status)
    return receive_object(comm, "recv", None, NULL, buf, source, tag, status)


def sendrecv(
    self, sendobj, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE, int recvtag=MPI.ANY_TAG,
    status=None
):
    cdef Communicator comm = ours(self)
    cdef Transfer outgoing
    if comm is None:
        return native["sendrecv"](self, sendobj, dest, sendtag, recvbuf, source, recvtag, status)
    sent = prepare_pickle(comm, "sendrecv", sendobj, dest, sendtag, &outgoing)
    return receive_object(comm, "sendrecv", sent, &outgoing, recvbuf, source, recvtag, status)


def irecv(self, buf=None, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG):
    cdef Communicator comm = ours(self)
    cdef Transfer incoming
    cdef int manner = 0
    if comm is None:
        return native["irecv"](self, buf, source, tag)
    landing = prepare_landing(comm, "irecv", buf, source, tag, &incoming, &manner)
    return start(comm, "irecv", landing, &incoming, manner)


METHODS = (send, ssend, bsend, isend, issend, ibsend, recv, sendrecv, irecv)
