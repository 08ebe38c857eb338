"""The common buffer specifications, read without the GIL to the same spans and blocks as `datatype` makes.

They are an array of numbers, whatever its strides, with perhaps its own datatype, and for the vector calls
arrays of counts and displacements. On any other, Python has the last word.
"""

from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport malloc
cimport numpy as cnp

from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compiled.argument cimport IN_BOTH_ORDERS, IN_F_ORDER, NONE, OBJECT, TUPLE, is_object_of
from ompi_py.compiled.routes cimport offset_of_handle
from ompi_py.datatype.block cimport new_block
from ompi_py.datatype.contents cimport ONLY_OURS, TYPES, order_of
from ompi_py.datatype.convertor cimport Convertor, new_convertor
from ompi_py.datatype.spec cimport checks_types
from ompi_py.datatype.views cimport Axes, are_nested, lay_out
from ompi_py.system.caller cimport Caller, Lock, lock, native_caller, unlock
from ompi_py.system.libmpi cimport Handle, handle_of, read_handle

import numpy
from mpi4py import MPI

from ompi_py.datatype.codes import from_code


cdef enum:
    MOST_AXES = 6
    COUNT_BITS = 36  # A longer view is a broadcast one, whose size Python has to check.


cdef object Datatype = MPI.Datatype
cdef Py_ssize_t HANDLE_OFFSET = offset_of_handle("Datatype", MPI.INT)
cdef Handle datatypes[BUILTIN_TYPES][2]  # By NumPy's number: the one named for C's type, and for the width.
for dtype in map(numpy.dtype, "?bhilqBHILQfdFD"):
    datatypes[<int>dtype.num][0] = handle_of(from_code(dtype.char))
    datatypes[<int>dtype.num][1] = handle_of(from_code(dtype.str[1:]))

# Making a Convertor takes the GIL, so they are used again. Spare ones are chained by their `origin`.
cdef Lock spares_lock
cdef PyObject* spares = NULL


cdef PyObject* new_view() noexcept with gil:
    try:
        view = new_convertor(NULL, MOST_AXES + 1, None)
    except MemoryError:
        return NULL
    Py_INCREF(view)
    return <PyObject*>view


cdef PyObject* borrow_view() noexcept nogil:
    global spares
    cdef Caller caller = native_caller(False)
    lock(&spares_lock, &caller)
    cdef PyObject* view = spares
    if view != NULL:
        spares = <PyObject*>(<Convertor>view).origin
    unlock(&spares_lock)
    if view != NULL:
        return view
    halt_if_python_is_ending()
    return new_view()


cdef void return_view(PyObject* view) noexcept nogil:
    global spares
    cdef Caller caller = native_caller(False)
    lock(&spares_lock, &caller)
    (<Convertor>view).origin = <char*>spares
    spares = view
    unlock(&spares_lock)


cdef bint open_view(const Argument* array, bint writable, Buffer* buffer) noexcept nogil:
    cdef Axes axes = Axes(array.axes, array.shape, array.shape + array.axes, array.item_size)
    if array.axes > MOST_AXES or array.count >> COUNT_BITS or (writable and not are_nested(&axes)):
        return False
    cdef PyObject* view = borrow_view()
    if view == NULL:
        return False
    lay_out(&axes, (<Convertor>view).loops)
    (<Convertor>view).origin = array.address
    (<Convertor>view).layout = (<Convertor>view).loops
    buffer.view, buffer.span.data = view, (<Convertor>view).packed
    buffer.span.contents |= ONLY_OURS
    return True


cdef bint open_array(const Argument* array, bint writable, Buffer* buffer) noexcept nogil:
    cdef const ArrayType* known = type_of(array, writable)
    if known == NULL:
        return False
    buffer.span = Span(array.address, array.count * known.item_size, known.element, 0, known.typemap)
    if array.count == 0:
        return True
    buffer.span.contents = known.types
    if not array.flags & HAS_SHAPE:
        return True
    if array.axes > 1 and checks_types:
        buffer.span.contents |= order_of(array.axes, array.shape, array.flags & IN_BOTH_ORDERS == IN_F_ORDER)
    return array.flags & IN_BOTH_ORDERS or open_view(array, writable, buffer)


