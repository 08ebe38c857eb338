"""From the arguments of a collective on buffers to a Call, for all of its forms.

Each reader is given a Call that has its operation, form and root, and checks everything before a byte moves.
It returns the Buffers that keep the call's memory, or None if the arguments themselves do, as plain arrays.
"""

from cpython.array cimport array
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy
cimport cython
cimport numpy as cnp

from ompi_py.binding.operators cimport callback_for, operator_of
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport Side, is_among_neighbors
from ompi_py.datatype.block cimport Block
from ompi_py.datatype.contents cimport MIXED, ONLY_OURS, TYPES
from ompi_py.datatype.convertor cimport either_is_packed, intersect, reach_of
from ompi_py.datatype.spec cimport Span, contents_of_first, open_blocks, open_spec, pack_staged, unpack_staged
from ompi_py.datatype.staging cimport Staging, new_staging
from ompi_py.datatype.typemap cimport Typemap
from ompi_py.datatype.vector cimport new_vector, open_even, open_mixed, open_repeated, open_vector
from ompi_py.datatype.vector cimport overlaps, read_numbers, snapshot_of
from ompi_py.kernels.elements cimport OTHER_ELEMENT, reductions

from mpi4py import MPI

cnp.import_array()

cdef object IN_PLACE = MPI.IN_PLACE


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Buffers:
    cdef int pack(self) except -1:
        pack_staged(self.kept)
        return (<Vector>self.sent).pack() if type(self.sent) is Vector else pack_staged(self.sent)

    cdef int unpack(self) except -1:
        if type(self.received) is Vector:
            return (<Vector>self.received).unpack()
        return unpack_staged(self.received, self.received_size)


cdef inline Buffers new_buffers(sent, received, size_t received_size):
    cdef Buffers buffers = Buffers.__new__(Buffers)
    buffers.sent, buffers.received, buffers.received_size = sent, received, received_size
    return buffers


cdef inline Buffers unless_plain(sent, received, size_t received_size):
    if (sent is None or type(sent) is cnp.ndarray) and (received is None or type(received) is cnp.ndarray):
        return None
    return new_buffers(sent, received, received_size)


cdef int refuse_root(Communicator comm, str name, int root) except -1:
    return comm.fail(name, MPI.ERR_ROOT, f"root {root} is not a rank from 0 to {comm.size - 1}")


cdef inline bint names_in_place(spec) except -1:
    """mpi4py also takes it as the buffer of a longer specification."""
    return spec is IN_PLACE or (isinstance(spec, (list, tuple)) and len(spec) > 1 and spec[0] is IN_PLACE)


cdef inline bint is_in_place(spec) except -1:
    return spec is None or names_in_place(spec)


cdef inline bint is_root(Communicator comm, str name, const Call* call, spec) except -1:
    """`spec` is the buffer that only the root may give as IN_PLACE."""
    check_root(comm, name, call.root)
    if comm.rank != <int>call.root and names_in_place(spec):
        comm.fail(name, MPI.ERR_BUFFER, f"only the root, rank {call.root}, may pass MPI.IN_PLACE")
    return comm.rank == <int>call.root


cdef inline Side blocks_in(Vector vector) noexcept:
    return Side(NULL, 0, NULL, 0) if vector is None else Side(NULL, 0, vector.blocks, vector.count)


cdef object take_overlap(
    Communicator comm, str name, object sent, Span* source, const Span* target, bint may_shift
):
    """One array as both buffers means in place. Two with gaps may only interleave, so one gets a copy."""
    cdef Staging staging
    source.contents |= ONLY_OURS
    if either_is_packed(source.data, target.data):
        staging = new_staging(comm, name, sent, source.data, source.size)
        source.data = staging.packed
        return staging
    if source.data != target.data and not may_shift:
        comm.fail(name, MPI.ERR_BUFFER, "sendbuf and recvbuf overlap; pass MPI.IN_PLACE as sendbuf")
    return sent


