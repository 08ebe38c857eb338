"""Carrying out a batch over many PEs: one pass deals its rows into a bucket for each.

A full bucket is applied or sent at once, so the buckets stay in the cache, and the owners work meanwhile.
"""

from libc.stdint cimport UINT32_MAX, int64_t, uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport NO_MEMORY, OK, PEER_FAILED, REFUSED_BY_TARGET
from oshmem_py.runtime.world cimport has_failed, poll
from oshmem_py.spml cimport am, am_deferred
from oshmem_py.spml.am_protocol cimport FULL_MESSAGE
from oshmem_py.spml.rows cimport ADD_AT, COMPARE_SWAP_AT, GET_AT, PUT_AT, apply_rows, as_usual, is_usual
from oshmem_py.spml.rows cimport place_fetched, row_size, value_size
from oshmem_py.spml.shm cimport address_on


cdef struct Bucket:
    char* message  # The Batch, and then the rows.
    uint64_t* positions  # Of the rows among the results.
    size_t count
    size_t room


cdef struct Dealing:
    Scatter scatter
    size_t most_rows
    char* fetched  # Room for a bucket's results.
    bint has_asked


cdef inline uint64_t index_at(const Scatter* scatter, size_t position) noexcept nogil:
    cdef uint64_t index = word_in(scatter.indices, position)
    return index + (scatter.wrap & <uint64_t>(<int64_t>index >> 63))


cdef size_t first_invalid(const Scatter* scatter, size_t members) noexcept nogil:
    """The position of the first index or PE that is out of range, or the count."""
    cdef size_t position
    for position in range(scatter.count):
        if index_at(scatter, position) >= scatter.batch.length or word_in(scatter.pes, position) >= members:
            return position
    return scatter.count


cdef Outcome deliver(World world, Caller* caller, Dealing* dealing, Bucket* bucket, int pe) noexcept nogil:
    cdef const Scatter* scatter = &dealing.scatter
    cdef const Batch* batch = &scatter.batch
    cdef size_t count = bucket.count
    cdef Outcome outcome
    bucket.count = 0
    if batch.op != GET_AT and has_failed(world, pe):
        return PEER_FAILED
    if not (world.routes[pe].copies if batch.op <= PUT_AT else world.routes[pe].applies):
        dealing.has_asked = batch.fetches
        outcome = am_deferred.send_batch(
            world.am_state, caller, pe, &scatter.array, bucket.message, count, scatter.results,
            bucket.positions
        )
        return poll(world, caller) if outcome == OK else outcome
    cdef char* array = address_on(&world.routes[pe].neighbour, &scatter.array)
    if not apply_rows(batch, array, bucket.message + sizeof(Batch), count, dealing.fetched):
        return REFUSED_BY_TARGET
    if batch.fetches:
        place_fetched(scatter.results, bucket.positions, dealing.fetched, count, batch.item_size)
    if batch.op != GET_AT:
        wake_memory_watchers(world.routes[pe].neighbour.mailbox)
    return poll(world, caller) if world.lacks_helper and batch.fetches else OK


cdef bint furnish(const Dealing* dealing, Bucket* bucket) noexcept nogil:
    cdef const Batch* batch = &dealing.scatter.batch
    bucket.message = <char*>malloc(sizeof(Batch) + dealing.most_rows * row_size(batch))
    bucket.positions = <uint64_t*>malloc(dealing.most_rows * sizeof(uint64_t)) if batch.fetches else NULL
    if bucket.message == NULL or (batch.fetches and bucket.positions == NULL):
        return False
    memcpy(bucket.message, batch, sizeof(Batch))
    bucket.room = dealing.most_rows
    return True


