"""The sending and the receiving side of a point-to-point call: from its arguments to a Transfer, and back.

A side's owner is the object that holds its bytes in place. Every argument is checked before a byte moves.
"""

from cpython.bytes cimport PyBytes_AS_STRING
from cpython.number cimport PyIndex_Check
from libc.stdint cimport uint32_t
cimport cython
cimport numpy as cnp

from ompi_py.binding.status cimport describe_truncation
from ompi_py.datatype.block cimport Block
from ompi_py.datatype.contents cimport describe_difference
from ompi_py.datatype.pickling cimport dumps, snapshot_at
from ompi_py.datatype.pieces cimport free_pieces
from ompi_py.datatype.spec cimport contents_of_first, views_device
from ompi_py.datatype.staging cimport Staging
from ompi_py.datatype.unpickling cimport load_pieces, loads
from ompi_py.pml.ob1 cimport start_send
from ompi_py.runtime.orphans cimport Unpack, adopt, release_orphans
from ompi_py.system.caller cimport TRUNCATED

from mpi4py import MPI

cnp.import_array()


cdef int refuse_rank(Communicator comm, str call, str role, int rank) except -1:
    return comm.fail(
        call, MPI.ERR_RANK, f"{role} {rank} is not a rank of this communicator (0 to {comm.size - 1})"
    )


cdef int refuse_tag(Communicator comm, str call, int tag) except -1:
    return comm.fail(call, MPI.ERR_TAG, f"tag {tag} is outside the range 0 to {constants.TAG_UB}")


cdef int refuse_result(
    Communicator comm, str call, Outcome outcome, const Status* pml_status, object status, object owners
) except -1:
    """A blocking call has failed. The last of `owners` is that of its receive."""
    if outcome != TRUNCATED:
        return comm.raise_outcome(call, outcome, owners)
    unpack_staged(owners[len(owners) - 1], pml_status.capacity)
    fill_status(status, pml_status)
    return comm.fail(call, MPI.ERR_TRUNCATE, describe_truncation(pml_status))


cdef str describe_mismatch(object owner, const Transfer* incoming, const Status* pml_status):
    """None if the message suits as much of the receive as it fills."""
    cdef uint32_t expected = contents_of_first(owner, incoming.contents, pml_status.length)
    if not contents_differ(pml_status.contents, expected):
        return None
    return describe_difference(
        pml_status.contents, expected, f"rank {pml_status.key.source}, with tag {pml_status.key.tag},"
    )


cdef int check_contents(
    Communicator comm, str call, object owner, const Transfer* incoming, const Status* pml_status
) except -1:
    problem = describe_mismatch(owner, incoming, pml_status)
    return 0 if problem is None else comm.fail(call, MPI.ERR_TYPE, problem)


cdef object open_pickle(object obj, bint borrows, Transfer* transfer):
    cdef Block pickle
    owner = dumps(obj, borrows, &pickle)
    transfer.data, transfer.size, transfer.contents = pickle.data, pickle.size, pickle.contents
    return owner


cdef object open_pickle_buffer(Communicator comm, str call, object buf, Transfer* transfer, int* mode):
    """Where a pickle is to land: in the buffer or number of bytes that the program gave, or else anywhere."""
    transfer.contents = 0
    if buf is None:
        transfer.data, transfer.size, mode[0] = NULL, 0, RECEIVE_OBJECT
        return b""
    is_size = PyIndex_Check(buf) and not (isinstance(buf, cnp.ndarray) and buf.ndim)
    memory = MPI.buffer.allocate(buf) if is_size else MPI.buffer.frombuffer(buf)
    mode[0] = PICKLED
    if not is_size and views_device(memory):
        return open_buffer(comm, call, (memory, MPI.BYTE), True, transfer)  # To load the host's copy.
    transfer.data, transfer.size = <char*><size_t>memory.address, memory.nbytes
    return memory


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Pickled:
    """An object that has arrived. Loading it runs the program's code, and so comes last."""

    def __dealloc__(self):
        free_pieces(self.pieces)

    cdef object load(self):
        return loads(self.data, self.size) if self.pieces == NULL else load_pieces(self.pieces, True)


cdef Pickled pickled_in(object owner, const Transfer* transfer, const Status* pml_status):
    cdef Pickled pickled = Pickled.__new__(Pickled)
    pickled.owner = owner
    pickled.pieces, pickled.data, pickled.size = pml_status.pieces, transfer.data, pml_status.length
    return pickled


cdef object snapshot(object owner, Transfer* transfer):
    """Point a send at a copy of its bytes, unless they are a pickle of our own, and return their owner."""
    if owner is None or type(owner) is bytes:
        return owner
    cdef bytes copy = snapshot_at(transfer.data, transfer.size)
    transfer.data = PyBytes_AS_STRING(copy)
    return copy


cdef int send_buffered(Communicator comm, str call, object owner, const Transfer* transfer) except -1:
    """The copy is ours, so the buffer that the program has attached to MPI is neither used nor a limit."""
    cdef Transfer outgoing = transfer[0]
    cdef Caller caller = python_caller()
    cdef Request* request
    release_orphans()
    copy = snapshot(owner, &outgoing)
    cdef Outcome outcome = start_send(comm.engine, &caller, &outgoing, 0, &request)
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    if request != NULL:
        let_go(comm, request, copy, SENDS)
    return 0


cdef void let_go(Communicator comm, Request* request, object owner, int mode) noexcept:
    """The transfer goes on with no owner, and keeps its bytes alive."""
    cdef bint receives = not mode & SENDS, is_staged = type(owner) is Staging
    cdef bint is_visible = type(owner) is not bytes and (receives or not is_staged)
    if is_staged and not receives:
        (<Staging>owner).owner = None  # It has been packed.
    adopt(
        comm.pml, request, owner, is_visible, receives,
        <Unpack>unpack_staged if receives and is_staged else NULL
    )
