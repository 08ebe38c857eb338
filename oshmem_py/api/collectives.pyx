"""Collectives over the world team."""

from libc.stdint cimport uintptr_t
cimport numpy as cnp

from ompi_py.coll cimport coll
from ompi_py.kernels.elements cimport Operator, Reduction, reductions
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.api.checks cimport Operand, check_default, check_dtypes, check_pe, check_symmetric
from oshmem_py.api.checks cimport count_to_move, element_in, refuse
from oshmem_py.runtime.world cimport World, quiet, running

import numpy

from oshmem_py.api.constants import OP

cnp.import_array()

cdef dict OPERATORS = {
    OP.SUM: Operator.SUM,
    OP.PROD: Operator.PROD,
    OP.MAX: Operator.MAX,
    OP.MIN: Operator.MIN,
    OP.AND: Operator.BIT_AND,
    OP.OR: Operator.BIT_OR,
    OP.XOR: Operator.BIT_XOR,
}


cdef inline int meet(str call, bint completes) except -1:
    cdef World world = running(call)
    cdef Caller caller = python_caller()
    cdef coll.Collectives group = world.collectives
    cdef Outcome outcome = quiet(world, &caller) if completes else OK
    if outcome == OK:
        outcome = coll.barrier(group, &caller)
    retake_gil(&caller)
    return 0 if outcome == OK else world.check(call, outcome, None)


def barrier_all():
    """Complete this PE's puts and atomics, then wait for every PE to do the same."""
    meet("barrier_all", True)


def sync_all():
    """Wait for every PE. Unlike `barrier_all`, this does not complete puts and atomics."""
    meet("sync_all", False)


cdef inline int check_arrays(
    World world, str call, target, source, team, Operand* into, Operand* out_of
) except -1:
    check_symmetric(world, call, "target", target, True, into)
    check_symmetric(world, call, "source", source, False, out_of)
    check_dtypes(world, call, target, source)
    return check_default(world, call, "team", team)


def broadcast(target, source, root, size=None, team=None):
    """Copy `source` on PE `root` into `target` on every PE, the root too."""
    cdef World world = running("broadcast")
    cdef Operand into, out_of
    check_arrays(world, "broadcast", target, source, team, &into, &out_of)
    cdef int origin = check_pe(world, "broadcast", "root", root)
    cdef size_t total = count_to_move(
        world, "broadcast", size, min(into.count, out_of.count)
    ) * into.item_size

    cdef Caller caller = python_caller()
    cdef coll.Collectives group = world.collectives
    cdef Outcome outcome = coll.broadcast(
        group, &caller, out_of.place.address, into.place.address, total, origin
    )
    retake_gil(&caller)
    world.check("broadcast", outcome, target)


cdef int gather(World world, str call, target, const char* part, cnp.ndarray offsets) except -1:
    """Put each PE's `part` between its two byte offsets of every PE's `target`."""
    cdef char* data = cnp.PyArray_BYTES(<cnp.ndarray>target)
    cdef const size_t* bounds = <const size_t*>cnp.PyArray_DATA(offsets)
    cdef Caller caller = python_caller()
    cdef coll.Collectives group = world.collectives
    cdef Outcome outcome = coll.allgather(group, &caller, part, data, bounds)
    retake_gil(&caller)
    return world.check(call, outcome, target)


cdef cnp.ndarray even_offsets(World world, size_t size):
    cdef cnp.ndarray offsets = numpy.empty(world.n_pes + 1, numpy.uintp)
    cdef int pe
    for pe in range(world.n_pes + 1):
        (<size_t*>cnp.PyArray_DATA(offsets))[pe] = pe * size
    return offsets


