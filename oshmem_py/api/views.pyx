"""Moving a symmetric view with any strides, as rows of runs. This is the compiled half of `remote`."""

from cpython.object cimport PyObject
cimport numpy as cnp

from ompi_py.instrument.meter cimport note_one_sided
from ompi_py.instrument.record cimport is_recording
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil
from oshmem_py.api.batched cimport move_at
from oshmem_py.args.checks cimport check_integer, check_peer, check_plain_data, refuse_array, refuse_non_array
from oshmem_py.args.rules cimport CONTIGUOUS, INTEGERS, OUTSIDE_BLOCK, Violation, array_violation
from oshmem_py.args.rules cimport symmetry_violation
from oshmem_py.memheap.blocks cimport Block, Place, block_of
from oshmem_py.runtime cimport world as operations
from oshmem_py.runtime.world cimport World, running
from ompi_py.kernels.strided cimport Runs, overlap
from oshmem_py.spml.shm cimport Neighbour, address_on

cnp.import_array()


cdef enum:
    MOST_AXES = 64
    GETS_AHEAD = 64  # Bounds the requests that a view of many rows has on its way.


cdef struct Axis:
    size_t length
    size_t stride
    size_t packed_stride


cdef inline int check(World world, view, Violation violation) except -1:
    return refuse_array(world, "remote", "a", view, violation, INTEGERS) if violation else 0


cdef Py_ssize_t check_view(World world, view, bint writable, Place* place) except -1:
    """A symmetric array with any strides. Returns the bytes from its lowest to its highest."""
    if not cnp.PyArray_Check(view):
        refuse_non_array(world, "remote", "a", view)
    cdef cnp.ndarray array = view
    cdef Block block = block_of(array)
    check(world, view, symmetry_violation(NULL if block is None else <PyObject*>block, NULL, 0))
    check(world, view, array_violation(cnp.PyArray_FLAGS(array) | CONTIGUOUS, writable))
    if not 0 <= cnp.PyArray_TYPE(array) < cnp.NPY_OBJECT:
        check_plain_data(world, "remote", view.dtype)
    place[0] = block.place
    place.address = cnp.PyArray_BYTES(array)
    if cnp.PyArray_SIZE(array) == 0:
        return 0
    cdef Py_ssize_t axis, stride, steps, extent = cnp.PyArray_ITEMSIZE(array)
    for axis in range(cnp.PyArray_NDIM(array)):
        stride, steps = cnp.PyArray_STRIDE(array, axis), cnp.PyArray_DIM(array, axis) - 1
        if steps and <size_t>abs(stride) > block.size // steps:
            check(world, view, OUTSIDE_BLOCK)
        extent += abs(stride) * steps
        place.address += min(stride, 0) * steps
    check(world, view, symmetry_violation(<PyObject*>block, place.address, extent))
    return extent


def check_remote(array, pe, ctx):
    """Check the arguments of `remote`, and return `pe` as an int."""
    cdef World world = running("remote")
    cdef Place place
    check_view(world, array, False, &place)
    check_peer(world, "remote", pe, ctx)
    return check_integer(world, "remote", "pe", pe)


cdef int plan_rows(cnp.ndarray view, Axis* axes, Runs* runs) noexcept:
    """Cover the view with the fewest rows of runs. Returns the number of `axes` along which the rows lie."""
    cdef size_t length, stride, packed_stride = cnp.PyArray_ITEMSIZE(view)
    cdef int axis, count = 0, longest = -1
    runs.count, runs.size = 1, packed_stride
    for axis in reversed(range(cnp.PyArray_NDIM(view))):
        length, stride = cnp.PyArray_DIM(view, axis), cnp.PyArray_STRIDE(view, axis)
        if count == 0 and stride == runs.size:
            runs.size *= length
        elif count and stride == axes[count - 1].length * axes[count - 1].stride:
            axes[count - 1].length *= length
        elif length > 1:
            axes[count] = Axis(length, stride, packed_stride)
            count += 1
        packed_stride *= length
    for axis in range(count):
        if axes[axis].stride >= runs.size and axes[axis].length > runs.count:
            longest = axis
            runs[0] = Runs(axes[axis].length, runs.size, axes[axis].stride, axes[axis].packed_stride)
    if longest < 0:
        runs.target_stride = runs.source_stride = runs.size
        return count
    axes[longest] = axes[count - 1]
    return count - 1


cdef Outcome move_rows(
    World world, Caller* caller, bint is_put, int pe, Place start, char* packed, const Axis* axes, int count,
    Runs runs
) noexcept nogil:
    """`runs` are those of a put."""
    cdef size_t row, rest, rows = 1
    cdef Outcome outcome = OK
    cdef Place place = start
    cdef char* local
    cdef int axis
    if count == 0 and runs.count == 1:
        if is_put:
            return operations.put(world, caller, pe, &place, packed, runs.size)
        return operations.get(world, caller, pe, packed, &place, runs.size)
    if not is_put:
        runs.target_stride, runs.source_stride = runs.source_stride, runs.target_stride
    for axis in range(count):
        rows *= axes[axis].length
    if operations.takes_long(Runs(rows * runs.count, runs.size, 0, 0)):
        drop_gil(caller)
    for row in range(rows):
        place.address, local, rest = start.address, packed, row
        for axis in range(count):
            place.address += rest % axes[axis].length * axes[axis].stride
            local += rest % axes[axis].length * axes[axis].packed_stride
            rest //= axes[axis].length
        if is_put:
            outcome = operations.put_runs(world, caller, pe, &place, local, runs)
        else:
            outcome = operations.get_runs_nbi(world, caller, pe, local, &place, runs)
            if outcome == OK and (row + 1 == rows or (row + 1) % GETS_AHEAD == 0):
                outcome = operations.await_gets(world, caller, pe)
        if outcome != OK:
            break
    return outcome


def transfer_view(bint is_put, cnp.ndarray view not None, cnp.ndarray packed not None, pe, ctx):
    """For `remote`. The view has no negative stride, and `packed` is like it, but in C order."""
    cdef World world = running("remote")
    cdef Place place
    cdef Axis axes[MOST_AXES]
    cdef Runs runs
    cdef size_t extent = check_view(world, view, is_put, &place)
    cdef int peer = check_peer(world, "remote", pe, ctx)
    if cnp.PyArray_NBYTES(view) == 0:
        return
    cdef const Neighbour* neighbour = &world.routes[peer].neighbour
    if neighbour.mailbox != NULL and overlap(
        address_on(neighbour, &place), extent, cnp.PyArray_BYTES(packed), cnp.PyArray_NBYTES(packed)
    ):
        packed = packed.copy()
    cdef int count = plan_rows(view, axes, &runs)
    cdef char* local = cnp.PyArray_BYTES(packed)
    if is_recording:
        note_one_sided(peer, is_put, cnp.PyArray_NBYTES(view))

    cdef Caller caller = python_caller()
    cdef Outcome outcome = move_rows(world, &caller, is_put, peer, place, local, axes, count, runs)
    retake_gil(&caller)
    world.check("remote", outcome, packed)


def transfer_at(cnp.ndarray view not None, offsets, values, pe, ctx):
    """For `remote`: put the values, or with None get them. Offsets are in bytes from the view's lowest."""
    cdef World world = running("remote")
    cdef Place place
    cdef size_t extent = check_view(world, view, values is not None, &place)
    check_peer(world, "remote", pe, ctx)
    return move_at(world, &place, extent, (<object>view).dtype, offsets, values, pe, ctx)