cdef inline object kept_apart(
    Communicator comm, str name, object sent, Span* source, const Span* target, bint may_shift
):
    """The source's owner."""
    if intersect(reach_of(source.data, source.size), reach_of(target.data, target.size)):
        return take_overlap(comm, name, sent, source, target, may_shift)
    return sent


cdef Buffers read_bcast(Communicator comm, str name, Call* call, buf):
    cdef bint sends = comm.rank == <int>call.root
    cdef Span span
    check_root(comm, name, call.root)
    owner = open_spec(comm, name, buf, not sends, &span)
    call.size, call.received = span.size, part_in(&span)
    call.contents, call.expected = span.contents if sends else 0, 0 if sends else span.contents
    return unless_plain(owner, None, 0) if sends else unless_plain(None, owner, span.size)


cdef inline size_t item_size_of(const Span* span) noexcept:
    return max((<Typemap>span.typemap).size, 1)


cdef inline bint are_one_type(Typemap one, Typemap other) except -1:
    return one is other or (one.handle == other.handle and (one.handle or one.dtype == other.dtype))


cdef inline int check_operands(const Span* source, const Span* target, int blocks) except -1:
    if not are_one_type(<Typemap>source.typemap, <Typemap>target.typemap):
        raise ValueError("mismatch in send and receive MPI datatypes")
    if blocks and source.size != target.size * blocks:
        item_size = item_size_of(source)
        raise ValueError(
            f"mismatch in send count {source.size // item_size // blocks} and "
            f"receive count {target.size // item_size}"
        )
    return 0


cdef inline Buffers with_operator(
    Communicator comm, str name, Call* call, op, const Span* source, sent, received, size_t received_size
):
    call.reduction = &reductions[<int>source.element][<int>operator_of(op)]
    call.size, call.is_in_place = source.size, call.sent.data == call.received.data
    if call.reduction.combine != NULL:
        return unless_plain(sent, received, received_size)
    cdef Buffers buffers = new_buffers(sent, received, received_size)
    buffers.callback = callback_for(comm, name, op, <Typemap>source.typemap, call)
    call.reduction, call.callback = &buffers.callback.reduction, <void*>buffers.callback
    return buffers


cdef Buffers read_reduction(Communicator comm, str name, Call* call, sendbuf, recvbuf, op):
    cdef bint receives = call.operation != kinds.REDUCE or is_root(comm, name, call, sendbuf)
    cdef Span source, target
    sent = received = open_spec(comm, name, recvbuf if receives else sendbuf, receives, &target)
    source = target
    if receives and not is_in_place(sendbuf):
        sent = open_spec(comm, name, sendbuf, False, &source)
        check_operands(&source, &target, 1)
        sent = kept_apart(comm, name, sent, &source, &target, False)
    call.sent, call.contents = part_in(&source), source.contents
    if receives:
        call.received = part_in(&target)
    cdef bint gets_result = receives and (call.operation != kinds.EXSCAN or comm.rank > 0)
    call.expected = target.contents if gets_result else 0
    return with_operator(comm, name, call, op, &source, sent, received, target.size if gets_result else 0)


cdef Vector read_counts(
    Communicator comm, str name, counts, const Span* source, const Span* target, bint is_apart
):
    """The blocks into which Reduce_scatter cuts its source."""
    cdef Vector vector = new_vector(comm.size)
    cdef size_t item_size = item_size_of(source)
    cdef int64_t count = target.size // item_size
    cdef char* data = source.data
    cdef int rank
    if counts is None and is_apart:
        counts = cnp.PyArray_EMPTY(1, [comm.size], cnp.NPY_INT64, False)
        comm.native().Allgather(array("q", [count]), counts)
    read_numbers(counts, comm.size, <int64_t*>&vector.blocks[0].length, sizeof(Block))
    counts = [<int64_t>vector.blocks[rank].length for rank in range(comm.size)]
    if source.size != sum(counts) * item_size:
        side = "send" if is_apart else "receive"
        raise ValueError(f"mismatch in {side} count {source.size // item_size} and sum(counts) {sum(counts)}")
    if is_apart and count != counts[comm.rank]:
        raise ValueError(f"mismatch in receive count {count} and counts[{comm.rank}] {counts[comm.rank]}")
    if min(counts) < 0:
        comm.fail(name, MPI.ERR_COUNT, f"count {min(counts)} is negative")
    for rank in range(comm.size):
        vector.blocks[rank].data, vector.blocks[rank].size = data, vector.blocks[rank].length * item_size
        data += vector.blocks[rank].size
    return vector


