"""mpi4py's reductions and scans of objects. An operator gets the operands that mpi4py would give it.

Python runs between the messages of such a call, so each is a phase of its own. If an operator raises, or its
result cannot be pickled, the ranks that wait for that result raise too.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdlib cimport free

from ompi_py.binding.collective_args cimport check_root
from ompi_py.binding.collective_calls cimport consider_segment, serves
from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.object_collectives cimport allgather_objects, gather_objects, pickle_part
from ompi_py.binding.operators cimport operator_of
from ompi_py.binding.pt2pt_args cimport Pickled
from ompi_py.coll.algorithms cimport run_by_messages
from ompi_py.coll.call cimport ALLREDUCE, EXSCAN, GAVE_UP, NEIGHBOR_ALLTOALL, ON_OBJECTS, REDUCE, SCAN, Call
from ompi_py.coll.call cimport Fault
from ompi_py.coll.call cimport Operation, Side, describe_call, report_fault
from ompi_py.coll.group cimport Group, enter
from ompi_py.coll.inquiry cimport conclude
from ompi_py.datatype.pickling cimport dumps, loads
from ompi_py.datatype.block cimport Block, new_block
from ompi_py.kernels.elements cimport OTHER_ELEMENT, Reduction
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, retake_gil

import functools

import mpi4py
from mpi4py import MPI


cdef enum:
    NOBODY = -1


REDUCES_BY_TREE = getattr(mpi4py.rc, "fast_reduce", True) not in (False, "no")


cdef struct Phases:
    void* comm
    void* name
    Outcome outcome


cdef Pickled trade(Phases* phases, int destination, bytes data, int source):
    """Either may be NOBODY."""
    cdef Communicator comm = <Communicator>phases.comm
    cdef Block sent = new_block(NULL, 0, destination), received = new_block(NULL, 0, source)
    cdef Caller caller = collective_caller()
    cdef Call call
    if destination != NOBODY:
        sent.data, sent.size = PyBytes_AS_STRING(data), len(data)
    describe_call(&call, NEIGHBOR_ALLTOALL, ON_OBJECTS, 0)
    call.sent, call.received = Side(NULL, 0, &sent, 1), Side(NULL, 0, &received, 1)
    phases.outcome = run_by_messages(comm.collectives.group, &caller, &call)
    retake_gil(&caller)
    if phases.outcome != OK:
        free(received.data)
        comm.raise_outcome(<str>phases.name, phases.outcome, data)
    if source == NOBODY:
        return None
    cdef Pickled pickled = Pickled.__new__(Pickled)
    pickled.data, pickled.allocated, pickled.size = received.data, received.data, received.size
    return pickled


cdef inline int send(Phases* phases, int rank, bytes data) except -1:
    trade(phases, rank, data, NOBODY)
    return 0


cdef inline Pickled receive(Phases* phases, int rank):
    return trade(phases, NOBODY, None, rank)


cdef inline object load(bytes data):
    return loads(data, len(data))


cdef inline int reach_of(Communicator comm) noexcept:
    """In the binomial tree from rank 0, our children lie at the powers of two below this distance."""
    return min(comm.rank & -comm.rank if comm.rank else comm.size, comm.size - comm.rank)


cdef object reduce_towards_zero(Communicator comm, Phases* phases, bytes data, op):
    """The result, on rank 0."""
    cdef int distance = 1, reach = reach_of(comm)
    result = load(data) if reach > 1 or comm.rank == 0 else None
    while distance < reach:
        result = op(result, receive(phases, comm.rank + distance).load())
        distance *= 2
    if comm.rank:
        send(phases, comm.rank & (comm.rank - 1), dumps(result) if reach > 1 else data)
    return result


cdef object reduce_to_root(Communicator comm, Phases* phases, bytes data, op, int root):
    result = reduce_towards_zero(comm, phases, data, op)
    if comm.rank == root:
        return result if root == 0 else receive(phases, 0).load()
    if comm.rank == 0:
        send(phases, root, dumps(result))
    return None


cdef object reduce_for_all(Communicator comm, Phases* phases, bytes data, op):
    result = reduce_towards_zero(comm, phases, data, op)
    cdef int distance = 1, reach = reach_of(comm)
    cdef Pickled pickled
    if comm.rank == 0:
        data = dumps(result)
    else:
        pickled = receive(phases, comm.rank & (comm.rank - 1))
        if reach == 1:
            return pickled.load()
        data = PyBytes_FromStringAndSize(pickled.data, pickled.size)
    while distance < reach:
        distance *= 2
    while distance > 1:
        distance //= 2
        send(phases, comm.rank + distance, data)
    return load(data)


cdef object scan_by_doubling(Communicator comm, Phases* phases, bytes own, op, bint is_inclusive):
    """Partners trade the totals of aligned blocks of ranks."""
    cdef int partner, distance = 1
    cdef bytes block = own
    cdef list earlier = []
    cdef Pickled theirs
    while distance < comm.size:
        partner = comm.rank ^ distance
        distance *= 2
        if partner >= comm.size:
            continue
        theirs = trade(phases, partner, block, partner)
        # Even the last total, which nobody needs: a bad operand then raises on the ranks where mpi4py does.
        if partner < comm.rank:
            earlier.append(theirs)
            total = op(theirs.load(), load(block))
        else:
            total = op(load(block), theirs.load())
        block = dumps(total) if distance < comm.size else None
    result = load(own) if is_inclusive else (<Pickled>earlier.pop(0)).load() if earlier else None
    for theirs in earlier:
        result = op(theirs.load(), result)
    return result


cdef object scan_on_rank_zero(Communicator comm, Phases* phases, bytes own, op, bint is_inclusive):
    """For `mpi4py.rc.fast_reduce = False`, which folds from the left."""
    cdef int rank
    cdef bytes before, total = own
    if comm.rank:
        return trade(phases, 0, own, 0).load()
    for rank in range(1, comm.size):
        before, total = total, dumps(op(load(total), receive(phases, rank).load()))
        send(phases, rank, total if is_inclusive else before)
    return load(own) if is_inclusive else None


cdef inline object run_phases(Communicator comm, Phases* phases, const Call* call, bytes data, op):
    if call.operation == REDUCE:
        return reduce_to_root(comm, phases, data, op, call.root)
    if call.operation == ALLREDUCE:
        return reduce_for_all(comm, phases, data, op)
    if REDUCES_BY_TREE:
        return scan_by_doubling(comm, phases, data, op, call.operation == SCAN)
    return scan_on_rank_zero(comm, phases, data, op, call.operation == SCAN)


cdef object run(Communicator comm, str name, Operation operation, sendobj, op, int root):
    cdef bytes data = pickle_part(comm, sendobj)
    cdef Reduction reduction = Reduction(NULL, operator_of(op), OTHER_ELEMENT, 0)
    cdef Group* group = comm.collectives.group
    cdef Caller caller = collective_caller()
    cdef Phases phases = Phases(<void*>comm, <void*>name, OK)
    cdef Outcome outcome
    cdef Call call
    describe_call(&call, operation, ON_OBJECTS, root)
    call.reduction = &reduction
    with comm.turn:
        if comm.wants_segment:
            consider_segment(comm, name, &call)
        outcome = enter(group, &caller, &call)
        retake_gil(&caller)
        if outcome != OK:
            comm.raise_outcome(name, outcome, None)
        try:
            result = run_phases(comm, &phases, &call, data, op)
        except BaseException:
            if phases.outcome == OK:
                phases.outcome = report_fault(
                    Fault(GAVE_UP, comm.engine.rank, group.signature, group.signature)
                )
            conclude(group, &caller, operation, phases.outcome)
            retake_gil(&caller)
            raise
        outcome = conclude(group, &caller, operation, OK)
        retake_gil(&caller)
        if outcome != OK:
            comm.raise_outcome(name, outcome, None)
    settle_orphans()
    return result


def reduce(Communicator comm, sendobj, op=MPI.SUM, int root=0):
    if not serves(comm):
        return NotImplemented
    check_root(comm, "reduce", root)
    if REDUCES_BY_TREE:
        return run(comm, "reduce", REDUCE, sendobj, op, root)
    items = gather_objects(comm, "reduce", sendobj, root)
    return None if items is None else functools.reduce(op, items)


def allreduce(Communicator comm, sendobj, op=MPI.SUM):
    if not serves(comm):
        return NotImplemented
    if REDUCES_BY_TREE:
        return run(comm, "allreduce", ALLREDUCE, sendobj, op, 0)
    return functools.reduce(op, allgather_objects(comm, "allreduce", sendobj))


def scan(Communicator comm, sendobj, op=MPI.SUM):
    return run(comm, "scan", SCAN, sendobj, op, 0) if serves(comm) else NotImplemented


def exscan(Communicator comm, sendobj, op=MPI.SUM):
    return run(comm, "exscan", EXSCAN, sendobj, op, 0) if serves(comm) else NotImplemented
