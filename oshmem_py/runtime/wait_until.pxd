"""Waiting for words of our own symmetric memory to compare as wanted, and testing whether they do."""

from libc.stdint cimport uint16_t, uint32_t, uint64_t

from ompi_py.kernels.elements cimport Element
from ompi_py.pml.progress cimport MEMORY, Condition, poll_once, wait_until
from ompi_py.pml.wait_reasons cimport A_STORE, WaitReasons, add_peer
from ompi_py.system.atomics cimport load_acquire, load_acquire64, load_relaxed, store_relaxed
from ompi_py.system.caller cimport OK, PEER_FAILED, Caller, Outcome
from oshmem_py.runtime.world cimport World, end_burst, polls_in_vain


cdef extern from "ompi_py/system/atomics.h" nogil:
    uint16_t load_acquire16 "ompi_py_load_acquire"(const uint16_t* word)


cdef enum:
    # A comparison is the set of orderings that satisfy it.
    BELOW = 1
    EQUAL = 2
    ABOVE = 4


cdef enum Quorum:
    ALL
    ANY
    SOME


cdef struct Comparison:
    const char* words
    size_t count
    size_t width  # 2, 4 or 8.
    int accepted
    uint64_t sign  # Flipping this bit makes signed numbers compare as unsigned ones.
    uint64_t value  # The right operand, zero-extended,
    const char* values  # unless these give one for each word.
    const int* status  # If given, a word with a nonzero entry is left out.

    size_t* indices  # For SOME: room for `count`.
    size_t found  # How many were seen to match.
    size_t index  # For ANY: the one that did.
    uint64_t seen  # The word that was read last.


cdef inline void set_comparison(
    Comparison* comparison, const char* words, size_t count, size_t width, int element, int accepted
) noexcept nogil:
    """All but the right operand."""
    comparison.words = words
    comparison.count = count
    comparison.width = width
    comparison.accepted = accepted
    comparison.sign = <uint64_t>(element <= Element.INT64) << (8 * width - 1)
    comparison.values = NULL
    comparison.status = NULL


cdef inline uint64_t word_at(const char* words, size_t index, size_t width) noexcept nogil:
    """An acquire, so that what was put ahead of a flag is seen after it."""
    if width == 8:
        return load_acquire64(<const uint64_t*>words + index)
    if width == 4:
        return load_acquire(<const uint32_t*>words + index)
    return load_acquire16(<const uint16_t*>words + index)


cdef inline bint is_included(const Comparison* comparison, size_t index) noexcept nogil:
    return comparison.status == NULL or comparison.status[index] == 0


cdef inline bint matches(Comparison* comparison, size_t index) noexcept nogil:
    cdef uint64_t right = comparison.value
    if comparison.values != NULL:
        right = word_at(comparison.values, index, comparison.width)
    comparison.seen = word_at(comparison.words, index, comparison.width)
    cdef uint64_t left = comparison.seen ^ comparison.sign
    right ^= comparison.sign
    return comparison.accepted & (BELOW if left < right else EQUAL if left == right else ABOVE) != 0


cdef inline bint all_have_matched(void* subject) noexcept nogil:
    """A word that has matched once is not looked at again."""
    cdef Comparison* comparison = <Comparison*>subject
    while comparison.found < comparison.count:
        if is_included(comparison, comparison.found) and not matches(comparison, comparison.found):
            return False
        comparison.found += 1
    return True


cdef inline bint any_matches(void* subject) noexcept nogil:
    cdef Comparison* comparison = <Comparison*>subject
    cdef size_t _step
    for _step in range(0 if comparison.found else comparison.count):
        if is_included(comparison, comparison.index) and matches(comparison, comparison.index):
            comparison.found = 1
            break
        comparison.index = comparison.index + 1 if comparison.index + 1 < comparison.count else 0
    return comparison.found != 0


cdef inline bint some_match(void* subject) noexcept nogil:
    cdef Comparison* comparison = <Comparison*>subject
    cdef size_t index
    for index in range(0 if comparison.found else comparison.count):
        if is_included(comparison, index) and matches(comparison, index):
            comparison.indices[comparison.found] = index
            comparison.found += 1
    return comparison.found != 0


cdef inline void explain_comparison(void* unused, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, A_STORE, -1)


cdef inline size_t fair_start(World world, size_t count) noexcept nogil:
    """Steps of the golden ratio reach every index soon, however calls on different arrays alternate."""
    cdef uint32_t turn = load_relaxed(&world.any_turn) + <uint32_t>0x9E3779B9U
    store_relaxed(&world.any_turn, turn)
    return min(<size_t>(turn / 4294967296.0 * count), count - 1)


cdef inline Outcome observe(
    World world, Caller* caller, Comparison* comparison, Quorum quorum, bint waits
) noexcept nogil:
    """Leaves the result in `found`, which for ALL is `count` if all match. An empty set never waits."""
    cdef Condition holds = all_have_matched
    cdef size_t first = 0
    cdef Outcome outcome
    end_burst(world, caller)
    comparison.found = 0
    if quorum == ALL and all_have_matched(comparison):
        return OK
    if quorum != ALL:
        while first < comparison.count and not is_included(comparison, first):
            first += 1
        if first == comparison.count:
            return OK
        holds = some_match
    if quorum == ANY:
        holds = any_matches
        comparison.index = fair_start(world, comparison.count)
    if waits:
        return wait_until(world.engine, caller, holds, explain_comparison, comparison, MEMORY, NULL)
    if holds(comparison):
        return OK
    outcome = poll_once(world.engine, caller)
    cdef bint is_in_vain = polls_in_vain(world)  # Read first: what a PE stored before it failed must count.
    return PEER_FAILED if not holds(comparison) and is_in_vain and outcome == OK else outcome
