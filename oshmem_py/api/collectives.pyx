"""Collectives over a team. Every member makes the same calls in the same order, with symmetric arrays."""

from libc.string cimport memset
cimport numpy as cnp

from ompi_py.coll cimport coll
from ompi_py.coll.call cimport ALLGATHERV, ALLREDUCE, BLOCKING, EXSCAN, SCAN, Call, Operation, Side
from ompi_py.coll.call cimport ALL_MEET, describe_call
from ompi_py.datatype.block cimport Block, new_block
from ompi_py.kernels.elements cimport Operator, Reduction
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.args.checks cimport Operand, check_apart, check_dtypes, check_pe, check_reduction, check_stride
from oshmem_py.args.checks cimport check_symmetric, count_to_move, look_up, operators, orders_differ
from oshmem_py.args.checks cimport reorder_source, reorder_target, runs_in
from oshmem_py.args.handles cimport meet, members_of
from oshmem_py.runtime.world cimport World, refuse, running
from oshmem_py.scoll.strided cimport alltoall_runs
from ompi_py.kernels.strided cimport Runs, span

from oshmem_py.args.constants import OP
from oshmem_py.args.memory_order import check_unrelated

cnp.import_array()


cdef struct Claim:
    # In elements: what a member gives to a `collect`, and what its target holds.
    size_t count
    size_t room


def barrier_all():
    """Complete this PE's operations as `quiet` does, then wait for every PE to do the same."""
    meet("barrier_all", True, None)


def barrier(team=None):
    """Complete this PE's operations as `quiet` does, then wait for every member of `team` to do the same."""
    meet("barrier", True, team)


def sync_all():
    """Wait for every PE. Unlike `barrier_all`, this does not complete puts and atomics."""
    meet("sync_all", False, None)


def sync(team=None):
    """Wait for every member of `team`. This does not complete puts and atomics; `quiet` does."""
    meet("sync", False, team)


cdef inline int check_arrays(World world, str call, target, source, Operand* into, Operand* out_of) except -1:
    check_symmetric(world, call, "target", target, True, into)
    check_symmetric(world, call, "source", source, False, out_of)
    return check_dtypes(world, call, target, source)


def broadcast(target, source, root, size=None, team=None):
    """Copy `source` on the team's PE `root` into `target` on every member, the root too.

    `size` counts elements, and defaults to the smaller length. `target` may be `source`.
    """
    cdef World world = running("broadcast")
    cdef Operand into, out_of
    check_arrays(world, "broadcast", target, source, &into, &out_of)
    cdef coll.Collectives group = members_of(world, "broadcast", team).collectives
    cdef int origin = check_pe(world, "broadcast", "root", root, group.size)
    cdef size_t count = count_to_move(world, "broadcast", size, min(into.count, out_of.count))
    if orders_differ(target, source):
        source = reorder_source("broadcast", target, source, count, &out_of)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.broadcast(
        group, &caller, out_of.place.address, into.place.address, count * into.item_size, origin
    )
    retake_gil(&caller)
    if outcome != OK:
        world.check("broadcast", outcome, (target, source))
    settle_orphans()


cdef int check_room(World world, str call, size_t needed, size_t room) except -1:
    if needed > room:
        refuse(world, call, ValueError, f"the sizes add up to {needed}, but target has room for {room}")
    return 0


