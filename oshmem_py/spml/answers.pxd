"""Counting the answers that a quiet has to wait for: to flushes, and to operations that did not block.

Each belongs to the epoch in which it was asked for. A quiet closes the epoch and waits only for that, so
threads that go on issuing operations cannot hold it up. At most two epochs have answers outstanding.
The engine's lock is held throughout.
"""

from libc.stdint cimport int32_t, uint32_t

from ompi_py.channel.waiting cimport wake
from ompi_py.system.atomics cimport load_acquire, store_relaxed, store_release
from oshmem_py.spml.am_protocol cimport Messenger


cdef inline uint32_t expect_answer(Messenger* messenger) noexcept nogil:
    """Returns what `note_answer` is to be given."""
    messenger.awaited[messenger.epoch & 1] += 1
    store_relaxed(&messenger.unanswered, messenger.unanswered + 1)
    store_relaxed(&messenger.needs_quiet, True)
    return messenger.epoch


cdef inline void note_answer(Messenger* messenger, uint32_t epoch) noexcept nogil:
    messenger.awaited[epoch & 1] -= 1
    store_release(&messenger.unanswered, messenger.unanswered - 1)
    if messenger.awaited[epoch & 1] == 0:
        advance(messenger)


cdef inline uint32_t close_epoch(Messenger* messenger) noexcept nogil:
    """Returns the epoch that holds the latest answers asked for."""
    cdef uint32_t epoch = messenger.epoch
    messenger.is_closing = True
    advance(messenger)
    return epoch


cdef inline bint is_over(const Messenger* messenger, uint32_t epoch) noexcept nogil:
    """Needs no lock."""
    return <int32_t>(load_acquire(&messenger.oldest_epoch) - epoch) > 0


cdef inline void advance(Messenger* messenger) noexcept nogil:
    cdef uint32_t oldest = messenger.oldest_epoch
    while messenger.awaited[~messenger.epoch & 1] == 0:
        oldest = messenger.epoch
        if not messenger.is_closing:
            break
        messenger.is_closing = False
        store_relaxed(&messenger.epoch, messenger.epoch + 1)
    # Both pair with the acquire of a quiet, whose caller goes on to read what the answers brought.
    store_release(
        &messenger.needs_quiet, messenger.unanswered or messenger.unflushed_count or messenger.was_refused
    )
    if oldest != messenger.oldest_epoch:
        store_release(&messenger.oldest_epoch, oldest)
        wake(&messenger.engine.mailbox.sleepers)
