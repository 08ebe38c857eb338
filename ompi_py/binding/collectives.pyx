"""mpi4py's collectives on buffers.

Whether a call is ours or native depends only on what MPI makes all ranks agree on: the communicator, the
number of bytes, and a reduction's operator and datatype.
"""

cimport numpy as cnp

from ompi_py.binding.communicator cimport AWAITING_SEGMENT, UNSELECTED
from ompi_py.coll cimport coll
from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.datatype.spec cimport Span, open_blocks, open_spec, pack, unpack
from ompi_py.instrument.meter cimport note_server
from ompi_py.instrument.record cimport NATIVE_OPERATOR
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.kernels.elements cimport OTHER_OPERATOR, Reduction, reductions
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport COLLECTIVE_BROKEN, OK, Caller, Outcome, python_caller, retake_gil
from ompi_py.system.libmpi cimport AddressOf, Handle, handle_of, read_handle

from mpi4py import MPI

from ompi_py.coll.coll import CollectiveError
from ompi_py.compat.cpython_signal import uninterrupted
from ompi_py.kernels.elements import OPERATOR_NAMES

cnp.import_array()


cdef enum:
    # A collective segment costs about as much to make as it saves in this many short calls.
    WORK_FOR_SEGMENT = 500
    BYTES_PER_WORK = 8 << 10
    MOST_BYTES_WITHOUT_WAITING = 64 << 10


cdef dict checked_reductions = {}  # By name, what serves those without a kernel under pml csum.
reductions_without_kernel = checked_reductions
IN_PLACE = MPI.IN_PLACE
OPERATORS = tuple([getattr(MPI, OPERATOR_NAMES[op]) for op in range(<int>OTHER_OPERATOR)])
cdef type Op = MPI.Op
cdef AddressOf address_of_operator = find_address_of("Op")
cdef Handle operator_handles[<int>OTHER_OPERATOR]
cdef int position
for position in range(<int>OTHER_OPERATOR):
    operator_handles[position] = handle_of(OPERATORS[position])


cdef int select_first(Communicator comm) except -1:
    if comm.selection == UNSELECTED:
        comm.adopt(comm.selector.select(comm.rank, comm.members, comm.context, False))
    return 0


cdef int prepare(Communicator comm, str call, Operation operation, size_t size) except -1:
    """Select the communicator's collectives at its first, and give it a segment once that will pay.

    Making the segment takes every rank, so it is left to a call in which native MPI would wait for them too.
    """
    select_first(comm)
    if comm.selection != AWAITING_SEGMENT or <int64_t>size > comm.most_bytes[<int>operation]:
        return 0
    comm.work += 1 + size // BYTES_PER_WORK
    cdef bint is_rooted = operation in (coll.BROADCAST, coll.REDUCE, coll.GATHER, coll.SCATTER)
    if comm.work < WORK_FOR_SEGMENT or (is_rooted and size <= MOST_BYTES_WITHOUT_WAITING):
        return 0
    comm.selection = SETTLED
    if comm.collectives.state != OK:
        return 0
    comm.collectives.state = COLLECTIVE_BROKEN  # Unless we get through.
    try:
        return comm.adopt(uninterrupted(comm.selector.select)(comm.rank, comm.members, comm.context, True))
    except CollectiveError as error:
        outcome = error.args[0]
    return comm.raise_outcome(call, outcome, None)


cdef int refuse_root(Communicator comm, str call, int root) except -1:
    return comm.fail(call, MPI.ERR_ROOT, f"root {root} is not a rank from 0 to {comm.size - 1}")


cdef inline int conclude(Communicator comm, str call, Outcome outcome, sent, received) except -1:
    if outcome != OK:
        comm.raise_outcome(call, outcome, (sent, received, comm.collectives))
    return settle_orphans()


cdef int refuse_in_place(Communicator comm, str call, int root) except -1:
    return comm.fail(call, MPI.ERR_BUFFER, f"only the root, rank {root}, may pass MPI.IN_PLACE")


cdef inline bint overlap(const Span* one, const Span* other) noexcept:
    return one.data < other.data + other.size and other.data < one.data + one.size


