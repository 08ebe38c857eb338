"""Unpickling what `plain_dumps` can write. Anything else is declined, and no code of the program's runs."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy
cimport numpy as cnp

from ompi_py.compat.cpython_pickles cimport attributes_of, find_global, has_usual_layout, overrides_a_hook
from ompi_py.datatype cimport opcodes as op
from ompi_py.datatype.opcodes cimport FULL_FRAME, HEAD, MOST_PLAIN_BYTES, PROTOCOL, little_endian
from ompi_py.datatype.opcodes cimport CLASSES, NUMPY, reversed_bytes

import sys

import numpy

from ompi_py.compat import numpy_pickles

cnp.import_array()


cdef extern from "Python.h":
    int PySys_Audit(const char* event, const char* format, ...) except -1


cdef extern from "string.h":
    void* memmem(const void* text, size_t size, const void* word, size_t word_size)


cdef extern from "numpy/arrayobject.h":
    object PyArray_FromBuffer(object buffer, cnp.dtype stolen, cnp.npy_intp count, cnp.npy_intp offset)
    object PyArray_Scalar(void* data, cnp.dtype dtype, void* base)


cdef enum:
    MOST_OPCODES = MOST_PLAIN_BYTES
    MOST_AXES = 32


NOT_PLAIN = object()
cdef object interned = sys.intern, new_instance = object.__new__
cdef object FROMBUFFER = numpy_pickles.FROMBUFFER, SCALAR = numpy_pickles.SCALAR, DTYPE = numpy.dtype
cdef dict CODES_AND_STATES = numpy_pickles.CODES_AND_STATES
cdef dict DTYPES = {code: numpy.dtype(code) for code, _ in CODES_AND_STATES.values()}
cdef tuple GLOBALS = tuple([(function, *names) for function, names in numpy_pickles.NAMES.items()])


cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    int shortcuts
    bint has_instances  # Hashing one might run the program's code.
    # An opcode adds one entry at most to any of these.
    int height
    int marks
    int memos
    PyObject* stack[MOST_OPCODES]
    PyObject* memo[MOST_OPCODES]
    int mark[MOST_OPCODES]


cdef inline uint64_t take(Reader* source, size_t width) noexcept:
    """A little-endian number. Past the end it is 0, and the reader stays past the end."""
    cdef uint64_t number = little_endian(source.at, width) if source.end - source.at >= <ssize_t>width else 0
    source.at += width
    return number


cdef inline bint push(Reader* source, object obj) noexcept:
    Py_INCREF(obj)
    source.stack[source.height] = <PyObject*>obj
    source.height += 1
    return True


cdef inline void pop_to(Reader* source, int height) noexcept:
    while source.height > height:
        source.height -= 1
        Py_DECREF(<object>source.stack[source.height])


cdef inline int floor_of(const Reader* source) noexcept:
    return source.mark[source.marks - 1] if source.marks else 0


cdef bint gather(Reader* source, int opcode) except -1:
    """Move the top items into a new tuple, or into the container below them."""
    cdef int index, first
    if opcode in (op.TUPLE, op.APPENDS, op.SETITEMS):
        if source.marks == 0:
            return False
        source.marks -= 1
        first = source.mark[source.marks]
    else:
        first = source.height - (
            1 if opcode == op.APPEND else 2 if opcode == op.SETITEM else opcode - op.TUPLE1 + 1
        )
    cdef bint makes_tuple = opcode in (op.TUPLE, op.TUPLE1, op.TUPLE2, op.TUPLE3)
    if first - (not makes_tuple) < floor_of(source):
        return False
    if makes_tuple:
        container = PyTuple_New(source.height - first)
        for index in range(first, source.height):
            PyTuple_SET_ITEM(container, index - first, <object>source.stack[index])
        source.height = first
        return push(source, container)
    container = <object>source.stack[first - 1]
    if opcode in (op.APPEND, op.APPENDS) and type(container) is list:
        for index in range(first, source.height):
            (<list>container).append(<object>source.stack[index])
    elif opcode in (op.SETITEM, op.SETITEMS) and type(container) is dict and (source.height - first) % 2 == 0:
        for index in range(first, source.height, 2):
            if source.has_instances and type(<object>source.stack[index]) not in (str, int):
                return False
            (<dict>container)[<object>source.stack[index]] = <object>source.stack[index + 1]
    else:
        return False
    pop_to(source, first)
    return True


cdef inline bint read_string(Reader* source, int opcode, size_t width) except -1:
    cdef uint64_t size = take(source, width)
    cdef const char* data = <const char*>source.at
    if source.at > source.end or <uint64_t>(source.end - source.at) < size:
        return False
    source.at += size
    if opcode == op.SHORT_BINUNICODE:
        return push(source, PyUnicode_DecodeUTF8(data, size, "surrogatepass"))
    if opcode == op.BYTEARRAY8:
        return push(source, PyByteArray_FromStringAndSize(<char*>data, size))
    return push(source, PyBytes_FromStringAndSize(data, size))


cdef inline object find_in_numpy(str module, str name):
    for known in GLOBALS:
        if name == <str>(<tuple>known)[2] and module == <str>(<tuple>known)[1]:
            return (<tuple>known)[0]
    return None


cdef object load_global(const Reader* source, module, name):
    if type(module) is not str or type(name) is not str:
        return NOT_PLAIN
    found = find_in_numpy(<str>module, <str>name)
    if found is None and source.shortcuts & CLASSES:
        found = find_global(<str>module, <str>name)
    if found is None:
        return NOT_PLAIN
    PySys_Audit("pickle.find_class", "OO", <PyObject*>module, <PyObject*>name)
    return found


cdef object make_instance(Reader* source, cls, tuple given):
    """Any such class came from `find_global`, and so is plain."""
    if given or not has_usual_layout(cls):
        return NOT_PLAIN
    source.has_instances = True
    return new_instance(cls)


cdef object set_attributes(instance, dict state):
    cdef dict attributes = attributes_of(instance) if has_usual_layout(type(instance)) else None
    if attributes is None or overrides_a_hook(state):
        return NOT_PLAIN
    for name, value in state.items():
        attributes[interned(name)] = value
    return instance


cdef object make_array(data, dtype, shape, order):
    cdef cnp.npy_intp lengths[MOST_AXES]
    cdef cnp.PyArray_Dims axes = cnp.PyArray_Dims(&lengths[0], 0)
    if type(data) is not bytearray and type(data) is not bytes or not isinstance(dtype, cnp.dtype):
        return NOT_PLAIN
    if type(shape) is not tuple or len(<tuple>shape) > MOST_AXES or type(order) is not str:
        return NOT_PLAIN
    if <str>order not in ("C", "F"):
        return NOT_PLAIN
    for length in <tuple>shape:
        if type(length) is not int:
            return NOT_PLAIN
        lengths[axes.len] = length
        axes.len += 1
    Py_INCREF(dtype)
    cdef cnp.ndarray flat = PyArray_FromBuffer(data, <cnp.dtype>dtype, -1, 0)
    if axes.len == 1 and lengths[0] == cnp.PyArray_DIM(flat, 0):
        return flat
    return cnp.PyArray_Newshape(flat, &axes, cnp.NPY_CORDER if <str>order == "C" else cnp.NPY_FORTRANORDER)


cdef object make_scalar(dtype, value):
    if not isinstance(dtype, cnp.dtype) or type(value) is not bytes:
        return NOT_PLAIN
    if len(<bytes>value) != (<cnp.dtype>dtype).itemsize:
        return NOT_PLAIN
    return PyArray_Scalar(PyBytes_AS_STRING(value), <cnp.dtype>dtype, NULL)


cdef object call(function, tuple given):
    """The only dtypes that can be among the arguments are those of DTYPES."""
    if function is FROMBUFFER and len(given) == 4:
        return make_array(given[0], given[1], given[2], given[3])
    if function is SCALAR and len(given) == 2:
        return make_scalar(given[0], given[1])
    if function is DTYPE and len(given) == 3 and type(given[0]) is str:
        return DTYPES.get(given[0], NOT_PLAIN) if given[1] is False and given[2] is True else NOT_PLAIN
    return NOT_PLAIN


cdef object build(dtype, tuple state):
    """It must be the state that the dtype has."""
    if not isinstance(dtype, cnp.dtype):
        return NOT_PLAIN
    cdef tuple usual = (<tuple>CODES_AND_STATES[(<cnp.dtype>dtype).type_num])[1]
    cdef Py_ssize_t index
    if len(state) != len(usual):
        return NOT_PLAIN
    for index in range(len(usual)):
        if state[index] is not usual[index]:  # Each is None, a small number or one letter.
            return NOT_PLAIN
    return dtype


cdef bint apply(Reader* source, int opcode) except -1:
    """Replace the top two items with what the opcode makes of them."""
    if source.height - 2 < floor_of(source):
        return False
    first, second = <object>source.stack[source.height - 2], <object>source.stack[source.height - 1]
    if opcode == op.STACK_GLOBAL:
        result = load_global(source, first, second)
    elif opcode == op.NEWOBJ:
        result = make_instance(source, first, <tuple>second) if type(second) is tuple else NOT_PLAIN
    elif opcode == op.BUILD and type(second) is dict:
        result = set_attributes(first, <dict>second)
    elif type(second) is tuple and source.shortcuts & NUMPY:
        result = call(first, <tuple>second) if opcode == op.REDUCE else build(first, <tuple>second)
    else:
        return False
    pop_to(source, source.height - 2)
    return result is not NOT_PLAIN and push(source, result)


cdef inline bint read_opcode(Reader* source, int opcode) except -1:
    cdef uint64_t number
    cdef double real
    if opcode == op.MEMOIZE:
        if source.height == floor_of(source):
            return False
        source.memo[source.memos] = source.stack[source.height - 1]
        Py_INCREF(<object>source.memo[source.memos])
        source.memos += 1
        return True
    if opcode in (op.SHORT_BINUNICODE, op.SHORT_BINBYTES):
        return read_string(source, opcode, 1)
    if opcode in (op.BININT1, op.BININT2, op.BININT):
        number = take(source, 1 if opcode == op.BININT1 else 2 if opcode == op.BININT2 else 4)
        return push(source, <int32_t>number)
    if opcode == op.BINFLOAT:
        number = reversed_bytes(take(source, 8))
        memcpy(&real, &number, 8)
        return push(source, real)
    if opcode in (op.NONE, op.NEWTRUE, op.NEWFALSE):
        return push(source, None if opcode == op.NONE else opcode == op.NEWTRUE)
    if opcode in (op.EMPTY_DICT, op.EMPTY_LIST, op.EMPTY_TUPLE):
        return push(source, {} if opcode == op.EMPTY_DICT else [] if opcode == op.EMPTY_LIST else ())
    if opcode == op.MARK:
        source.mark[source.marks] = source.height
        source.marks += 1
        return True
    if opcode == op.BINGET:
        number = take(source, 1)
        return number < <uint64_t>source.memos and push(source, <object>source.memo[number])
    if opcode in (op.TUPLE, op.TUPLE1, op.TUPLE2, op.TUPLE3, op.APPEND, op.APPENDS, op.SETITEM, op.SETITEMS):
        return gather(source, opcode)
    if opcode in (op.BYTEARRAY8, op.BINBYTES):
        return read_string(source, opcode, 8 if opcode == op.BYTEARRAY8 else 4)
    return opcode in (op.STACK_GLOBAL, op.NEWOBJ, op.REDUCE, op.BUILD) and apply(source, opcode)


cdef inline bint is_worth_trying(const char* data, size_t size) noexcept:
    if size <= <size_t>MOST_PLAIN_BYTES:
        return size >= 4
    return size < <size_t>(HEAD + FULL_FRAME) and memmem(data, MOST_PLAIN_BYTES, b"numpy", 5) != NULL


cdef object load_plain(const char* data, size_t size, int shortcuts):
    """NOT_PLAIN if it is declined."""
    cdef Reader source
    cdef int index, _opcode
    if not is_worth_trying(data, size) or data[size - 1] != op.STOP:
        return NOT_PLAIN
    source.at, source.end = <const uint8_t*>data, <const uint8_t*>data + size - 1
    source.shortcuts, source.has_instances = shortcuts, False
    source.height = source.marks = source.memos = 0
    if take(&source, 1) != op.PROTO or take(&source, 1) != PROTOCOL:
        return NOT_PLAIN
    if source.at[0] == op.FRAME and (take(&source, 1) != op.FRAME or take(&source, 8) != size - HEAD):
        return NOT_PLAIN
    try:
        for _opcode in range(MOST_OPCODES):
            if source.at >= source.end:
                break
            if not read_opcode(&source, take(&source, 1)):
                return NOT_PLAIN
        is_whole = source.at == source.end and source.height == 1 and source.marks == 0
        return <object>source.stack[0] if is_whole else NOT_PLAIN
    finally:
        pop_to(&source, 0)
        for index in range(source.memos):
            Py_DECREF(<object>source.memo[index])


def loads(bytes data not None, declined):
    """For the tests."""
    obj = load_plain(data, len(data), NUMPY | CLASSES)
    return declined if obj is NOT_PLAIN else obj
