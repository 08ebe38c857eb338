from libc.stdint cimport uint32_t, uint64_t

from ompi_py.datatype.block cimport Block, block_differs, new_block
from ompi_py.kernels.elements cimport Reduction
from ompi_py.system.caller cimport OK, Outcome


cpdef enum Operation:
    BARRIER
    BROADCAST
    REDUCE
    ALLREDUCE
    SCAN
    EXSCAN
    GATHER
    SCATTER
    ALLGATHER
    ALLTOALL
    REDUCE_SCATTER_BLOCK
    REDUCE_SCATTER
    ALLGATHERV
    # From here on, a member knows only the sizes of its own blocks.
    GATHERV
    SCATTERV
    ALLTOALLV
    ALLTOALLW
    NEIGHBOR_ALLGATHER
    NEIGHBOR_ALLGATHERV
    NEIGHBOR_ALLTOALL
    NEIGHBOR_ALLTOALLV
    NEIGHBOR_ALLTOALLW
    # These two move no data.
    CONSTRUCTOR
    REFUSAL  # Stands for a call whose arguments a member could not use.


cpdef enum Form:
    BLOCKING
    NONBLOCKING
    PERSISTENT
    ON_OBJECTS  # Blocking too. Blocks are received as Pieces, whatever their length.


cdef enum:
    ALL_MEET = 1  # As the root of a scan: in a segment all wait for all, and so hear of a mismatch.


cdef struct Side:
    # What a member sends, or receives: one part; or a part of `size` for each member, in a row; or `blocks`.
    char* data
    size_t size
    Block* blocks
    int count


cdef struct Call:
    Operation operation
    Form form
    uint32_t root  # Or whatever else the members must agree on.
    bint is_in_place
    size_t size  # The bytes on which all members agree. 0 if there are none.
    const Reduction* reduction
    void* callback  # The Callback of a reduction that has no kernel.
    Side sent
    Side received
    # Of the two sides, unless each block has its own.
    uint32_t contents
    uint32_t expected


cdef struct Signature:
    # What a member thinks that the group is doing.
    uint64_t purpose
    uint64_t size


cdef enum Cause:
    NO_FAULT
    OTHER_CALL
    OTHER_EARLIER_CALL
    FORGOTTEN_CALL  # An earlier one, whose signatures are no longer known.
    UNPAIRED_PART  # The peer is past this call, and has not sent or not received a part of ours.
    GAVE_UP
    # With these the call runs its course.
    TOO_LONG  # The signatures' sizes are those of the room and of the part.
    OTHER_CONTENTS  # They are the contents of those two. The peer is -1 if it is not known.


cdef struct Fault:
    Cause cause
    int peer  # In the world.
    Signature ours
    Signature theirs


cdef Outcome report_fault(Fault fault) noexcept nogil
cdef Fault latest_fault() noexcept nogil


cdef inline void describe_call(Call* call, Operation operation, Form form, int root) noexcept nogil:
    """With nothing on either side."""
    call.operation, call.form, call.root, call.is_in_place, call.size = operation, form, root, False, 0
    call.reduction, call.callback, call.contents, call.expected = NULL, NULL, 0, 0
    call.sent = call.received = Side(NULL, 0, NULL, 0)


cdef inline Signature signature_of(const Call* call) noexcept nogil:
    cdef uint64_t purpose = 1 | call.operation << 1 | call.form << 6 | <uint64_t>call.root << 32
    if call.reduction != NULL:
        purpose |= call.reduction.op << 8 | call.reduction.element << 12
    return Signature(purpose, call.size)


cdef inline Operation operation_in(Signature signature) noexcept nogil:
    return <Operation>(signature.purpose >> 1 & 31)


cdef inline bint differ(Signature one, Signature other) noexcept nogil:
    return one.purpose != other.purpose or one.size != other.size


cdef inline uint64_t fingerprint_of(Signature signature) noexcept nogil:
    cdef uint64_t mixed = signature.purpose * 0x9E3779B97F4A7C15ULL + signature.size
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
    return mixed ^ mixed >> 32


cdef inline uint64_t key_of(
    uint64_t context, uint64_t number, uint64_t fingerprint, uint32_t start
) noexcept nogil:
    """Names one call of one group, or one start of a persistent call. No communicator's context is odd."""
    return (2 * context + number * 0xA0761D6478BD642EULL + fingerprint + start * 0xE7037ED1A0B428DBULL) | 1


cdef inline bint hears_everyone(Operation operation) noexcept nogil:
    return 1 << operation & (
        1 << BARRIER | 1 << ALLREDUCE | 1 << ALLGATHER | 1 << ALLGATHERV | 1 << ALLTOALL
        | 1 << REDUCE_SCATTER_BLOCK | 1 << CONSTRUCTOR
    )


cdef inline bint is_exchange(const Call* call) noexcept nogil:
    """Each block goes straight to its peer, which learns its length from it."""
    if call.form == ON_OBJECTS and call.operation in (GATHER, SCATTER, ALLTOALL):
        return True
    return GATHERV <= call.operation <= NEIGHBOR_ALLTOALLW


cdef inline bint is_among_neighbors(const Call* call) noexcept nogil:
    return NEIGHBOR_ALLGATHER <= call.operation <= NEIGHBOR_ALLTOALLW


cdef inline Block block_at(const Side* side, int index) noexcept nogil:
    if side.blocks != NULL:
        return side.blocks[index]
    return new_block(side.data + index * side.size, side.size, index)


cdef inline Block* own_block(const Side* side, int rank) noexcept nogil:
    """Of an exchange in which a side has a block for every member, for the root, or none."""
    cdef Block* block = side.blocks + (rank if side.count > 1 else 0)
    return block if side.count and block.peer == rank and not block.has_moved else NULL


cdef inline Outcome check_fit(int world_rank, size_t room, size_t length) noexcept nogil:
    if length <= room:
        return OK
    return report_fault(Fault(TOO_LONG, world_rank, Signature(0, room), Signature(0, length)))


cdef inline Fault other_contents(int world_rank, uint32_t expected, uint32_t sent) noexcept nogil:
    return Fault(OTHER_CONTENTS, world_rank, Signature(0, expected), Signature(0, sent))


cdef inline Outcome check_block(int world_rank, const Block* room, uint32_t sent) noexcept nogil:
    if room.length <= room.size and block_differs(room, sent):
        return report_fault(other_contents(world_rank, room.contents, sent))
    return check_fit(world_rank, room.size, room.length)