cdef inline size_t deal_each(
    const Scatter* given, Batch batch, Bucket* buckets, size_t members, size_t start
) noexcept nogil:
    cdef Scatter scatter = given[0]
    scatter.batch = batch
    cdef size_t position, step = row_size(&scatter.batch), value_bytes = value_size(&scatter.batch)
    cdef size_t filled, width = scatter.batch.item_size
    cdef uint64_t member, index
    cdef uint32_t narrow
    cdef Bucket* bucket
    cdef char* row
    for position in range(start, scatter.count):
        member = word_in(scatter.pes, position)
        if member >= members or buckets[member].count == buckets[member].room:
            return position
        bucket = &buckets[member]
        filled = bucket.count
        bucket.count = filled + 1
        row = bucket.message + sizeof(Batch) + filled * step
        if scatter.batch.fetches:
            bucket.positions[filled] = position
        narrow = index = index_at(&scatter, position)
        if scatter.batch.index_size == 4:
            memcpy(row, &narrow, 4)
        else:
            memcpy(row, &index, 8)
        if value_bytes:
            move_bytes(
                row + scatter.batch.index_size, scatter.values.items + position * scatter.values.step, width
            )
        if scatter.batch.op == COMPARE_SWAP_AT:
            move_bytes(row + step - width, scatter.conds.items + position * scatter.conds.step, width)
    return scatter.count


cdef size_t deal(const Scatter* scatter, Bucket* buckets, size_t members, size_t start) noexcept nogil:
    """Returns the first position whose bucket is full, or whose PE a thread has spoiled since the check."""
    if is_usual(&scatter.batch, GET_AT):
        return deal_each(scatter, as_usual(scatter.batch, GET_AT), buckets, members, start)
    if is_usual(&scatter.batch, ADD_AT):
        return deal_each(scatter, as_usual(scatter.batch, ADD_AT), buckets, members, start)
    return deal_each(scatter, scatter.batch, buckets, members, start)


cdef Outcome deal_all(
    World world, Caller* caller, TeamInfo team_info, Dealing* dealing, Bucket* buckets, size_t* counts
) noexcept nogil:
    cdef size_t member, step, members = team_info.size, position = 0
    cdef Outcome outcome = OK
    while outcome == OK:
        position = deal(&dealing.scatter, buckets, members, position)
        if position == dealing.scatter.count:
            break
        member = word_in(dealing.scatter.pes, position)
        if member >= members:
            return REFUSED_BY_TARGET
        if buckets[member].room == 0:
            outcome = OK if furnish(dealing, &buckets[member]) else NO_MEMORY
        else:
            counts[member] += buckets[member].count
            outcome = deliver(world, caller, dealing, &buckets[member], team_info.pes[member])
    for step in range(1, members + 1):
        member = (team_info.rank + step) % members  # So that the PEs do not all begin with the same target.
        if outcome == OK and buckets[member].count:
            counts[member] += buckets[member].count
            outcome = deliver(world, caller, dealing, &buckets[member], team_info.pes[member])
    return outcome


cdef Outcome run_batch(
    World world, Caller* caller, TeamInfo team_info, const Scatter* scatter, size_t* counts
) noexcept nogil:
    """It has passed `first_invalid`. Any results are there on return. Adds each member's rows to `counts`."""
    cdef Dealing dealing = Dealing(scatter[0], 0, NULL, False)
    cdef Batch* batch = &dealing.scatter.batch
    batch.index_size = 4 if batch.length <= UINT32_MAX else 8
    cdef bint has_one_value = batch.op != GET_AT and scatter.values.step == 0
    batch.is_uniform = has_one_value and batch.item_size <= sizeof(batch.value)
    if batch.is_uniform:
        memcpy(batch.value, scatter.values.items, batch.item_size)
    cdef size_t member, longest = max(row_size(batch), batch.item_size * batch.fetches)
    dealing.most_rows = max(min(<size_t>FULL_MESSAGE // longest, scatter.count), <size_t>1)
    cdef Bucket* buckets = <Bucket*>calloc(team_info.size, sizeof(Bucket))
    dealing.fetched = <char*>malloc(dealing.most_rows * batch.item_size * batch.fetches + 1)
    cdef Outcome outcome = NO_MEMORY
    if buckets != NULL and dealing.fetched != NULL:
        outcome = deal_all(world, caller, team_info, &dealing, buckets, counts)
    if outcome == OK and dealing.has_asked:
        outcome = am.await_answers(world.am_state, caller)
    for member in range(team_info.size if buckets != NULL else 0):
        if outcome == OK or not load_relaxed(&world.engine.given_up):  # Else a send may still be reading it.
            free(buckets[member].message)
        free(buckets[member].positions)
    free(buckets)
    free(dealing.fetched)
    return outcome