def collect(target, source, size=None, team=None):
    """Concatenate the members' `source`, in order, into `target` on each. Their sizes may differ.

    `size` counts this member's elements, and defaults to the whole source.
    """
    cdef World world = running("collect")
    cdef Operand into, out_of
    check_arrays(world, "collect", target, source, &into, &out_of)
    cdef coll.Collectives group = members_of(world, "collect", team).collectives
    cdef Claim own = Claim(count_to_move(world, "collect", size, out_of.count), into.count)
    if orders_differ(target, source):
        source = reorder_source("collect", target, source, own.count, &out_of)
    cdef bytearray tables = bytearray(group.size * (sizeof(Claim) + sizeof(Block)))
    cdef Claim* claims = <Claim*><char*>tables
    cdef Block* parts = <Block*>(claims + group.size)
    cdef Call call
    cdef size_t needed = 0, room = own.room
    cdef int member

    cdef Caller caller = python_caller()
    claims[group.rank] = own
    cdef Outcome outcome = coll.allgather(
        group, &caller, <char*>&claims[group.rank], <char*>claims, sizeof(Claim)
    )
    for member in range(group.size if outcome == OK else 0):
        parts[member] = new_block(
            into.place.address + needed * into.item_size, claims[member].count * into.item_size, member
        )
        needed += claims[member].count
        room = min(room, claims[member].room)  # Everyone's, so that all raise or none does.
    if outcome == OK and needed <= room:
        describe_call(&call, ALLGATHERV, BLOCKING, 0)
        call.size = needed * into.item_size
        call.sent = Side(out_of.place.address, own.count * into.item_size, NULL, 0)
        call.received = Side(NULL, 0, parts, group.size)
        outcome = group.run(&caller, &call)
    retake_gil(&caller)
    if outcome != OK:
        world.check("collect", outcome, (target, source, tables))
    settle_orphans()
    check_room(world, "collect", needed, room)


def fcollect(target, source, size=None, team=None):
    """As `collect`, for one `size` on all members, which saves a step."""
    cdef World world = running("fcollect")
    cdef Operand into, out_of
    check_arrays(world, "fcollect", target, source, &into, &out_of)
    cdef coll.Collectives group = members_of(world, "fcollect", team).collectives
    cdef size_t count = count_to_move(world, "fcollect", size, out_of.count)
    check_room(world, "fcollect", count * group.size, into.count)
    if orders_differ(target, source):
        source = reorder_source("fcollect", target, source, count, &out_of)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.allgather(
        group, &caller, out_of.place.address, into.place.address, count * into.item_size
    )
    retake_gil(&caller)
    if outcome != OK:
        world.check("fcollect", outcome, (target, source))
    settle_orphans()


cdef inline bint may_share_memory(const Operand* into, const Operand* out_of, Runs runs) noexcept:
    """Whether each element of the target is the same as the source's, or all lie between the source's."""
    cdef Py_ssize_t distance = into.place.address - out_of.place.address
    cdef size_t phase = <size_t>abs(distance) % runs.source_stride
    return runs.target_stride == runs.source_stride and (
        distance == 0 or runs.size <= phase <= runs.source_stride - runs.size
    )


cdef int deal(str call, target, source, tst, sst, size, team) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_arrays(world, call, target, source, &into, &out_of)
    cdef coll.Collectives group = members_of(world, call, team).collectives
    cdef size_t members = group.size
    cdef size_t target_stride = check_stride(world, call, "tst", tst, 1)
    cdef size_t source_stride = check_stride(world, call, "sst", sst, 1)
    cdef size_t fitting = min(runs_in(into.count, 1, target_stride), runs_in(out_of.count, 1, source_stride))
    if size is None and fitting % members:
        refuse(world, call, ValueError, f"{fitting} elements do not divide among {members} PEs; give a size")
    cdef size_t item_size = into.item_size, count = count_to_move(world, call, size, fitting // members)
    cdef Runs runs = Runs(count, item_size, item_size, item_size)
    if runs.count * members > 1:  # Otherwise a stride means nothing, and may be too large to count in bytes.
        runs.target_stride *= target_stride
        runs.source_stride *= source_stride
    cdef Runs whole = Runs(count * members, item_size, runs.target_stride, runs.source_stride)
    cdef tuple reordered = None
    if orders_differ(target, source):
        # The parts lie along the first axis, as in whichever array has C order.
        if not runs.target_stride == runs.source_stride == item_size:
            check_unrelated(call, target, source)
        elif cnp.PyArray_IS_C_CONTIGUOUS(target):
            source = reorder_source(call, target, source, whole.count, &out_of)
        else:
            reordered = reorder_target(call, target, source, whole.count, &into)
    if item_size and not may_share_memory(&into, &out_of, runs):
        check_apart(
            world, call, into.place.address, span(whole, runs.target_stride), out_of.place.address,
            span(whole, runs.source_stride)
        )

    cdef Caller caller = python_caller()
    cdef Outcome outcome = alltoall_runs(group, &caller, out_of.place.address, into.place.address, runs)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, (target, source, reordered))
    if reordered is not None:
        reordered[1][...] = reordered[0]
    return settle_orphans()


