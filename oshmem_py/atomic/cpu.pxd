"""atomic cpu: one instruction on a mapped word. Values travel as the word's bits, zero-extended."""

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.system cimport atomics


cdef enum Amo:
    FETCH
    SWAP
    ADD
    AND
    OR
    XOR
    COMPARE_SWAP


cdef inline uint32_t apply32(Amo amo, uint32_t* word, uint32_t operand, uint32_t comparand) noexcept nogil:
    if amo == SWAP:
        return atomics.exchange(word, operand)
    if amo == ADD:
        return atomics.fetch_add(word, operand)
    if amo == AND:
        return atomics.fetch_and(word, operand)
    if amo == OR:
        return atomics.fetch_or(word, operand)
    if amo == XOR:
        return atomics.fetch_xor(word, operand)
    if amo == COMPARE_SWAP:
        return atomics.compare_swap(word, comparand, operand)
    return atomics.load_acquire(word)


cdef inline uint64_t apply(
    Amo amo, char* address, size_t width, uint64_t operand, uint64_t comparand
) noexcept nogil:
    """Returns the old value. `width` is 4 or 8, and the word is aligned."""
    cdef uint64_t* word = <uint64_t*>address
    if width == 4:
        return apply32(amo, <uint32_t*>address, operand, comparand)
    if amo == SWAP:
        return atomics.exchange64(word, operand)
    if amo == ADD:
        return atomics.fetch_add64(word, operand)
    if amo == AND:
        return atomics.fetch_and64(word, operand)
    if amo == OR:
        return atomics.fetch_or64(word, operand)
    if amo == XOR:
        return atomics.fetch_xor64(word, operand)
    if amo == COMPARE_SWAP:
        return atomics.compare_swap64(word, comparand, operand)
    return atomics.load_acquire64(word)
