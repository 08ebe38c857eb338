"""mpi4py's buffer specifications, as a run of bytes: `buf`, `[buf, datatype]`, `[buf, count, datatype]`..."""

from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE
from cpython.buffer cimport PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
cimport cython

from ompi_py.datatype.contents cimport ONLY_OURS, TYPES
from ompi_py.datatype.convertor cimport Convertor, is_packed, new_convertor
from ompi_py.datatype.layout cimport Layout, is_run, repeated
from ompi_py.datatype.staging cimport hold, new_staging
from ompi_py.datatype.typemap cimport types_in
from ompi_py.datatype.typemap_cache cimport open_typemaps, typemap_of, typemap_of_record
from ompi_py.datatype.views cimport check_array, open_view
from ompi_py.kernels.strided cimport run_at

import sys

import numpy
from mpi4py import MPI

from ompi_py.datatype.codes import from_code
from ompi_py.datatype.device import is_on_device, offers_array_protocol, open_by_protocol

cnp.import_array()


cdef extern from "Python.h":
    PyObject* exporter_of "PyMemoryView_GET_BASE"(object view)


cdef type Datatype = MPI.Datatype
cdef type Buffer = MPI.buffer
cdef object BOTTOM = MPI.BOTTOM
cdef str NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"


cdef list array_datatypes = [None] * <int>BUILTIN_TYPES  # Beside `array_types`.


def learn_array_types(bint type_check) -> None:
    """Open the fast path for NumPy's numbers. MPI must be running."""
    global checks_types
    cdef Typemap typemap
    checks_types = type_check
    open_typemaps(type_check)
    for code in "?bhilqBHILQfdgFDG":
        typemap = typemap_of(Reporter(), "", from_code(code))
        if typemap.is_dense and typemap.size == numpy.dtype(code).itemsize:
            array_types[<int>numpy.dtype(code).num] = ArrayType(
                typemap.size, typemap.element, typemap.types, <void*>typemap
            )
            array_datatypes[<int>numpy.dtype(code).num] = from_code(code)


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Spec:
    """A specification taken apart. It keeps the buffer exported, so a bytearray, say, cannot be resized."""

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef inline bint is_datatype(candidate) noexcept:
    return PyObject_TypeCheck(candidate, <PyTypeObject*>Datatype)


cdef Spec split(spec, bint counts_may_be_list):
    cdef Spec parts = Spec.__new__(Spec)
    if type(spec) is not list and (PyObject_CheckBuffer(spec) or not isinstance(spec, (list, tuple))):
        if not PyObject_CheckBuffer(spec) and not offers_array_protocol(spec):
            raise TypeError("message: expecting buffer or list/tuple")
        parts.buffer = spec
        return parts
    if len(spec) == 4:
        parts.buffer, parts.count, parts.displacement, parts.datatype = spec
        return parts
    if len(spec) == 3:
        parts.buffer, parts.count, parts.datatype = spec
    elif len(spec) == 2:
        parts.buffer, parts.count = spec
        if is_datatype(parts.count) or isinstance(parts.count, str):
            parts.count, parts.datatype = None, parts.count
    else:
        raise ValueError("message: expecting 2 to 4 items")
    if isinstance(parts.count, tuple) or (isinstance(parts.count, list) and not counts_may_be_list):
        parts.count, parts.displacement = parts.count
    return parts


cdef datatype_of_format(bytes format):
    code = format.decode()
    if code[:1] in "<>!" and code[:1] not in NATIVE_ORDER:
        raise BufferError(f"format string {code!r} with non-native byte order")
    return from_code(code.lstrip(NATIVE_ORDER))


cdef bint views_device(buffer) except -1:
    """An MPI.buffer exports a device's memory as if it were the host's, and so do views of one."""
    while type(buffer) is memoryview and exporter_of(buffer) != NULL:
        buffer = <object>exporter_of(buffer)
    if type(buffer) is not Buffer:
        return False
    viewed = buffer.obj
    if viewed is None or type(viewed) is bytes or type(viewed) is bytearray or type(viewed) is cnp.ndarray:
        return False
    return is_on_device(buffer)


cdef int export_array(Spec spec, cnp.ndarray array, bint writable) except -1:
    cdef Convertor convertor
    check_array(array, writable)
    spec.data, spec.length = cnp.PyArray_BYTES(array), element_count(array) * cnp.PyArray_ITEMSIZE(array)
    spec.contents = order_in(array) if spec.length else 0
    if not cnp.PyArray_ISONESEGMENT(array):
        spec.convertors = convertor = open_view(array, writable)
        spec.data = convertor.packed
        spec.contents |= ONLY_OURS
    if spec.datatype is not None:
        return 0
    if array_type_of(array) != NULL:
        spec.datatype = array_datatypes[cnp.PyArray_TYPE(array)]
    elif array.dtype.names is not None:
        spec.typemap = typemap_of_record(array.dtype)
        spec.contents |= ONLY_OURS
    else:
        try:
            spec.datatype = datatype_of_format(memoryview(array).format.encode())
        except ValueError as error:  # NumPy's, where mpi4py says BufferError.
            raise BufferError(f"message: {error}") from None
    return 0


