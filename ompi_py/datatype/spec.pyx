"""mpi4py's buffer specifications, as a run of bytes: `buf`, `[buf, datatype]`, `[buf, count, datatype]`..."""

from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE
from cpython.buffer cimport PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport malloc
cimport cython

from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.datatype.staging cimport check_committed, hold
from ompi_py.kernels.elements cimport element_of
from ompi_py.system.libmpi cimport AddressOf, Handle, handle_of, read_handle

import sys

import numpy
from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original
from ompi_py.datatype.device import is_on_device, offers_array_protocol, open_by_protocol
from ompi_py.datatype.layout import facts_of, from_code

cnp.import_array()


cdef extern from "Python.h":
    PyObject* exporter_of "PyMemoryView_GET_BASE"(object view)


cdef type Datatype = MPI.Datatype
cdef AddressOf address_of_datatype = find_address_of("Datatype")
cdef Handle null_datatype = handle_of(MPI.DATATYPE_NULL)
cdef type Buffer = MPI.buffer
cdef object BOTTOM = MPI.BOTTOM
cdef str NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"


@cython.final
cdef class Layout:
    """The Facts of a datatype, as C values."""


cdef enum:
    RECENT_LAYOUTS = 64


cdef list array_datatypes = [None] * <int>BUILTIN_TYPES  # Beside `array_types`.
cdef dict predefined_layouts = {}
cdef PyObject* recent_layouts[RECENT_LAYOUTS]  # Borrowed from the above, by a hash of the handle.
cdef object layout_key = None  # A derived type's handle may come back for another, so it holds its own.
cdef bint has_derived_layouts = False


cdef Layout new_layout(datatype, Handle handle):
    cdef Layout new = Layout()
    facts = facts_of(datatype)
    new.size, new.extent, new.true_lb, new.true_ub = facts.size, facts.extent, facts.true_lb, facts.true_ub
    new.is_dense, new.may_span_objects = facts.is_dense, facts.may_span_objects
    new.handle = handle
    new.element = element_of(facts.kind, new.size)
    return new


cdef Layout layout_of(Reporter reporter, str call, datatype, Handle handle):
    global has_derived_layouts
    cdef size_t slot = (handle * 0x9E3779B97F4A7C15ULL >> 32) % RECENT_LAYOUTS
    if recent_layouts[slot] != NULL and (<Layout>recent_layouts[slot]).handle == handle:
        return <Layout>recent_layouts[slot]
    layout = predefined_layouts.get(handle) or datatype.Get_attr(layout_key)
    if layout is None:
        if datatype.is_predefined:
            layout = predefined_layouts.setdefault(handle, new_layout(datatype, handle))
        else:
            check_committed(reporter, call, datatype)
            layout = new_layout(datatype, handle)
            original(Datatype, "Set_attr")(datatype, layout_key, layout)
            has_derived_layouts = True
    if handle in predefined_layouts:
        recent_layouts[slot] = <PyObject*>layout
    return layout


cdef int forget_datatype(datatype) except -1:
    """Call before it is freed. What we hold of it refers to it, and would keep it for ever."""
    if has_derived_layouts and datatype and datatype.Get_attr(layout_key) is not None:
        datatype.Delete_attr(layout_key)
    return 0


def learn_array_types() -> None:
    """Open the fast path for NumPy's numbers. MPI must be running."""
    global layout_key
    cdef Layout layout
    layout_key = Datatype.Create_keyval()
    for code in "?bhilqBHILQfdgFDG":
        layout = layout_of(Reporter(), "", from_code(code), handle_of(from_code(code)))
        if layout.is_dense and layout.size == numpy.dtype(code).itemsize:
            array_types[<int>numpy.dtype(code).num] = ArrayType(layout.size, layout.element, layout.handle)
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


cdef int export(Spec spec, bint writable) except -1:
    """Find the buffer's memory, and its datatype if none was given."""
    cdef bint with_format = spec.datatype is None
    cdef int flags = PyBUF_ANY_CONTIGUOUS | writable * PyBUF_WRITABLE | with_format * PyBUF_FORMAT
    buffer = spec.buffer
    if buffer is None or buffer is BOTTOM:
        spec.data = <char*><size_t>int(BOTTOM)
        return 0
    if is_usable_array(buffer, writable) and (not with_format or array_type_of(<cnp.ndarray>buffer) != NULL):
        if with_format:
            spec.datatype = array_datatypes[cnp.PyArray_TYPE(<cnp.ndarray>buffer)]
        spec.data = cnp.PyArray_BYTES(<cnp.ndarray>buffer)
        spec.length = element_count(<cnp.ndarray>buffer) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>buffer)
        return 0
    try:
        PyObject_GetBuffer(buffer, &spec.view, flags)
    except Exception as error:
        if isinstance(buffer, numpy.ndarray):  # NumPy says ValueError where mpi4py says BufferError.
            raise BufferError(f"message: {error}") from None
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


cdef int64_t positive_extent(Layout layout, str purpose) except -1:
    if layout is None or layout.extent <= 0:
        problem = "datatype is null" if layout is None else f"datatype extent {layout.extent}"
        raise ValueError(f"message: cannot {purpose}, {problem}")
    return layout.extent


cdef int displace(Spec spec, Layout layout) except -1:
    cdef int64_t items = natural(spec.displacement, "displacement")
    cdef int64_t extent = positive_extent(layout, "handle displacement") if items else 1
    if items > spec.length // extent:
        raise ValueError(
            f"message: displacement {items} out of bounds, number of datatype entries {spec.length // extent}"
        )
    spec.data += items * extent
    spec.length -= items * extent
    return 0