cdef run_barrier(Communicator comm, str call):
    cdef Collectives group = module_for(comm, call, coll.BARRIER, 0)
    if group is None:
        return NotImplemented
    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.barrier(group, &caller)
    retake_gil(&caller)
    conclude(comm, call, outcome, None, None)


def Barrier(Communicator comm):
    return run_barrier(comm, "Barrier")


def Bcast(Communicator comm, buf, int root=0):
    cdef bint is_root = comm.rank == root
    cdef Span span
    check_root(comm, "Bcast", root)
    owner = open_spec(comm, "Bcast", buf, not is_root, &span)
    cdef Collectives group = module_for(comm, "Bcast", coll.BROADCAST, span.size)
    if group is None:
        return NotImplemented
    if is_root:
        pack(owner)
    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.broadcast(group, &caller, span.data, span.data, span.size, root)
    retake_gil(&caller)
    conclude(comm, "Bcast", outcome, None, owner)
    if not is_root:
        unpack(owner, span.size)


cdef Operator operator_equal_to(op) except <Operator>-1:
    """Another object may stand for the same operator."""
    cdef int index
    if not isinstance(op, Op):
        return OTHER_OPERATOR
    cdef Handle handle = read_handle(address_of_operator(op))
    for index in range(<int>OTHER_OPERATOR):
        if handle == operator_handles[index]:
            return <Operator>index
    return OTHER_OPERATOR


cdef inline int check_operands(
    Communicator comm, str call, const Span* source, const Span* target, size_t item_size
) except -1:
    if source.datatype != target.datatype:
        raise ValueError("mismatch in send and receive MPI datatypes")
    if source.size != target.size:
        raise ValueError(
            f"mismatch in send count {source.size // item_size} and receive count {target.size // item_size}"
        )
    # Open MPI takes one item in place without being told.
    if overlap(source, target) and (source.size > item_size or source.data != target.data):
        comm.fail(call, MPI.ERR_BUFFER, "sendbuf and recvbuf overlap; pass MPI.IN_PLACE as sendbuf")
    return 0


cdef decline_operator():
    if is_recording and not checked_reductions:
        note_server(NATIVE_OPERATOR)
    return NotImplemented


cdef inline run_reduction(Communicator comm, str call, Operation operation, sendbuf, recvbuf, op, int root):
    """For an Allreduce, `root` is our own rank."""
    cdef Operator chosen = operator_of(op)
    cdef bint receives = comm.rank == root
    cdef Span source, target
    if chosen == OTHER_OPERATOR:
        return decline_operator()
    sent = received = open_spec(comm, call, recvbuf if receives else sendbuf, receives, &target)
    cdef const Reduction* reduction = &reductions[<int>target.element][<int>chosen]
    if reduction.combine == NULL:
        return decline_operator()
    source = target
    if receives and not is_in_place(sendbuf):
        sent = open_spec(comm, call, sendbuf, False, &source)
        check_operands(comm, call, &source, &target, reduction.item_size)
    cdef Collectives group = module_for(comm, call, operation, source.size)
    if group is None:
        return NotImplemented
    pack(sent)

    cdef Caller caller = python_caller()
    cdef Outcome outcome
    if operation == coll.ALLREDUCE:
        outcome = coll.allreduce(group, &caller, source.data, target.data, source.size, reduction)
    else:
        outcome = coll.reduce(group, &caller, source.data, target.data, source.size, reduction, root)
    retake_gil(&caller)
    conclude(comm, call, outcome, sent, received)
    if receives:
        unpack(received, target.size)


def Reduce(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, int root=0):
    check_root(comm, "Reduce", root)
    check_off_root(comm, "Reduce", sendbuf, root)
    if run_reduction(comm, "Reduce", coll.REDUCE, sendbuf, recvbuf, op, root) is NotImplemented:
        return without_kernel("Reduce", (comm, sendbuf, recvbuf, op, root))


