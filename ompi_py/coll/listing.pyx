"""A member's schedule as a list, for groups that need not exist. tools/collective_costs.py counts these."""

from cpython.array cimport array
from libc.stdlib cimport calloc, free

from ompi_py.coll cimport call as kinds
from ompi_py.coll.algorithms cimport plan
from ompi_py.coll.call cimport Call, Operation, Side, describe_call
from ompi_py.coll.group cimport Group, free_group, new_group
from ompi_py.coll.schedule cimport Schedule, free_schedule, new_schedule
from ompi_py.coll.shm_segment cimport MOST_SHARERS
from ompi_py.datatype.block cimport Block, new_block
from ompi_py.kernels.elements cimport FLOAT64, SUM, reductions

from ompi_py.coll import call as enums

MOST_IN_A_SEGMENT = MOST_SHARERS

cdef char* SOURCE = <char*><size_t>(1ULL << 44)  # Never touched.
cdef char* TARGET = <char*><size_t>(1ULL << 45)
cdef list ACTIONS = ["send", "receive", "copy", "combine", "wait"]  # By Action.


cdef Side side_of(Block* blocks, char* data, size_t size, int count, int first_peer) noexcept:
    cdef int index
    for index in range(count):
        blocks[index] = new_block(data + index * size, size, first_peer + index)
    return Side(data, size, blocks, count)


cdef int fill_in(Call* call, Block* blocks, size_t size, int members, int rank) except -1:
    cdef bint is_root = rank == <int>call.root
    cdef int each = members if is_root else 0
    call.size, call.sent, call.received = size, Side(SOURCE, size, NULL, 0), Side(TARGET, size, NULL, 0)
    if call.operation in (
        kinds.REDUCE, kinds.ALLREDUCE, kinds.SCAN, kinds.EXSCAN, kinds.REDUCE_SCATTER_BLOCK
    ):
        call.reduction = &reductions[<int>FLOAT64][<int>SUM]
    if call.operation in (kinds.REDUCE_SCATTER_BLOCK, kinds.ALLGATHERV):
        call.size = size * members
    if call.operation in (kinds.ALLGATHERV, kinds.ALLTOALLV, kinds.GATHERV):
        call.received = side_of(blocks, TARGET, size, each if call.operation == kinds.GATHERV else members, 0)
    if call.operation in (kinds.ALLTOALLV, kinds.SCATTERV):
        call.sent = side_of(
            blocks + members, SOURCE, size, each if call.operation == kinds.SCATTERV else members, 0
        )
    if call.operation == kinds.GATHERV:
        call.sent = side_of(blocks + members, SOURCE, size, 1, call.root)
    if call.operation == kinds.SCATTERV:
        call.received = side_of(blocks, TARGET, size, 1, call.root)
    if call.operation == kinds.REDUCE_SCATTER or call.operation > kinds.ALLTOALLV:
        raise ValueError("one size does not describe such a call")
    return 0


def list_schedule(str operation, size_t size, int rank, node_of, int root=0) -> list[tuple[str, int, int]]:
    """Each instruction's action, peer and bytes. `size` is one block's, and `node_of` has every member."""
    cdef array members = array("i", range(len(node_of)))
    cdef Call call
    describe_call(&call, <Operation><int>enums.Operation[operation], kinds.NONBLOCKING, root)
    cdef Group* group = new_group(rank, len(members), members.data.as_ints, node_of)
    cdef Block* blocks = <Block*>calloc(2 * len(members), sizeof(Block))
    cdef Schedule* schedule = NULL
    try:
        if blocks != NULL:
            fill_in(&call, blocks, size, len(members), rank)
            schedule = new_schedule(group, &call)
        if schedule != NULL:
            plan(schedule, &call)
        if schedule == NULL or schedule.lacks_memory:
            raise MemoryError
        return [
            (ACTIONS[<int>step.action], step.peer, step.size)
            for step in schedule.instructions[:schedule.count]
        ]
    finally:
        if schedule != NULL:
            free_schedule(schedule)
        free(blocks)
        free_group(group)
