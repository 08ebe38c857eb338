"""Remote memory access, and the calls that order and complete it."""

from libc.stdint cimport uint64_t
cimport numpy as cnp

from ompi_py.instrument.meter cimport note_one_sided
from ompi_py.instrument.record cimport is_recording
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.args.checks cimport Operand, check_peer, check_single, check_size, check_stride
from oshmem_py.args.checks cimport check_symmetric, check_transfer, convert, count_to_move, element_in
from oshmem_py.args.checks cimport is_number, one_element, orders_differ, reorder_source, reorder_target
from oshmem_py.args.checks cimport runs_in, to_number
from oshmem_py.args.handles cimport is_usable, order
from oshmem_py.runtime cimport world as operations
from oshmem_py.runtime.world cimport World, refuse, running
from oshmem_py.spml.am_protocol cimport load_bits, store_bits
from ompi_py.kernels.strided cimport Runs, move_runs, overlap, span
from oshmem_py.spml.shm cimport Neighbour, address_on

import numpy

from oshmem_py.args.memory_order import check_unrelated

cnp.import_array()


cdef int transfer(str call, bint is_put, bint blocks, target, source, pe, size, ctx) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_transfer(world, call, is_put, target, source, &into, &out_of)
    cdef int peer = check_peer(world, call, pe, ctx)
    cdef size_t count = count_to_move(world, call, size, min(into.count, out_of.count))
    cdef size_t total = count * into.item_size
    cdef tuple reordered = None
    if total == 0:
        return 0
    if orders_differ(target, source):
        if is_put:
            source = reorder_source(call, target, source, count, &out_of)
        else:
            reordered = reorder_target(call, target, source, count, &into)
            if reordered is not None:
                target, blocks = reordered[0], True
    if is_recording:
        note_one_sided(peer, is_put, total)

    cdef Caller caller = python_caller()
    cdef Outcome outcome
    if is_put and blocks:
        outcome = operations.put(world, &caller, peer, &into.place, out_of.place.address, total)
    elif blocks:
        outcome = operations.get(world, &caller, peer, into.place.address, &out_of.place, total)
    elif is_put:
        outcome = operations.put_nbi(world, &caller, peer, &into.place, out_of.place.address, total)
    else:
        outcome = operations.get_nbi(world, &caller, peer, into.place.address, &out_of.place, total)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, (target, source))
    if reordered is not None:
        reordered[1][...] = target
    if not is_put:
        settle_orphans()
    return 0 if blocks or world.routes[peer].copies else world.keep(source if is_put else target)


def put(target, source, pe, size=None, ctx=None):
    """Copy `source` into the symmetric `target` on PE `pe`.

    `size` counts elements, and defaults to the smaller length. On return `source` may be reused; the data is
    sure to have arrived after `quiet` or `barrier_all`.
    """
    transfer("put", True, True, target, source, pe, size, ctx)


def get(target, source, pe, size=None, ctx=None):
    """Copy the symmetric `source` on PE `pe` into `target`.

    `size` counts elements, and defaults to the smaller length.
    """
    transfer("get", False, True, target, source, pe, size, ctx)


def put_nbi(target, source, pe, size=None, ctx=None):
    """Start a `put`. Until the next `quiet`, `source` must not change; it is kept alive meanwhile."""
    transfer("put_nbi", True, False, target, source, pe, size, ctx)


def get_nbi(target, source, pe, size=None, ctx=None):
    """Start a `get`. `target` holds the data after the next `quiet`, and is kept alive until then."""
    transfer("get_nbi", False, False, target, source, pe, size, ctx)


cdef bytes source_if_overwritten(
    World world, int pe, bint is_put, const Operand* into, const Operand* out_of, Runs runs
):
    """A copy of the source's span if that overlaps the target's, as it can on this node. Else None."""
    cdef const Neighbour* neighbour = &world.routes[pe].neighbour
    if neighbour.mailbox == NULL:
        return None
    cdef char* target = address_on(neighbour, &into.place) if is_put else into.place.address
    cdef char* source = out_of.place.address if is_put else address_on(neighbour, &out_of.place)
    cdef size_t read = span(runs, runs.source_stride)
    return source[:read] if overlap(target, span(runs, runs.target_stride), source, read) else None


cdef int transfer_runs(
    str call, bint is_put, target, source, pe, tst, sst, bsize, str counted, count, ctx
) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_transfer(world, call, is_put, target, source, &into, &out_of)
    cdef int peer = check_peer(world, call, pe, ctx)
    cdef size_t run = check_stride(world, call, "bsize", bsize, 0)
    cdef size_t target_stride = check_stride(world, call, "tst", tst, max(run, <size_t>1))
    cdef size_t source_stride = check_stride(world, call, "sst", sst, max(run, <size_t>1))
    cdef size_t fitting = min(
        runs_in(into.count, run, target_stride), runs_in(out_of.count, run, source_stride)
    )
    cdef Runs runs
    runs.count = fitting if count is None else check_size(world, call, counted, count, fitting)
    runs.size = run * into.item_size
    if runs.count == 0 or runs.size == 0:
        return 0
    # With one run a stride means nothing, and may be too large to count in bytes.
    runs.target_stride = target_stride * into.item_size if runs.count > 1 else runs.size
    runs.source_stride = source_stride * into.item_size if runs.count > 1 else runs.size

    cdef bint is_contiguous = runs.target_stride == runs.source_stride == runs.size
    if orders_differ(target, source):
        if is_contiguous:
            return transfer(call, is_put, True, target, source, pe, runs.count * run, ctx)
        check_unrelated(call, target, source)

    if is_recording:
        note_one_sided(peer, is_put, runs.count * runs.size)
    cdef bytes saved = source_if_overwritten(world, peer, is_put, &into, &out_of, runs)
    if saved is not None:
        source, out_of.place.address = saved, saved
        if not is_put:
            move_runs(into.place.address, saved, runs)
            return 0

    cdef Caller caller = python_caller()
    cdef Outcome outcome
    cdef size_t total = runs.count * runs.size
    if is_contiguous and is_put:
        outcome = operations.put(world, &caller, peer, &into.place, out_of.place.address, total)
    elif is_contiguous:
        outcome = operations.get(world, &caller, peer, into.place.address, &out_of.place, total)
    elif is_put:
        outcome = operations.put_runs(world, &caller, peer, &into.place, out_of.place.address, runs)
    else:
        outcome = operations.get_runs_nbi(world, &caller, peer, into.place.address, &out_of.place, runs)
        if outcome == OK:
            outcome = operations.await_gets(world, &caller, peer)
    retake_gil(&caller)
    return settle_orphans() if outcome == OK else world.check(call, outcome, (target, source))


