"""The common, valid blocking collectives, without the GIL. Any other is made in Python.

Each reader gives the very call that its namesake in `binding/collective_args` would, so ranks that call from
Python and from compiled code meet in one collective.
"""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t, uintptr_t

from ompi_py.binding.collective_args cimport digest_of_sizes, part_in, without_digest
from ompi_py.binding.collective_calls cimport goes_native, is_segment_due
from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.operators cimport operator_with
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport BLOCKING, Side, describe_call
from ompi_py.coll.coll cimport Collectives
from ompi_py.compiled cimport call as methods
from ompi_py.compiled.argument cimport ABSENT, FAILED_WITH_BUFFERS_IN_USE, NONE, OBJECT, Argument, is_below
from ompi_py.compiled.argument cimport is_object_of
from ompi_py.compiled.buffers cimport Buffer, clear_buffer, close_buffer, cut_up, make_one_block, open_buffer
from ompi_py.compiled.buffers cimport open_vector, size_of_item
from ompi_py.compiled.gil cimport GilState, begin, restore
from ompi_py.compiled.replay cimport in_python, report, settle
from ompi_py.compiled.routes cimport Route, leave_route, offset_of_handle, take_route
from ompi_py.datatype.block cimport Block
from ompi_py.datatype.contents cimport ONLY_OURS, TYPES
from ompi_py.datatype.convertor cimport intersect, reach_of
from ompi_py.datatype.spec cimport Span
from ompi_py.kernels.elements cimport OTHER_OPERATOR, SUM, reductions
from ompi_py.system.caller cimport OK, Outcome
from ompi_py.system.libmpi cimport read_handle

from mpi4py import MPI

from ompi_py.coll.call import Operation
from ompi_py.compiled import call as table
from ompi_py.diagnose import statistics


cdef enum:
    METHODS = <int>methods.Alltoallv + 1


cdef struct Plan:
    kinds.Call call
    Buffer source
    Buffer target
    int rank
    int size


cdef object IN_PLACE = MPI.IN_PLACE, Op = MPI.Op
cdef Py_ssize_t HANDLE_OFFSET = offset_of_handle("Op", MPI.SUM)
cdef kinds.Operation operations[METHODS]
cdef uint64_t* call_counts[METHODS]  # For `stats()`.


cdef int fill_tables() except -1:
    for method in map(table.Method, range(<int>methods.Barrier, METHODS)):
        operations[<int>method] = Operation["BROADCAST" if method == methods.Bcast else method.name.upper()]
        call_counts[<int>method] = <uint64_t*><uintptr_t>statistics.call_counts[method.name].buffer_info()[0]
    return 0


fill_tables()


cdef inline bint is_in_place(const Argument* spec) noexcept nogil:
    return spec.kind == NONE or (spec.kind == OBJECT and <PyObject*>spec.address == <PyObject*>IN_PLACE)


cdef inline bint is_root(const Plan* plan) noexcept nogil:
    return plan.rank == <int>plan.call.root


cdef inline Side blocks_in(const Buffer* buffer, int count) noexcept nogil:
    return Side(NULL, 0, <Block*>buffer.blocks, count)


cdef inline bint are_apart(const Plan* plan) noexcept nogil:
    cdef const Span* source = &plan.source.span
    cdef const Span* target = &plan.target.span
    return not intersect(reach_of(source.data, source.size), reach_of(target.data, target.size))


cdef inline bint open_blocks(const Argument* spec, bint writable, int blocks, Buffer* buffer) noexcept nogil:
    if not open_buffer(spec, writable, buffer):
        return False
    return buffer.span.size % (blocks * size_of_item(&buffer.span)) == 0


cdef inline int operator_of(const Argument* op) noexcept nogil:
    if op.kind == ABSENT:
        return SUM
    return operator_with(read_handle(op.address + HANDLE_OFFSET)) if is_object_of(op, Op) else OTHER_OPERATOR


