from libc.stdint cimport uint32_t, uint64_t

from ompi_py.coll.coll cimport Collectives
from ompi_py.kernels.elements cimport Reduction
from ompi_py.system.caller cimport Caller, Outcome


cdef enum:
    # What needs scratch memory goes in pieces of this size. The last is shorter, if need be empty, so that
    # members whose sizes differ by whole pieces notice.
    PIECE = 1 << 20


cdef class MessageCollectives(Collectives):
    cdef uint64_t context
    cdef int* world_ranks
    cdef uint32_t purpose  # Of the operation under way. It is the tag of the messages.
    cdef bint has_failed
    cdef char* scratch
    cdef size_t scratch_size

    cdef Outcome need_scratch(self, size_t size) noexcept nogil
    cdef Outcome trade(
        self, Caller* caller, int to, const char* sent, size_t sent_size,
        int source, char* received, size_t size
    ) noexcept nogil
    cdef Outcome send(self, Caller* caller, int to, const char* data, size_t size) noexcept nogil
    cdef Outcome receive(self, Caller* caller, int source, char* data, size_t size) noexcept nogil
    cdef Outcome reduce_piece(
        self, Caller* caller, const char* partial, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil
    cdef Outcome allreduce_piece(
        self, Caller* caller, const char* partial, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil
