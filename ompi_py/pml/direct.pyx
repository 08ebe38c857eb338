"""The body of a long message between nodes, as MPI messages of its own. The engine's lock is held throughout.

MPI is given plain bytes: the user's buffer if it has no gaps, or else scratch, one piece at a time. Scratch
is kept for the next message, since fresh pages cost more than the transfer.
"""

from libc.stdint cimport uint64_t

from ompi_py.btl.btl cimport DIRECT_PIECE, Btl
from ompi_py.datatype.convertor cimport copy_data, is_packed
from ompi_py.pml.engine cimport REFUSED, complete, fail, start_direct, transport
from ompi_py.pml.storing cimport is_split, store
from ompi_py.system.atomics cimport store_relaxed
from ompi_py.system.caller cimport NO_MEMORY
from ompi_py.system.memory cimport allocate, deallocate


cdef enum:
    # A send holds its scratch until it is matched. Those that find no more go in frames, after the match.
    MOST_SEND_SCRATCH = 2 * DIRECT_PIECE


cdef inline uint64_t scratch_size(const Request* request) noexcept nogil:
    return min(request.length, <uint64_t>DIRECT_PIECE)


cdef inline uint64_t next_piece_size(const Request* request) noexcept nogil:
    return min(request.length - request.moved, <uint64_t>DIRECT_PIECE)


cdef char* take_source(Engine* engine, Request* send) noexcept nogil:
    """What MPI is to read: the send's buffer, or scratch. NULL if the body cannot go direct."""
    cdef Btl* btl = transport(send.vc)
    if btl.can_send_direct == NULL or send.size <= engine.limits.eager:
        return NULL
    if not btl.can_send_direct(btl, send.vc, send.item.id):
        return NULL
    if not is_packed(send.data):
        return send.data
    if engine.send_scratch + scratch_size(send) > MOST_SEND_SCRATCH:
        return NULL
    cdef char* scratch = <char*>allocate(&engine.scratch, scratch_size(send))
    if scratch != NULL:
        engine.send_scratch += scratch_size(send)
    return scratch


cdef void release_piece(Engine* engine, Request* request, char* piece, bint is_send) noexcept nogil:
    """If it is scratch."""
    if piece != request.data:
        deallocate(&engine.scratch, piece, scratch_size(request))
        engine.send_scratch -= scratch_size(request) if is_send else 0


cdef void send_direct(Engine* engine, Request* send, char* source) noexcept nogil:
    """All of the buffer, or the next piece of it through scratch."""
    cdef uint64_t size = send.size
    if source != send.data:
        size = next_piece_size(send)
        copy_data(source, send.data + send.moved, size)
    start_direct(engine, send, source, size, send.item.id, True)


cdef inline void claim_piece(Engine* engine, Request* receive, char* scratch) noexcept nogil:
    start_direct(engine, receive, scratch, next_piece_size(receive), receive.peer_request, False)


cdef void claim_direct(Engine* engine, Request* receive) noexcept nogil:
    """MPI must be given room for all of it, so one to truncate passes through scratch too."""
    if receive.end == receive.length and not (is_packed(receive.data) or is_split(receive)):
        start_direct(engine, receive, receive.data, receive.length, receive.peer_request, False)
        return
    cdef char* scratch = <char*>allocate(&engine.scratch, scratch_size(receive))
    if scratch == NULL:
        fail(engine, NO_MEMORY)
    else:
        claim_piece(engine, receive, scratch)


cdef bint start_next_piece(Engine* engine, Request* request, const Direct* done) noexcept nogil:
    """False if that was the last."""
    if done.is_send:
        request.moved += done.size
    else:
        store(request, done.data, done.size)
    if request.moved == request.length:
        return False
    if done.is_send:
        send_direct(engine, request, done.data)
    else:
        claim_piece(engine, request, done.data)
    return True


cdef void direct_done(Sink* sink, Direct* direct) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    cdef Request* request = <Request*>(<char*>direct - <size_t>&(<Request*>NULL).direct)
    engine.directs_arriving -= not direct.is_send
    if not request.flags & REFUSED:
        store_relaxed(&engine.directs_in_flight, engine.directs_in_flight - 1)
    request.flags &= ~REFUSED  # The receiver has claimed it after all, to discard it. Further pieces count.
    if direct.data == request.data or not start_next_piece(engine, request, direct):
        release_piece(engine, request, direct.data, direct.is_send)
        complete(engine, request)
