"""mpi4py's point-to-point methods for objects. A message's bytes are exactly `MPI.pickle.dumps(obj)`."""

cimport numpy as cnp

from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.pt2pt_args cimport BUFFERED_SEND, STANDARD_SEND, SYNCHRONOUS_SEND, address_receive
from ompi_py.binding.pt2pt_args cimport address_send, open_pickle, open_pickle_buffer, pickled_in
from ompi_py.binding.pt2pt_args cimport run_blocking, send_blocking
from ompi_py.binding.request cimport start
from ompi_py.datatype.convertor cimport Convertor
from ompi_py.datatype.layout cimport run_of
from ompi_py.datatype.pickling cimport snapshot_at
from ompi_py.pml.ob1 cimport Status, Transfer
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport Caller, lock, python_caller, retake_gil, unlock

import warnings

from mpi4py import MPI

cnp.import_array()


cdef inline prepare_pickle(
    Communicator comm, str call, obj, int dest, int tag, bint borrows, Transfer* transfer
):
    return open_pickle(obj, borrows, transfer) if address_send(comm, call, dest, tag, transfer) else None


cdef inline prepare_pickle_receive(
    Communicator comm, str call, buf, int source, int tag, Transfer* transfer, int* mode
):
    if not address_receive(comm, call, source, tag, transfer):
        return None
    return open_pickle_buffer(comm, call, buf, transfer, mode)


cdef int stop_borrowing(Communicator comm, sent) except -1:
    """A send that has been interrupted goes on, while the program may change its arrays."""
    if type(sent) is not Convertor or not load_relaxed(&comm.engine.given_up):
        return 0
    cdef Convertor convertor = <Convertor>sent
    cdef bytes copy = snapshot_at(convertor.packed, convertor.layout.size)
    cdef char* origin = copy
    cdef Caller caller = python_caller()
    convertor.few[0] = run_of(len(copy))
    lock(&comm.engine.sink.lock, &caller)
    convertor.origin, convertor.layout = origin, &convertor.few[0]
    unlock(&comm.engine.sink.lock)
    retake_gil(&caller)
    convertor.holder = copy
    return 0


cdef send_object(Communicator comm, str call, obj, int dest, int tag, int mode, bint blocks):
    cdef Transfer outgoing
    sent = prepare_pickle(comm, call, obj, dest, tag, blocks and mode != BUFFERED_SEND, &outgoing)
    if not blocks:
        return start(comm, call, sent, &outgoing, mode)
    try:
        send_blocking(comm, call, sent, &outgoing, mode)
    except BaseException:
        stop_borrowing(comm, sent)
        raise


def send(Communicator comm, obj, int dest, int tag=0):
    return send_object(comm, "send", obj, dest, tag, STANDARD_SEND, True)


def ssend(Communicator comm, obj, int dest, int tag=0):
    return send_object(comm, "ssend", obj, dest, tag, SYNCHRONOUS_SEND, True)


def bsend(Communicator comm, obj, int dest, int tag=0):
    return send_object(comm, "bsend", obj, dest, tag, BUFFERED_SEND, True)


def isend(Communicator comm, obj, int dest, int tag=0):
    return send_object(comm, "isend", obj, dest, tag, STANDARD_SEND, False)


def issend(Communicator comm, obj, int dest, int tag=0):
    return send_object(comm, "issend", obj, dest, tag, SYNCHRONOUS_SEND, False)


def ibsend(Communicator comm, obj, int dest, int tag=0):
    return send_object(comm, "ibsend", obj, dest, tag, BUFFERED_SEND, False)


cdef receive_object(Communicator comm, str call, sent, Transfer* outgoing, buf, int source, int tag, status):
    cdef Transfer incoming
    cdef Status pml_status
    cdef int mode = 0
    if buf is not None:
        warnings.warn("the 'buf' argument is deprecated", UserWarning, stacklevel=1)
    received = prepare_pickle_receive(comm, call, buf, source, tag, &incoming, &mode)
    try:
        run_blocking(comm, call, sent, outgoing, received, &incoming, mode, status, &pml_status)
    except BaseException:
        stop_borrowing(comm, sent)
        raise
    return None if received is None else pickled_in(received, &incoming, &pml_status).load()


def recv(Communicator comm, buf=None, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return receive_object(comm, "recv", None, NULL, buf, source, tag, status)


def sendrecv(
    Communicator comm, sendobj, int dest, int sendtag=0, recvbuf=None, int source=MPI.ANY_SOURCE,
    int recvtag=MPI.ANY_TAG, status=None
):
    cdef Transfer outgoing
    sent = prepare_pickle(comm, "sendrecv", sendobj, dest, sendtag, recvbuf is None, &outgoing)
    return receive_object(comm, "sendrecv", sent, &outgoing, recvbuf, source, recvtag, status)


def irecv(Communicator comm, buf=None, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG):
    cdef Transfer incoming
    cdef int mode = 0
    received = prepare_pickle_receive(comm, "irecv", buf, source, tag, &incoming, &mode)
    return start(comm, "irecv", received, &incoming, mode)
