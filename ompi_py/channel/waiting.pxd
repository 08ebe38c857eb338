"""Sleeping and waking across processes, and how long to spin, yield and sleep.

An event count is one word: bit 0 says that someone sleeps, and the rest counts wake-ups. A sleeper calls
`prepare_to_sleep`, checks its condition, then sleeps. A waker makes the condition true, issues a full
fence, then calls `wake`. Each side writes before it reads, so at least one sees the other.
"""

from libc.stdint cimport int64_t, uint32_t

from ompi_py.channel.layout cimport Mailbox
from ompi_py.system.atomics cimport compare_swap, fetch_or, full_fence, load_relaxed
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, futex_wait, futex_wake_all


cdef inline uint32_t prepare_to_sleep(uint32_t* events) noexcept nogil:
    cdef uint32_t ticket = fetch_or(events, 1) | 1
    full_fence()  # Pairs with the waker's.
    return ticket


cdef inline bint sleep(uint32_t* events, uint32_t ticket, int64_t ns) noexcept nogil:
    """Sleep for `ns` at most (negative: no limit), and tell whether someone woke us."""
    futex_wait(events, ticket, ns)
    return load_relaxed(events) != ticket


cdef inline void wake(uint32_t* events) noexcept nogil:
    cdef uint32_t seen = load_relaxed(events)
    # If the swap fails, another waker has moved the count and makes the system call.
    if seen & 1 and compare_swap(events, seen, seen + 1) == seen:
        futex_wake_all(events)


cdef inline void nudge_helper(Mailbox* owner) noexcept nogil:
    """See that the owner's helper looks within a tick. Follows a full fence; free while the helper dozes."""
    if not load_relaxed(&owner.helper_dozing):
        wake(&owner.helper_bell)


cdef inline void summon_helper(Mailbox* owner) noexcept nogil:
    """Wake the owner's helper at once, unless one of the owner's own threads is doing its work."""
    if not load_relaxed(&owner.waiting_threads):
        wake(&owner.helper_bell)


cdef inline void wake_memory_watchers(Mailbox* owner) noexcept nogil:
    """Call after storing into the owner's symmetric memory.

    No fence comes first, which keeps a put cheap. A watcher that is just falling asleep may be missed; it
    sees the store when its nap ends, as it does a plain store.
    """
    if load_relaxed(&owner.memory_watchers):
        wake(&owner.sleepers)


cdef struct Backoff:
    int64_t spin_ns  # Poll flat out for this long without news,
    int64_t yield_ns  # then poll between yields until this long, then nap.
    int64_t nap_factor  # For the naps that a peer's frame would end.
    bint is_packed  # A waiting peer is unlikely to have a CPU.


cdef inline Backoff backoff_for(double ranks_per_cpu) noexcept nogil:
    """Where the ranks outnumber the CPUs, each look of a waiting rank takes time from those that work."""
    if ranks_per_cpu <= 1:
        return Backoff(30 * MICROSECOND, MILLISECOND, 1, False)
    return Backoff(0, 300 * MICROSECOND, <int64_t>min(max(ranks_per_cpu / 2, 1.0), 8.0), ranks_per_cpu > 2)


cdef inline int64_t nap_length(int64_t idle_ns) noexcept nogil:
    """A small share of the time waited so far, for what cannot wake us: MPI, plain stores and signals."""
    return min(max(idle_ns // 16, <int64_t>20 * MICROSECOND), <int64_t>4 * MILLISECOND)
