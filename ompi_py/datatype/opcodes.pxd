"""What we know of pickle's protocol 5."""

from libc.stdint cimport uint64_t


cdef enum Opcode:
    MARK = 0x28
    EMPTY_TUPLE = 0x29
    STOP = 0x2E
    POP = 0x30
    BINBYTES = 0x42
    SHORT_BINBYTES = 0x43
    BINFLOAT = 0x47
    BININT = 0x4A
    BININT1 = 0x4B
    BININT2 = 0x4D
    NONE = 0x4E
    REDUCE = 0x52
    BINUNICODE = 0x58
    EMPTY_LIST = 0x5D
    APPEND = 0x61
    BUILD = 0x62
    APPENDS = 0x65
    BINGET = 0x68
    SETITEM = 0x73
    TUPLE = 0x74
    SETITEMS = 0x75
    EMPTY_DICT = 0x7D
    PROTO = 0x80
    NEWOBJ = 0x81
    TUPLE1 = 0x85
    TUPLE2 = 0x86
    TUPLE3 = 0x87
    NEWTRUE = 0x88
    NEWFALSE = 0x89
    SHORT_BINUNICODE = 0x8C
    BINUNICODE8 = 0x8D
    BINBYTES8 = 0x8E
    EMPTY_SET = 0x8F
    ADDITEMS = 0x90
    FROZENSET = 0x91
    NEWOBJ_EX = 0x92
    STACK_GLOBAL = 0x93
    MEMOIZE = 0x94
    FRAME = 0x95
    BYTEARRAY8 = 0x96
    NEXT_BUFFER = 0x97


cdef enum:
    PROTOCOL = 5
    HEAD = 11  # PROTO, the protocol, FRAME and its length.
    LEAST_FRAMED = 4
    FULL_FRAME = 64 << 10  # A frame ends here, and a string of this length lies outside any.
    MOST_PLAIN_BYTES = 512  # Of a pickle that we write and read ourselves, without the data of its arrays.


cdef enum Shortcut:
    # What we write and read ourselves besides built-in types, each if it agrees with pickle at the start.
    NUMPY = 1
    CLASSES = 2  # And their instances, and functions.


cdef inline uint64_t reversed_bytes(uint64_t word) noexcept nogil:
    word = (word & 0x00FF00FF00FF00FFULL) << 8 | word >> 8 & 0x00FF00FF00FF00FFULL
    word = (word & 0x0000FFFF0000FFFFULL) << 16 | word >> 16 & 0x0000FFFF0000FFFFULL
    return word << 32 | word >> 32


cdef inline uint64_t little_endian(const unsigned char* first, size_t width) noexcept nogil:
    cdef uint64_t number = 0
    cdef size_t place
    for place in range(width):
        number |= <uint64_t>first[place] << 8 * place
    return number
