"""Putting the bytes of a message where its receive wants them. The engine's lock is held."""

from libc.stdint cimport uint64_t

from ompi_py.datatype.convertor cimport copy_data, is_packed
from ompi_py.datatype.pieces cimport feed, free_pieces, new_pieces
from ompi_py.kernels.copy cimport copy_bypassing_caches
from ompi_py.pml.engine cimport Request
from ompi_py.system.caller cimport NO_MEMORY, TRUNCATED


cdef enum:
    # A message this long would not stay in the caches, and reading its buffer in before writing is waste.
    LEAST_UNCACHED = 12 << 20
    LEAST_PIECE = 4 << 10


cdef inline void stretch_or_truncate(Request* request, bint splits) noexcept nogil:
    request.pieces = new_pieces(request.length, splits) if request.is_elastic else NULL
    if request.pieces == NULL:
        request.outcome = NO_MEMORY if request.is_elastic else TRUNCATED
    else:
        request.data, request.size = NULL if splits else request.pieces.skeleton, request.length


cdef inline bint is_split(const Request* receive) noexcept nogil:
    """Then its bytes have to come in order, since only they tell where the next belong."""
    return receive.data == NULL and receive.pieces != NULL


cdef inline void drop_pieces(Request* request) noexcept nogil:
    """There is no memory for them. The rest of the message is dropped too."""
    free_pieces(request.pieces)
    request.pieces, request.size, request.outcome = NULL, 0, NO_MEMORY


cdef inline void store(Request* request, const char* payload, uint64_t size) noexcept nogil:
    """Take the message's next bytes. Those past the end of the buffer are dropped."""
    cdef uint64_t room = min(size, request.size - request.moved) if request.moved < request.size else 0
    if payload == NULL:
        pass
    elif is_split(request):
        if not feed(request.pieces, payload, room):
            drop_pieces(request)
    elif room >= LEAST_PIECE and request.length >= LEAST_UNCACHED and not is_packed(request.data):
        copy_bypassing_caches(request.data + request.moved, payload, room)
    elif room:
        copy_data(request.data + request.moved, payload, room)
    request.moved += size