def alltoall(target, source, size=None, team=None):
    """Send part j of `source` to member j, where it becomes the sender's part of `target`.

    `size` counts the elements of one part, and defaults to an equal share of the smaller length. `target` may
    be `source`.
    """
    deal("alltoall", target, source, 1, 1, size, team)


def alltoalls(target, source, tst=1, sst=1, size=None, team=None):
    """As `alltoall`, over every `tst`-th element of `target` and every `sst`-th of `source`."""
    deal("alltoalls", target, source, tst, sst, size, team)


cdef int combine(str call, Operator op, Operation operation, target, source, size, team) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_arrays(world, call, target, source, &into, &out_of)
    cdef coll.Collectives group = members_of(world, call, team).collectives
    cdef const Reduction* reduction = check_reduction(world, call, op, target, source)
    cdef size_t count = count_to_move(world, call, size, min(into.count, out_of.count))
    cdef size_t total = count * into.item_size
    if orders_differ(target, source):
        source = reorder_source(call, target, source, count, &out_of)
    if into.place.address != out_of.place.address:
        check_apart(world, call, into.place.address, total, out_of.place.address, total)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.run_on_parts(
        group, &caller, operation, out_of.place.address, into.place.address, total, reduction,
        0 if operation == ALLREDUCE else ALL_MEET
    )
    if outcome == OK and operation == EXSCAN and group.rank == 0:
        memset(into.place.address, 0, total)
    retake_gil(&caller)
    return settle_orphans() if outcome == OK else world.check(call, outcome, (target, source))


def reduce(target, source, op=OP.SUM, size=None, team=None):
    """Combine the members' `source` elementwise into `target` on each. `op` is an OP member or its name.

    `size` counts elements, and defaults to the smaller length. `target` may be `source`. Every member gets
    the same bits. As in NumPy, integers wrap, and a NaN wins a maximum or a minimum.
    """
    cdef Operator chosen = <Operator>look_up(running("reduce"), "reduce", operators, op)
    combine("reduce", chosen, ALLREDUCE, target, source, size, team)


def sum_reduce(target, source, size=None, team=None):
    """The elementwise sum of the members' `source`, into `target` on each."""
    combine("sum_reduce", Operator.SUM, ALLREDUCE, target, source, size, team)


def prod_reduce(target, source, size=None, team=None):
    """The elementwise product of the members' `source`, into `target` on each."""
    combine("prod_reduce", Operator.PROD, ALLREDUCE, target, source, size, team)


def max_reduce(target, source, size=None, team=None):
    """The elementwise maximum of the members' `source`, into `target` on each."""
    combine("max_reduce", Operator.MAX, ALLREDUCE, target, source, size, team)


def min_reduce(target, source, size=None, team=None):
    """The elementwise minimum of the members' `source`, into `target` on each."""
    combine("min_reduce", Operator.MIN, ALLREDUCE, target, source, size, team)


def and_reduce(target, source, size=None, team=None):
    """The elementwise bitwise and of the members' `source`, into `target` on each."""
    combine("and_reduce", Operator.BIT_AND, ALLREDUCE, target, source, size, team)


def or_reduce(target, source, size=None, team=None):
    """The elementwise bitwise or of the members' `source`, into `target` on each."""
    combine("or_reduce", Operator.BIT_OR, ALLREDUCE, target, source, size, team)


def xor_reduce(target, source, size=None, team=None):
    """The elementwise bitwise exclusive or of the members' `source`, into `target` on each."""
    combine("xor_reduce", Operator.BIT_XOR, ALLREDUCE, target, source, size, team)


def sum_inscan(target, source, size=None, team=None):
    """Give member i the elementwise sum of `source` over members 0 to i. `target` may be `source`."""
    combine("sum_inscan", Operator.SUM, SCAN, target, source, size, team)


def sum_exscan(target, source, size=None, team=None):
    """Give member i the elementwise sum of `source` over members 0 to i - 1, and member 0 zeros."""
    combine("sum_exscan", Operator.SUM, EXSCAN, target, source, size, team)