cdef Buffers read_reduce_scatter(Communicator comm, str name, Call* call, sendbuf, recvbuf, counts, op):
    cdef int blocks = comm.size if call.operation == kinds.REDUCE_SCATTER_BLOCK else 1
    cdef bint is_apart = not is_in_place(sendbuf) and sendbuf is not recvbuf
    cdef Span source, target
    sent = received = open_blocks(comm, name, recvbuf, True, 1 if is_apart else blocks, &target)
    source = target
    if is_apart:
        sent = open_blocks(comm, name, sendbuf, False, blocks, &source)
        check_operands(&source, &target, blocks if call.operation == kinds.REDUCE_SCATTER_BLOCK else 0)
        sent = kept_apart(comm, name, sent, &source, &target, False)
    call.contents = call.expected = source.contents
    call.sent, call.received = Side(source.data, source.size // blocks, NULL, 0), part_in(&target)
    if call.operation == kinds.REDUCE_SCATTER_BLOCK:
        return with_operator(comm, name, call, op, &source, sent, received, call.sent.size)
    cdef Vector vector = read_counts(comm, name, counts, &source, &target, is_apart)
    vector.owner = sent
    call.sent.blocks, call.sent.count = vector.blocks, vector.count
    call.root = digest_of_sizes(&call.sent)
    return with_operator(comm, name, call, op, &source, vector, received, vector.blocks[comm.rank].size)


cdef inline Buffers read_gather(Communicator comm, str name, Call* call, sendbuf, recvbuf):
    cdef Span source, target
    if call.operation == kinds.GATHER and not is_root(comm, name, call, sendbuf):
        sent = open_spec(comm, name, sendbuf, False, &source)
        call.size, call.sent, call.contents = source.size, part_in(&source), source.contents
        return unless_plain(sent, None, 0)
    sent = received = open_blocks(comm, name, recvbuf, True, comm.size, &target)
    call.size = target.size // comm.size
    call.received = Side(target.data, call.size, NULL, 0)
    call.sent = Side(target.data + comm.rank * call.size, call.size, NULL, 0)
    call.contents, call.expected = target.contents & TYPES, target.contents
    if not is_in_place(sendbuf):
        sent = kept_apart(comm, name, open_spec(comm, name, sendbuf, False, &source), &source, &target, True)
        call.sent, call.contents = part_in(&source), source.contents
        if source.size != call.size and source.contents & MIXED:
            call.contents &= ~<uint32_t>TYPES
    cdef Buffers buffers = unless_plain(sent, received, target.size)
    if buffers is not None and call.sent.size < call.size:
        buffers.kept = received
    return buffers


cdef inline Buffers read_scatter(Communicator comm, str name, Call* call, sendbuf, recvbuf):
    cdef Span source, target
    cdef bint sends = is_root(comm, name, call, recvbuf)
    sent = received = None
    if sends:
        sent = open_blocks(comm, name, sendbuf, False, comm.size, &source)
        call.size = source.size // comm.size
        call.received = Side(source.data + comm.rank * call.size, call.size, NULL, 0)
    if not (sends and is_in_place(recvbuf)):
        received = open_spec(comm, name, recvbuf, True, &target)
        call.received, call.expected = part_in(&target), target.contents
    if not sends:
        call.size = target.size
    elif received is not None:
        sent = kept_apart(comm, name, sent, &source, &target, True)
        if target.size != call.size:
            call.expected = contents_of_first(received, target.contents, call.size)
    if sends:
        call.sent, call.contents = Side(source.data, call.size, NULL, 0), source.contents
    return unless_plain(sent, received, min(call.size, call.received.size))


cdef inline Buffers read_alltoall(Communicator comm, str name, Call* call, sendbuf, recvbuf):
    cdef Span source, target
    sent = received = open_blocks(comm, name, recvbuf, True, comm.size, &target)
    source = target
    if not is_in_place(sendbuf):
        sent = open_blocks(comm, name, sendbuf, False, comm.size, &source)
        if source.size > target.size:
            comm.refuse_collective()
        if source.size != target.size:
            comm.fail(
                name, MPI.ERR_TRUNCATE if source.size > target.size else MPI.ERR_COUNT,
                f"sendbuf has {source.size // comm.size} bytes for a rank, "
                f"but recvbuf has {target.size // comm.size}"
            )
        sent = kept_apart(comm, name, sent, &source, &target, False)
    call.contents, call.expected = source.contents, target.contents
    call.size, call.is_in_place = target.size // comm.size, source.data == target.data
    call.sent, call.received = Side(source.data, call.size, NULL, 0), Side(target.data, call.size, NULL, 0)
    return unless_plain(sent, received, target.size)


cdef Buffers read_allgatherv(Communicator comm, str name, Call* call, sendbuf, recvbuf):
    cdef Vector received = open_vector(comm, name, recvbuf, True, comm.size)
    cdef const Block* own = &received.blocks[comm.rank]
    cdef Span source = Span(own.data, own.size, OTHER_ELEMENT, own.contents, NULL), target = source
    cdef int rank
    sent = None if is_in_place(sendbuf) else open_spec(comm, name, sendbuf, False, &source)
    for rank in range(comm.size):
        received.blocks[rank].length = received.blocks[rank].size
        call.size += received.blocks[rank].size
        call.expected |= without_digest(received.blocks[rank].contents)
        target.data, target.size = received.blocks[rank].data, received.blocks[rank].size
        if sent is not None:
            sent = kept_apart(comm, name, sent, &source, &target, True)
    call.contents = without_digest(source.contents)
    call.sent, call.received = part_in(&source), blocks_in(received)
    call.root = digest_of_sizes(&call.received)
    cdef Buffers buffers = new_buffers(sent, received, 0)
    if received.stagings is not None and (sent is None or source.size < own.size):
        buffers.kept = received.stagings[comm.rank]
    return buffers


cdef Vector open_for_root(Communicator comm, str name, const Call* call, spec, bint writable):
    cdef Vector vector = open_repeated(comm, name, spec, writable, 1)
    vector.blocks[0].peer = call.root
    if type(vector.owner) is Staging:
        vector.owner, vector.stagings = None, [vector.owner]
    return vector


cdef tuple neighbors_of(Communicator comm, str name):
    """Its sources, its destinations, and whether it is Cartesian."""
    if comm.neighbors is None:
        native = comm.native()
        kind = {MPI.CART: MPI.Cartcomm, MPI.GRAPH: MPI.Graphcomm, MPI.DIST_GRAPH: MPI.Distgraphcomm}.get(
            native.Get_topology()
        )
        if kind is None:
            comm.fail(name, MPI.ERR_TOPOLOGY, "the communicator has no topology, and so no neighbours")
        sources, destinations = kind(native).inoutedges
        comm.neighbors = array("i", sources), array("i", destinations), kind is MPI.Cartcomm
    return comm.neighbors


cdef int swap_cartesian_pairs(Communicator comm, Vector received) except -1:
    """What is sent down an axis arrives from above. That shows where one rank is both neighbours."""
    cdef int pair
    cdef Block* blocks = received.blocks
    for pair in range(received.count // 2 if comm.neighbors[2] else 0):
        blocks[2 * pair], blocks[2 * pair + 1] = blocks[2 * pair + 1], blocks[2 * pair]
        if received.stagings is not None:
            received.stagings.insert(2 * pair, received.stagings.pop(2 * pair + 1))
    return 0


cdef int address_neighbors(Communicator comm, Vector sent, Vector received) except -1:
    """PROC_NULL is negative in every MPI."""
    cdef int index
    for index in range(received.count):
        received.blocks[index].peer = (<array>comm.neighbors[0]).data.as_ints[index]
    for index in range(sent.count):
        sent.blocks[index].peer = (<array>comm.neighbors[1]).data.as_ints[index]
    return swap_cartesian_pairs(comm, received)


cdef inline Vector open_as(Communicator comm, str name, const Call* call, spec, bint writable, int count):
    if call.operation in (kinds.NEIGHBOR_ALLGATHER, kinds.NEIGHBOR_ALLGATHERV) and not writable:
        return open_repeated(comm, name, spec, False, count)
    if call.operation in (kinds.NEIGHBOR_ALLGATHER, kinds.NEIGHBOR_ALLTOALL):
        return open_even(comm, name, spec, writable, count)
    if call.operation in (kinds.ALLTOALLW, kinds.NEIGHBOR_ALLTOALLW):
        return open_mixed(comm, name, spec, writable, count)
    return open_vector(comm, name, spec, writable, count)


cdef Vector without_overlap(Communicator comm, const Call* call, Vector sent, Vector received):
    """Roots often pass their own block of the one buffer as the other."""
    cdef Block* given = &sent.blocks[comm.rank if call.operation == kinds.SCATTERV else 0]
    cdef const Block* room = &received.blocks[comm.rank if call.operation == kinds.GATHERV else 0]
    cdef bint is_rooted = call.operation in (kinds.GATHERV, kinds.SCATTERV)
    return sent if is_rooted and given.data == room.data and given.size == room.size else snapshot_of(sent)


cdef Buffers read_exchange(Communicator comm, str name, Call* call, sendbuf, recvbuf):
    cdef Vector sent = None, received = None
    if call.operation == kinds.GATHERV:
        if is_root(comm, name, call, sendbuf):
            received = open_vector(comm, name, recvbuf, True, comm.size)
        if received is None or not is_in_place(sendbuf):
            sent = open_for_root(comm, name, call, sendbuf, False)
    elif call.operation == kinds.SCATTERV:
        if is_root(comm, name, call, recvbuf):
            sent = open_vector(comm, name, sendbuf, False, comm.size)
        if sent is None or not is_in_place(recvbuf):
            received = open_for_root(comm, name, call, recvbuf, True)
    elif is_among_neighbors(call):
        sources, destinations, _ = neighbors_of(comm, name)
        sent = open_as(comm, name, call, sendbuf, False, len(destinations))
        received = open_as(comm, name, call, recvbuf, True, len(sources))
        address_neighbors(comm, sent, received)
    else:
        received = open_as(comm, name, call, recvbuf, True, comm.size)
        if is_in_place(sendbuf):
            call.is_in_place, sent = True, new_vector(comm.size)
            sent.owner, sent.stagings = received.owner, received.stagings
            memcpy(sent.blocks, received.blocks, comm.size * sizeof(Block))
        else:
            sent = open_as(comm, name, call, sendbuf, False, comm.size)
    if sent is not None and received is not None and not call.is_in_place and overlaps(sent, received):
        sent = without_overlap(comm, call, sent, received)
    call.sent, call.received = blocks_in(sent), blocks_in(received)
    return new_buffers(sent, received, 0)


cdef Buffers read_blocks(Communicator comm, str name, Call* call, sendbuf, recvbuf):
    """For the calls that move blocks as they are."""
    if call.operation in (kinds.GATHER, kinds.ALLGATHER):
        return read_gather(comm, name, call, sendbuf, recvbuf)
    if call.operation == kinds.SCATTER:
        return read_scatter(comm, name, call, sendbuf, recvbuf)
    if call.operation == kinds.ALLTOALL:
        return read_alltoall(comm, name, call, sendbuf, recvbuf)
    if call.operation == kinds.ALLGATHERV:
        return read_allgatherv(comm, name, call, sendbuf, recvbuf)
    return read_exchange(comm, name, call, sendbuf, recvbuf)
