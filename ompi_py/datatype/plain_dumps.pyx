"""Pickling small objects, for which set-up and look-ups are most of pickle's cost.

They are of built-in types, NumPy's numbers, functions, and plain classes and their instances. The bytes are
exactly those of `pickle.dumps` with protocol 5. Anything else, and anything long, is declined and left to
pickle. No code of the program's runs here, but its other threads may: so the memo holds references, and a
container that has changed its length is declined.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport INT32_MAX, INT32_MIN, uint8_t, uint64_t
from libc.string cimport memcpy
cimport numpy as cnp

from ompi_py.compat.cpython_pickles cimport attributes_of, has_usual_layout, names_of_global
from ompi_py.compat.cpython_pickles cimport overrides_a_hook
from ompi_py.datatype cimport opcodes as op
from ompi_py.datatype.opcodes cimport FULL_FRAME, HEAD, LEAST_FRAMED, MOST_PLAIN_BYTES, PROTOCOL
from ompi_py.datatype.opcodes cimport CLASSES, NUMPY, reversed_bytes

import copyreg
from types import FunctionType

import numpy

from ompi_py.compat import numpy_pickles

cnp.import_array()


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)


cdef enum:
    MOST_MEMOS = 256
    MOST_KNOWN = 48
    MOST_ARRAYS = 16
    MOST_DEPTH = 6
    MOST_ITEMS = 64
    LONGEST_SCALAR = 32
    PUBLIC_FLAGS = 0xFFFF  # NumPy uses a higher one to export a writable array as read-only.


cdef object FROMBUFFER = numpy_pickles.FROMBUFFER, SCALAR = numpy_pickles.SCALAR, DTYPE = numpy.dtype
cdef object C_ORDER = numpy_pickles.C_ORDER, FORTRAN_ORDER = numpy_pickles.FORTRAN_ORDER
cdef dict NAMES = numpy_pickles.NAMES, CODES_AND_STATES = numpy_pickles.CODES_AND_STATES
cdef dict SCALAR_DTYPES = {dtype.type: dtype for dtype in numpy_pickles.DTYPES}
cdef object FUNCTION = FunctionType
cdef dict own_reducers = copyreg.dispatch_table


cdef struct ArrayData:
    size_t place  # In the Writer's `data`, which leaves it out.
    const char* start
    size_t size


cdef struct Writer:
    int shortcuts
    size_t size
    int memos
    int known  # Memos of objects that may come again.
    int arrays
    PyObject* known_objects[MOST_KNOWN]
    uint8_t known_memos[MOST_KNOWN]
    ArrayData array_data[MOST_ARRAYS]
    uint8_t data[MOST_PLAIN_BYTES]


cdef inline bint put(Writer* out, int opcode, uint64_t number=0, size_t width=0) noexcept:
    """An opcode and a little-endian number."""
    cdef size_t place
    if out.size + 1 + width > <size_t>MOST_PLAIN_BYTES:
        return False
    out.data[out.size] = opcode
    for place in range(width):
        out.data[out.size + 1 + place] = <uint8_t>(number >> 8 * place)
    out.size += 1 + width
    return True


cdef inline int find_memo(const Writer* out, object obj) noexcept:
    cdef int index
    for index in range(out.known):
        if out.known_objects[index] == <PyObject*>obj:
            return out.known_memos[index]
    return -1


cdef inline bint memoize_temporary(Writer* out) noexcept:
    out.memos += 1
    return out.memos <= MOST_MEMOS and put(out, op.MEMOIZE)


cdef inline bint memoize(Writer* out, object obj) noexcept:
    if out.known == MOST_KNOWN:
        return False
    Py_INCREF(obj)
    out.known_objects[out.known], out.known_memos[out.known] = <PyObject*>obj, out.memos
    out.known += 1
    return memoize_temporary(out)


cdef inline bint put_string(Writer* out, int opcode, const void* data, size_t size) noexcept:
    if size > 255 or not put(out, opcode, size, 1) or out.size + size > <size_t>MOST_PLAIN_BYTES:
        return False
    memcpy(out.data + out.size, data, size)
    out.size += size
    return True


cdef inline bint put_ascii(Writer* out, object text) noexcept:
    return put_string(out, op.SHORT_BINUNICODE, PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))


cdef inline bint put_number(Writer* out, long long number) noexcept:
    if 0 <= number < 1 << 16:
        return put(out, op.BININT1, number, 1) if number < 1 << 8 else put(out, op.BININT2, number, 2)
    return INT32_MIN <= number <= INT32_MAX and put(out, op.BININT, number, 4)


cdef inline bint put_integer(Writer* out, object obj) except -1:
    cdef int overflows = 0
    cdef long long number = PyLong_AsLongLongAndOverflow(obj, &overflows)
    return not overflows and put_number(out, number)


cdef inline bint open_tuple(Writer* out, Py_ssize_t count) noexcept:
    return count <= 3 or count <= MOST_ITEMS and put(out, op.MARK)


cdef inline bint close_tuple(Writer* out, Py_ssize_t count) noexcept:
    return put(out, op.TUPLE if count > 3 else op.TUPLE1 + count - 1)


cdef inline bint put_items(Writer* out, tuple items, int depth) except -1:
    if not open_tuple(out, len(items)):
        return False
    for item in items:
        if not put_object(out, item, depth):
            return False
    return close_tuple(out, len(items))


cdef bint put_tuple(Writer* out, tuple items, int depth) except -1:
    """One that has got a memo meanwhile contains itself."""
    if not items:
        return put(out, op.EMPTY_TUPLE)
    return put_items(out, items, depth) and find_memo(out, items) < 0 and memoize(out, items)


cdef inline bint open_container(Writer* out, int opcode, object obj, Py_ssize_t count) noexcept:
    return count <= MOST_ITEMS and put(out, opcode) and memoize(out, obj) and (count < 2 or put(out, op.MARK))


cdef bint put_list(Writer* out, list items, int depth) except -1:
    cdef Py_ssize_t count = len(items), written = 0
    if not open_container(out, op.EMPTY_LIST, items, count):
        return False
    for item in items:
        if not put_object(out, item, depth):
            return False
        written += 1
    return written == count and (count == 0 or put(out, op.APPEND if count == 1 else op.APPENDS))


cdef bint put_dict(Writer* out, dict items, int depth) except -1:
    cdef Py_ssize_t count = len(items), written = 0
    if not open_container(out, op.EMPTY_DICT, items, count):
        return False
    for key, value in items.items():
        if not (put_object(out, key, depth) and put_object(out, value, depth)):
            return False
        written += 1
    return written == count and (count == 0 or put(out, op.SETITEM if count == 1 else op.SETITEMS))


cdef bint put_global(Writer* out, object obj) except -1:
    cdef int index = find_memo(out, obj)
    if index >= 0:
        return put(out, op.BINGET, index, 1)
    cdef tuple names = NAMES.get(obj) or names_of_global(obj)
    return (
        names is not None and put_object(out, names[0], 0) and put_object(out, names[1], 0)
        and put(out, op.STACK_GLOBAL) and memoize(out, obj)
    )


cdef bint put_instance(Writer* out, object instance, int depth) except -1:
    if not put_global(out, type(instance)):  # So the class is plain.
        return False
    cdef dict attributes = attributes_of(instance)
    if attributes is None or len(attributes) > MOST_ITEMS or overrides_a_hook(attributes):
        return False
    return (
        put(out, op.EMPTY_TUPLE) and put(out, op.NEWOBJ) and memoize(out, instance)
        and (not attributes or put_object(out, attributes, depth) and put(out, op.BUILD))
    )


cdef inline bint close_call(Writer* out, int arguments, object result) noexcept:
    return (
        close_tuple(out, arguments) and memoize_temporary(out) and put(out, op.REDUCE)
        and memoize(out, result)
    )


cdef bint put_dtype(Writer* out, cnp.dtype dtype) except -1:
    cdef int index = find_memo(out, dtype)
    if index >= 0:
        return put(out, op.BINGET, index, 1)
    recipe = CODES_AND_STATES.get(dtype.type_num)
    if recipe is None or type(dtype) in own_reducers or not cnp.PyArray_ISNBO(dtype.byteorder):
        return False
    if cnp.PyDataType_HASFIELDS(dtype) or dtype.metadata is not None:
        return False
    code, state = <tuple>recipe
    return (
        put_global(out, DTYPE) and put_ascii(out, code) and memoize_temporary(out) and put(out, op.NEWFALSE)
        and put(out, op.NEWTRUE) and close_call(out, 3, dtype) and put_items(out, state, 0)
        and memoize_temporary(out) and put(out, op.BUILD)
    )


cdef inline bint put_data(Writer* out, cnp.ndarray array) noexcept:
    cdef size_t size = cnp.PyArray_NBYTES(array)
    cdef bint has_room = out.arrays < MOST_ARRAYS and size < <size_t>FULL_FRAME and (
        put(out, op.BYTEARRAY8, size, 8) if cnp.PyArray_ISWRITEABLE(array)
        else put(out, op.BINBYTES, size, 4) if size > 255 else put(out, op.SHORT_BINBYTES, size, 1)
    )
    if has_room:
        out.array_data[out.arrays] = ArrayData(out.size, cnp.PyArray_BYTES(array), size)
        out.arrays += 1
    return has_room and memoize_temporary(out)


cdef inline bint put_shape(Writer* out, cnp.ndarray array) noexcept:
    cdef int axis, axes = cnp.PyArray_NDIM(array)
    if axes == 0:
        return put(out, op.EMPTY_TUPLE)
    if not open_tuple(out, axes):
        return False
    for axis in range(axes):
        if not put_number(out, cnp.PyArray_DIM(array, axis)):
            return False
    return close_tuple(out, axes) and memoize_temporary(out)


cdef bint put_array(Writer* out, cnp.ndarray array) except -1:
    if not cnp.PyArray_ISONESEGMENT(array) or cnp.PyArray_FLAGS(array) & ~PUBLIC_FLAGS:
        return False
    return (
        put_global(out, FROMBUFFER) and open_tuple(out, 4) and put_data(out, array)
        and put_dtype(out, array.descr) and put_shape(out, array)
        and put_object(out, C_ORDER if cnp.PyArray_IS_C_CONTIGUOUS(array) else FORTRAN_ORDER, 0)
        and close_call(out, 4, array)
    )


cdef bint put_scalar(Writer* out, object scalar, cnp.dtype dtype) except -1:
    cdef char value[LONGEST_SCALAR]
    if dtype is None or not (put_global(out, SCALAR) and put_dtype(out, dtype)):
        return False
    cnp.PyArray_ScalarAsCtype(scalar, value)
    if dtype.itemsize == 1:  # Python has one object for each such string, which may be in the memo.
        return put_object(out, value[:1], 0) and close_call(out, 2, scalar)
    return (
        put_string(out, op.SHORT_BINBYTES, value, dtype.itemsize) and memoize_temporary(out)
        and close_call(out, 2, scalar)
    )


cdef bint put_object(Writer* out, object obj, int depth) except -1:
    cdef double real
    cdef uint64_t bits
    if type(obj) is int:
        return put_integer(out, obj)
    if type(obj) is float:
        real = obj
        memcpy(&bits, &real, 8)
        return put(out, op.BINFLOAT, reversed_bytes(bits), 8)
    if obj is None or obj is True or obj is False:
        return put(out, op.NONE if obj is None else op.NEWTRUE if obj is True else op.NEWFALSE)
    cdef int index = find_memo(out, obj)
    if index >= 0:
        return put(out, op.BINGET, index, 1)
    if type(obj) is str and PyUnicode_IS_COMPACT_ASCII(obj):
        return put_ascii(out, obj) and memoize(out, obj)
    if type(obj) is bytes:
        return put_string(out, op.SHORT_BINBYTES, PyBytes_AS_STRING(obj), PyBytes_GET_SIZE(obj)) and memoize(
            out, obj
        )
    if depth == MOST_DEPTH:
        return False
    if type(obj) is dict:
        return put_dict(out, <dict>obj, depth + 1)
    if type(obj) is tuple:
        return put_tuple(out, <tuple>obj, depth + 1)
    if type(obj) is list:
        return put_list(out, <list>obj, depth + 1)
    if type(obj) is FUNCTION or type(obj) is type:
        return out.shortcuts & CLASSES and put_global(out, obj)
    if type(type(obj)) is not type or type(obj) in own_reducers:
        return False
    if has_usual_layout(type(obj)):
        return out.shortcuts & CLASSES and put_instance(out, obj, depth)
    if not out.shortcuts & NUMPY:
        return False
    if type(obj) is cnp.ndarray:
        return put_array(out, <cnp.ndarray>obj)
    return put_scalar(out, obj, SCALAR_DTYPES.get(type(obj)))


cdef bytes assemble(Writer* out):
    """With the head, and the data of the arrays."""
    cdef ArrayData array
    cdef size_t end = out.size, framed = end - HEAD
    for array in out.array_data[:out.arrays]:
        framed += array.size
    if framed >= <size_t>FULL_FRAME:
        return None
    cdef size_t start = 0 if framed >= <size_t>LEAST_FRAMED else HEAD - 2
    out.size = start
    put(out, op.PROTO, PROTOCOL, 1)
    if start == 0:
        put(out, op.FRAME, framed, 8)
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, HEAD + framed - start)
    cdef char* target = PyBytes_AS_STRING(whole)
    for array in out.array_data[:out.arrays]:
        memcpy(target, out.data + start, array.place - start)
        memcpy(target + array.place - start, array.start, array.size)
        target, start = target + array.place - start + array.size, array.place
    memcpy(target, out.data + start, end - start)
    return whole


cdef bytes dump_plain(object obj, int shortcuts):
    """None if it is declined."""
    cdef Writer out
    cdef int index
    out.shortcuts, out.size, out.memos, out.known, out.arrays = shortcuts, HEAD, 0, 0, 0
    try:
        return assemble(&out) if put_object(&out, obj, 0) and put(&out, op.STOP) else None
    finally:
        for index in range(out.known):
            Py_DECREF(<object>out.known_objects[index])


def dumps(obj) -> bytes | None:
    """For the tests."""
    return dump_plain(obj, NUMPY | CLASSES)
