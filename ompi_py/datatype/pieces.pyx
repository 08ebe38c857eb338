"""Receiving a pickle in pieces, without the GIL: each long string of bytes lands in a block of its own.

Those are its *parts*, and become the memory of its arrays. The rest is its *skeleton*. pickle writes a long
string between two frames, so the parts are found by hopping from frame to frame as the bytes arrive. From
anything unforeseen on, all goes to the skeleton, and is left for pickle to judge.
"""

from libc.stdint cimport uint8_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy
from posix.mman cimport MADV_HUGEPAGE, madvise
from posix.unistd cimport _SC_PAGESIZE, sysconf

from ompi_py.compat.cpython_bytes cimport BYTES_HEAD
from ompi_py.datatype cimport opcodes as op
from ompi_py.datatype.convertor cimport copy_data, plain_address
from ompi_py.datatype.opcodes cimport FULL_FRAME, little_endian


cdef enum:
    LEAST_HUGE = 4 << 20  # As in NumPy.
    UNFORESEEN = -1


cdef void ask_for_huge_pages(char* data, size_t size) noexcept nogil:
    """Faulting in small ones takes longer than filling them."""
    cdef size_t offset
    if size >= <size_t>LEAST_HUGE:
        offset = <uintptr_t>data % sysconf(_SC_PAGESIZE)
        madvise(data - offset, size + offset, MADV_HUGEPAGE)


cdef Pieces* new_pieces(uint64_t length, bint is_split) noexcept nogil:
    """NULL without memory. Unless it is split, its bytes are written straight to `skeleton`."""
    cdef Pieces* pieces = <Pieces*>(
        calloc(1, sizeof(Pieces)) if is_split else malloc(sizeof(Pieces) + length)
    )
    if pieces == NULL:
        return NULL
    pieces.length, pieces.is_split, pieces.count = length, is_split, 0
    if is_split:
        pieces.left, pieces.reading, pieces.wanted = length, AN_OPCODE, 1
    else:
        pieces.skeleton, pieces.skeleton_size = <char*>(pieces + 1), length
        ask_for_huge_pages(pieces.skeleton, length)
    return pieces


cdef void free_part(Part* part) noexcept nogil:
    if part.data != NULL:
        free(part.data - BYTES_HEAD)
        part.data = NULL


cdef void free_pieces(Pieces* pieces) noexcept nogil:
    cdef size_t index
    if pieces != NULL and pieces.is_split:
        for index in range(pieces.count):
            free_part(&pieces.parts[index])
        free(pieces.parts)
        free(pieces.skeleton)
    free(pieces)


cdef bint make_room(Pieces* pieces, size_t skeleton_size) noexcept nogil:
    if skeleton_size <= pieces.skeleton_room:
        return True
    cdef size_t room = min(max(skeleton_size, 2 * pieces.skeleton_room, 512), pieces.length)
    cdef char* larger = <char*>realloc(pieces.skeleton, room)
    if larger != NULL:
        pieces.skeleton, pieces.skeleton_room = larger, room
    return larger != NULL


cdef char* next_room(Pieces* pieces, uint64_t* size) noexcept nogil:
    """Where the next bytes belong, or NULL without memory. It lowers `size` to as many as do."""
    size[0] = min(size[0], pieces.wanted)
    if pieces.reading == A_PART:
        return pieces.parts[pieces.count - 1].data + pieces.parts[pieces.count - 1].size - pieces.wanted
    if not make_room(pieces, pieces.skeleton_size + size[0]):
        return NULL
    return pieces.skeleton + pieces.skeleton_size


cdef inline int argument_width(uint8_t opcode) noexcept nogil:
    """Of the opcodes outside frames: those of long strings, and runs of others too short for a frame."""
    if opcode in (op.FRAME, op.BYTEARRAY8, op.BINBYTES8, op.BINUNICODE8):
        return 8
    if opcode in (op.BINBYTES, op.BINUNICODE):
        return 4
    if opcode == op.BININT2:
        return 2
    if opcode in (op.PROTO, op.BININT1, op.BINGET, op.SHORT_BINBYTES, op.SHORT_BINUNICODE):
        return 1
    if opcode in (
        op.MEMOIZE, op.MARK, op.NONE, op.NEWTRUE, op.NEWFALSE, op.EMPTY_TUPLE, op.TUPLE, op.TUPLE1, op.TUPLE2,
        op.TUPLE3, op.EMPTY_LIST, op.APPEND, op.APPENDS, op.EMPTY_DICT, op.SETITEM, op.SETITEMS, op.EMPTY_SET,
        op.ADDITEMS, op.FROZENSET, op.REDUCE, op.BUILD, op.NEWOBJ, op.NEWOBJ_EX, op.STACK_GLOBAL, op.POP
    ):
        return 0
    return UNFORESEEN


