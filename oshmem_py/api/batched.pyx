"""Many scattered atomic updates in one call.

The arguments are checked as they are copied, so nothing is applied unless all is valid, and it does not
matter if they are views of the target, or if peers or threads are writing to them.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
cimport numpy as cnp

from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.instrument.meter cimport note_one_sided
from ompi_py.instrument.record cimport is_recording
from ompi_py.kernels.elements cimport Element
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil
from oshmem_py.args.checks cimport Operand, check_integer, check_pe, check_words, convert_slowly, element_in
from oshmem_py.args.handles cimport team_of_context
from oshmem_py.args.rules cimport INTEGERS, encode_integer
from oshmem_py.atomic cimport am, cpu
from oshmem_py.runtime.world cimport TeamInfo, World, refuse, running
from oshmem_py.spml.am_protocol cimport MOST_PACKED, UPDATES_AHEAD, Update, prefetch
from oshmem_py.spml.shm cimport address_on

import numpy

cnp.import_array()


cdef enum:
    FEW = 512  # So many updates take some microseconds, and may keep the GIL.


cdef struct Column:
    const uint64_t* numbers
    size_t step  # 0 for a scalar.
    bint is_signed


cdef struct Batch:
    Operand words
    size_t count
    Column indices
    Column values
    Column pes
    # Where the updates are put: those that we apply, with the address as their offset; then those that
    # travel, in the order given, with their PEs; then the same, in order of PE.
    Update* near
    size_t near_count
    Update* far
    int* far_pes
    Update* sorted
    size_t* counts  # By PE.
    size_t* ends  # By PE, of its part of `sorted`.


cdef str CALL = "atomic_add_at"


cdef cnp.ndarray integers(World world, str role, given):
    """An array of native integers of 64 bits."""
    if type(given) is cnp.ndarray and element_in(given) in (Element.INT64, Element.UINT64):
        return given
    try:
        array = numpy.asarray(given)
    except ValueError:
        array = None
    if array is None:
        refuse(world, CALL, ValueError, f"{role} is ragged")
    kind = array.dtype.kind
    if kind in "iu" or (kind == "b" and role == "values"):
        return array.astype(numpy.uint64 if kind == "u" else numpy.int64)
    if kind == "b" or (kind != "O" and isinstance(given, cnp.ndarray) and array.size):
        refuse(world, CALL, TypeError, f"{role} must be integers, not of dtype {array.dtype}")
    # NumPy makes floats of a list of integers that no one dtype holds, and of an empty one.
    exact = [check_integer(world, CALL, f"each of {role}", item) for item in numpy.array(given, object).flat]
    lowest, highest = min(exact, default=0), max(exact, default=0)
    if not (0 <= lowest and highest < 2**64 or -2**63 <= lowest and highest < 2**63):
        error = {"indices": IndexError, "values": OverflowError, "pes": ValueError}[role]
        refuse(world, CALL, error, f"{role} are out of range: they run from {lowest} to {highest}")
    return numpy.array(exact, numpy.int64 if lowest < 0 else numpy.uint64).reshape(array.shape)


cdef list broadcast(World world, list arrays):
    """Each in C order with the common shape, but for scalars, which stay."""
    shaped = [array for array in arrays if cnp.PyArray_NDIM(array)]
    if not all([cnp.PyArray_SAMESHAPE(array, shaped[0]) for array in shaped]):
        shapes = [array.shape for array in arrays]
        try:
            shape = numpy.broadcast_shapes(*shapes)
        except ValueError:
            shape = None
        if shape is None:
            problem = "indices, values and pes have shapes {}, {} and {}, which do not broadcast"
            refuse(world, CALL, ValueError, problem.format(*shapes))
        arrays = [numpy.broadcast_to(array, shape) if array.ndim else array for array in arrays]
    return [array if cnp.PyArray_ISCARRAY_RO(array) else array.copy() for array in arrays]


cdef Column column_of(cnp.ndarray array) noexcept:
    return Column(
        <uint64_t*>cnp.PyArray_DATA(array), cnp.PyArray_NDIM(array) != 0, cnp.PyArray_ISSIGNED(array)
    )


cdef inline uint64_t entry(const Column* column, size_t row) noexcept nogil:
    return column.numbers[row * column.step]


cdef object number(const Column* column, uint64_t bits):
    return <object><int64_t>bits if column.is_signed else <object>bits


cdef bint gather(World world, TeamInfo team_info, Batch* batch, bint is_signed, uint64_t* row) noexcept nogil:
    """False at the first update that is not valid. `row` then holds its index, value and PE."""
    cdef size_t position, far_count = 0, near_count = 0, width = batch.words.item_size
    cdef uint64_t index, value, encoded, member, length = batch.words.count
    cdef Column indices = batch.indices, values = batch.values, pes = batch.pes
    cdef bint fits
    cdef int pe
    for position in range(batch.count):
        index, value, member = entry(&indices, position), entry(&values, position), entry(&pes, position)
        row[0] = index
        if indices.is_signed and <int64_t>index < 0:
            index += length
        fits = encode_integer(value, values.is_signed, is_signed, width, &encoded)
        if index >= length or member >= <uint64_t>team_info.size or not fits:
            row[1], row[2] = value, member
            return False
        pe = team_info.pes[member]
        if world.routes[pe].applies:
            batch.near[near_count] = Update(
                <size_t>address_on(&world.routes[pe].neighbour, &batch.words.place) + index * width, value
            )
            near_count += 1
        else:
            batch.far[far_count] = Update(index * width, value)
            batch.far_pes[far_count] = pe
            far_count += 1
        batch.counts[pe] += 1
    batch.near_count = near_count
    return True


cdef void apply_near(World world, Batch* batch) noexcept nogil:
    cdef const Update* near = batch.near
    cdef size_t position, count = batch.near_count, width = batch.words.item_size
    cdef int pe
    for position in range(count):
        prefetch(<char*>near[min(position + UPDATES_AHEAD, count - 1)].offset, 1)
        cpu.apply(cpu.ADD, <char*>near[position].offset, width, near[position].operand, 0)
    for pe in range(world.n_pes):
        if batch.counts[pe] and world.routes[pe].applies:
            wake_memory_watchers(world.routes[pe].neighbour.mailbox)


cdef Outcome send_far(World world, Caller* caller, Batch* batch) noexcept nogil:
    cdef size_t position, count, start = 0, width = batch.words.item_size
    cdef Outcome outcome
    cdef int pe, step
    for pe in range(world.n_pes):
        batch.ends[pe] = start
        start += 0 if world.routes[pe].applies else batch.counts[pe]
    for position in range(batch.count - batch.near_count):
        pe = batch.far_pes[position]
        batch.sorted[batch.ends[pe]] = batch.far[position]
        batch.ends[pe] += 1
    for step in range(world.n_pes):
        pe = (world.my_pe + step) % world.n_pes  # So that the PEs do not all begin with the same target.
        start = batch.ends[pe - 1] if pe else 0
        while start < batch.ends[pe]:
            count = min(batch.ends[pe] - start, MOST_PACKED // sizeof(Update))
            outcome = am.request_batch(
                world.am_state, caller, pe, cpu.ADD, &batch.words.place, batch.words.count * width, width,
                batch.sorted + start, count
            )
            if outcome != OK:
                return outcome
            start += count
    return OK


cdef cnp.ndarray make_room(World world, Batch* batch):
    """Pages that no update lands in are never touched."""
    cdef size_t by_pe = world.n_pes * sizeof(size_t)
    cdef cnp.npy_intp size = batch.count * (3 * sizeof(Update) + sizeof(int)) + 2 * by_pe
    cdef cnp.ndarray room = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, False)
    batch.counts = <size_t*>memset(cnp.PyArray_DATA(room), 0, by_pe)
    batch.ends = batch.counts + world.n_pes
    batch.near = <Update*>(batch.ends + world.n_pes)
    batch.far = batch.near + batch.count
    batch.sorted = batch.far + batch.count
    batch.far_pes = <int*>(batch.sorted + batch.count)
    return room


cdef int refuse_row(
    World world, TeamInfo team_info, const Batch* batch, target, const uint64_t* row
) except -1:
    cdef uint64_t bits
    check_pe(world, CALL, "pe", number(&batch.pes, row[2]), team_info.size)
    convert_slowly(world, CALL, number(&batch.values, row[1]), target, &bits)
    problem = f"index {number(&batch.indices, row[0])} is out of range; target has {target.size} elements"
    return refuse(world, CALL, IndexError, problem)


def atomic_add_at(target, indices, values, pes, ctx=None):
    """Add `values[k]` to element `indices[k]` of the symmetric `target` on PE `pes[k]`, for every k.

    The three broadcast together. Indices are flat, in memory order, and negative ones count from the end.
    Each addition is atomic, and all are complete by the next `quiet`. If any is invalid, none is made.
    """
    cdef World world = running(CALL)
    cdef Batch batch
    cdef uint64_t row[3]
    cdef int element = check_words(world, CALL, "target", target, True, INTEGERS, &batch.words)
    cdef TeamInfo team_info = world.everyone if ctx is None else team_of_context(world, CALL, ctx)
    if isinstance(indices, tuple) and cnp.PyArray_NDIM(target) > 1:
        problem = "indices are flat, so a tuple is not one index per axis; see numpy.ravel_multi_index"
        refuse(world, CALL, TypeError, problem)
    cdef list arrays = broadcast(
        world,
        [integers(world, "indices", indices), integers(world, "values", values), integers(world, "pes", pes)],
    )
    batch.indices, batch.values, batch.pes = column_of(arrays[0]), column_of(arrays[1]), column_of(arrays[2])
    batch.count = 1
    for array in arrays:
        if cnp.PyArray_NDIM(array):
            batch.count = cnp.PyArray_SIZE(array)
    cdef cnp.ndarray room = make_room(world, &batch)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = OK
    if batch.count > FEW:
        drop_gil(&caller)
    cdef bint is_valid = gather(world, team_info, &batch, element <= Element.INT64, row)
    if is_valid and batch.near_count < batch.count:  # These first, so that they travel meanwhile.
        outcome = send_far(world, &caller, &batch)
    if is_valid and outcome == OK:
        apply_near(world, &batch)
    retake_gil(&caller)
    if not is_valid:
        refuse_row(world, team_info, &batch, target, row)
    world.check(CALL, outcome, room)
    cdef int pe
    for pe in range(world.n_pes if is_recording else 0):
        if batch.counts[pe]:
            note_one_sided(pe, True, batch.counts[pe] * batch.words.item_size)