cdef inline bint is_own_datatype(const Argument* datatype, const Argument* array) noexcept nogil:
    if not is_object_of(datatype, Datatype):
        return False
    cdef Handle handle = read_handle(datatype.address + HANDLE_OFFSET)
    return handle == datatypes[array.number][0] or handle == datatypes[array.number][1]


cdef int open_tuple(const Argument* spec, bint writable, Buffer* buffer) noexcept nogil:
    """Open its array, and count the parts before any datatype. 0 if either is not recognised."""
    cdef const Argument* parts = <Argument*>spec.address
    if spec.kind != TUPLE or not 2 <= spec.count <= 4 or not open_array(parts, writable, buffer):
        return 0
    if parts[spec.count - 1].kind != OBJECT:
        return spec.count if spec.count == 2 else 0
    if not buffer.span.contents & TYPES:  # With bytes the program has its own idea of what lies where.
        buffer.span.contents &= ONLY_OURS
    return spec.count - 1 if is_own_datatype(&parts[spec.count - 1], parts) else 0


cdef bint open_any(const Argument* spec, bint writable, Buffer* buffer) noexcept nogil:
    if spec.kind == TUPLE:
        return open_tuple(spec, writable, buffer) == 1
    return open_array(spec, writable, buffer)


cdef inline bint are_numbers(const Argument* row, int count) noexcept nogil:
    if row.kind != ARRAY or row.count != <size_t>count or not row.flags & IN_BOTH_ORDERS:
        return False
    if row.flags & HAS_SHAPE and row.axes != 1:
        return False
    return row.number == cnp.NPY_INT or row.number == cnp.NPY_LONG or row.number == cnp.NPY_LONGLONG


cdef inline uint64_t number_at(const Argument* row, int index) noexcept nogil:
    """A negative one comes out as too large."""
    return (<int*>row.address)[index] if row.item_size == 4 else (<int64_t*>row.address)[index]


cdef bint cut_up(Buffer* buffer, const Argument* counts, const Argument* places, int count) noexcept nogil:
    """Into a block for each member, if all lie within it. Without `places` they follow each other."""
    if not are_numbers(counts, count) or (places != NULL and not are_numbers(places, count)):
        return False
    buffer.blocks = <Block*>malloc(count * sizeof(Block))
    if buffer.blocks == NULL:
        return False
    cdef uint64_t item_size = size_of_item(&buffer.span), items = buffer.span.size // item_size
    cdef uint64_t length, place, total = 0
    cdef int index
    for index in range(count):
        length = number_at(counts, index)
        place = 0 if length == 0 else total if places == NULL else number_at(places, index)
        if length > items or place > items - length:
            return False
        buffer.blocks[index] = new_block(buffer.span.data + place * item_size, length * item_size, index)
        total += length
    # If the blocks make up the whole array, each stands for its shape and order.
    cdef uint32_t contents = buffer.span.contents if total == items else buffer.span.contents & TYPES
    for index in range(count):
        buffer.blocks[index].contents = contents if buffer.blocks[index].size else 0
    return True


cdef bint open_vector(const Argument* spec, bint writable, int count, Buffer* buffer) noexcept nogil:
    cdef int part_count = open_tuple(spec, writable, buffer)
    if part_count < 2:
        return False
    cdef const Argument* numbers = <Argument*>spec.address + 1
    if part_count == 2 and numbers.kind == TUPLE and numbers.count == 2:
        numbers, part_count = <Argument*>numbers.address, 3
    cdef bint has_places = part_count == 3 and numbers[1].kind != NONE
    return cut_up(buffer, numbers, &numbers[1] if has_places else NULL, count)


cdef bint make_one_block(Buffer* buffer, int peer) noexcept nogil:
    buffer.blocks = <Block*>malloc(sizeof(Block))
    if buffer.blocks != NULL:
        buffer.blocks[0] = new_block(buffer.span.data, buffer.span.size, peer)
        buffer.blocks.contents = buffer.span.contents
    return buffer.blocks != NULL