cdef inline void expect(Pieces* pieces, Reading reading, uint64_t size) noexcept nogil:
    if size == 0:
        reading, size = AN_OPCODE, 1
    pieces.reading, pieces.wanted = reading, size


cdef bint add_part(Pieces* pieces, uint64_t size) noexcept nogil:
    cdef void* memory
    if pieces.count == pieces.room:
        memory = realloc(pieces.parts, (2 * pieces.room + 4) * sizeof(Part))
        if memory == NULL:
            return False
        pieces.parts, pieces.room = <Part*>memory, 2 * pieces.room + 4
    memory = malloc(BYTES_HEAD + size + 1)
    if memory == NULL:
        return False
    ask_for_huge_pages(<char*>memory, size)
    pieces.parts[pieces.count] = Part(
        <char*>memory + BYTES_HEAD, size, pieces.opcode_place, pieces.skeleton_size, NULL
    )
    pieces.count += 1
    expect(pieces, A_PART, size)
    return True


cdef bint follow_argument(Pieces* pieces) noexcept nogil:
    cdef const uint8_t* opcode = <uint8_t*>pieces.skeleton + pieces.opcode_place
    cdef uint64_t number = little_endian(opcode + 1, argument_width(opcode[0]))
    if opcode[0] in (op.PROTO, op.BININT1, op.BININT2, op.BINGET):
        number = 0
    cdef bint is_long = <uint64_t>FULL_FRAME <= number <= pieces.left
    if is_long and opcode[0] in (op.BYTEARRAY8, op.BINBYTES, op.BINBYTES8):
        return add_part(pieces, number)
    expect(pieces, SKELETON_BYTES, number)
    return True


cdef bint count_filled(Pieces* pieces, uint64_t size) noexcept nogil:
    """Follows `next_room`. False without memory."""
    cdef int width
    pieces.left -= size
    pieces.wanted -= size
    if pieces.reading != A_PART:
        pieces.skeleton_size += size
    if pieces.wanted:
        return True
    if pieces.reading == ITS_ARGUMENT:
        return follow_argument(pieces)
    if pieces.reading == AN_OPCODE:
        pieces.opcode_place = pieces.skeleton_size - 1
        width = argument_width(pieces.skeleton[pieces.opcode_place])
        if width == UNFORESEEN:
            expect(pieces, SKELETON_BYTES, pieces.left)
        else:
            expect(pieces, ITS_ARGUMENT, width)
    else:
        expect(pieces, AN_OPCODE, 1)
    return True


cdef bint feed(Pieces* pieces, const char* data, uint64_t size) noexcept nogil:
    """Copy in the next bytes, which may have a packed address. False without memory."""
    cdef uint64_t taken
    cdef char* room
    while size:
        taken = size
        room = next_room(pieces, &taken)
        if room == NULL:
            return False
        copy_data(room, data, taken)
        if not count_filled(pieces, taken):
            return False
        data, size = data + taken, size - taken
    return True


cdef bint outline(Pieces* pieces, const char* pickle) noexcept nogil:
    """As `feed` of a whole pickle, but the parts stay empty. NULL: the skeleton is in place already."""
    cdef uint64_t size
    cdef char* room
    while pieces.left:
        size = pieces.left
        room = next_room(pieces, &size)
        if room == NULL:
            return False
        if pickle != NULL and pieces.reading == A_PART:
            pieces.parts[pieces.count - 1].source = plain_address(pickle + pieces.length - pieces.left, size)
        elif pickle != NULL:
            copy_data(room, pickle + pieces.length - pieces.left, size)
        if not count_filled(pieces, size):
            return False
    return True


cdef void join_pieces(const Pieces* pieces, char* target) noexcept nogil:
    cdef const Part* part
    cdef size_t index, start = 0
    for index in range(pieces.count):
        part = &pieces.parts[index]
        memcpy(target, pieces.skeleton + start, part.place - start)
        memcpy(target + part.place - start, part.data, part.size)
        target, start = target + part.place - start + part.size, part.place
    memcpy(target, pieces.skeleton + start, pieces.skeleton_size - start)
