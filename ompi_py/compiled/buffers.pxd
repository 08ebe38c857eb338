from cpython.object cimport PyObject
from libc.stdlib cimport free

from ompi_py.compiled.argument cimport ARRAY, HAS_SHAPE, IS_WRITABLE, Argument
from ompi_py.datatype.block cimport Block
from ompi_py.datatype.spec cimport BUILTIN_TYPES, ArrayType, Span, array_types
from ompi_py.datatype.typemap cimport Typemap


cdef struct Buffer:
    Span span  # Of the whole array.
    PyObject* view  # The Convertor of an array with gaps, or NULL.
    Block* blocks  # From malloc, or NULL.


cdef bint open_any(const Argument* spec, bint writable, Buffer* buffer) noexcept nogil
cdef bint open_vector(const Argument* spec, bint writable, int count, Buffer* buffer) noexcept nogil
cdef bint cut_up(Buffer* buffer, const Argument* counts, const Argument* places, int count) noexcept nogil
cdef bint make_one_block(Buffer* buffer, int peer) noexcept nogil
cdef void return_view(PyObject* view) noexcept nogil


cdef inline const ArrayType* type_of(const Argument* array, bint writable) noexcept nogil:
    """NULL unless it is an array of numbers that MPI knows."""
    if array.kind != ARRAY or (writable and not array.flags & IS_WRITABLE):
        return NULL
    if 0 <= array.number < BUILTIN_TYPES and array_types[array.number].item_size:
        return &array_types[array.number]
    return NULL


cdef inline size_t size_of_item(const Span* span) noexcept nogil:
    return (<Typemap>span.typemap).size


cdef inline void clear_buffer(Buffer* buffer) noexcept nogil:
    buffer.view, buffer.blocks = NULL, NULL


cdef inline bint open_buffer(const Argument* spec, bint writable, Buffer* buffer) noexcept nogil:
    """The buffer has been cleared. Whatever this says, it is closed later."""
    cdef const ArrayType* known = type_of(spec, writable)
    if known == NULL or spec.flags & HAS_SHAPE:
        return open_any(spec, writable, buffer)
    buffer.span = Span(
        spec.address, spec.count * known.item_size, known.element, known.types if spec.count else 0,
        known.typemap
    )
    return True


cdef inline void close_buffer(Buffer* buffer) noexcept nogil:
    if buffer.view != NULL:
        return_view(buffer.view)
    if buffer.blocks != NULL:
        free(buffer.blocks)