cdef inline bint with_operator(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    call.reduction = &reductions[<int>plan.source.span.element][operator_of(&given.op)]
    call.size, call.is_in_place = plan.source.span.size, call.sent.data == call.received.data
    return call.reduction.combine != NULL


cdef inline bint read_bcast(const Call* given, Plan* plan) noexcept nogil:
    cdef const Span* span = &plan.target.span
    if not open_buffer(&given.sendbuf, not is_root(plan), &plan.target):
        return False
    plan.call.size, plan.call.received = span.size, part_in(span)
    (&plan.call.contents if is_root(plan) else &plan.call.expected)[0] = span.contents
    return True


cdef inline bint read_reduction(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    cdef Span* source = &plan.source.span
    cdef const Span* target = &plan.target.span
    cdef bint receives = call.operation != kinds.REDUCE or is_root(plan)
    if receives and not open_buffer(&given.recvbuf, True, &plan.target):
        return False
    if receives and is_in_place(&given.sendbuf):
        source[0] = target[0]
    elif not open_buffer(&given.sendbuf, False, &plan.source):
        return False
    elif receives and (source.typemap != target.typemap or source.size != target.size):
        return False
    elif receives and not are_apart(plan):
        if source.data != target.data:
            return False
        source.contents |= ONLY_OURS
    call.sent, call.contents = part_in(source), source.contents
    if receives:
        call.received = part_in(target)
        call.expected = target.contents if call.operation != kinds.EXSCAN or plan.rank > 0 else 0
    return with_operator(given, plan)


cdef bint read_reduce_scatter(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    cdef const Span* source = &plan.source.span
    cdef const Span* target = &plan.target.span
    cdef uint64_t total = 0
    cdef int rank
    if not open_buffer(&given.sendbuf, False, &plan.source):
        return False
    if not open_buffer(&given.recvbuf, True, &plan.target):
        return False
    if source.typemap != target.typemap or not are_apart(plan):
        return False
    call.contents = call.expected = source.contents
    call.sent, call.received = Side(source.data, target.size, NULL, 0), part_in(target)
    if call.operation == kinds.REDUCE_SCATTER_BLOCK:
        return source.size == target.size * plan.size and with_operator(given, plan)
    if not cut_up(&plan.source, &given.source, NULL, plan.size):
        return False
    cdef Block* blocks = plan.source.blocks
    for rank in range(plan.size):
        blocks[rank].data, blocks[rank].contents = source.data + total, 0
        blocks[rank].length = blocks[rank].size // size_of_item(source)
        total += blocks[rank].size
    call.sent = Side(source.data, source.size, blocks, plan.size)
    call.root = digest_of_sizes(&call.sent)
    return total == source.size and blocks[plan.rank].size == target.size and with_operator(given, plan)


cdef bint read_gather(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    cdef const Span* source = &plan.source.span
    cdef const Span* target = &plan.target.span
    cdef bint receives = call.operation == kinds.ALLGATHER or is_root(plan)
    if receives:
        if not open_blocks(&given.recvbuf, True, plan.size, &plan.target):
            return False
        call.size, call.expected = target.size // plan.size, target.contents
        call.received = Side(target.data, call.size, NULL, 0)
        if is_in_place(&given.sendbuf):
            call.sent = Side(target.data + plan.rank * call.size, call.size, NULL, 0)
            call.contents = target.contents & TYPES
            return True
    if not open_buffer(&given.sendbuf, False, &plan.source):
        return False
    if receives and (source.size != call.size or not are_apart(plan)):
        return False
    call.size, call.sent, call.contents = source.size, part_in(source), source.contents
    return True


cdef bint read_scatter(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    cdef const Span* source = &plan.source.span
    cdef const Span* target = &plan.target.span
    if is_root(plan):
        if not open_blocks(&given.sendbuf, False, plan.size, &plan.source):
            return False
        call.size, call.contents = source.size // plan.size, source.contents
        call.sent = Side(source.data, call.size, NULL, 0)
        if is_in_place(&given.recvbuf):
            call.received = Side(source.data + plan.rank * call.size, call.size, NULL, 0)
            return True
    if not open_buffer(&given.recvbuf, True, &plan.target):
        return False
    if is_root(plan) and (target.size != call.size or not are_apart(plan)):
        return False
    call.size, call.received, call.expected = target.size, part_in(target), target.contents
    return True


cdef bint read_alltoall(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    cdef Span* source = &plan.source.span
    cdef const Span* target = &plan.target.span
    if not open_blocks(&given.recvbuf, True, plan.size, &plan.target):
        return False
    if is_in_place(&given.sendbuf):
        source[0] = target[0]
    elif not open_blocks(&given.sendbuf, False, plan.size, &plan.source):
        return False
    elif source.size != target.size or not are_apart(plan):
        return False
    call.contents, call.expected = source.contents, target.contents
    call.size, call.is_in_place = target.size // plan.size, source.data == target.data
    call.sent, call.received = Side(source.data, call.size, NULL, 0), Side(target.data, call.size, NULL, 0)
    return True


cdef bint read_allgatherv(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Call* call = &plan.call
    cdef const Span* source = &plan.source.span
    cdef int rank
    if not open_vector(&given.recvbuf, True, plan.size, &plan.target):
        return False
    cdef Block* blocks = plan.target.blocks
    for rank in range(plan.size):
        blocks[rank].length = blocks[rank].size
        call.size += blocks[rank].size
        call.expected |= without_digest(blocks[rank].contents)
    call.received = blocks_in(&plan.target, plan.size)
    call.root = digest_of_sizes(&call.received)
    if is_in_place(&given.sendbuf):
        call.sent = Side(blocks[plan.rank].data, blocks[plan.rank].size, NULL, 0)
        call.contents = without_digest(blocks[plan.rank].contents)
        return True
    if not open_buffer(&given.sendbuf, False, &plan.source):
        return False
    call.sent, call.contents = part_in(source), without_digest(source.contents)
    return source.size == blocks[plan.rank].size and are_apart(plan)


cdef bint read_rooted_exchange(const Call* given, Plan* plan) noexcept nogil:
    """The root has a block for each member, and each member one for the root."""
    cdef bint gathers = plan.call.operation == kinds.GATHERV
    cdef const Argument* own = &given.sendbuf if gathers else &given.recvbuf
    cdef Buffer* part = &plan.source if gathers else &plan.target
    cdef Buffer* whole = &plan.target if gathers else &plan.source
    if is_root(plan):
        if not open_vector(&given.recvbuf if gathers else &given.sendbuf, gathers, plan.size, whole):
            return False
        (&plan.call.received if gathers else &plan.call.sent)[0] = blocks_in(whole, plan.size)
        if is_in_place(own):
            return True
    if not (open_buffer(own, not gathers, part) and make_one_block(part, plan.call.root)):
        return False
    (&plan.call.sent if gathers else &plan.call.received)[0] = blocks_in(part, 1)
    return not is_root(plan) or are_apart(plan)


cdef bint read_alltoallv(const Call* given, Plan* plan) noexcept nogil:
    if not open_vector(&given.sendbuf, False, plan.size, &plan.source):
        return False
    if not open_vector(&given.recvbuf, True, plan.size, &plan.target):
        return False
    plan.call.sent = blocks_in(&plan.source, plan.size)
    plan.call.received = blocks_in(&plan.target, plan.size)
    return are_apart(plan)


cdef inline bint read(const Call* given, Plan* plan) noexcept nogil:
    cdef kinds.Operation operation = operations[given.method]
    cdef bint names_root = given.dest.kind != ABSENT if operation in (
        kinds.BROADCAST, kinds.REDUCE, kinds.GATHER, kinds.SCATTER, kinds.GATHERV, kinds.SCATTERV
    ) else False
    if names_root and not is_below(&given.dest, plan.size):
        return False
    describe_call(&plan.call, operation, BLOCKING, given.dest.bits if names_root else 0)
    if operation == kinds.BARRIER:
        return True
    if operation == kinds.BROADCAST:
        return read_bcast(given, plan)
    if operation in (kinds.REDUCE, kinds.ALLREDUCE, kinds.SCAN, kinds.EXSCAN):
        return read_reduction(given, plan)
    if operation in (kinds.REDUCE_SCATTER_BLOCK, kinds.REDUCE_SCATTER):
        return read_reduce_scatter(given, plan)
    if operation in (kinds.GATHER, kinds.ALLGATHER):
        return read_gather(given, plan)
    if operation == kinds.SCATTER:
        return read_scatter(given, plan)
    if operation == kinds.ALLTOALL:
        return read_alltoall(given, plan)
    if operation == kinds.ALLGATHERV:
        return read_allgatherv(given, plan)
    return read_alltoallv(given, plan) if operation == kinds.ALLTOALLV else read_rooted_exchange(given, plan)


cdef inline bint is_plain(Communicator comm, const kinds.Call* call) noexcept nogil:
    """Python makes the one call that sets up a collective segment, and those whose data MPI may move."""
    if comm.wants_segment:
        return not is_segment_due(comm, call)
    return not (call.size >= comm.shortest_native and goes_native(comm, call))


cdef inline CallStatus run(const Call* given, const Route* route, const Plan* plan) noexcept nogil:
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = (<Collectives>route.collectives).run(&gil_state.caller, &plan.call)
    restore(&gil_state)
    if outcome != OK:
        return report(given, route, outcome)
    call_counts[given.method][0] += 1
    return settle()


cdef CallStatus collective(const Call* call) noexcept nogil:
    cdef Route* route = take_route(&call.receiver)
    cdef CallStatus status
    cdef Plan plan
    if route == NULL or route.collectives == NULL:
        leave_route(route)
        return in_python(call)
    plan.rank, plan.size = (<Communicator>route.communicator).rank, (<Communicator>route.communicator).size
    clear_buffer(&plan.source)
    clear_buffer(&plan.target)
    if read(call, &plan) and is_plain(<Communicator>route.communicator, &plan.call):
        status = run(call, route, &plan)
    else:
        status = in_python(call)
    if status != FAILED_WITH_BUFFERS_IN_USE:
        close_buffer(&plan.source)
        close_buffer(&plan.target)
    leave_route(route)
    return status