cdef int concatenate(str call, bint sizes_vary, target, source, size, team) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_arrays(world, call, target, source, team, &into, &out_of)
    cdef size_t[2] own = [count_to_move(world, call, size, out_of.count), into.count]
    needed, room = own[0] * world.n_pes, own[1]
    if sizes_vary:
        # With each PE's room too, so that all raise or none does.
        table = numpy.empty((world.n_pes, 2), numpy.uintp)
        gather(world, call, table, <const char*>own, even_offsets(world, sizeof(own)))
        offsets = numpy.zeros(world.n_pes + 1, numpy.uintp)
        numpy.cumsum(table[:, 0], out=offsets[1:])
        needed, room = offsets[world.n_pes], table[:, 1].min()
        offsets *= into.item_size
    else:
        offsets = even_offsets(world, own[0] * into.item_size)
    if needed > room:
        refuse(world, call, ValueError, f"the sizes add up to {needed}, but target has room for {room}")
    return gather(world, call, target, out_of.place.address, offsets)


def collect(target, source, size=None, team=None):
    """Concatenate every PE's `source`, in order, into `target` on every PE. Their sizes may differ."""
    concatenate("collect", True, target, source, size, team)


def fcollect(target, source, size=None, team=None):
    """As `collect`, for sources of one size."""
    concatenate("fcollect", False, target, source, size, team)


cdef int run_reduction(str call, Operator op, target, source, size, team) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_arrays(world, call, target, source, team, &into, &out_of)
    cdef const Reduction* reduction = &reductions[<int>element_in(target)][<int>op]
    if reduction.combine == NULL:
        refuse(world, call, TypeError, f"this reduction does not apply to dtype {target.dtype}")
    cdef size_t total = count_to_move(world, call, size, min(into.count, out_of.count)) * into.item_size
    cdef uintptr_t written = <uintptr_t>into.place.address, read = <uintptr_t>out_of.place.address
    if written != read and written < read + total and read < written + total:
        refuse(world, call, ValueError, "target and source overlap; they must be the same or apart")

    cdef Caller caller = python_caller()
    cdef coll.Collectives group = world.collectives
    cdef Outcome outcome = coll.allreduce(
        group, &caller, out_of.place.address, into.place.address, total, reduction
    )
    retake_gil(&caller)
    return 0 if outcome == OK else world.check(call, outcome, (target, source))


def reduce(target, source, op=OP.SUM, size=None, team=None):
    """Combine every PE's `source` elementwise into `target` on every PE. `op` is an OP member or its name."""
    operator = OPERATORS.get(op.strip().lower()) if isinstance(op, str) else None
    if operator is None:
        refuse(
            running("reduce"), "reduce", ValueError, f"unknown op {op!r}; use one of {', '.join(OPERATORS)}"
        )
    run_reduction("reduce", <Operator><int>operator, target, source, size, team)


def sum_reduce(target, source, size=None, team=None):
    """The elementwise sum of every PE's `source`, into `target` on every PE."""
    run_reduction("sum_reduce", Operator.SUM, target, source, size, team)


def prod_reduce(target, source, size=None, team=None):
    """The elementwise product of every PE's `source`, into `target` on every PE."""
    run_reduction("prod_reduce", Operator.PROD, target, source, size, team)


def max_reduce(target, source, size=None, team=None):
    """The elementwise maximum of every PE's `source`, into `target` on every PE."""
    run_reduction("max_reduce", Operator.MAX, target, source, size, team)


def min_reduce(target, source, size=None, team=None):
    """The elementwise minimum of every PE's `source`, into `target` on every PE."""
    run_reduction("min_reduce", Operator.MIN, target, source, size, team)


def and_reduce(target, source, size=None, team=None):
    """The elementwise bitwise and of every PE's `source`, into `target` on every PE."""
    run_reduction("and_reduce", Operator.BIT_AND, target, source, size, team)


def or_reduce(target, source, size=None, team=None):
    """The elementwise bitwise or of every PE's `source`, into `target` on every PE."""
    run_reduction("or_reduce", Operator.BIT_OR, target, source, size, team)


def xor_reduce(target, source, size=None, team=None):
    """The elementwise bitwise exclusive or of every PE's `source`, into `target` on every PE."""
    run_reduction("xor_reduce", Operator.BIT_XOR, target, source, size, team)
