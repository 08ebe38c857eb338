"""One of the parts of a buffer in a collective."""

from libc.stdint cimport uint64_t


cdef struct Block:
    # What a collective sends to one peer, or receives from it.
    char* data
    uint64_t size
    uint64_t length  # How much has come.
    int peer  # In the group. Negative: nobody.
    bint has_moved  # Already, through a collective segment.