def Allreduce(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    if run_reduction(comm, "Allreduce", coll.ALLREDUCE, sendbuf, recvbuf, op, comm.rank) is NotImplemented:
        return without_kernel("Allreduce", (comm, sendbuf, recvbuf, op))


cdef without_kernel(str call, tuple arguments):
    return checked_reductions[call](*arguments) if checked_reductions else NotImplemented


cdef int refuse_block(Communicator comm, str call, size_t sent, size_t room) except -1:
    return comm.fail(
        call, MPI.ERR_TRUNCATE if sent > room else MPI.ERR_COUNT,
        f"sendbuf has {sent} bytes for a rank, but recvbuf has {room}"
    )


cdef inline run_gather(Communicator comm, str call, Operation operation, sendbuf, recvbuf, int root):
    """For an Allgather, `root` is our own rank."""
    cdef bint receives = comm.rank == root
    cdef Span source, target
    cdef size_t block = 0
    target.data = NULL
    sent = received = None
    if receives:
        received = open_blocks(comm, call, recvbuf, True, comm.size, &target)
        block = source.size = target.size // comm.size
    if not (receives and is_in_place(sendbuf)):
        sent = open_spec(comm, call, sendbuf, False, &source)
    if not receives:
        block = source.size
    cdef Collectives group = module_for(comm, call, operation, block)
    if group is None:
        return NotImplemented
    pack(sent)
    if sent is None or source.size != block:
        pack(received)
        if sent is not None:  # As in MPI, a part may fall short; one too long is an error after the call.
            move_bytes(target.data + root * block, source.data, min(source.size, block))
        source.data = target.data + root * block

    cdef Caller caller = python_caller()
    cdef Outcome outcome
    if operation == coll.ALLGATHER:
        outcome = coll.allgather_blocks(group, &caller, source.data, target.data, block)
    else:
        outcome = coll.gather(group, &caller, source.data, target.data, block, root)
    retake_gil(&caller)
    conclude(comm, call, outcome, sent, received)
    unpack(received, block * comm.size)
    if source.size > block:
        refuse_block(comm, call, source.size, block)


def Gather(Communicator comm, sendbuf, recvbuf, int root=0):
    check_root(comm, "Gather", root)
    check_off_root(comm, "Gather", sendbuf, root)
    return run_gather(comm, "Gather", coll.GATHER, sendbuf, recvbuf, root)


def Allgather(Communicator comm, sendbuf, recvbuf):
    return run_gather(comm, "Allgather", coll.ALLGATHER, sendbuf, recvbuf, comm.rank)


def Scatter(Communicator comm, sendbuf, recvbuf, int root=0):
    cdef bint sends = comm.rank == root
    cdef Span source, target
    cdef size_t block = 0
    check_root(comm, "Scatter", root)
    check_off_root(comm, "Scatter", recvbuf, root)
    source.data = NULL
    sent = received = None
    if sends:
        sent = open_blocks(comm, "Scatter", sendbuf, False, comm.size, &source)
        block = target.size = source.size // comm.size
    if not (sends and is_in_place(recvbuf)):
        received = open_spec(comm, "Scatter", recvbuf, True, &target)
    if not sends:
        block = target.size
    cdef Collectives group = module_for(comm, "Scatter", coll.SCATTER, block)
    if group is None:
        return NotImplemented
    pack(sent)
    if received is None or target.size < block:
        target.data = source.data + root * block

    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.scatter(group, &caller, source.data, target.data, block, root)
    retake_gil(&caller)
    conclude(comm, "Scatter", outcome, sent, received)
    if target.size < block:
        refuse_block(comm, "Scatter", block, target.size)
    unpack(received, block)


def Alltoall(Communicator comm, sendbuf, recvbuf):
    cdef Span source, target
    sent = received = open_blocks(comm, "Alltoall", recvbuf, True, comm.size, &target)
    cdef size_t block = target.size // comm.size
    source = target
    if not is_in_place(sendbuf):
        sent = open_blocks(comm, "Alltoall", sendbuf, False, comm.size, &source)
        if source.size != target.size:
            refuse_block(comm, "Alltoall", source.size // comm.size, block)
        if overlap(&source, &target) and source.data != target.data:
            comm.fail("Alltoall", MPI.ERR_BUFFER, "sendbuf and recvbuf overlap; pass MPI.IN_PLACE as sendbuf")
    cdef Collectives group = module_for(comm, "Alltoall", coll.ALLTOALL, block)
    if group is None:
        return NotImplemented
    pack(sent)
    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.alltoall(group, &caller, source.data, target.data, block)
    retake_gil(&caller)
    conclude(comm, "Alltoall", outcome, sent, received)
    unpack(received, target.size)
