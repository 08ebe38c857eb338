"""Remote memory access, and the calls that order and complete it."""

cimport numpy as cnp

from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.api.checks cimport Operand, check_array, check_default, check_dtypes, check_pe
from oshmem_py.api.checks cimport check_symmetric, count_to_move
from oshmem_py.runtime cimport world as operations
from oshmem_py.runtime.world cimport World, running

cnp.import_array()


cdef inline int transfer(str call, bint is_put, target, source, pe, size, ctx) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    if is_put:
        check_symmetric(world, call, "target", target, True, &into)
        check_array(world, call, "source", source, False, &out_of)
    else:
        check_array(world, call, "target", target, True, &into)
        check_symmetric(world, call, "source", source, False, &out_of)
    check_dtypes(world, call, target, source)
    cdef int peer = check_pe(world, call, "pe", pe)
    check_default(world, call, "ctx", ctx)
    cdef size_t total = count_to_move(world, call, size, min(into.count, out_of.count)) * into.item_size
    if total == 0:
        return 0

    cdef Caller caller = python_caller()
    cdef Outcome outcome
    if is_put:
        outcome = operations.put(world, &caller, peer, &into.place, out_of.place.address, total)
    else:
        outcome = operations.get(world, &caller, peer, into.place.address, &out_of.place, total)
    retake_gil(&caller)
    return 0 if outcome == OK else world.check(call, outcome, (target, source))


def put(target, source, pe, size=None, ctx=None):
    """Copy `source` into the symmetric `target` on PE `pe`.

    `size` counts elements, and defaults to the smaller length. On return `source` may be reused; the data is
    sure to have arrived after `quiet` or `barrier_all`.
    """
    transfer("put", True, target, source, pe, size, ctx)


def get(target, source, pe, size=None, ctx=None):
    """Copy the symmetric `source` on PE `pe` into `target`.

    `size` counts elements, and defaults to the smaller length.
    """
    transfer("get", False, target, source, pe, size, ctx)


cdef inline int order(str call, bint completes, ctx) except -1:
    cdef World world = running(call)
    cdef Caller caller = python_caller()
    check_default(world, call, "ctx", ctx)
    cdef Outcome outcome = operations.quiet(world, &caller) if completes else operations.fence(world, &caller)
    retake_gil(&caller)
    return 0 if outcome == OK else world.check(call, outcome, None)


def fence(ctx=None):
    """Make earlier puts and atomics to each PE arrive there before later ones."""
    order("fence", False, ctx)


def quiet(ctx=None):
    """Wait until this PE's earlier puts and atomics are complete and visible to all."""
    order("quiet", True, ctx)
