from ompi_py.binding.communicator cimport Communicator, constants
from ompi_py.binding.status cimport check_status, fill_status, proc_null_status
from ompi_py.datatype.contents cimport contents_differ
from ompi_py.datatype.pieces cimport Pieces
from ompi_py.datatype.spec cimport Span, open_spec, pack_staged, unpack_staged
from ompi_py.pml.engine cimport Request
from ompi_py.pml.matching cimport ANY, Key
from ompi_py.pml.ob1 cimport ELASTIC, SENDS, SYNCHRONOUS, Status, Transfer, exchange_as
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

cimport cython


cdef enum:
    # Further bits of a mode, which the engine ignores.
    BUFFERED = 256
    PICKLED = 512
    COLLECTIVE = 1024

    # The modes of mpi4py's calls. A ready send is a standard one.
    RECEIVE = 0
    RECEIVE_OBJECT = PICKLED | ELASTIC
    STANDARD_SEND = SENDS
    SYNCHRONOUS_SEND = SENDS | SYNCHRONOUS
    BUFFERED_SEND = SENDS | BUFFERED


@cython.final
cdef class Pickled:
    cdef Pieces* pieces
    # Or else it lies in the program's buffer.
    cdef char* data
    cdef size_t size
    cdef object owner

    cdef object load(self)


cdef int refuse_rank(Communicator comm, str call, str role, int rank) except -1
cdef int refuse_tag(Communicator comm, str call, int tag) except -1
cdef int refuse_result(
    Communicator comm, str call, Outcome outcome, const Status* pml_status, object status, object owners
) except -1
cdef str describe_mismatch(object owner, const Transfer* incoming, const Status* pml_status)
cdef object open_pickle(object obj, bint borrows, Transfer* transfer)
cdef int check_contents(
    Communicator comm, str call, object owner, const Transfer* incoming, const Status* pml_status
) except -1
cdef object open_pickle_buffer(Communicator comm, str call, object buf, Transfer* transfer, int* mode)
cdef Pickled pickled_in(object owner, const Transfer* transfer, const Status* pml_status)
cdef object snapshot(object owner, Transfer* transfer)
cdef int send_buffered(Communicator comm, str call, object owner, const Transfer* transfer) except -1
cdef void let_go(Communicator comm, Request* request, object owner, int mode) noexcept


cdef inline bint address_send(Communicator comm, str call, int dest, int tag, Transfer* transfer) except -1:
    """Fill in whom the transfer is for. False for PROC_NULL."""
    if not 0 <= tag <= constants.TAG_UB:
        refuse_tag(comm, call, tag)
    if not 0 <= dest < comm.size:
        return dest != constants.PROC_NULL and refuse_rank(comm, call, "dest", dest)
    transfer.key = Key(comm.context, comm.rank, tag)
    transfer.peer = comm.world_ranks[dest]
    return True


cdef inline bint address_receive(
    Communicator comm, str call, int source, int tag, Transfer* transfer
) except -1:
    if tag == constants.ANY_TAG:
        tag = ANY
    elif not 0 <= tag <= constants.TAG_UB:
        refuse_tag(comm, call, tag)
    if 0 <= source < comm.size:
        transfer.peer = comm.world_ranks[source]
    elif source == constants.ANY_SOURCE:
        source = transfer.peer = ANY
    else:
        return source != constants.PROC_NULL and refuse_rank(comm, call, "source", source)
    transfer.key = Key(comm.context, source, tag)
    return True


cdef inline object open_buffer(Communicator comm, str call, buf, bint writable, Transfer* transfer):
    cdef Span span
    owner = open_spec(comm, call, buf, writable, &span)
    transfer.data = span.data
    transfer.size = span.size
    transfer.contents = span.contents
    return owner


cdef inline object prepare_send(Communicator comm, str call, buf, int dest, int tag, Transfer* transfer):
    """Fill in the transfer and return what keeps its bytes, which is None only for PROC_NULL."""
    if not address_send(comm, call, dest, tag, transfer):
        return None
    owner = open_buffer(comm, call, buf, False, transfer)
    pack_staged(owner)
    return owner


cdef inline object prepare_receive(Communicator comm, str call, buf, int source, int tag, Transfer* transfer):
    if not address_receive(comm, call, source, tag, transfer):
        return None
    return open_buffer(comm, call, buf, True, transfer)


cdef inline int run_blocking(
    Communicator comm, str call, sent, Transfer* outgoing, received, Transfer* incoming, int mode,
    status, Status* pml_status
) except -1:
    """`sent` and `received` are the owners; None means that there is no such side."""
    cdef Caller caller = python_caller()
    if status is not None:
        check_status(status)
        pml_status[0] = proc_null_status()
    cdef Outcome outcome = exchange_as(
        comm.engine, &caller, NULL if sent is None else outgoing, NULL if received is None else incoming,
        mode, pml_status
    )
    retake_gil(&caller)
    if outcome != OK:
        refuse_result(comm, call, outcome, pml_status, status, (sent, received))
    if received is not None:
        unpack_staged(received, pml_status.length)
    if status is not None:
        fill_status(status, pml_status)
    if received is not None and contents_differ(pml_status.contents, incoming.contents):
        check_contents(comm, call, received, incoming, pml_status)
    return settle_orphans()


cdef inline int send_blocking(Communicator comm, str call, owner, Transfer* outgoing, int mode) except -1:
    cdef Status unused
    if mode & BUFFERED and owner is not None:
        return send_buffered(comm, call, owner, outgoing)
    return run_blocking(comm, call, owner, outgoing, None, NULL, mode, None, &unused)
