"""Waiting for words of our own symmetric memory to compare as wanted, and testing whether they do."""

from libc.stdint cimport uint16_t, uint32_t, uint64_t

from ompi_py.kernels.elements cimport Element
from ompi_py.pml.needs cimport A_STORE, Needs, add_peer
from ompi_py.pml.progress cimport MEMORY, Condition, look_around, wait_until
from ompi_py.system.atomics cimport load_acquire, load_acquire64, load_relaxed, store_relaxed
from ompi_py.system.caller cimport OK, PEER_FAILED, Caller, Outcome
from oshmem_py.runtime.world cimport World, polls_in_vain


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


cdef struct Watch:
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


cdef inline void aim(
    Watch* watch, const char* words, size_t count, size_t width, int element, int accepted
) noexcept nogil:
    """All but the right operand."""
    watch.words = words
    watch.count = count
    watch.width = width
    watch.accepted = accepted
    watch.sign = <uint64_t>(element <= Element.INT64) << (8 * width - 1)
    watch.values = NULL
    watch.status = NULL


cdef inline uint64_t word_at(const char* words, size_t index, size_t width) noexcept nogil:
    """An acquire, so that what was put ahead of a flag is seen after it."""
    if width == 8:
        return load_acquire64(<const uint64_t*>words + index)
    if width == 4:
        return load_acquire(<const uint32_t*>words + index)
    return load_acquire16(<const uint16_t*>words + index)


cdef inline bint is_included(const Watch* watch, size_t index) noexcept nogil:
    return watch.status == NULL or watch.status[index] == 0


cdef inline bint matches(Watch* watch, size_t index) noexcept nogil:
    cdef uint64_t right = watch.value if watch.values == NULL else word_at(watch.values, index, watch.width)
    watch.seen = word_at(watch.words, index, watch.width)
    cdef uint64_t left = watch.seen ^ watch.sign
    right ^= watch.sign
    return watch.accepted & (BELOW if left < right else EQUAL if left == right else ABOVE) != 0


cdef inline bint all_have_matched(void* subject) noexcept nogil:
    """A word that has matched once is not looked at again."""
    cdef Watch* watch = <Watch*>subject
    while watch.found < watch.count:
        if is_included(watch, watch.found) and not matches(watch, watch.found):
            return False
        watch.found += 1
    return True


cdef inline bint any_matches(void* subject) noexcept nogil:
    cdef Watch* watch = <Watch*>subject
    cdef size_t _step
    for _step in range(0 if watch.found else watch.count):
        if is_included(watch, watch.index) and matches(watch, watch.index):
            watch.found = 1
            break
        watch.index = watch.index + 1 if watch.index + 1 < watch.count else 0
    return watch.found != 0


cdef inline bint some_match(void* subject) noexcept nogil:
    cdef Watch* watch = <Watch*>subject
    cdef size_t index
    for index in range(0 if watch.found else watch.count):
        if is_included(watch, index) and matches(watch, index):
            watch.indices[watch.found] = index
            watch.found += 1
    return watch.found != 0


cdef inline void explain_watch(void* unused, Needs* needs) noexcept nogil:
    add_peer(needs, A_STORE, -1)


cdef inline size_t fair_start(World world, size_t count) noexcept nogil:
    """Steps of the golden ratio reach every index soon, however calls on different arrays alternate."""
    cdef uint32_t turn = load_relaxed(&world.any_turn) + <uint32_t>0x9E3779B9U
    store_relaxed(&world.any_turn, turn)
    return min(<size_t>(turn / 4294967296.0 * count), count - 1)


cdef inline Outcome observe(
    World world, Caller* caller, Watch* watch, Quorum quorum, bint waits
) noexcept nogil:
    """Leaves the result in `found`, which for ALL is `count` if all match. An empty set never waits."""
    cdef Condition holds = all_have_matched
    cdef size_t first = 0
    cdef Outcome outcome
    watch.found = 0
    if quorum == ALL and all_have_matched(watch):
        return OK
    if quorum != ALL:
        while first < watch.count and not is_included(watch, first):
            first += 1
        if first == watch.count:
            return OK
        holds = some_match
    if quorum == ANY:
        holds = any_matches
        watch.index = fair_start(world, watch.count)
    if waits:
        return wait_until(world.engine, caller, holds, explain_watch, watch, MEMORY, NULL)
    if holds(watch):
        return OK
    outcome = look_around(world.engine, caller)
    cdef bint is_in_vain = polls_in_vain(world)  # Read first: what a PE stored before it failed must count.
    return PEER_FAILED if not holds(watch) and is_in_vain and outcome == OK else outcome
