"""mpi4py's reductions and scans of objects. An operator gets the operands that mpi4py would give it.

Python runs between the messages of such a call, so each is a phase of its own. If an operator raises, or its
result cannot be pickled, the ranks that wait for that result raise too.

A rank with a long array that a kernel could combine first sends its parent in the tree only an *offer*: the
array's type and shape. If rank 0 finds that all offer the same, they reduce in slices. Any rank that finds
otherwise turns its children's offers down, and they send their pickles after all.
"""

from cpython.bytes cimport PyBytes_AS_STRING
cimport numpy as cnp

from ompi_py.binding.collective_args cimport check_root
from ompi_py.binding.collective_calls cimport consider_segment, serves
from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.object_collectives cimport allgather_objects, gather_objects, pickle_of, pickle_part
from ompi_py.binding.object_collectives cimport room_for_root
from ompi_py.binding.operators cimport operator_of
from ompi_py.coll.algorithms cimport run_by_messages
from ompi_py.coll.call cimport ALLREDUCE, BLOCKING, BROADCAST, EXSCAN, GAVE_UP, NEIGHBOR_ALLTOALL, ON_OBJECTS
from ompi_py.coll.call cimport REDUCE, SCAN, Call, Fault, Operation, Side, describe_call, report_fault
from ompi_py.coll.group cimport Group, enter
from ompi_py.coll.inquiry cimport conclude
from ompi_py.coll.pickles cimport share_pickles
from ompi_py.coll.slices cimport SHORTEST_SLICE, reduce_in_slices
from ompi_py.compat.free_threading cimport call_unlocked_on_two as combine
from ompi_py.datatype.contents cimport AN_OFFER
from ompi_py.datatype.pickling cimport has_default_settings
from ompi_py.datatype.pieces cimport Pieces
from ompi_py.datatype.unpickling cimport load_block, load_pieces
from ompi_py.datatype.vector cimport Vector, new_vector
from ompi_py.kernels cimport elements
from ompi_py.kernels.elements cimport OTHER_ELEMENT, Element, Operator, Reduction, element_of, reductions
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, drop_gil, retake_gil

import functools

import mpi4py
import numpy
from mpi4py import MPI

cnp.import_array()


cdef enum:
    NOBODY = -1


REDUCES_BY_TREE = getattr(mpi4py.rc, "fast_reduce", True) not in (False, "no")


cdef struct Phases:
    void* comm
    void* name
    Outcome outcome


cdef int fail_phase(Phases* phases, Outcome outcome, object buffers) except -1:
    phases.outcome = outcome
    return (<Communicator>phases.comm).raise_outcome(<str>phases.name, outcome, buffers)


cdef inline Group* group_of(Phases* phases) noexcept:
    return (<Communicator>phases.comm).collectives.group


cdef Vector trade(Phases* phases, int destination, Vector sent, int source):
    """Either may be NOBODY."""
    cdef Vector received = None if source == NOBODY else room_for_root(source)
    cdef Caller caller = collective_caller()
    cdef Call call
    describe_call(&call, NEIGHBOR_ALLTOALL, ON_OBJECTS, 0)
    if destination != NOBODY:
        sent.blocks.peer, call.sent = destination, Side(NULL, 0, sent.blocks, 1)
    if received is not None:
        call.received = Side(NULL, 0, received.blocks, 1)
    cdef Outcome outcome = run_by_messages(group_of(phases), &caller, &call)
    retake_gil(&caller)
    if outcome != OK:
        fail_phase(phases, outcome, (sent, received))
    return received


cdef inline int send(Phases* phases, int rank, Vector pickle) except -1:
    trade(phases, rank, pickle, NOBODY)
    return 0


cdef inline Vector receive(Phases* phases, int rank):
    return trade(phases, NOBODY, None, rank)


cdef inline Vector dump(obj):
    return pickle_of(obj, 1)


cdef inline object load(Vector pickle):
    return load_block(pickle.blocks)


cdef inline object load_and_keep(Vector received):
    return None if received.blocks.pieces == NULL else load_pieces(received.blocks.pieces, False)