def iput(target, source, pe, tst=1, sst=1, size=None, ctx=None):
    """Copy element `k * sst` of `source` to element `k * tst` of the symmetric `target` on PE `pe`.

    `size` counts the elements moved, and defaults to as many as both arrays have room for.
    """
    transfer_runs("iput", True, target, source, pe, tst, sst, 1, "size", size, ctx)


def iget(target, source, pe, tst=1, sst=1, size=None, ctx=None):
    """Copy element `k * sst` of the symmetric `source` on PE `pe` to element `k * tst` of `target`.

    `size` counts the elements moved, and defaults to as many as both arrays have room for.
    """
    transfer_runs("iget", False, target, source, pe, tst, sst, 1, "size", size, ctx)


def ibput(target, source, pe, tst, sst, bsize, nblocks=None, ctx=None):
    """As `iput`, for `nblocks` runs of `bsize` elements. The strides count elements, at least `bsize`."""
    transfer_runs("ibput", True, target, source, pe, tst, sst, bsize, "nblocks", nblocks, ctx)


def ibget(target, source, pe, tst, sst, bsize, nblocks=None, ctx=None):
    """As `iget`, for `nblocks` runs of `bsize` elements. The strides count elements, at least `bsize`."""
    transfer_runs("ibget", False, target, source, pe, tst, sst, bsize, "nblocks", nblocks, ctx)


def p(target, value, pe, ctx=None):
    """Put `value` into the one element of the symmetric `target` on PE `pe`. This is not atomic."""
    cdef World world = running("p")
    cdef Operand into
    check_symmetric(world, "p", "target", target, True, &into)
    check_single(world, "p", "target", &into)
    cdef int element = element_in(target)
    if not is_number(element):
        transfer("p", True, True, target, one_element(world, target, value), pe, None, ctx)
        return
    cdef int peer = check_peer(world, "p", pe, ctx)
    cdef uint64_t bits
    convert(world, "p", value, target, element, &bits)
    store_bits(<char*>&bits, bits, into.item_size)
    # An interrupted send goes on reading, so not from the stack. The copy below cannot fail.
    if not world.routes[peer].copies or operations.is_alert(world):
        staged = numpy.frombuffer((<char*>&bits)[:into.item_size], target.dtype)
        transfer("p", True, True, target, staged, pe, None, ctx)
        return
    if is_recording:
        note_one_sided(peer, True, into.item_size)
    cdef Caller caller = python_caller()
    operations.put(world, &caller, peer, &into.place, <char*>&bits, min(into.item_size, sizeof(bits)))


def g(source, pe, ctx=None):
    """The one element of the symmetric `source` on PE `pe`. This is not atomic.

    It is an `int` or a `float` for integers and for floats of 32 or 64 bits, and else a NumPy scalar.
    """
    cdef World world = running("g")
    cdef Operand out_of
    check_symmetric(world, "g", "source", source, False, &out_of)
    check_single(world, "g", "source", &out_of)
    cdef int element = element_in(source), peer = check_peer(world, "g", pe, ctx)
    cdef bint is_direct = is_number(element) and world.routes[peer].copies and not world.lacks_helper
    if not is_direct or operations.is_alert(world):
        staged = numpy.empty(1, source.dtype)
        transfer("g", False, True, staged, source, pe, None, ctx)
        return staged.item() if is_number(element) else staged[0]
    if is_recording:
        note_one_sided(peer, False, out_of.item_size)
    cdef uint64_t bits
    cdef Caller caller = python_caller()
    operations.get(world, &caller, peer, <char*>&bits, &out_of.place, min(out_of.item_size, sizeof(bits)))
    settle_orphans()
    return to_number(load_bits(&bits, out_of.item_size), element)


def fence(ctx=None):
    """Make earlier puts, atomics and signals to each PE arrive there before later ones."""
    order("fence", False, ctx)


def quiet(ctx=None):
    """Wait until this PE's earlier operations, the nonblocking ones too, are complete and visible to all."""
    order("quiet", True, ctx)


def pe_quiet(pes, ctx=None):
    """A `quiet` for the operations aimed at `pes`. Unless that is empty, it completes the others too."""
    cdef World world = running("pe_quiet")
    if ctx is not None and not is_usable(world, "pe_quiet", ctx):
        return
    if not numpy.iterable(pes):
        refuse(world, "pe_quiet", TypeError, f"pes must be a sequence of PE numbers, not {pes!r}")
    if [check_peer(world, "pe_quiet", pe, ctx) for pe in pes]:
        order("pe_quiet", True, ctx)
