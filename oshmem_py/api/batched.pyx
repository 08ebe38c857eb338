"""Many scattered gets, puts or atomics in one call.

Nothing is applied unless all is valid. An argument that the batch itself could change is copied first.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
cimport numpy as cnp

from ompi_py.instrument.meter cimport note_one_sided
from ompi_py.instrument.record cimport is_recording
from ompi_py.kernels.elements cimport Element
from ompi_py.kernels.strided cimport overlap
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil
from oshmem_py.args.checks cimport Operand, check_dtypes, check_pe, check_plain_data, check_symmetric
from oshmem_py.args.checks cimport check_words, element_in
from oshmem_py.args.columns cimport broadcast, integers, values_like
from oshmem_py.args.handles cimport team_of_context
from oshmem_py.args.rules cimport INTEGERS, INTEGERS_OR_FLOATS
from oshmem_py.runtime.batches cimport Column, Scatter, first_invalid, run_batch, word_in
from oshmem_py.runtime.world cimport TeamInfo, refuse, running
from oshmem_py.spml.rows cimport ADD_AT, COMPARE_SWAP_AT, GET_AT, MAX_AT, MIN_AT, PUT_AT, BatchOp

import numpy

cnp.import_array()


cdef enum:
    FEW = 512  # So many rows take some microseconds, and may keep the GIL.


cdef Column column_of(cnp.ndarray array) noexcept:
    return Column(cnp.PyArray_BYTES(array), cnp.PyArray_ITEMSIZE(array) if cnp.PyArray_NDIM(array) else 0)


cdef cnp.ndarray apart_from(World world, const Place* place, cnp.ndarray array):
    """A copy, if it lies in the region of the batch on any PE of this node."""
    cdef char* regions = place.region_base - world.engine.node.rank * place.region_size
    cdef size_t size = world.engine.node.size * place.region_size
    cdef bint is_within = overlap(regions, size, cnp.PyArray_BYTES(array), cnp.PyArray_NBYTES(array))
    return array.copy() if is_within else array


cdef object number(cnp.ndarray array, size_t position):
    cdef uint64_t bits = word_in(column_of(array), position)
    return <object><int64_t>bits if cnp.PyArray_ISSIGNED(array) else <object>bits


cdef object scatter_over(World world, str call, Scatter* scatter, dtype, list columns, ctx):
    """`columns` are the indices, the PEs, and any values and conds. Returns the results, if it fetches."""
    cdef TeamInfo team_info = world.everyone if ctx is None else team_of_context(world, call, ctx)
    if cnp.PyArray_NDIM(columns[1]) == 0:  # Even if there is nothing to send it.
        check_pe(world, call, "pe", number(columns[1], 0), team_info.size)
    shape = broadcast(world, call, ("indices", "pes", "values", "conds"), columns)
    if scatter.batch.op != GET_AT:
        columns = [apart_from(world, &scatter.array, column) for column in columns]
    scatter.indices, scatter.pes = column_of(columns[0]), column_of(columns[1])
    if scatter.batch.op != GET_AT:
        scatter.values = column_of(columns[2])
    if scatter.batch.op == COMPARE_SWAP_AT:
        scatter.conds = column_of(columns[3])
    scatter.wrap = scatter.batch.length if cnp.PyArray_ISSIGNED(columns[0]) else 0
    scatter.count = 1
    for length in shape:
        scatter.count *= <size_t>length
    results = numpy.empty(shape, dtype) if scatter.batch.fetches else None
    scatter.results = cnp.PyArray_BYTES(results) if scatter.batch.fetches else NULL
    cdef size_t* counts = <size_t*>PyMem_Calloc(team_info.size, sizeof(size_t))
    if counts == NULL:
        raise MemoryError

    cdef Caller caller = python_caller()
    cdef Outcome outcome = OK
    cdef int member
    if scatter.count > FEW:
        drop_gil(&caller)
    cdef size_t valid = first_invalid(scatter, team_info.size)
    if valid == scatter.count and valid and scatter.batch.item_size:
        outcome = run_batch(world, &caller, team_info, scatter, counts)
    retake_gil(&caller)
    for member in range(team_info.size if is_recording else 0):
        if counts[member]:
            note_one_sided(
                team_info.pes[member], scatter.batch.op != GET_AT, counts[member] * scatter.batch.item_size
            )
    PyMem_Free(counts)
    if valid < scatter.count:
        check_pe(world, call, "pe", number(columns[1], valid), team_info.size)
        problem = f"index {number(columns[0], valid)} is out of range"
        role = "source" if scatter.batch.op == GET_AT else "target"
        refuse(world, call, IndexError, f"{problem}; {role} has {scatter.batch.length} elements")
    world.check(call, outcome, results)
    if results is None:
        return None
    settle_orphans()
    return results if shape else results[()]


cdef object run(str call, BatchOp op, bint fetches, array, indices, tuple operands, pes, ctx):
    cdef World world = running(call)
    cdef Operand elements
    if op == GET_AT:
        check_symmetric(world, call, "source", array, False, &elements)
        check_plain_data(world, call, array.dtype)
    elif op == PUT_AT:
        check_symmetric(world, call, "target", array, True, &elements)
        check_dtypes(world, call, array, array)
    else:
        check_words(
            world, call, "target", array, True, INTEGERS if op == COMPARE_SWAP_AT else INTEGERS_OR_FLOATS,
            &elements
        )
    if isinstance(indices, tuple) and cnp.PyArray_NDIM(array) > 1:
        problem = "indices are flat, so a tuple is not one index per axis; see numpy.ravel_multi_index"
        refuse(world, call, TypeError, problem)
    cdef Scatter scatter = describe(op, fetches, &elements.place, elements.count, elements.item_size)
    scatter.batch.unit, scatter.batch.element = elements.item_size, element_in(array)
    cdef list columns = [integers(world, call, "indices", indices), integers(world, call, "pes", pes)]
    for role, operand in zip(("values", "conds"), operands):
        columns.append(values_like(world, call, role, operand, array))
    return scatter_over(world, call, &scatter, array.dtype, columns, ctx)


cdef Scatter describe(
    BatchOp op, bint fetches, const Place* place, size_t length, size_t item_size
) noexcept:
    """With indices that count bytes."""
    cdef Scatter scatter
    memset(&scatter, 0, sizeof(scatter))
    scatter.array = place[0]
    scatter.batch.op, scatter.batch.fetches, scatter.batch.element = op, fetches, Element.OTHER_ELEMENT
    scatter.batch.length, scatter.batch.unit, scatter.batch.item_size = length, 1, item_size
    return scatter


cdef object move_at(World world, const Place* place, size_t extent, dtype, offsets, values, pe, ctx):
    """For `remote`: put the values at these byte offsets within the extent, or with None get those there."""
    cdef size_t item_size = dtype.itemsize
    cdef bint is_get = values is None
    cdef Scatter scatter = describe(
        GET_AT if is_get else PUT_AT, is_get, place, extent - item_size + 1 if extent else 1, item_size
    )
    cdef list columns = [integers(world, "remote", "indices", offsets), integers(world, "remote", "pes", pe)]
    return scatter_over(world, "remote", &scatter, dtype, columns if is_get else [*columns, values], ctx)


def get_at(source, indices, pes, ctx=None):
    """Return element `indices[k]` of the symmetric `source` on PE `pes[k]`, for every k.

    The two broadcast together, and the result has their shape. Indices are flat, in memory order, and
    negative ones count from the end.
    """
    return run("get_at", GET_AT, True, source, indices, (), pes, ctx)


def put_at(target, indices, values, pes, ctx=None):
    """Put `values[k]` into element `indices[k]` of the symmetric `target` on PE `pes[k]`, for every k.

    Of repeated places the last wins. All are complete by the next `quiet`. If any is invalid, none is made.
    """
    run("put_at", PUT_AT, False, target, indices, (values,), pes, ctx)


def atomic_add_at(target, indices, values, pes, ctx=None):
    """Add `values[k]` to element `indices[k]` of the symmetric `target` on PE `pes[k]`, for every k.

    The three broadcast together. Indices are flat, in memory order, and negative ones count from the end.
    Each addition is atomic, and all are complete by the next `quiet`. If any is invalid, none is made.
    """
    run("atomic_add_at", ADD_AT, False, target, indices, (values,), pes, ctx)


def atomic_fetch_add_at(target, indices, values, pes, ctx=None):
    """As `atomic_add_at`, and return what each element held just before its addition."""
    return run("atomic_fetch_add_at", ADD_AT, True, target, indices, (values,), pes, ctx)


def atomic_min_at(target, indices, values, pes, ctx=None):
    """As `atomic_add_at`, but each element becomes the smaller of itself and the value. A NaN wins."""
    run("atomic_min_at", MIN_AT, False, target, indices, (values,), pes, ctx)


def atomic_max_at(target, indices, values, pes, ctx=None):
    """As `atomic_add_at`, but each element becomes the larger of itself and the value. A NaN wins."""
    run("atomic_max_at", MAX_AT, False, target, indices, (values,), pes, ctx)


def atomic_compare_swap_at(target, indices, conds, values, pes, ctx=None):
    """Store `values[k]` in integer `indices[k]` of `target` on PE `pes[k]`, if that equals `conds[k]`.

    Returns what each element held, so `result == conds` tells which were stored.
    """
    return run("atomic_compare_swap_at", COMPARE_SWAP_AT, True, target, indices, (values, conds), pes, ctx)
