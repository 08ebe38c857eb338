"""atomic am: the word's owner applies the operation, with the instructions that its neighbours use.

So PEs on and off the node exclude one another, whatever operators they mix. MPI's atomics would not.
"""

from libc.stdint cimport uint64_t

from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.atomic.cpu cimport Amo
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml cimport aggregation
from oshmem_py.spml.am cimport ask
from oshmem_py.spml.am_deferred cimport TrailingAtomic
from oshmem_py.spml.am_protocol cimport AmState, Header, atomic_verb, header_for


cdef inline Outcome request(
    AmState* am_state, Caller* caller, int pe, Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, uint64_t* old
) noexcept nogil:
    """With `old` NULL nothing is fetched, and the operation is complete by the next quiet."""
    if old == NULL:
        return aggregation.atomic(am_state, caller, pe, atomic_verb(amo, width), word, operand, 0, NULL)
    cdef Header header = header_for(word, pe, operand, comparand)
    return ask(am_state, caller, pe, atomic_verb(amo, width), &header, <char*>old, sizeof(uint64_t))


cdef inline Outcome request_nbi(
    AmState* am_state, Caller* caller, int pe, Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, char* fetched
) noexcept nogil:
    """The old value's `width` bytes are in `fetched` by the next quiet."""
    return aggregation.atomic(
        am_state, caller, pe, atomic_verb(amo, width), word, operand, comparand, fetched
    )


cdef inline TrailingAtomic trailing_atomic(
    int pe, Amo amo, const Place* word, size_t width, uint64_t operand
) noexcept nogil:
    return TrailingAtomic(atomic_verb(amo, width), header_for(word, pe, operand, 0))
