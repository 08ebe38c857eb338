"""Objects from pickles that have arrived whole or in pieces, as `MPI.pickle.loads` would give them."""

from cpython.buffer cimport PyBUF_READ
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t, uint8_t, uintptr_t

from ompi_py.compat.cpython_bytes cimport BYTES_HEAD, adopt, can_adopt
from ompi_py.compat.free_threading cimport apply_unlocked, call_unlocked
from ompi_py.compat.glibc cimport prepare_heap
from ompi_py.datatype.convertor cimport is_packed
from ompi_py.datatype.opcodes cimport BYTEARRAY8, NEXT_BUFFER, NONE, POP
from ompi_py.datatype.pickling cimport fill_fresh, has_default_settings, shortcuts
from ompi_py.datatype.pieces cimport Part, feed, free_part, free_pieces, join_pieces, new_pieces
from ompi_py.datatype.plain_loads cimport NOT_PLAIN, load_plain
from ompi_py.instrument.meter cimport note_pickle, time_if_recording

from _pickle import loads as pickle_loads

from mpi4py import MPI

cdef object default_loads = pickle_loads, configured_loads = MPI.pickle.loads
cdef object memory_at = MPI.buffer.fromaddress


cdef object loads(const char* data, size_t size):
    """As in mpi4py, an empty message stands for None."""
    if size == 0:
        return None
    cdef int64_t began = time_if_recording()
    if has_default_settings():
        obj = load_plain(data, size, shortcuts)
        if obj is NOT_PLAIN:
            obj = call_unlocked(default_loads, PyMemoryView_FromMemory(<char*>data, size, PyBUF_READ))
    else:
        obj = call_unlocked(configured_loads, memory_at(<uintptr_t>data, size))
    if began:
        note_pickle(began, True, size)
    return obj


cdef object object_for(Part* part, bint is_mutable, bint is_last_use):
    if is_last_use and can_adopt():
        adopted = adopt(part.data - BYTES_HEAD, part.size, is_mutable)
        part.data = NULL
        return adopted
    if is_mutable:
        copy = PyByteArray_FromStringAndSize(NULL, part.size)
        fill_fresh(PyByteArray_AS_STRING(copy), part.data, part.size)
    else:
        copy = PyBytes_FromStringAndSize(NULL, part.size)
        fill_fresh(PyBytes_AS_STRING(copy), part.data, part.size)
    if is_last_use:
        free_part(part)
    return copy


cdef inline void refer_to_next_buffer(char* opcode, const char* end) noexcept:
    """In place of a string's opcode and length."""
    opcode[0] = <char>NEXT_BUFFER
    while opcode + 1 < end:
        opcode[1], opcode[2] = NONE, POP
        opcode += 2


cdef object load_with_buffers(Pieces* pieces, bint is_last_use):
    """pickle takes an out-of-band buffer as it is, so each is the very object that it would have made."""
    cdef int64_t began = time_if_recording()
    cdef bytes copy = None if is_last_use else pieces.skeleton[:pieces.skeleton_size]
    cdef char* skeleton = pieces.skeleton if is_last_use else PyBytes_AS_STRING(copy)
    cdef list buffers = []
    cdef Part* part
    cdef size_t index
    prepare_heap(pieces.length)
    for index in range(pieces.count):
        part = &pieces.parts[index]
        buffers.append(object_for(part, <uint8_t>skeleton[part.opcode_place] == BYTEARRAY8, is_last_use))
        refer_to_next_buffer(skeleton + part.opcode_place, skeleton + part.place)
    view = PyMemoryView_FromMemory(skeleton, pieces.skeleton_size, PyBUF_READ)
    obj = apply_unlocked(default_loads, (view,), {"buffers": buffers})
    if began:
        note_pickle(began, True, pieces.length)
    return obj


cdef object load_pieces(Pieces* pieces, bint is_last_use):
    if pieces.count == 0:
        return loads(pieces.skeleton, pieces.skeleton_size)
    if has_default_settings():
        return load_with_buffers(pieces, is_last_use)
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, pieces.length)
    join_pieces(pieces, PyBytes_AS_STRING(whole))
    return loads(whole, len(whole))


cdef object load_block(Block* pickle):
    """That which it has received, once. Or else a private copy of that which it sends."""
    if pickle.pieces != NULL:
        return load_pieces(pickle.pieces, True)
    if not is_packed(pickle.data):
        return loads(pickle.data, pickle.size)
    cdef Pieces* copy = new_pieces(pickle.size, True)
    cdef bint is_whole
    with nogil:
        is_whole = copy != NULL and feed(copy, pickle.data, pickle.size)
    try:
        if not is_whole:
            raise MemoryError(f"no memory for a copy of an object of {pickle.size} bytes")
        return load_pieces(copy, True)
    finally:
        free_pieces(copy)