cdef Vector as_offer(bytes description):
    """An empty one turns an offer down."""
    cdef Vector offer = new_vector(1)
    offer.owner, offer.blocks.contents = description, AN_OFFER
    offer.blocks.data, offer.blocks.size = PyBytes_AS_STRING(description), len(description)
    return offer


cdef bint offers(Vector received, bytes description) except -1:
    cdef const Pieces* pieces = received.blocks.pieces
    return received.blocks.contents == AN_OFFER and pieces.skeleton[:pieces.length] == description


cdef const Reduction* kernel_for(Communicator comm, operand, Operator op) noexcept:
    """NULL unless the operand is long, and the kernel gives just what Python's operator would.

    NumPy may fuse the steps of a complex product. mpi4py's other operators do not work by element.
    """
    if type(operand) is not cnp.ndarray or comm.size == 1 or not has_default_settings():
        return NULL
    cdef cnp.ndarray array = <cnp.ndarray>operand
    if cnp.PyArray_NBYTES(array) < <Py_ssize_t>SHORTEST_SLICE * comm.size:
        return NULL
    if not (cnp.PyArray_ISONESEGMENT(array) and cnp.PyArray_ISBEHAVED_RO(array)):
        return NULL
    if not cnp.PyArray_ISNUMBER(array) or cnp.PyArray_HASFIELDS(array) or array.descr.metadata is not None:
        return NULL
    cdef Element element = element_of(chr(array.descr.kind), array.descr.itemsize)
    if op == elements.SUM:
        return &reductions[<int>element][<int>op] if element <= elements.LONG_COMPLEX else NULL
    if op == elements.PROD:
        return &reductions[<int>element][<int>op] if element <= elements.LONG_DOUBLE else NULL
    if op in (elements.BIT_AND, elements.BIT_OR, elements.BIT_XOR) and element <= elements.UINT64:
        return &reductions[<int>element][<int>op]
    return NULL


cdef object combine_by_kernel(Phases* phases, const Call* call, cnp.ndarray operand, const Reduction* kernel):
    cdef bint gets_result = call.operation == ALLREDUCE or <int>call.root == group_of(phases).rank
    cdef cnp.ndarray result = numpy.empty_like(operand, operand.dtype.str) if gets_result else None
    cdef Group* group = group_of(phases)
    cdef Caller caller = collective_caller()
    cdef Call phase
    describe_call(&phase, call.operation, BLOCKING, call.root)
    phase.size, phase.reduction = cnp.PyArray_NBYTES(operand), kernel
    phase.sent.data = cnp.PyArray_BYTES(operand)
    phase.received.data = cnp.PyArray_BYTES(result) if gets_result else NULL
    drop_gil(&caller)
    cdef Outcome outcome = reduce_in_slices(group, &caller, &phase)
    retake_gil(&caller)
    if outcome != OK:
        fail_phase(phases, outcome, (operand, result))
    return result


cdef inline int reach_of(Communicator comm) noexcept:
    """In the binomial tree from rank 0, our children lie at the powers of two below this distance."""
    return min(comm.rank & -comm.rank if comm.rank else comm.size, comm.size - comm.rank)


cdef inline int parent_of(Communicator comm) noexcept:
    return comm.rank & (comm.rank - 1)


cdef list negotiate(Communicator comm, Phases* phases, cnp.ndarray operand):
    """None if all ranks offer the same. Or else the first message of each child."""
    cdef bytes description = f"{operand.dtype.str} {(<object>operand).shape} {operand.flags.fnc}".encode()
    cdef list children = [comm.rank + (1 << level) for level in range((reach_of(comm) - 1).bit_length())]
    cdef list heard = [receive(phases, child) for child in children]
    cdef Vector offer = as_offer(description)
    if not all([offers(message, description) for message in heard]):
        return heard
    if comm.rank and not offers(trade(phases, parent_of(comm), offer, parent_of(comm)), description):
        return heard
    for child in reversed(children):
        send(phases, child, offer)
    return None


