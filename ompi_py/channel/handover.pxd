"""Copying into shared memory that another core is about to read, in whichever way measures faster.

If the two cores share a last-level cache, ordinary stores win. If they do not (other chiplet, other socket),
each store must first take its line back from the reader, and stores that bypass the caches are over twice as
fast. A virtual machine does not tell which holds, and the scheduler may change it, so we time a few copies.
"""

from libc.stdint cimport int64_t, uint32_t

from ompi_py.kernels.copy cimport CAN_BYPASS_CACHES, copy_bypassing_caches, copy_bytes
from ompi_py.system.linux cimport now_ns


cdef enum:
    LEAST_TIMED = 8 << 10
    # Of this many copies, one is timed; and one tries the way that is not in favour.
    TIMING_PERIOD = 8
    TRIAL_PERIOD = 64


cdef struct Handover:
    uint32_t copies
    bint bypasses
    int64_t cost[2]  # Nanoseconds per 64 KiB, by whether the caches are bypassed. 0: not known yet.


cdef inline void learn(Handover* handover, bint bypassed, int64_t sample) noexcept nogil:
    cdef int64_t known = handover.cost[bypassed]
    # Being preempted in one copy must not decide the matter.
    handover.cost[bypassed] = (known + min(sample, 2 * known)) // 2 if known else sample
    # Bypassing also slows the reader, who then reads from memory, so it has to win by a wide margin.
    handover.bypasses = handover.cost[True] != 0 and 4 * handover.cost[False] > 7 * handover.cost[True]


cdef inline void hand_over(Handover* handover, char* target, const char* source, size_t size) noexcept nogil:
    if size < LEAST_TIMED or not CAN_BYPASS_CACHES:
        copy_bytes(target, source, size)
        return
    handover.copies += 1
    cdef bint bypasses = handover.bypasses != (handover.copies % TRIAL_PERIOD == 0)
    cdef int64_t started = now_ns() if handover.copies % TIMING_PERIOD == 0 else 0
    if bypasses:
        copy_bypassing_caches(target, source, size)
    else:
        copy_bytes(target, source, size)
    if started:
        learn(handover, bypasses, ((now_ns() - started) << 16) // <int64_t>size + 1)
