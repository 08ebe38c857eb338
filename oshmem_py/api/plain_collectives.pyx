"""Collectives that take ordinary values and return their result, so that nothing has to be symmetric."""

from libc.stdint cimport uint64_t
cimport numpy as cnp

from ompi_py.coll cimport coll
from ompi_py.coll.call cimport ALLTOALL, ALLTOALLV, BLOCKING, Call, Side, describe_call
from ompi_py.datatype.block cimport Block, new_block
from ompi_py.kernels.copy cimport LONG_COPY, move_bytes
from ompi_py.kernels.elements cimport Operator, Reduction
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil
from oshmem_py.args.checks cimport check_pe, check_plain_data, check_reduction, look_up, operators
from oshmem_py.args.columns cimport as_array, integers
from oshmem_py.args.handles cimport members_of
from oshmem_py.runtime.batches cimport Column, word_in
from oshmem_py.runtime.world cimport World, refuse, running

import zlib

import numpy

from oshmem_py.args.constants import OP

cnp.import_array()


cdef enum:
    LANES = 4  # Neighbouring items are counted apart, so that an increment need not wait for the last.


cdef struct Offer:
    # What one member of an exchange tells another beforehand.
    uint64_t count
    uint64_t item_size
    uint64_t kind  # A digest of the items' dtype and shape.


cdef struct Cursor:
    char* next
    char* end


def allreduce(value, op=OP.SUM, team=None):
    """Return the members' `value`, a number or any array, combined elementwise by `op`. Collective.

    The result is of the same kind as `value`, and has the same bits on every member. As in `numpy.sum`, a sum
    of bools counts them.
    """
    cdef World world = running("allreduce")
    cdef Operator chosen = <Operator>look_up(world, "allreduce", operators, op)
    cdef coll.Collectives group = members_of(world, "allreduce", team).collectives
    source = as_array(world, "allreduce", "value", value)
    if chosen == Operator.SUM and cnp.PyArray_TYPE(source) == cnp.NPY_BOOL:
        source = source.astype(numpy.int64)
    if not cnp.PyArray_ISCARRAY_RO(source):
        source = source.astype(source.dtype.newbyteorder("="), "C")
    cdef cnp.ndarray result = numpy.empty_like(source)
    cdef const Reduction* reduction = check_reduction(world, "allreduce", chosen, result, source)
    cdef const char* ours = cnp.PyArray_BYTES(source)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.allreduce(
        group, &caller, ours, cnp.PyArray_BYTES(result), cnp.PyArray_NBYTES(result), reduction
    )
    retake_gil(&caller)
    if outcome != OK:
        world.check("allreduce", outcome, (result, source))
    settle_orphans()
    if cnp.PyArray_NDIM(result) or isinstance(value, cnp.ndarray):
        return result
    return result[()] if isinstance(value, numpy.generic) else result.item()


cdef size_t count_by_member(Column pes, size_t count, size_t members, uint64_t* lanes) noexcept nogil:
    """Returns the position of the first PE that is out of range, or the count."""
    cdef size_t position
    cdef uint64_t member
    for position in range(count):
        member = word_in(pes, position)
        if member >= members:
            return position
        lanes[member * LANES + position % LANES] += 1
    return count


cdef bint sort_by_member(
    Column items, Column pes, size_t count, size_t members, Cursor* cursors
) noexcept nogil:
    """False if the PEs are no longer those that were counted."""
    cdef size_t position
    cdef uint64_t member
    cdef char* place
    for position in range(count if items.step else 0):
        member = word_in(pes, position)
        if member >= members or cursors[member].next == cursors[member].end:
            return False
        place = cursors[member].next
        cursors[member].next = place + items.step
        move_bytes(place, items.items + position * items.step, items.step)
    return True


cdef int check_exchange(World world, items, pes) except -1:
    check_plain_data(world, "exchange", items.dtype)
    if items.ndim == 0:
        refuse(world, "exchange", ValueError, "items must be an array or a sequence, not one value")
    if pes.ndim and pes.shape != items.shape[:1]:
        problem = f"pes has shape {pes.shape}, but must be one PE, or one for each of {len(items)} items"
        refuse(world, "exchange", ValueError, problem)
    return 0


cdef object layout_of(dtype):
    if dtype.names is None:
        return dtype.str if dtype.subdtype is None else (layout_of(dtype.base), dtype.shape)
    return [(name, layout_of(dtype[name]), dtype.fields[name][1]) for name in dtype.names]


