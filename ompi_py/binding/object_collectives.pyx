"""mpi4py's collectives on objects. As there, every result is a copy, also of a rank's own object.

Where all ranks want the same bytes, the communicator's collectives carry an envelope with the length and a
short pickle, and then a longer one. The rest are messages, with a tag of their own for each call, so what
a failed call leaves behind never reaches a later one.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.limits cimport INT_MAX
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from ompi_py.binding.collectives cimport check_in_step, check_root, check_step, module_for, run_barrier
from ompi_py.binding.collectives cimport select_first
from ompi_py.binding.communicator cimport OBJECT_CONTEXT, Communicator
from ompi_py.binding.pt2pt_args cimport Pickled, pickled_in
from ompi_py.coll cimport coll
from ompi_py.coll.coll cimport Collectives, Operation
from ompi_py.datatype.pickling cimport dumps, loads
from ompi_py.pml.engine cimport Request
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport ELASTIC, Status, Transfer, exchange, exchange_as, give_up, start_send
from ompi_py.pml.ob1 cimport wait_and_free
from ompi_py.runtime.error_text cimport end_failed_call
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, retake_gil

import functools

import mpi4py
from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original
from ompi_py.diagnose.statistics import NATIVE, call_counts


cdef enum:
    ENVELOPE_ROOM = 40  # With the length, it fits a step header of coll shm.
    CALL_BITS = 27


cdef struct Envelope:
    uint64_t length
    char data[ENVELOPE_ROOM]


cdef struct CallTag:
    uint64_t context
    int tag


REDUCES_BY_TREE = getattr(mpi4py.rc, "fast_reduce", True) not in (False, "no")
cdef bint reduces_by_tree = REDUCES_BY_TREE


cdef inline object unwrap(part):
    if type(part) is Pickled:
        return (<Pickled>part).load()
    return loads(<bytes>part, len(<bytes>part))


cdef inline bytes room_for(size_t size):
    return PyBytes_FromStringAndSize(NULL, size)


cdef inline bint is_ours(Communicator comm, str name) except -1:
    select_first(comm)
    return comm.collectives is not None and check_in_step(comm, name) == 0


cdef inline int check(Communicator comm, str name, Outcome outcome, buffers) except -1:
    return settle_orphans() if outcome == OK else comm.raise_outcome(name, outcome, buffers)


cdef inline void fill_envelope(Envelope* envelope, bytes data) noexcept:
    envelope.length = len(data)
    if envelope.length <= ENVELOPE_ROOM:
        memcpy(envelope.data, <const char*>data, envelope.length)


cdef int broadcast_bytes(Communicator comm, bytes data, int root) except -1:
    cdef size_t size = len(data)
    cdef char* bytes_ = PyBytes_AS_STRING(data)
    cdef Collectives group = module_for(comm, "bcast", coll.BROADCAST, size)
    if group is None and size <= INT_MAX:
        call_counts["Bcast"][NATIVE] += 1
        original(MPI.Comm, "Bcast")(comm.native(), MPI.buffer.fromaddress(<size_t>bytes_, size), root)
        return settle_orphans()
    group = comm.collectives
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = coll.broadcast(group, &caller, bytes_, bytes_, size, root)
    retake_gil(&caller)
    return check(comm, "bcast", outcome, data)


def barrier(Communicator comm):
    return run_barrier(comm, "barrier")  # The same collective, so the ranks may spell it either way.


def bcast(Communicator comm, obj, int root=0):
    if not is_ours(comm, "bcast"):
        return NotImplemented
    check_root(comm, "bcast", root)
    cdef bytes data = None, first_round = room_for(sizeof(Envelope))
    cdef Envelope* envelope = <Envelope*>PyBytes_AS_STRING(first_round)
    if comm.rank == root:
        data = dumps(obj)
        fill_envelope(envelope, data)
    with comm.turn:
        broadcast_bytes(comm, first_round, root)
        if envelope.length > ENVELOPE_ROOM:
            if data is None:
                data = room_for(envelope.length)
            broadcast_bytes(comm, data, root)
    return loads(envelope.data, envelope.length) if data is None else unwrap(data)


cdef list gather_everywhere(Communicator comm, str name, bytes data):
    cdef bytes first_round = room_for(comm.size * sizeof(Envelope) + (comm.size + 1) * sizeof(size_t))
    cdef bytes parts = None
    cdef Envelope* envelopes = <Envelope*>PyBytes_AS_STRING(first_round)
    cdef size_t* offsets = <size_t*>(envelopes + comm.size)
    cdef Envelope* own = envelopes + comm.rank
    cdef const char* source = data
    cdef char* target = NULL
    cdef Caller caller = collective_caller()
    cdef Collectives group
    cdef Outcome outcome
    cdef size_t length
    cdef int rank
    fill_envelope(own, data)
    with comm.turn:
        module_for(comm, name, coll.ALLGATHER, sizeof(Envelope))
        group = comm.collectives
        outcome = coll.allgather_blocks(group, &caller, <char*>own, <char*>envelopes, sizeof(Envelope))
        retake_gil(&caller)
        check(comm, name, outcome, (first_round, group))
        offsets[0] = 0
        for rank in range(comm.size):
            length = envelopes[rank].length
            offsets[rank + 1] = offsets[rank] + (length if length > ENVELOPE_ROOM else 0)
        if offsets[comm.size]:
            parts = room_for(offsets[comm.size])
            target = PyBytes_AS_STRING(parts)
            outcome = coll.allgather(group, &caller, source, target, offsets)
            retake_gil(&caller)
            check(comm, name, outcome, (parts, group))
    objects = []
    for rank in range(comm.size):
        length = envelopes[rank].length
        source = target + offsets[rank] if length > ENVELOPE_ROOM else <char*>envelopes[rank].data
        objects.append(loads(source, length))
    return objects


def allgather(Communicator comm, sendobj):
    if not is_ours(comm, "allgather"):
        return NotImplemented
    return gather_everywhere(comm, "allgather", dumps(sendobj))


cdef inline CallTag begin(Communicator comm, Operation operation) noexcept:
    comm.object_calls[<int>operation] += 1
    cdef int number = comm.object_calls[<int>operation] % (1 << CALL_BITS)
    return CallTag(comm.context + OBJECT_CONTEXT, <int>operation << CALL_BITS | number)


cdef inline Transfer addressed(Communicator comm, CallTag call, int rank, bytes data) noexcept:
    return Transfer(Key(call.context, comm.rank, call.tag), comm.world_ranks[rank], data, len(data))


cdef int send(Communicator comm, str name, CallTag call, int rank, bytes data) except -1:
    cdef Transfer outgoing = addressed(comm, call, rank, data)
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = exchange(comm.engine, &caller, &outgoing, NULL, NULL)
    retake_gil(&caller)
    return check_step(comm, name, outcome, data)


cdef Pickled receive(Communicator comm, str name, CallTag call, int rank):
    cdef Transfer incoming = Transfer(Key(call.context, rank, call.tag), comm.world_ranks[rank], NULL, 0)
    cdef Status pml_status
    pml_status.allocated = NULL
    pml_status.length = 0
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = exchange_as(comm.engine, &caller, NULL, &incoming, ELASTIC, &pml_status)
    retake_gil(&caller)
    cdef Pickled pickled = pickled_in(None, &incoming, &pml_status)  # It frees the room if the check raises.
    check_step(comm, name, outcome, None)
    settle_orphans()
    return pickled


cdef list receive_from_all(Communicator comm, str name, CallTag call, bytes own):
    cdef int rank
    return [own if rank == comm.rank else receive(comm, name, call, rank) for rank in range(comm.size)]


cdef list pickle_each(Communicator comm, objects):
    cdef list items = [None] * comm.size if objects is None else list(objects)
    if len(items) != comm.size:
        raise ValueError(f"expecting {comm.size} items, got {len(items)}")
    return [dumps(item) for item in items]


cdef list send_to_all(Communicator comm, str name, CallTag call, list parts, bint also_receives):
    """Send each other rank its part, all at once."""
    cdef Request** sends = <Request**>calloc(comm.size, sizeof(Request*))
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = OK
    cdef Transfer outgoing
    cdef int distance, rank
    if sends == NULL:
        raise MemoryError
    try:
        for distance in range(1, comm.size):
            rank = (comm.rank + distance) % comm.size
            outgoing = addressed(comm, call, rank, parts[rank])
            outcome = start_send(comm.engine, &caller, &outgoing, 0, &sends[rank])
            retake_gil(&caller)
            check_step(comm, name, outcome, None)
        received = receive_from_all(comm, name, call, parts[comm.rank]) if also_receives else None
        for rank in range(comm.size):
            outcome = wait_and_free(comm.engine, &caller, sends[rank], NULL)
            sends[rank] = NULL
            retake_gil(&caller)
            check_step(comm, name, outcome, None)
        return received
    except BaseException:
        for rank in range(comm.size):
            give_up(comm.engine, &caller, sends[rank])
        retake_gil(&caller)
        end_failed_call(comm.pml, OK, parts)
        raise
    finally:
        free(sends)


cdef list gather_at(Communicator comm, str name, bytes data, int root):
    cdef CallTag call = begin(comm, coll.GATHER)
    if comm.rank == root:
        return [unwrap(part) for part in receive_from_all(comm, name, call, data)]
    send(comm, name, call, root, data)
    return None


def gather(Communicator comm, sendobj, int root=0):
    if not is_ours(comm, "gather"):
        return NotImplemented
    check_root(comm, "gather", root)
    return gather_at(comm, "gather", dumps(sendobj), root)


def scatter(Communicator comm, sendobj, int root=0):
    if not is_ours(comm, "scatter"):
        return NotImplemented
    check_root(comm, "scatter", root)
    if comm.rank != root:
        return unwrap(receive(comm, "scatter", begin(comm, coll.SCATTER), root))
    parts = pickle_each(comm, sendobj)
    send_to_all(comm, "scatter", begin(comm, coll.SCATTER), parts, False)
    return unwrap(parts[root])


def alltoall(Communicator comm, sendobj):
    if not is_ours(comm, "alltoall"):
        return NotImplemented
    parts = pickle_each(comm, sendobj)
    return [unwrap(part) for part in send_to_all(comm, "alltoall", begin(comm, coll.ALLTOALL), parts, True)]


cdef inline int reach_of(Communicator comm) noexcept:
    """In the binomial tree from rank 0, our children lie at the powers of two below this distance."""
    return min(comm.rank & -comm.rank if comm.rank else comm.size, comm.size - comm.rank)


cdef object reduce_towards_zero(Communicator comm, str name, CallTag call, bytes data, op):
    """The result, on rank 0. The tree is mpi4py's, so an operator gets the same operands."""
    cdef int distance = 1, reach = reach_of(comm)
    result = unwrap(data) if reach > 1 or comm.rank == 0 else None
    while distance < reach:
        result = op(result, unwrap(receive(comm, name, call, comm.rank + distance)))
        distance *= 2
    if comm.rank:
        send(comm, name, call, comm.rank & (comm.rank - 1), dumps(result) if reach > 1 else data)
    return result


