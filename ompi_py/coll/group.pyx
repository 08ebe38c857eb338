"""A group of ranks laid over the nodes, and its record of the calls that this member has made.

A member that only gives hears from nobody, so two that each take themselves for the root notice nothing. Each
message and step therefore carries *news*: a digest of its sender's calls, and whether it has met another one.
At the end of a call in which every member hears from every other, all know.
"""

from libc.stdlib cimport calloc, free

from ompi_py.system.atomics cimport acquire_fence, load_acquire64, load_relaxed64
from ompi_py.system.caller cimport FORKED, lock, python_caller, retake_gil, unlock
from ompi_py.system.lists cimport append, make_empty, unlink


cdef enum:
    MOST_RETIRED = 64


# Under the engine's lock. A group outlives its owner for a while, since a member may yet ask about it.
cdef ListItem living, retired
cdef int retired_count = 0
make_empty(&living)
make_empty(&retired)


cdef int lay_over_nodes(Group* group, world_nodes) except -1:
    cdef Tiers* tiers = &group.tiers
    cdef int member, node, size = group.size
    cdef dict numbers = {}
    cdef list nodes = [
        numbers.setdefault(world_nodes[group.world_ranks[member]], len(numbers)) for member in range(size)
    ]
    group.node_count = len(numbers)
    if group.node_count in (1, size):
        return 0
    tiers.order = <int*>calloc(2 * size + 2 * group.node_count + 1, sizeof(int))
    if tiers.order == NULL:
        raise MemoryError
    tiers.nodes, tiers.starts = tiers.order + size, tiers.order + 2 * size
    cdef int* leaders = tiers.starts + group.node_count + 1
    cdef list order = sorted(range(size), key=nodes.__getitem__)
    for member in range(size):
        tiers.nodes[member], tiers.order[member] = nodes[member], order[member]
        tiers.starts[<int>nodes[order[member]] + 1] = member + 1
        group.is_in_node_order &= tiers.order[member] == member
    for node in range(group.node_count):
        leaders[node] = tiers.order[tiers.starts[node]]
    node = tiers.nodes[group.rank]
    cdef int first = tiers.starts[node]
    tiers.local = Subgroup(
        tiers.order + first, tiers.starts[node + 1] - first, order.index(group.rank) - first
    )
    tiers.leaders = Subgroup(leaders, group.node_count, node)
    return 0


cdef Group* new_group(int rank, int size, const int* world_ranks, world_nodes) except NULL:
    """`world_nodes` names each world rank's node."""
    cdef Group* group = <Group*>calloc(1, sizeof(Group))
    if group == NULL:
        raise MemoryError
    group.rank, group.size, group.world_ranks = rank, size, world_ranks
    group.is_in_node_order, group.dissenter = True, -1
    group.tiers = group.flat = Tiers(
        Subgroup(&group.rank, 1, 0), Subgroup(NULL, size, rank), NULL, NULL, NULL
    )
    make_empty(&group.listed)
    try:
        lay_over_nodes(group, world_nodes)
    except BaseException:
        free_group(group)
        raise
    return group


cdef void free_group(Group* group) noexcept nogil:
    free(group.tiers.order)
    free(group.segment)
    free(group)


cdef void enlist(Group* group, Engine* engine, uint64_t context) noexcept:
    """From now on, inquiries find it."""
    cdef Caller caller = python_caller()
    group.engine, group.context = engine, context
    lock(&engine.sink.lock, &caller)
    append(&living, &group.listed)
    unlock(&engine.sink.lock)
    retake_gil(&caller)


cdef void retire(Group* group) noexcept:
    """No call is under way, and none will be."""
    global retired_count
    cdef Caller caller = python_caller()
    cdef Engine* engine = group.engine
    if load_relaxed(&engine.failure) == FORKED:
        return  # The lock may be held by a thread that a fork left behind.
    lock(&engine.sink.lock, &caller)
    free(group.segment)
    free(group.tiers.order)
    group.segment, group.tiers.order, group.world_ranks = NULL, NULL, NULL
    unlink(&group.listed)
    append(&retired, &group.listed)
    retired_count += 1
    if retired_count > MOST_RETIRED:
        group = <Group*>retired.next
        unlink(&group.listed)
        free_group(group)
        retired_count -= 1
    unlock(&engine.sink.lock)
    retake_gil(&caller)


cdef inline Group* find_among(ListItem* groups, uint64_t context) noexcept nogil:
    cdef ListItem* list_item = groups.next
    while list_item != groups and (<Group*>list_item).context != context:
        list_item = list_item.next
    return NULL if list_item == groups else <Group*>list_item


cdef Group* find_group(uint64_t context) noexcept nogil:
    cdef Group* group = find_among(&living, context)
    return group if group != NULL else find_among(&retired, context)


cdef bint recall(const Group* group, uint64_t number, Run* run) noexcept nogil:
    """Find the run of a call that has begun, while another thread may be making more. False if forgotten."""
    cdef uint64_t index = load_acquire64(&group.run_count)
    while index:
        index -= 1
        run[0] = group.runs[index % REMEMBERED_RUNS]
        acquire_fence()
        if load_relaxed64(&group.run_count) - index >= REMEMBERED_RUNS:
            return False
        if run.since <= number:
            return True
    return False
