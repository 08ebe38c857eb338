"""Which rings a receiver looks at, so that polling costs follow the peers that are talking.

The receiver watches a few rings directly, and marks them `polled`. A sender to any other ring sets its bit in
the receiver's doorbell. The sender publishes, fences, then reads `polled`; a receiver that stops watching
clears `polled`, fences, then peeks. So no packet goes unnoticed by both.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.queue cimport packet_at, peek
from ompi_py.channel.vc cimport VC
from ompi_py.system.atomics cimport fetch_or64, full_fence, load_relaxed, load_relaxed64, store_relaxed
from ompi_py.system.atomics cimport store_relaxed64


cdef enum:
    MOST_POLLED = 32


cdef struct PolledRing:
    # The first two are also read without the lock. A torn pair gives a wrong hint, and nothing worse.
    uint64_t stamp_address
    uint32_t awaited_stamp
    bint was_used
    VC* vc


cdef struct PollList:
    Mailbox* mailbox  # Our own.
    uint32_t count
    PolledRing rings[MOST_POLLED]


cdef inline void ring_doorbell(Mailbox* receiver, uint32_t sender) noexcept nogil:
    # The word before the summary: the receiver takes them in the opposite order.
    fetch_or64(&receiver.doorbell[sender // 64], <uint64_t>1 << sender % 64)
    fetch_or64(&receiver.doorbell_summary, <uint64_t>1 << sender // 64)
    full_fence()  # The sender goes on to look for sleepers.


cdef inline bint ring_has_news(const PolledRing* polled_ring) noexcept nogil:
    cdef const uint32_t* stamp = <const uint32_t*><uintptr_t>load_relaxed64(&polled_ring.stamp_address)
    return stamp != NULL and load_relaxed(stamp) == load_relaxed(&polled_ring.awaited_stamp)


cdef inline bint any_news(const PollList* poll_list) noexcept nogil:
    cdef uint32_t index
    for index in range(load_relaxed(&poll_list.count)):
        if ring_has_news(&poll_list.rings[index]):
            return True
    return load_relaxed64(&poll_list.mailbox.doorbell_summary) != 0


cdef inline void aim(PolledRing* polled_ring, VC* vc) noexcept nogil:
    """Point the watch at the line where the VC's next packet will start."""
    polled_ring.vc = vc
    store_relaxed64(&polled_ring.stamp_address, <uintptr_t>&packet_at(&vc.shared.reader).stamp)
    store_relaxed(&polled_ring.awaited_stamp, vc.shared.reader.position + 1)


cdef inline void stop_polling(PollList* poll_list, uint32_t index) noexcept nogil:
    cdef VC* vc = poll_list.rings[index].vc
    cdef PolledRing* last = &poll_list.rings[poll_list.count - 1]
    poll_list.rings[index].was_used = last.was_used
    aim(&poll_list.rings[index], last.vc)
    store_relaxed(&poll_list.count, poll_list.count - 1)
    store_relaxed(&vc.shared.reader.ring.polled, 0)
    full_fence()
    if peek(&vc.shared.reader) != NULL:
        ring_doorbell(poll_list.mailbox, vc.shared.node_rank)


cdef inline bint start_polling(PollList* poll_list, VC* vc) noexcept nogil:
    """False if the list is full. The VC's sender then goes on ringing the doorbell."""
    if load_relaxed(&vc.shared.reader.ring.polled):
        return True
    if poll_list.count == MOST_POLLED:
        return False
    poll_list.rings[poll_list.count].was_used = True
    aim(&poll_list.rings[poll_list.count], vc)
    store_relaxed(&poll_list.count, poll_list.count + 1)
    store_relaxed(&vc.shared.reader.ring.polled, 1)
    return True


cdef inline void forget_quiet_rings(PollList* poll_list) noexcept nogil:
    """Stop watching the rings that carried nothing since the last call."""
    cdef uint32_t index = poll_list.count
    while index > 0:
        index -= 1
        if poll_list.rings[index].was_used:
            poll_list.rings[index].was_used = False
        else:
            stop_polling(poll_list, index)
