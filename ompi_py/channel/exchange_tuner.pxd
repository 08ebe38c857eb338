"""Whether a rank that is sending a long message itself should pull the one it receives, or have it streamed.

Both cores are busy then, so the way that costs less CPU wins. Pulling is one copy and streaming two. But a
program has usually just written what it sends, and the kernel's copy is slow to fetch such lines from another
core: up to twice as slow as streaming, if the two share no cache. So we time both ways, and retry each.

Two ranks must choose alike, or one of them makes most of the copies. So each adds the other's costs to its
own.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from ompi_py.channel.copy_tuner cimport cost_of, smoothed
from ompi_py.channel.layout cimport SIZE_CLASSES, ExchangeCosts
from ompi_py.system.atomics cimport load_relaxed, store_relaxed


cdef enum Way:
    BY_STREAMING
    BY_PULLING
    UNTUNED  # The message is no part of an exchange, or is too long to gain.


cdef enum:
    SHORTEST_CLASS_END = 256 << 10  # Each further class ends at four times the last.
    LAST_CLASS_END = SHORTEST_CLASS_END << 2 * (SIZE_CLASSES - 1)  # Longer messages have left the caches.
    # Each way has a trial in every 256 exchanges of a class. Until the first is over we pull, as MPI does.
    STREAMING_TRIAL = 8
    LONGEST_STREAMING_TRIAL = 16  # A lap of the cells. Each further class needs half as many exchanges.
    PULLING_TRIAL = 128
    PULLING_TRIAL_LENGTH = 4  # The kernel is slow with pages that it has pinned only once or twice.


cdef struct ExchangeTuner:
    uint8_t exchanges[SIZE_CLASSES]


cdef inline int size_class(uint64_t size) noexcept nogil:
    cdef int index = 0
    while size >= <uint64_t>SHORTEST_CLASS_END << 2 * index:
        index += 1
    return index


cdef inline int64_t gain_by_pulling(const uint32_t* costs) noexcept nogil:
    """0 until both ways have been timed."""
    cdef int64_t streaming = load_relaxed(&costs[<int>BY_STREAMING])
    cdef int64_t pulling = load_relaxed(&costs[<int>BY_PULLING])
    return streaming - pulling if streaming and pulling else 0


cdef inline Way choose_way(
    ExchangeTuner* tuner, ExchangeCosts* own, const ExchangeCosts* peers, uint64_t size
) noexcept nogil:
    if size >= LAST_CLASS_END:
        return UNTUNED
    cdef int index = size_class(size), turn = tuner.exchanges[index]
    tuner.exchanges[index] += 1
    cdef Way tried = BY_STREAMING if turn < PULLING_TRIAL else BY_PULLING
    cdef int start = STREAMING_TRIAL if tried == BY_STREAMING else PULLING_TRIAL
    cdef int length = LONGEST_STREAMING_TRIAL >> index if tried == BY_STREAMING else PULLING_TRIAL_LENGTH
    if turn == start:
        store_relaxed(&own.by_class[index][<int>tried], 0)
    if start <= turn < start + length:
        return tried
    cdef int64_t gain = gain_by_pulling(own.by_class[index]) + gain_by_pulling(peers.by_class[index])
    return BY_PULLING if gain >= 0 else BY_STREAMING


cdef inline void note_copy(
    ExchangeCosts* own, uint64_t size, Way way, size_t copied, int64_t ns
) noexcept nogil:
    """Of part of a message of that size. A fall is believed at once, since a trial has few samples."""
    cdef uint32_t* cost = &own.by_class[size_class(size)][<int>way]
    # A stream's other copy and its frames take half as long again as the copy out of it.
    cdef int64_t sample = cost_of(copied, 5 * ns // 2 if way == BY_STREAMING else ns)
    store_relaxed(cost, <uint32_t>min(sample, smoothed(load_relaxed(cost), sample), 1 << 30))
