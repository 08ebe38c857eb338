"""One of the parts of a buffer in a collective."""

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.datatype.contents cimport MIXED, contents_differ
from ompi_py.datatype.pieces cimport Pieces


cdef struct Block:
    # What a collective sends to one peer, or receives from it.
    char* data  # It may be a packed address.
    uint64_t size
    uint64_t length  # How much has come.
    int peer  # In the group. Negative: nobody.
    bint has_moved  # Already, through a collective segment.
    uint32_t contents
    Pieces* pieces  # In a call on objects, where what has come lies.


cdef inline Block new_block(const char* data, uint64_t size, int peer) noexcept nogil:
    return Block(<char*>data, size, 0, peer, False, 0, NULL)


cdef inline bint block_differs(const Block* room, uint32_t sent) noexcept nogil:
    """Its `length` is set. The digest of mixed types holds only for the whole block."""
    return contents_differ(sent, room.contents) and (room.length == room.size or not room.contents & MIXED)
