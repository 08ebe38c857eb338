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

from ompi_py.coll cimport coll
from ompi_py.coll.coll cimport Collectives, Operation
from ompi_py.comm.collectives cimport ON_OBJECTS, calls_served, check_in_step, check_root, check_step
from ompi_py.comm.collectives cimport module_for, select_first
from ompi_py.comm.communicator cimport OBJECT_CONTEXT, Communicator, ours
from ompi_py.comm.pickling cimport dumps, loads
from ompi_py.comm.sides cimport Pickled, pickled_in
from ompi_py.pml.engine cimport Request
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport ELASTIC, Receipt, Transfer, exchange, exchange_as, give_up, settle, start_send
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.runtime.outcomes cimport wind_up
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, retake_gil

import functools

import mpi4py
from mpi4py import MPI

from ompi_py.comm.patching import originals_of
from ompi_py.runtime.statistics import native_calls


cdef enum:
    ENVELOPE_ROOM = 40  # With the length, it fits a notice on the board.
    CALL_BITS = 27


cdef struct Envelope:
    uint64_t length
    char data[ENVELOPE_ROOM]


cdef struct Call:
    uint64_t context
    int tag


cdef dict NATIVE = originals_of(MPI.Comm)
REDUCES_BY_TREE = getattr(mpi4py.rc, "fast_reduce", True) not in (False, "no")
cdef bint reduces_by_tree = REDUCES_BY_TREE


cdef inline object unwrap(part):
    if type(part) is Pickled:
        return (<Pickled>part).load()
    return loads(<bytes>part, len(<bytes>part))


cdef inline bytes room_for(size_t size):
    return PyBytes_FromStringAndSize(NULL, size)


cdef inline Communicator serving(comm_object, str name, Operation operation):
    """None if the call is native."""
    cdef Communicator comm = ours(comm_object)
    if comm is None:
        return None
    select_first(comm)
    if comm.collectives is None:
        native_calls[name] += 1
        return None
    check_in_step(comm, name)
    calls_served[<int>operation + ON_OBJECTS] += 1
    return comm


cdef inline int check(Communicator comm, str name, Outcome outcome, buffers) except -1:
    return settle_orphans() if outcome == OK else comm.raise_outcome(name, outcome, buffers)


cdef inline void seal(Envelope* envelope, bytes data) noexcept:
    envelope.length = len(data)
    if envelope.length <= ENVELOPE_ROOM:
        memcpy(envelope.data, <const char*>data, envelope.length)


cdef int broadcast_bytes(Communicator comm, comm_object, bytes data, int root) except -1:
    cdef size_t size = len(data)
    cdef char* bytes_ = PyBytes_AS_STRING(data)
    cdef Collectives group = module_for(comm, "bcast", coll.BROADCAST, size)
    if group is None and size <= INT_MAX:
        native_calls["Bcast"] += 1
        NATIVE["Bcast"](comm_object, MPI.buffer.fromaddress(<size_t>bytes_, size), root)
        return 0
    group = comm.collectives
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = coll.broadcast(group, &caller, bytes_, bytes_, size, root)
    retake_gil(&caller)
    return check(comm, "bcast", outcome, data)


def bcast(self, obj, int root=0):
    cdef Communicator comm = serving(self, "bcast", coll.BROADCAST)
    if comm is None:
        return NATIVE["bcast"](self, obj, root)
    check_root(comm, "bcast", root)
    cdef bytes data = None, cover = room_for(sizeof(Envelope))
    cdef Envelope* envelope = <Envelope*>PyBytes_AS_STRING(cover)
    if comm.rank == root:
        data = dumps(obj)
        seal(envelope, data)
    with comm.turn:
        broadcast_bytes(comm, self, cover, root)
        if envelope.length > ENVELOPE_ROOM:
            if data is None:
                data = room_for(envelope.length)
            broadcast_bytes(comm, self, data, root)
    return loads(envelope.data, envelope.length) if data is None else unwrap(data)


cdef list gather_everywhere(Communicator comm, str name, bytes data):
    cdef bytes covers = room_for(comm.size * sizeof(Envelope) + (comm.size + 1) * sizeof(size_t))
    cdef bytes parts = None
    cdef Envelope* envelopes = <Envelope*>PyBytes_AS_STRING(covers)
    cdef size_t* offsets = <size_t*>(envelopes + comm.size)
    cdef Envelope* own = envelopes + comm.rank
    cdef const char* source = data
    cdef char* target = NULL
    cdef Caller caller = collective_caller()
    cdef Collectives group
    cdef Outcome outcome
    cdef size_t length
    cdef int rank
    seal(own, data)
    with comm.turn:
        module_for(comm, name, coll.ALLGATHER, sizeof(Envelope))
        group = comm.collectives
        outcome = coll.allgather_blocks(group, &caller, <char*>own, <char*>envelopes, sizeof(Envelope))
        retake_gil(&caller)
        check(comm, name, outcome, (covers, group))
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


def allgather(self, sendobj):
    cdef Communicator comm = serving(self, "allgather", coll.ALLGATHER)
    if comm is None:
        return NATIVE["allgather"](self, sendobj)
    return gather_everywhere(comm, "allgather", dumps(sendobj))


cdef inline Call begin(Communicator comm, Operation operation) noexcept:
    comm.object_calls[<int>operation] += 1
    cdef int number = comm.object_calls[<int>operation] % (1 << CALL_BITS)
    return Call(comm.context + OBJECT_CONTEXT, <int>operation << CALL_BITS | number)


cdef inline Transfer addressed(Communicator comm, Call call, int rank, bytes data) noexcept:
    return Transfer(Key(call.context, comm.rank, call.tag), comm.world_ranks[rank], data, len(data))