cdef inline int check_count(Reporter reporter, str call, Layout layout, int64_t count, int blocks) except -1:
    if layout is not None and count > INT64_MAX // blocks // max(layout.size, abs(layout.extent), 1):
        reporter.fail(call, MPI.ERR_COUNT, f"count {count} is more than memory can hold")
    return 0


cdef int64_t count_items(Reporter reporter, str call, Spec spec, Layout layout, int blocks) except -1:
    """Of all blocks together."""
    cdef int64_t count, extent
    if spec.count is not None:
        count = natural(spec.count, "count")
        if count and spec.buffer is None:
            raise ValueError(f"message: buffer is None but count is {count}")
        check_count(reporter, call, layout, count, blocks)
        return count * blocks
    if spec.length == 0:
        return 0
    extent = positive_extent(layout, "infer count")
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


cdef bint lies_within(Spec spec, char* data, Layout layout, int64_t count) except -1:
    """A column is often named by a view of its first item, so a view may reach all of its base array."""
    cdef int64_t stride = (count - 1) * layout.extent
    cdef char* start = data + layout.true_lb + min(stride, 0)
    cdef char* end = data + layout.true_ub + max(stride, 0)
    if spec.data <= start and end <= spec.data + spec.length:
        return True
    if spec.buffer is BOTTOM or layout.may_span_objects:
        return True
    base = spec.buffer
    while isinstance(base, numpy.ndarray) and isinstance(base.base, numpy.ndarray):
        base = base.base
    if not isinstance(base, numpy.ndarray):  # Who knows what it is a view of?
        return not (layout.is_dense and spec.length or isinstance(base, (bytes, bytearray)))
    cdef char* first = cnp.PyArray_BYTES(<cnp.ndarray>base)
    return (base.flags.forc or base.flags.owndata) and first <= start and end <= first + <size_t>base.nbytes


cdef Staging stage(
    Reporter reporter, str call, Spec spec, char* data, datatype, Layout layout, int64_t count
):
    cdef Staging staging = Staging.__new__(Staging)
    staging.reporter = reporter
    staging.call = call
    staging.owner = spec
    staging.address = data
    staging.count = count
    staging.item_size = layout.size
    if layout.held is None:
        layout.held = hold(reporter, datatype)
    staging.held = layout.held
    staging.is_on_device = spec.is_on_device
    if Element.INT16_PAIR <= layout.element <= Element.LONG_DOUBLE_PAIR:
        staging.pair_extent, staging.index_offset = layout.extent, layout.true_ub - sizeof(int)
    staging.size = count * layout.size
    staging.packed = <char*>malloc(staging.size)
    if staging.packed == NULL:
        reporter.fail(call, MPI.ERR_NO_MEM, f"no memory to pack {staging.size} bytes")
    return staging


cdef Layout layout_unless_null(Reporter reporter, str call, datatype):
    cdef Handle handle = read_handle(address_of_datatype(datatype))
    return None if handle == null_datatype else layout_of(reporter, call, datatype, handle)


cdef inline object locate(
    Reporter reporter, str call, Spec spec, char* data, datatype, Layout layout, int64_t count, int blocks,
    Span* span
):
    """Fill in `span` with the `count` items at `data`, and return their owner."""
    if layout is None:
        reporter.fail(call, MPI.ERR_TYPE, "the datatype is DATATYPE_NULL")
    span[0] = Span(data, count * layout.size, layout.element, layout.handle)
    if span.size == 0:
        return spec
    if data == NULL and layout.true_lb == 0:
        reporter.fail(
            call, MPI.ERR_BUFFER, "the buffer's address is null; BOTTOM needs a datatype of addresses"
        )
    if not lies_within(spec, data, layout, count):
        start = "" if data == spec.data else f", from byte {data - spec.data},"
        reporter.fail(
            call, MPI.ERR_COUNT,
            f"count {count // blocks} of this datatype{start} reaches outside "
            f"the buffer's {spec.length} bytes"
        )
    if layout.is_dense and not spec.is_on_device:
        return spec
    cdef Staging staging = stage(reporter, call, spec, data, datatype, layout, count)
    span.data = staging.packed
    return staging


cdef Spec read_spec(Reporter reporter, object spec, bint writable, bint counts_may_be_list):
    """Take it apart, and find its memory and its datatype."""
    cdef Spec parts = split(spec, counts_may_be_list)
    export(parts, writable)
    if parts.is_on_device:
        reporter.note_device_buffer()
    if not is_datatype(parts.datatype):
        parts.datatype = from_code(parts.datatype)
    return parts


cdef object parse_spec(Reporter reporter, str call, object spec, bint writable, int blocks, Span* span):
    cdef Spec parts = read_spec(reporter, spec, writable, False)
    cdef Layout layout = layout_unless_null(reporter, call, parts.datatype)
    cdef int64_t count = items_in(reporter, call, parts, layout, blocks)
    return locate(reporter, call, parts, parts.data, parts.datatype, layout, count, blocks, span)


cdef int64_t items_in(Reporter reporter, str call, Spec spec, Layout layout, int blocks) except -1:
    """Apply its displacement, and count the items of all blocks."""
    if spec.displacement is not None:
        displace(spec, layout)
    return count_items(reporter, call, spec, layout, blocks)


cdef object open_items(
    Reporter reporter, str call, Spec whole, int64_t offset, int64_t count, datatype, Layout layout, Span* span
):
    """As `parse_spec`, for items that begin `offset` bytes into the buffer."""
    if count < 0:
        reporter.fail(call, MPI.ERR_COUNT, f"count {count} is negative")
    check_count(reporter, call, layout, count, 1)
    return locate(reporter, call, whole, whole.data + offset, datatype, layout, count, 1, span)
