"""The interface of a collective module, and its one implementation that needs no peer.

All members call the same operations in the same order, with the same sizes, one at a time. A reduction
gives every member the same bits.
"""

from libc.string cimport memmove

from ompi_py.pml.assembly cimport Pml


cdef class Collectives:
    """By itself, the collectives of a group of one."""

    def __init__(self, Pml pml not None, int rank=0, int size=1):
        self.engine = pml.engine
        self.rank = rank
        self.size = size

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        return OK

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        return OK

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        """`source` is `target`, or does not overlap it."""
        if source != target and size:
            memmove(target, source, size)
        return OK

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        """Member i's part lies from offsets[i] to offsets[i + 1] of `target`, where it has put its own."""
        return OK