cdef uint64_t kind_of(items) except? 0:
    return zlib.crc32(f"{layout_of(items.dtype)}{items.shape[1:]}".encode())


def exchange(items, pes, team=None):
    """Send `items[k]` to the team's PE `pes[k]`, for every k, and return the items that came. Collective.

    They are in order of sender, and then in the order sent. An item is a number, a record or a row, of one
    dtype and shape on all members. `pes` may be one PE for all. This is neither a barrier nor a `quiet`.
    """
    cdef World world = running("exchange")
    cdef coll.Collectives group = members_of(world, "exchange", team).collectives
    items, pes = as_array(world, "exchange", "items", items), integers(world, "exchange", "pes", pes)
    check_exchange(world, items, pes)
    if pes.ndim == 0:
        check_pe(world, "exchange", "pe", pes[()], group.size)
    items, pes = numpy.ascontiguousarray(items), pes if cnp.PyArray_ISCARRAY_RO(pes) else pes.copy()
    cdef size_t member, lane, members = group.size, count = len(items), item_size = items.itemsize
    for length in items.shape[1:]:
        item_size *= <size_t>length
    cdef Column rows = Column(cnp.PyArray_BYTES(items), item_size)
    cdef Column owners = Column(cnp.PyArray_BYTES(pes), sizeof(uint64_t) if pes.ndim else 0)
    cdef uint64_t kind = kind_of(items)
    cdef bytearray tables = bytearray(
        members * (2 * sizeof(Offer) + 2 * sizeof(Block) + sizeof(Cursor) + LANES * sizeof(uint64_t))
    )
    cdef Offer* ours = <Offer*><char*>tables
    cdef Offer* theirs = ours + members
    cdef Block* sent = <Block*>(theirs + members)
    cdef Block* received = sent + members
    cdef Cursor* cursors = <Cursor*>(received + members)
    cdef uint64_t* lanes = <uint64_t*>(cursors + members)
    cdef bint is_long = count * (item_size + sizeof(uint64_t)) > LONG_COPY

    cdef Caller caller = python_caller()
    cdef Outcome outcome = OK
    if is_long:
        drop_gil(&caller)
    cdef size_t valid = count_by_member(owners, count, members, lanes)
    for member in range(members):
        ours[member] = Offer(0, item_size, kind)
        for lane in range(LANES):
            ours[member].count += lanes[member * LANES + lane]
    if valid == count:
        outcome = coll.run_on_parts(
            group, &caller, ALLTOALL, <char*>ours, <char*>theirs, sizeof(Offer), NULL, 0
        )
    retake_gil(&caller)
    if valid < count:
        check_pe(world, "exchange", "pe", pes.flat[valid if pes.ndim else 0], members)
    world.check("exchange", outcome, tables)

    cdef size_t total = 0, own = group.rank
    for member in range(members):
        total += theirs[member].count
        if theirs[member].kind != kind or theirs[member].item_size != item_size:
            problem = f"items have dtype {items.dtype} and each has shape {items.shape[1:]}"
            refuse(world, "exchange", TypeError, f"{problem}, but those of the team's PE {member} differ")
    result = numpy.empty((total, *items.shape[1:]), items.dtype)
    outgoing = numpy.empty((count - ours[own].count) * item_size, numpy.uint8)
    cdef char* arriving = cnp.PyArray_BYTES(result)
    cdef char* leaving = cnp.PyArray_BYTES(outgoing)
    cdef size_t size
    for member in range(members):  # Our own items go straight to their place.
        size = ours[member].count * item_size
        cursors[member].next = arriving if member == own else leaving
        cursors[member].end = cursors[member].next + size
        sent[member] = new_block(leaving, 0 if member == own else size, member)
        size = theirs[member].count * item_size
        received[member] = new_block(arriving, 0 if member == own else size, member)
        leaving += sent[member].size
        arriving += size

    cdef Call call
    describe_call(&call, ALLTOALLV, BLOCKING, 0)
    call.sent, call.received = Side(NULL, 0, sent, members), Side(NULL, 0, received, members)
    if is_long:
        drop_gil(&caller)
    cdef bint is_sorted = sort_by_member(rows, owners, count, members, cursors)
    if is_sorted:
        outcome = group.run(&caller, &call)
    retake_gil(&caller)
    if not is_sorted:
        refuse(world, "exchange", RuntimeError, "pes was changed during the call, by a thread or another PE")
    world.check("exchange", outcome, (result, outgoing, tables))
    settle_orphans()
    return result