def reduce(Communicator comm, sendobj, op=MPI.SUM, int root=0):
    if not is_ours(comm, "reduce"):
        return NotImplemented
    check_root(comm, "reduce", root)
    cdef bytes data = dumps(sendobj)
    if not reduces_by_tree:
        items = gather_at(comm, "reduce", data, root)
        return None if items is None else functools.reduce(op, items)
    cdef CallTag call = begin(comm, coll.REDUCE)
    result = reduce_towards_zero(comm, "reduce", call, data, op)
    if comm.rank == root:
        return result if root == 0 else unwrap(receive(comm, "reduce", call, 0))
    if comm.rank == 0:
        send(comm, "reduce", call, root, dumps(result))
    return None


def allreduce(Communicator comm, sendobj, op=MPI.SUM):
    if not is_ours(comm, "allreduce"):
        return NotImplemented
    cdef bytes data = dumps(sendobj)
    if not reduces_by_tree:
        return functools.reduce(op, gather_everywhere(comm, "allreduce", data))
    cdef CallTag call = begin(comm, coll.ALLREDUCE)
    result = reduce_towards_zero(comm, "allreduce", call, data, op)
    cdef int distance = 1, reach = reach_of(comm)
    cdef Pickled pickled
    if comm.rank == 0:
        data = dumps(result)
    else:
        pickled = receive(comm, "allreduce", call, comm.rank & (comm.rank - 1))
        if reach == 1:
            return pickled.load()
        data = PyBytes_FromStringAndSize(pickled.data, pickled.size)
    while distance < reach:
        distance *= 2
    while distance > 1:
        distance //= 2
        send(comm, "allreduce", call, comm.rank + distance, data)
    return unwrap(data)
