"""mpi4py's buffer specifications, as a run of bytes: `buf`, `[buf, datatype]`, `[buf, count, datatype]`..."""

from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE
from cpython.buffer cimport PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.number cimport PyNumber_Index
cimport cython

from ompi_py.kernels.elements cimport element_of

import sys

import numpy
from mpi4py import MPI

from ompi_py.comm.datatypes import from_code, layout_of
from ompi_py.comm.errors import not_carried

cnp.import_array()

UNSUPPORTED = object()
cdef object Datatype = MPI.Datatype
cdef object BOTTOM = MPI.BOTTOM
cdef str NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"


@cython.final
@cython.internal
@cython.freelist(16)
cdef class Export:
    """An exported buffer, which stops a bytearray, say, from being resized while we use it."""

    cdef Py_buffer view

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


@cython.final
@cython.internal
cdef class KnownType:
    cdef ArrayType facts


cdef dict known_types = {}


cdef KnownType learn(datatype):
    """None if the datatype is derived or has gaps."""
    handle = datatype.handle
    cdef KnownType known = known_types.get(handle)
    if known is None:
        layout = layout_of(datatype)
        if layout is not None:
            known = known_types[handle] = KnownType()
            known.facts = ArrayType(layout.size, element_of(layout.kind, layout.size), handle)
    return known


def learn_array_types() -> None:
    """Open the fast path for NumPy's numbers. MPI must be running."""
    cdef KnownType known
    for code in "?bhilqBHILQfdgFDG":
        known = learn(from_code(code))
        if known is not None and known.facts.item_size == numpy.dtype(code).itemsize:
            array_types[<int>numpy.dtype(code).num] = known.facts


cdef tuple split_spec(spec):
    """The buffer, count, displacement and datatype; None for those left out."""
    if not isinstance(spec, (list, tuple)):
        return spec, None, None, None
    if len(spec) == 4:
        return tuple(spec)
    if len(spec) == 3:
        buffer, count, datatype = spec
    elif len(spec) != 2:
        raise ValueError("message: expecting 2 to 4 items")
    elif isinstance(spec[1], Datatype) or isinstance(spec[1], str):
        return spec[0], None, None, spec[1]
    else:
        buffer, count = spec
        datatype = None
    if isinstance(count, (list, tuple)):
        count, displacement = count
        return buffer, count, displacement, datatype
    return buffer, count, None, datatype


cdef datatype_of_format(bytes format):
    code = format.decode()
    if code[:1] in "<>!" and code[:1] not in NATIVE_ORDER:
        raise BufferError(f"format string {code!r} with non-native byte order")
    return from_code(code.lstrip(NATIVE_ORDER))


cdef Export export(buffer, bint writable, bint with_format):
    cdef Export exported = Export.__new__(Export)
    cdef int flags = PyBUF_ANY_CONTIGUOUS | (PyBUF_WRITABLE if writable else 0) | (
        PyBUF_FORMAT if with_format else 0
    )
    if buffer is not None and buffer is not BOTTOM:
        PyObject_GetBuffer(buffer, &exported.view, flags)
    return exported


cdef int select_items(
    Communicator comm, str call, Span* span, size_t item_size, count, displacement
) except -1:
    if displacement is not None:
        displacement = PyNumber_Index(displacement)
        if displacement < 0:
            raise ValueError(f"message: negative displacement {displacement}")
        if displacement * item_size > span.size:
            raise ValueError(
                f"message: displacement {displacement} out of bounds, "
                f"number of datatype entries {span.size // item_size}"
            )
        span.data += <size_t>displacement * item_size
        span.size -= <size_t>displacement * item_size
    if count is None:
        if span.size % item_size:
            raise ValueError(
                f"message: cannot infer count, buffer length {span.size} is not a multiple of "
                f"datatype extent {item_size}"
            )
        return 0
    count = PyNumber_Index(count)
    if count < 0:
        raise ValueError(f"message: negative count {count}")
    room = span.size // item_size
    if count > room:
        comm.fail(call, MPI.ERR_COUNT, f"count {count} is more than the {room} that the buffer holds")
    span.size = <size_t>count * item_size
    return 0


cdef object parse_spec(Communicator comm, str call, object spec, bint writable, Span* span):
    buffer, count, displacement, datatype = split_spec(spec)
    if not PyObject_CheckBuffer(buffer):
        if hasattr(buffer, "__dlpack__") or hasattr(buffer, "__cuda_array_interface__"):
            refuse_spec(call)
        if buffer is spec:
            raise TypeError("message: expecting buffer or list/tuple")
    cdef Export exported
    try:
        exported = export(buffer, writable, datatype is None)
    except ValueError as error:  # NumPy's way to say BufferError, which is what mpi4py raises.
        raise BufferError(f"{call}() on rank {comm.rank}: {error}") from None
    if datatype is None:
        datatype = datatype_of_format(exported.view.format if exported.view.format != NULL else b"B")
    elif not isinstance(datatype, Datatype):
        datatype = from_code(datatype)
    if not datatype:
        comm.fail(call, MPI.ERR_TYPE, "the datatype is DATATYPE_NULL")
    cdef KnownType known = learn(datatype)
    if known is None:
        return UNSUPPORTED
    if buffer is None and count is not None and count > 0:
        raise ValueError(f"message: buffer is None but count is {count}")
    span[0] = Span(<char*>exported.view.buf, exported.view.len, known.facts.element, known.facts.datatype)
    select_items(comm, call, span, known.facts.item_size, count, displacement)
    return exported


cdef int refuse_spec(str call) except -1:
    raise not_carried(f"{call}() of a derived datatype, or of a DLPack or device array,")
