"""Counting the answers that a quiet has to wait for: to flushes, and to operations that did not block.

Each belongs to the epoch in which it was asked for. A quiet closes the epoch and waits only for that, so
threads that go on issuing operations cannot hold it up. At most two epochs have answers outstanding.
The engine's lock is held throughout.
"""

from libc.stdint cimport int32_t, uint32_t

from ompi_py.channel.waiting cimport wake
from ompi_py.system.atomics cimport load_acquire, store_relaxed, store_release
from oshmem_py.spml.am_protocol cimport AmState


cdef inline uint32_t expect_answer(AmState* am_state) noexcept nogil:
    """Returns what `note_answer` is to be given."""
    am_state.awaited[am_state.epoch & 1] += 1
    store_relaxed(&am_state.unanswered, am_state.unanswered + 1)
    store_relaxed(&am_state.needs_quiet, True)
    return am_state.epoch


cdef inline void note_answer(AmState* am_state, uint32_t epoch) noexcept nogil:
    am_state.awaited[epoch & 1] -= 1
    store_release(&am_state.unanswered, am_state.unanswered - 1)
    if am_state.awaited[epoch & 1] == 0:
        advance(am_state)


cdef inline uint32_t close_epoch(AmState* am_state) noexcept nogil:
    """Returns the epoch that holds the latest answers asked for."""
    cdef uint32_t epoch = am_state.epoch
    am_state.is_closing = True
    advance(am_state)
    return epoch


cdef inline bint is_over(const AmState* am_state, uint32_t epoch) noexcept nogil:
    """Needs no lock."""
    return <int32_t>(load_acquire(&am_state.oldest_epoch) - epoch) > 0


cdef inline void advance(AmState* am_state) noexcept nogil:
    cdef uint32_t oldest = am_state.oldest_epoch
    while am_state.awaited[~am_state.epoch & 1] == 0:
        oldest = am_state.epoch
        if not am_state.is_closing:
            break
        am_state.is_closing = False
        store_relaxed(&am_state.epoch, am_state.epoch + 1)
    # Both pair with the acquire of a quiet, whose caller goes on to read what the answers brought.
    store_release(
        &am_state.needs_quiet, am_state.unanswered or am_state.unflushed_count or am_state.was_refused
    )
    if oldest != am_state.oldest_epoch:
        store_release(&am_state.oldest_epoch, oldest)
        wake(&am_state.engine.mailbox.sleepers)
