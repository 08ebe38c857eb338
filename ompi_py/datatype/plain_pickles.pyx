"""Pickling small objects of built-in types, for which setting up a Pickler costs more than the work.

The bytes are exactly those of `pickle.dumps` with protocol 5. Anything else, and anything long, is declined
and left to pickle. No code of the program's runs here.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)


cdef enum Opcode:
    MARK = 0x28
    EMPTY_TUPLE = 0x29
    STOP = 0x2E
    SHORT_BINBYTES = 0x43
    BINFLOAT = 0x47
    BININT = 0x4A
    BININT1 = 0x4B
    BININT2 = 0x4D
    NONE = 0x4E
    EMPTY_LIST = 0x5D
    APPEND = 0x61
    APPENDS = 0x65
    BINGET = 0x68
    SETITEM = 0x73
    TUPLE = 0x74
    SETITEMS = 0x75
    EMPTY_DICT = 0x7D
    PROTO = 0x80
    TUPLE1 = 0x85
    TUPLE2 = 0x86
    TUPLE3 = 0x87
    NEWTRUE = 0x88
    NEWFALSE = 0x89
    SHORT_BINUNICODE = 0x8C
    MEMOIZE = 0x94
    FRAME = 0x95


cdef enum:
    PROTOCOL = 5
    HEAD = 11  # PROTO, the protocol, FRAME and its length.
    LEAST_FRAMED = 4
    MOST_BYTES = 512
    MOST_MEMOS = 32
    MOST_DEPTH = 6
    MOST_ITEMS = 64


NOT_PLAIN = object()


cdef struct Writer:
    size_t size
    int memos
    PyObject* memo[MOST_MEMOS]
    uint8_t data[MOST_BYTES]


cdef inline bint put(Writer* out, int opcode, uint64_t number=0, size_t width=0) noexcept:
    """An opcode and a little-endian number."""
    cdef size_t place
    if out.size + 1 + width > <size_t>MOST_BYTES:
        return False
    out.data[out.size] = opcode
    for place in range(width):
        out.data[out.size + 1 + place] = <uint8_t>(number >> 8 * place)
    out.size += 1 + width
    return True


cdef inline uint64_t reversed_bytes(uint64_t word) noexcept:
    word = (word & 0x00FF00FF00FF00FFULL) << 8 | word >> 8 & 0x00FF00FF00FF00FFULL
    word = (word & 0x0000FFFF0000FFFFULL) << 16 | word >> 16 & 0x0000FFFF0000FFFFULL
    return word << 32 | word >> 32


cdef inline int find_memo(const Writer* out, object obj) noexcept:
    cdef int index
    for index in range(out.memos):
        if out.memo[index] == <PyObject*>obj:
            return index
    return -1


cdef inline bint memoize(Writer* out, object obj) noexcept:
    if out.memos == MOST_MEMOS:
        return False
    out.memo[out.memos] = <PyObject*>obj
    out.memos += 1
    return put(out, MEMOIZE)


cdef inline bint put_string(Writer* out, int opcode, object obj, const void* data, size_t size) noexcept:
    if size > 255 or not put(out, opcode, size, 1) or out.size + size > <size_t>MOST_BYTES:
        return False
    memcpy(out.data + out.size, data, size)
    out.size += size
    return memoize(out, obj)


cdef inline bint put_integer(Writer* out, object obj) except -1:
    cdef int overflows = 0
    cdef long long number = PyLong_AsLongLongAndOverflow(obj, &overflows)
    if overflows or not INT32_MIN <= number <= INT32_MAX:
        return False
    if 0 <= number < 1 << 16:
        return put(out, BININT1, number, 1) if number < 1 << 8 else put(out, BININT2, number, 2)
    return put(out, BININT, number, 4)


cdef bint put_tuple(Writer* out, tuple items, int depth) except -1:
    cdef Py_ssize_t count = len(items)
    if count == 0:
        return put(out, EMPTY_TUPLE)
    if count > MOST_ITEMS or count > 3 and not put(out, MARK):
        return False
    for item in items:
        if not put_object(out, item, depth):
            return False
    if find_memo(out, items) >= 0:  # It contains itself.
        return False
    return put(out, TUPLE if count > 3 else TUPLE1 + count - 1) and memoize(out, items)


cdef inline bint open_container(Writer* out, int opcode, object obj, Py_ssize_t count) noexcept:
    return count <= MOST_ITEMS and put(out, opcode) and memoize(out, obj) and (count < 2 or put(out, MARK))


cdef bint put_list(Writer* out, list items, int depth) except -1:
    if not open_container(out, EMPTY_LIST, items, len(items)):
        return False
    for item in items:
        if not put_object(out, item, depth):
            return False
    return not items or put(out, APPEND if len(items) == 1 else APPENDS)


cdef bint put_dict(Writer* out, dict items, int depth) except -1:
    if not open_container(out, EMPTY_DICT, items, len(items)):
        return False
    for key, value in items.items():
        if not (put_object(out, key, depth) and put_object(out, value, depth)):
            return False
    return not items or put(out, SETITEM if len(items) == 1 else SETITEMS)


cdef bint put_object(Writer* out, object obj, int depth) except -1:
    cdef double real
    cdef uint64_t bits
    if type(obj) is int:
        return put_integer(out, obj)
    if type(obj) is float:
        real = obj
        memcpy(&bits, &real, 8)
        return put(out, BINFLOAT, reversed_bytes(bits), 8)
    if obj is None or obj is True or obj is False:
        return put(out, NONE if obj is None else NEWTRUE if obj is True else NEWFALSE)
    cdef int index = find_memo(out, obj)
    if index >= 0:
        return put(out, BINGET, index, 1)
    if type(obj) is str and PyUnicode_IS_COMPACT_ASCII(obj):
        return put_string(out, SHORT_BINUNICODE, obj, PyUnicode_DATA(obj), PyUnicode_GET_LENGTH(obj))
    if type(obj) is bytes:
        return put_string(out, SHORT_BINBYTES, obj, PyBytes_AS_STRING(obj), PyBytes_GET_SIZE(obj))
    if depth == MOST_DEPTH:
        return False
    if type(obj) is dict:
        return put_dict(out, <dict>obj, depth + 1)
    if type(obj) is tuple:
        return put_tuple(out, <tuple>obj, depth + 1)
    return type(obj) is list and put_list(out, <list>obj, depth + 1)


cdef bytes dump_plain(object obj):
    """None if it is declined."""
    cdef Writer out
    out.size, out.memos = HEAD, 0
    if not (put_object(&out, obj, 0) and put(&out, STOP)):
        return None
    cdef size_t end = out.size, start = 0 if end - HEAD >= <size_t>LEAST_FRAMED else HEAD - 2
    out.size = start
    put(&out, PROTO, PROTOCOL, 1)
    if start == 0:
        put(&out, FRAME, end - HEAD, 8)
    return PyBytes_FromStringAndSize(<char*>out.data + start, end - start)


cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    # An opcode takes a byte or more, and adds one entry at most to any of these.
    int height
    int marks
    int memos
    PyObject* stack[MOST_BYTES]
    PyObject* memo[MOST_BYTES]
    int mark[MOST_BYTES]


cdef inline uint64_t take(Reader* source, size_t width) noexcept:
    """A little-endian number. Past the end it is 0, and the reader stays past the end."""
    cdef uint64_t number = 0
    cdef size_t place
    for place in range(width if source.end - source.at >= <ssize_t>width else 0):
        number |= <uint64_t>source.at[place] << 8 * place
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
    if opcode in (TUPLE, APPENDS, SETITEMS):
        if source.marks == 0:
            return False
        source.marks -= 1
        first = source.mark[source.marks]
    else:
        first = source.height - (1 if opcode == APPEND else 2 if opcode == SETITEM else opcode - TUPLE1 + 1)
    cdef bint makes_tuple = opcode in (TUPLE, TUPLE1, TUPLE2, TUPLE3)
    if first - (not makes_tuple) < floor_of(source):
        return False
    if makes_tuple:
        container = PyTuple_New(source.height - first)
        for index in range(first, source.height):
            PyTuple_SET_ITEM(container, index - first, <object>source.stack[index])
        source.height = first
        return push(source, container)
    container = <object>source.stack[first - 1]
    if opcode in (APPEND, APPENDS) and type(container) is list:
        for index in range(first, source.height):
            (<list>container).append(<object>source.stack[index])
    elif opcode in (SETITEM, SETITEMS) and type(container) is dict and (source.height - first) % 2 == 0:
        for index in range(first, source.height, 2):
            (<dict>container)[<object>source.stack[index]] = <object>source.stack[index + 1]
    else:
        return False
    pop_to(source, first)
    return True


cdef inline bint read_string(Reader* source, int opcode) except -1:
    cdef ssize_t size = take(source, 1)
    cdef const char* data = <const char*>source.at
    if source.end - source.at < size:
        return False
    source.at += size
    if opcode == SHORT_BINBYTES:
        return push(source, PyBytes_FromStringAndSize(data, size))
    return push(source, PyUnicode_DecodeUTF8(data, size, "surrogatepass"))


cdef inline bint read_opcode(Reader* source, int opcode) except -1:
    cdef uint64_t number
    cdef double real
    if opcode == MEMOIZE:
        if source.height == floor_of(source):
            return False
        source.memo[source.memos] = source.stack[source.height - 1]
        Py_INCREF(<object>source.memo[source.memos])
        source.memos += 1
        return True
    if opcode in (SHORT_BINUNICODE, SHORT_BINBYTES):
        return read_string(source, opcode)
    if opcode in (BININT1, BININT2, BININT):
        return push(source, <int32_t>take(source, 1 if opcode == BININT1 else 2 if opcode == BININT2 else 4))
    if opcode == BINFLOAT:
        number = reversed_bytes(take(source, 8))
        memcpy(&real, &number, 8)
        return push(source, real)
    if opcode in (NONE, NEWTRUE, NEWFALSE):
        return push(source, None if opcode == NONE else opcode == NEWTRUE)
    if opcode in (EMPTY_DICT, EMPTY_LIST, EMPTY_TUPLE):
        return push(source, {} if opcode == EMPTY_DICT else [] if opcode == EMPTY_LIST else ())
    if opcode == MARK:
        source.mark[source.marks] = source.height
        source.marks += 1
        return True
    if opcode == BINGET:
        number = take(source, 1)
        return number < <uint64_t>source.memos and push(source, <object>source.memo[number])
    if opcode in (TUPLE, TUPLE1, TUPLE2, TUPLE3, APPEND, APPENDS, SETITEM, SETITEMS):
        return gather(source, opcode)
    return False


cdef object load_plain(const char* data, size_t size):
    """NOT_PLAIN if it is declined."""
    cdef Reader source
    cdef int index
    if not 4 <= size <= <size_t>MOST_BYTES or data[size - 1] != STOP:
        return NOT_PLAIN
    source.at, source.end = <const uint8_t*>data, <const uint8_t*>data + size - 1
    source.height = source.marks = source.memos = 0
    if take(&source, 1) != PROTO or take(&source, 1) != PROTOCOL:
        return NOT_PLAIN
    if source.at[0] == FRAME and (take(&source, 1) != FRAME or take(&source, 8) != size - HEAD):
        return NOT_PLAIN
    try:
        while source.at < source.end:
            if not read_opcode(&source, take(&source, 1)):
                return NOT_PLAIN
        is_whole = source.at == source.end and source.height == 1 and source.marks == 0
        return <object>source.stack[0] if is_whole else NOT_PLAIN
    finally:
        pop_to(&source, 0)
        for index in range(source.memos):
            Py_DECREF(<object>source.memo[index])


# Only the tests call these two.

def dumps(obj) -> bytes | None:
    return dump_plain(obj)


def loads(bytes data not None, declined):
    obj = load_plain(data, len(data))
    return declined if obj is NOT_PLAIN else obj
