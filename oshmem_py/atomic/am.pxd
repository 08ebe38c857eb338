"""atomic am: the word's owner applies the operation, with the instructions that its neighbours use.

So PEs on and off the node exclude one another, whatever operators they mix. MPI's atomics would not.
"""

from libc.stdint cimport uint64_t

from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.atomic cimport cpu
from oshmem_py.atomic.cpu cimport Amo
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml.am cimport ask, send_active
from oshmem_py.spml.am_deferred cimport TrailingAtomic, fetch_nbi
from oshmem_py.spml.am_protocol cimport BATCH, FIRST_ATOMIC, AmState, Header, Update, atomic_verb
from oshmem_py.spml.am_protocol cimport atomic_width, header_for


cdef inline uint64_t apply_for_peer(int verb, char* word, const Header* header) noexcept nogil:
    return cpu.apply(<Amo>(verb % FIRST_ATOMIC), word, atomic_width(verb), header.operand, header.comparand)


cdef inline Outcome request(
    AmState* am_state, Caller* caller, int pe, Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, uint64_t* old
) noexcept nogil:
    """With `old` NULL nothing is fetched, and the operation is complete by the next quiet."""
    cdef Header header = header_for(word, pe, operand, comparand)
    if old == NULL:
        return send_active(am_state, caller, pe, atomic_verb(amo, width), &header, NULL, 0)
    return ask(am_state, caller, pe, atomic_verb(amo, width), &header, <char*>old, sizeof(uint64_t))


cdef inline Outcome request_nbi(
    AmState* am_state, Caller* caller, int pe, Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, char* fetched
) noexcept nogil:
    """The old value's `width` bytes are in `fetched` by the next quiet."""
    cdef Header header = header_for(word, pe, operand, comparand)
    return fetch_nbi(am_state, caller, pe, atomic_verb(amo, width), &header, fetched)


cdef inline Outcome request_batch(
    AmState* am_state, Caller* caller, int pe, Amo amo, const Place* words, size_t extent, size_t width,
    const Update* updates, size_t count
) noexcept nogil:
    """Many operations on words within `extent` bytes, in one message. They are complete by the next quiet."""
    cdef Header header = header_for(words, pe, extent, atomic_verb(amo, width))
    return send_active(am_state, caller, pe, BATCH, &header, <const char*>updates, count * sizeof(Update))


cdef inline TrailingAtomic trailing_atomic(
    int pe, Amo amo, const Place* word, size_t width, uint64_t operand
) noexcept nogil:
    return TrailingAtomic(atomic_verb(amo, width), header_for(word, pe, operand, 0))
