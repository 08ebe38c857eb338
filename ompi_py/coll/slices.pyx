"""A long reduction in the order of mpi4py's reductions of objects: up the binomial tree to rank 0.

That is not the order of our other reductions, and floats would show it. So each member gets one slice of all
operands, a window at a time, folds them in that order, and sends the result to those that are to have it.
"""

from ompi_py.coll.algorithms cimport run_and_end
from ompi_py.coll.call cimport ALLREDUCE
from ompi_py.coll.schedule cimport INCOMING, PARTIAL, Schedule, add_combine, add_receive, add_send, add_wait
from ompi_py.coll.schedule cimport new_schedule, scratch
from ompi_py.system.caller cimport NO_MEMORY


cdef enum:
    ALL_WINDOWS = 1 << 20  # They stay in the cache.


cdef struct Window:
    size_t start
    size_t size


cdef inline Window window_of(
    const Call* call, int members, int member, size_t skipped, size_t most
) noexcept nogil:
    cdef size_t item = call.reduction.item_size, items = call.size // item
    cdef size_t end = items * (member + 1) // members * item
    cdef size_t start = min(items * member // members * item + skipped, end)
    return Window(start, min(end - start, most))


cdef void add_fold(
    Schedule* schedule, char* result, char* operands, size_t stride, const char* own, size_t size
) noexcept nogil:
    """Each member's operand is at its place in `operands`, but for our own."""
    cdef int left, distance = 1, rank = schedule.group.rank, members = schedule.group.size
    cdef const char* sides[2]
    while distance < members:
        left = 0
        while left + distance < members:
            sides[0], sides[1] = operands + left * stride, operands + (left + distance) * stride
            if own != NULL and rank in (left, left + distance):
                sides[rank != left], own = own, NULL
            add_combine(
                schedule, result if 2 * distance >= members else operands + left * stride, sides[0], sides[1],
                size
            )
            left += 2 * distance
        distance *= 2


cdef inline bint gets_result(const Call* call, int member) noexcept nogil:
    return call.operation == ALLREDUCE or member == <int>call.root


cdef void plan_slices(Schedule* schedule, const Call* call) noexcept nogil:
    cdef int distance, peer, rank = schedule.group.rank, members = schedule.group.size
    cdef size_t item = call.reduction.item_size, skipped = 0
    cdef size_t most = max(<size_t>ALL_WINDOWS // members, <size_t>SHORTEST_SLICE) // item * item
    cdef char* operands = scratch(schedule, INCOMING, members * most)
    cdef char* result = NULL if gets_result(call, rank) else scratch(schedule, PARTIAL, most)
    cdef Window ours, theirs
    while skipped < call.size // members + item:
        ours = window_of(call, members, rank, skipped, most)
        for distance in range(1, members):
            peer = (rank + distance) % members
            theirs = window_of(call, members, peer, skipped, most)
            add_send(schedule, peer, call.sent.data + theirs.start, theirs.size)
            add_receive(schedule, peer, operands + peer * most, ours.size)
        add_wait(schedule)
        if gets_result(call, rank):
            result = call.received.data + ours.start
        add_fold(schedule, result, operands, most, call.sent.data + ours.start, ours.size)
        for distance in range(1, members):
            peer = (rank + distance) % members
            theirs = window_of(call, members, peer, skipped, most)
            if gets_result(call, peer):
                add_send(schedule, peer, result, ours.size)
            if gets_result(call, rank):
                add_receive(schedule, peer, call.received.data + theirs.start, theirs.size)
        skipped += most


cdef Outcome reduce_in_slices(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """A phase of the blocking call that the group has entered. It has several members."""
    cdef Schedule* schedule = new_schedule(group, call)
    if schedule == NULL:
        return NO_MEMORY
    plan_slices(schedule, call)
    return run_and_end(schedule, caller)
