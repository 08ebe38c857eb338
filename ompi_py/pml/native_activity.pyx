"""Telling whether the MPI library is moving a transfer of the program's, so that a wait does not nap then.

MPI does not say, and may need a turn for every few kilobytes. But turns that move data take longer than idle
ones. A wrong guess costs only time or CPU, so threads share the estimate without a lock.
"""

from libc.stdint cimport INT64_MAX, uint64_t

from ompi_py.system.atomics cimport load_relaxed64, store_relaxed64
from ompi_py.system.libmpi cimport mpi_poke
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, now_ns


cdef enum:
    BATCH = 16  # Turns that are timed together, since a library polls some things only in every few.
    BUSY_FACTOR = 3
    NOISE = 2 * MICROSECOND
    NOISE_AFTER_A_NAP = 100 * MICROSECOND  # The caches are cold then.
    PAUSE = 50 * MICROSECOND  # For which a transfer may stand while the peer makes room.
    # Past this we suppose that idle turns have become dearer, as they do with new connections.
    LONGEST_BUSY = 1000 * MILLISECOND


cdef struct Activity:
    uint64_t idle_batch_ns
    uint64_t busy_ns  # Spent in batches since a nap was last allowed.
    uint64_t busy_until


cdef Activity activity = Activity(INT64_MAX, 0, 0)


cdef inline bint is_busy_after(Activity* seen, uint64_t began, uint64_t ended, uint64_t noise) noexcept nogil:
    cdef uint64_t took = ended - began, idle = load_relaxed64(&seen.idle_batch_ns)
    cdef uint64_t busy_ns = load_relaxed64(&seen.busy_ns)
    if took < idle or busy_ns > <uint64_t>LONGEST_BUSY:
        store_relaxed64(&seen.idle_batch_ns, took)
    elif took > BUSY_FACTOR * idle + noise:
        store_relaxed64(&seen.busy_until, ended + PAUSE)
    cdef bint is_busy = ended < load_relaxed64(&seen.busy_until)
    store_relaxed64(&seen.busy_ns, busy_ns + took if is_busy else 0)
    return is_busy


cdef inline bint is_busy_in_a_batch(Handle wire, uint64_t noise) noexcept nogil:
    cdef uint64_t began = now_ns()
    mpi_poke(wire, BATCH)
    return is_busy_after(&activity, began, now_ns(), noise)


cdef bint mpi_seems_busy(Handle wire) noexcept nogil:
    cdef bint may_have_napped = <uint64_t>now_ns() >= load_relaxed64(&activity.busy_until)
    return may_have_napped and is_busy_in_a_batch(wire, NOISE_AFTER_A_NAP) or is_busy_in_a_batch(wire, NOISE)


cdef void time_idle_turns(Handle wire) noexcept nogil:
    """At the start, or a first transfer would pass for idleness."""
    cdef int _batch
    for _batch in range(2):
        mpi_seems_busy(wire)


def judge(idle_ns, batches) -> list[bool]:
    """For the tests: the verdict after each batch, which is given by its start and its length."""
    cdef Activity seen = Activity(idle_ns, 0, 0)
    return [is_busy_after(&seen, began, began + took, NOISE) for began, took in batches]