cdef int export(Spec spec, bint writable) except -1:
    """Find the buffer's memory, and its datatype if none was given."""
    cdef bint with_format = spec.datatype is None
    cdef int flags = PyBUF_ANY_CONTIGUOUS | writable * PyBUF_WRITABLE | with_format * PyBUF_FORMAT
    buffer = spec.buffer
    if buffer is None or buffer is BOTTOM:
        spec.data = <char*><size_t>int(BOTTOM)
        return 0
    if cnp.PyArray_Check(buffer):
        return export_array(spec, <cnp.ndarray>buffer, writable)
    try:
        PyObject_GetBuffer(buffer, &spec.view, flags)
    except Exception:
        if not offers_array_protocol(buffer):
            raise
    else:
        spec.data, spec.length = <char*>spec.view.buf, spec.view.len
        spec.is_on_device = views_device(buffer)
        if with_format:
            spec.datatype = datatype_of_format(spec.view.format if spec.view.format != NULL else b"B")
        return 0
    memory, spec.is_on_device, code = open_by_protocol(buffer, writable, with_format)
    spec.buffer = buffer, memory
    spec.data, spec.length = <char*><size_t>memory.address, memory.nbytes
    if with_format:
        spec.datatype = from_code(code)
    return 0


cdef int64_t natural(value, str name) except -1:
    cdef int64_t number = PyNumber_Index(value)
    if number < 0:
        raise ValueError(f"message: negative {name} {number}")
    return number


cdef int64_t positive_extent(Typemap typemap, str purpose) except -1:
    if typemap is None or typemap.extent <= 0:
        problem = "datatype is null" if typemap is None else f"datatype extent {typemap.extent}"
        raise ValueError(f"message: cannot {purpose}, {problem}")
    return typemap.extent


cdef int displace(Spec spec, Typemap typemap) except -1:
    cdef int64_t items = natural(spec.displacement, "displacement")
    cdef int64_t extent = positive_extent(typemap, "handle displacement") if items else 1
    if items > spec.length // extent:
        raise ValueError(
            f"message: displacement {items} out of bounds, number of datatype entries {spec.length // extent}"
        )
    spec.data += items * extent
    spec.length -= items * extent
    return 0


cdef inline int check_count(
    Reporter reporter, str call, Typemap typemap, int64_t count, int blocks
) except -1:
    cdef int64_t size = 1 if typemap is None else max(typemap.size, llabs(typemap.extent), 1)
    if product_overflows(count, size, &size) or product_overflows(size, blocks, &size):
        reporter.fail(call, MPI.ERR_COUNT, f"count {count} is more than memory can hold")
    return 0


cdef int64_t count_items(Reporter reporter, str call, Spec spec, Typemap typemap, int blocks) except -1:
    """Of all blocks together."""
    cdef int64_t count, extent
    if spec.count is not None:
        count = natural(spec.count, "count")
        if count and spec.buffer is None:
            raise ValueError(f"message: buffer is None but count is {count}")
        check_count(reporter, call, typemap, count, blocks)
        return count * blocks
    if spec.length == 0:
        return 0
    extent = positive_extent(typemap, "infer count")
    if spec.length % extent:
        raise ValueError(
            f"message: cannot infer count, buffer length {spec.length} is not a multiple of "
            f"datatype extent {extent}"
        )
    count = spec.length // extent
    if count % blocks:
        raise ValueError(
            f"message: cannot infer count, number of entries {count} is not a multiple of "
            f"required number of blocks {blocks}"
        )
    return count


cdef bint lies_within(Spec spec, char* data, Typemap typemap, int64_t count) except -1:
    """A column is often named by a view of its first item, so a view may reach all of its base array."""
    cdef int64_t stride = (count - 1) * typemap.extent
    cdef char* start = run_at(data, 1, typemap.true_lb + min(stride, 0))
    cdef char* end = run_at(data, 1, typemap.true_ub + max(stride, 0))
    if spec.data <= start and end <= spec.data + spec.length:
        return True
    if is_packed(data):
        return False
    if spec.buffer is BOTTOM or typemap.may_span_objects:
        return True
    base = spec.buffer
    while isinstance(base, numpy.ndarray) and isinstance(base.base, numpy.ndarray):
        base = base.base
    if not isinstance(base, numpy.ndarray):  # Who knows what it is a view of?
        return not (typemap.is_dense and spec.length or isinstance(base, (bytes, bytearray)))
    cdef char* first = cnp.PyArray_BYTES(<cnp.ndarray>base)
    return (base.flags.forc or base.flags.owndata) and first <= start and end <= first + <size_t>base.nbytes


