"""Which rings a receiver looks at, so that polling costs follow the peers that are talking.

The receiver watches a few rings directly, and marks them `polled`. A sender to any other ring sets its bit in
the receiver's doorbell. The sender publishes, fences, then reads `polled`; a receiver that stops watching
clears `polled`, fences, then peeks. So no packet goes unnoticed by both.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.queue cimport packet_at, peek
from ompi_py.channel.vc cimport VC
from ompi_py.system.atomics cimport fetch_or64, full_fence, load_relaxed, load_relaxed64
from ompi_py.system.atomics cimport store_relaxed, store_relaxed64


cdef enum:
    MOST_WATCHED = 32


cdef struct Watch:
    # The first two are also read without the lock. A torn pair gives a wrong hint, and nothing worse.
    uint64_t stamp_address
    uint32_t awaited_stamp
    bint was_used
    VC* vc


cdef struct WatchList:
    Mailbox* mailbox  # Our own.
    uint32_t count
    Watch watches[MOST_WATCHED]


cdef inline void ring_doorbell(Mailbox* receiver, uint32_t sender) noexcept nogil:
    # The word before the summary: the receiver takes them in the opposite order.
    fetch_or64(&receiver.doorbell[sender // 64], <uint64_t>1 << sender % 64)
    fetch_or64(&receiver.doorbell_summary, <uint64_t>1 << sender // 64)
    full_fence()  # The sender goes on to look for sleepers.


cdef inline bint watch_has_news(const Watch* watch) noexcept nogil:
    cdef const uint32_t* stamp = <const uint32_t*><uintptr_t>load_relaxed64(&watch.stamp_address)
    return stamp != NULL and load_relaxed(stamp) == load_relaxed(&watch.awaited_stamp)


cdef inline bint any_news(const WatchList* watched) noexcept nogil:
    cdef uint32_t index
    for index in range(load_relaxed(&watched.count)):
        if watch_has_news(&watched.watches[index]):
            return True
    return load_relaxed64(&watched.mailbox.doorbell_summary) != 0


cdef inline void aim(Watch* watch, VC* vc) noexcept nogil:
    """Point the watch at the line where the VC's next packet will start."""
    watch.vc = vc
    store_relaxed64(&watch.stamp_address, <uintptr_t>&packet_at(&vc.shared.reader).stamp)
    store_relaxed(&watch.awaited_stamp, vc.shared.reader.position + 1)


cdef inline void stop_watching(WatchList* watched, uint32_t index) noexcept nogil:
    cdef VC* vc = watched.watches[index].vc
    cdef Watch* last = &watched.watches[watched.count - 1]
    watched.watches[index].was_used = last.was_used
    aim(&watched.watches[index], last.vc)
    store_relaxed(&watched.count, watched.count - 1)
    store_relaxed(&vc.shared.reader.ring.polled, 0)
    full_fence()
    if peek(&vc.shared.reader) != NULL:
        ring_doorbell(watched.mailbox, vc.shared.node_rank)


cdef inline bint start_watching(WatchList* watched, VC* vc) noexcept nogil:
    """False if the list is full. The VC's sender then goes on ringing the doorbell."""
    if load_relaxed(&vc.shared.reader.ring.polled):
        return True
    if watched.count == MOST_WATCHED:
        return False
    watched.watches[watched.count].was_used = True
    aim(&watched.watches[watched.count], vc)
    store_relaxed(&watched.count, watched.count + 1)
    store_relaxed(&vc.shared.reader.ring.polled, 1)
    return True


cdef inline void forget_quiet_rings(WatchList* watched) noexcept nogil:
    """Stop watching the rings that carried nothing since the last call."""
    cdef uint32_t index = watched.count
    while index > 0:
        index -= 1
        if watched.watches[index].was_used:
            watched.watches[index].was_used = False
        else:
            stop_watching(watched, index)
