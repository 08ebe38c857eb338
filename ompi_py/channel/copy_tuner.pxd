"""Copying into shared memory that another core is about to read, in whichever way measures faster.

If the two cores share a last-level cache, ordinary stores win. If they do not (other chiplet, other socket),
each store must first take its line back from the reader, and stores that bypass the caches are over twice as
fast. A virtual machine does not tell which holds, and the scheduler may change it, so we time a few copies.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from ompi_py.kernels.copy cimport CAN_BYPASS_CACHES, copy_bypassing_caches, copy_bytes
from ompi_py.system.linux cimport now_ns


cdef enum:
    LEAST_TIMED = 8 << 10
    TIMING_PERIOD = 8  # Once a way is judged, one of this many copies is timed.
    # Bytes since the way was changed. For a lap of the cells, a copy pays for where the other way left them.
    SETTLED = 1536 << 10
    JUDGED = SETTLED + (256 << 10)
    # When the other way gets a new trial. The cost of bypassing hardly depends on where the reader is.
    LONGEST_BYPASSING = 64 << 20
    LONGEST_ORDINARY = 512 << 20


cdef struct CopyTuner:
    uint32_t copies
    bint bypasses
    uint64_t run  # Bytes copied since the way was changed.
    int64_t cost[2]  # Nanoseconds per 64 KiB, by whether the caches are bypassed. 0: not known yet.


cdef inline bint times_next(const CopyTuner* tuner) noexcept nogil:
    return tuner.run > SETTLED and (tuner.run <= JUDGED or tuner.copies % TIMING_PERIOD == 0)


cdef inline void count_copy(CopyTuner* tuner, size_t size) noexcept nogil:
    tuner.copies += 1
    tuner.run += size


cdef inline int64_t cost_of(size_t size, int64_t ns) noexcept nogil:
    return (ns << 16) // <int64_t>size + 1


cdef inline int64_t smoothed(int64_t known, int64_t sample) noexcept nogil:
    """Noise only ever adds time, so a rise is believed slowly."""
    known = known or sample
    return (known + sample) // 2 if sample < known else known + min(sample - known, known) // 8


cdef inline void learn(CopyTuner* tuner, int64_t sample) noexcept nogil:
    cdef int64_t* cost = tuner.cost
    cdef bint bypasses = tuner.bypasses
    cost[bypasses] = smoothed(cost[bypasses], sample)
    if tuner.run <= JUDGED:
        return
    # Bypassing also slows the reader, who then reads from memory, so it has to win by a wide margin.
    cdef bint should_bypass = 4 * cost[False] > 7 * cost[True]
    if should_bypass != bypasses or tuner.run > (LONGEST_BYPASSING if bypasses else LONGEST_ORDINARY):
        tuner.bypasses = not bypasses
        tuner.run = cost[not bypasses] = 0


cdef inline void copy_tuned(CopyTuner* tuner, char* target, const char* source, size_t size) noexcept nogil:
    if size < LEAST_TIMED or not CAN_BYPASS_CACHES:
        copy_bytes(target, source, size)
        return
    cdef int64_t started = now_ns() if times_next(tuner) else 0
    count_copy(tuner, size)
    if tuner.bypasses:
        copy_bypassing_caches(target, source, size)
    else:
        copy_bytes(target, source, size)
    if started:
        learn(tuner, cost_of(size, now_ns() - started))