cdef int send(Communicator comm, str name, Call call, int rank, bytes data) except -1:
    cdef Transfer outgoing = addressed(comm, call, rank, data)
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = exchange(comm.engine, &caller, &outgoing, NULL, NULL)
    retake_gil(&caller)
    return check_step(comm, name, outcome, data)


cdef Pickled receive(Communicator comm, str name, Call call, int rank):
    cdef Transfer incoming = Transfer(Key(call.context, rank, call.tag), comm.world_ranks[rank], NULL, 0)
    cdef Receipt receipt
    receipt.allocated = NULL
    receipt.length = 0
    cdef Caller caller = collective_caller()
    cdef Outcome outcome = exchange_as(comm.engine, &caller, NULL, &incoming, ELASTIC, &receipt)
    retake_gil(&caller)
    cdef Pickled pickled = pickled_in(None, &incoming, &receipt)  # It frees the room if the check raises.
    check_step(comm, name, outcome, None)
    settle_orphans()
    return pickled


cdef list receive_from_all(Communicator comm, str name, Call call, bytes own):
    cdef int rank
    return [own if rank == comm.rank else receive(comm, name, call, rank) for rank in range(comm.size)]


cdef list pickle_each(Communicator comm, objects):
    cdef list items = [None] * comm.size if objects is None else list(objects)
    if len(items) != comm.size:
        raise ValueError(f"expecting {comm.size} items, got {len(items)}")
    return [dumps(item) for item in items]


cdef list deal(Communicator comm, str name, Call call, list parts, bint also_receives):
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
            outcome = settle(comm.engine, &caller, sends[rank], NULL)
            sends[rank] = NULL
            retake_gil(&caller)
            check_step(comm, name, outcome, None)
        return received
    except BaseException:
        for rank in range(comm.size):
            give_up(comm.engine, &caller, sends[rank])
        retake_gil(&caller)
        wind_up(comm.pml, OK, parts)
        raise
    finally:
        free(sends)


cdef list gather_at(Communicator comm, str name, bytes data, int root):
    cdef Call call = begin(comm, coll.GATHER)
    if comm.rank == root:
        return [unwrap(part) for part in receive_from_all(comm, name, call, data)]
    send(comm, name, call, root, data)
    return None


def gather(self, sendobj, int root=0):
    cdef Communicator comm = serving(self, "gather", coll.GATHER)
    if comm is None:
        return NATIVE["gather"](self, sendobj, root)
    check_root(comm, "gather", root)
    return gather_at(comm, "gather", dumps(sendobj), root)


def scatter(self, sendobj, int root=0):
    cdef Communicator comm = serving(self, "scatter", coll.SCATTER)
    if comm is None:
        return NATIVE["scatter"](self, sendobj, root)
    check_root(comm, "scatter", root)
    if comm.rank != root:
        return unwrap(receive(comm, "scatter", begin(comm, coll.SCATTER), root))
    parts = pickle_each(comm, sendobj)
    deal(comm, "scatter", begin(comm, coll.SCATTER), parts, False)
    return unwrap(parts[root])


def alltoall(self, sendobj):
    cdef Communicator comm = serving(self, "alltoall", coll.ALLTOALL)
    if comm is None:
        return NATIVE["alltoall"](self, sendobj)
    parts = pickle_each(comm, sendobj)
    return [unwrap(part) for part in deal(comm, "alltoall", begin(comm, coll.ALLTOALL), parts, True)]


cdef inline int reach_of(Communicator comm) noexcept:
    """In the binomial tree from rank 0, our children lie at the powers of two below this distance."""
    return min(comm.rank & -comm.rank if comm.rank else comm.size, comm.size - comm.rank)


cdef object reduce_towards_zero(Communicator comm, str name, Call call, bytes data, op):
    """The result, on rank 0. The tree is mpi4py's, so an operator gets the same operands."""
    cdef int distance = 1, reach = reach_of(comm)
    result = unwrap(data) if reach > 1 or comm.rank == 0 else None
    while distance < reach:
        result = op(result, unwrap(receive(comm, name, call, comm.rank + distance)))
        distance *= 2
    if comm.rank:
        send(comm, name, call, comm.rank & (comm.rank - 1), dumps(result) if reach > 1 else data)
    return result


def reduce(self, sendobj, op=MPI.SUM, int root=0):
    cdef Communicator comm = serving(self, "reduce", coll.REDUCE)
    if comm is None:
        return NATIVE["reduce"](self, sendobj, op, root)
    check_root(comm, "reduce", root)
    cdef bytes data = dumps(sendobj)
    if not reduces_by_tree:
        items = gather_at(comm, "reduce", data, root)
        return None if items is None else functools.reduce(op, items)
    cdef Call call = begin(comm, coll.REDUCE)
    result = reduce_towards_zero(comm, "reduce", call, data, op)
    if comm.rank == root:
        return result if root == 0 else unwrap(receive(comm, "reduce", call, 0))
    if comm.rank == 0:
        send(comm, "reduce", call, root, dumps(result))
    return None


def allreduce(self, sendobj, op=MPI.SUM):
    cdef Communicator comm = serving(self, "allreduce", coll.ALLREDUCE)
    if comm is None:
        return NATIVE["allreduce"](self, sendobj, op)
    cdef bytes data = dumps(sendobj)
    if not reduces_by_tree:
        return functools.reduce(op, gather_everywhere(comm, "allreduce", data))
    cdef Call call = begin(comm, coll.ALLREDUCE)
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


METHODS = (bcast, reduce, allreduce, gather, scatter, allgather, alltoall)