cdef object reduce_towards_zero(Communicator comm, Phases* phases, Vector own, op, list heard):
    """The result, on rank 0."""
    cdef int distance = 1, reach = reach_of(comm)
    cdef Vector theirs
    result = load(own) if reach > 1 or comm.rank == 0 else None
    while distance < reach:
        theirs = heard.pop(0) if heard else receive(phases, comm.rank + distance)
        if theirs.blocks.contents == AN_OFFER:
            theirs = trade(phases, comm.rank + distance, as_offer(b""), comm.rank + distance)
        result = combine(op, result, load(theirs))
        distance *= 2
    if comm.rank:
        send(phases, parent_of(comm), dump(result) if reach > 1 else own)
    return result


cdef object pass_to_root(Communicator comm, Phases* phases, result, int root):
    if comm.rank == root:
        return result if root == 0 else load(receive(phases, 0))
    if comm.rank == 0:
        send(phases, root, dump(result))
    return None


cdef object pass_to_all(Communicator comm, Phases* phases, result):
    cdef Vector part = room_for_root(0) if comm.rank else pickle_of(result, 1)
    cdef Caller caller = collective_caller()
    cdef Call call
    describe_call(&call, BROADCAST, ON_OBJECTS, 0)
    (&call.received if comm.rank else &call.sent)[0] = Side(NULL, 0, part.blocks, 1)
    cdef Outcome outcome = share_pickles(group_of(phases), &caller, &call)
    retake_gil(&caller)
    if outcome != OK:
        fail_phase(phases, outcome, part)
    return load(part)


cdef object reduce_by_tree(Communicator comm, Phases* phases, const Call* call, sendobj, Vector own, op):
    cdef const Reduction* kernel = kernel_for(comm, sendobj, call.reduction.op)
    cdef list heard = None if kernel == NULL else negotiate(comm, phases, sendobj)
    if kernel != NULL and heard is None:
        return combine_by_kernel(phases, call, sendobj, kernel)
    result = reduce_towards_zero(comm, phases, own, op, heard)
    if call.operation == REDUCE:
        return pass_to_root(comm, phases, result, call.root)
    return pass_to_all(comm, phases, result)


cdef object scan_by_doubling(Communicator comm, Phases* phases, Vector own, op, bint is_inclusive):
    """Partners trade the totals of aligned blocks of ranks."""
    cdef int partner, distance = 1
    cdef Vector theirs, block = own
    cdef list earlier = []
    while distance < comm.size:
        partner = comm.rank ^ distance
        distance *= 2
        if partner >= comm.size:
            continue
        theirs = trade(phases, partner, block, partner)
        # Even the last total, which nobody needs: a bad operand then raises on the ranks where mpi4py does.
        if partner < comm.rank:
            earlier.append(theirs)
            total = combine(op, load_and_keep(theirs), load(block))
        else:
            total = combine(op, load(block), load(theirs))
        block = dump(total) if distance < comm.size else None
    result = load(own) if is_inclusive else load(earlier.pop(0)) if earlier else None
    for theirs in earlier:
        result = combine(op, load(theirs), result)
    return result


cdef object scan_on_rank_zero(Communicator comm, Phases* phases, Vector own, op, bint is_inclusive):
    """For `mpi4py.rc.fast_reduce = False`, which folds from the left."""
    cdef int rank
    cdef Vector before, total = own
    if comm.rank:
        return load(trade(phases, 0, own, 0))
    for rank in range(1, comm.size):
        before, total = total, dump(combine(op, load(total), load(receive(phases, rank))))
        send(phases, rank, total if is_inclusive else before)
    return load(own) if is_inclusive else None


cdef inline object run_phases(Communicator comm, Phases* phases, const Call* call, sendobj, Vector own, op):
    if call.operation in (REDUCE, ALLREDUCE):
        return reduce_by_tree(comm, phases, call, sendobj, own, op)
    if REDUCES_BY_TREE:
        return scan_by_doubling(comm, phases, own, op, call.operation == SCAN)
    return scan_on_rank_zero(comm, phases, own, op, call.operation == SCAN)


cdef object run(Communicator comm, str name, Operation operation, sendobj, op, int root):
    cdef Vector own = pickle_part(comm, sendobj, 1)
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
            result = run_phases(comm, &phases, &call, sendobj, own, op)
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