cdef Staging stage(
    Reporter reporter, str call, Spec spec, char* data, datatype, Typemap typemap, int64_t count
):
    """For what only MPI can pack."""
    if is_packed(data):
        reporter.fail(call, MPI.ERR_TYPE, "only MPI can pack this datatype, so it needs a contiguous array")
    cdef Staging staging = new_staging(reporter, call, spec, data, count * typemap.size)
    if typemap.held is None:
        typemap.held = hold(reporter, datatype)
    staging.held, staging.count = typemap.held, count
    return staging


cdef char* packed_form(Spec spec, char* data, Typemap typemap, int64_t count) except? NULL:
    cdef Layout layout = repeated(typemap.layout, count, typemap.extent)
    if is_run(&layout):
        return run_at(data, 1, layout.offset)
    cdef Convertor convertor = new_convertor(data, 1, typemap)
    convertor.loops[0] = layout
    convertor.take_layout(convertor.loops)
    spec.convertors = convertor if spec.convertors is None else (convertor, spec.convertors)
    return convertor.packed


cdef inline object locate(
    Reporter reporter, str call, Spec spec, char* data, datatype, Typemap typemap, int64_t count, int blocks,
    Span* span
):
    """Fill in `span` with the `count` items at `data`, and return their owner."""
    if typemap is None:
        reporter.fail(call, MPI.ERR_TYPE, "the datatype is DATATYPE_NULL")
    span[0] = Span(data, count * typemap.size, typemap.element, spec.contents & ONLY_OURS, <void*>typemap)
    if span.size == 0:
        return spec
    span.contents |= types_in(typemap, span.size // blocks)
    if data == NULL and typemap.true_lb == 0:
        reporter.fail(
            call, MPI.ERR_BUFFER, "the buffer's address is null; BOTTOM needs a datatype of addresses"
        )
    if not lies_within(spec, data, typemap, count):
        start = "" if data == spec.data else f", from byte {data - spec.data},"
        reporter.fail(
            call, MPI.ERR_COUNT,
            f"count {count // blocks} of this datatype{start} reaches outside "
            f"the buffer's {spec.length} bytes"
        )
    if typemap.layout != NULL and not spec.is_on_device:
        if not typemap.is_dense:
            span.data = packed_form(spec, data, typemap, count)
        return spec
    cdef Staging staging = stage(reporter, call, spec, data, datatype, typemap, count)
    span.data = staging.packed
    return staging


cdef Spec read_spec(Reporter reporter, str call, object spec, bint writable, bint counts_may_be_list):
    """Take it apart, and find its memory and its datatype."""
    cdef Spec parts = split(spec, counts_may_be_list)
    cdef bint names_datatype = parts.datatype is not None
    export(parts, writable)
    if parts.is_on_device:
        reporter.note_device_buffer()
    if parts.typemap is None:
        if not is_datatype(parts.datatype):
            parts.datatype = from_code(parts.datatype)
        parts.typemap = typemap_of(reporter, call, parts.datatype)
    if names_datatype and not (parts.typemap is not None and parts.typemap.is_dense and parts.typemap.types):
        parts.contents &= ONLY_OURS  # The program has its own idea of what lies where.
    return parts


cdef object parse_spec(Reporter reporter, str call, object spec, bint writable, int blocks, Span* span):
    cdef Spec parts = read_spec(reporter, call, spec, writable, False)
    cdef int64_t whole = parts.length, count = items_in(reporter, call, parts, parts.typemap, blocks)
    owner = locate(reporter, call, parts, parts.data, parts.datatype, parts.typemap, count, blocks, span)
    if count * parts.typemap.extent == whole:
        span.contents |= parts.contents
    return owner


cdef uint32_t contents_of_first(object owner, uint32_t contents, uint64_t size) except? 0:
    """Those of a span, for a message that is shorter."""
    if type(owner) is Staging:
        owner = (<Staging>owner).owner
    if type(owner) is not Spec:
        return contents
    return contents & ~<uint32_t>TYPES | types_in((<Spec>owner).typemap, size)


cdef int64_t items_in(Reporter reporter, str call, Spec spec, Typemap typemap, int blocks) except -1:
    """Apply its displacement, and count the items of all blocks."""
    if spec.displacement is not None:
        displace(spec, typemap)
    return count_items(reporter, call, spec, typemap, blocks)


cdef object open_items(
    Reporter reporter, str call, Spec whole, int64_t offset, int64_t count, datatype, Typemap typemap,
    Span* span
):
    """As `parse_spec`, for items that begin `offset` bytes into the buffer."""
    if count < 0:
        reporter.fail(call, MPI.ERR_COUNT, f"count {count} is negative")
    check_count(reporter, call, typemap, count, 1)
    return locate(reporter, call, whole, run_at(whole.data, 1, offset), datatype, typemap, count, 1, span)
