"""Everything that one process writes and another reads. Change LAYOUT_VERSION with any of it.

A node's segment holds a Mailbox per rank, then a Ring per ordered pair, then each rank's cells. Pages are
touched only when a pair first talks. Words with different writers lie 128 bytes apart, since processors
fetch cache lines in pairs.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    LAYOUT_VERSION = 12
    LINE = 64
    CELL_SIZE = 32 << 10
    RING_LINES = 116
    SPILL_LINES = 8  # A packet that starts near the ring's end runs on into these instead of wrapping.
    FIRST_LINE_PAYLOAD = 32
    MOST_INLINE_PAYLOAD = FIRST_LINE_PAYLOAD + SPILL_LINES * LINE
    MOST_NODE_RANKS = 64 * 64
    IN_CELL = 1 << 15
    SIZE_CLASSES = 4


cdef struct Frame:
    # The header of everything that a transport carries. `ompi_py.pml.engine` gives the fields' meanings.
    uint64_t context
    int32_t source
    int32_t tag
    uint32_t length
    uint16_t sequence
    uint8_t kind
    uint8_t flags


cdef struct Packet:
    # A frame in a ring. A short message and its header share this one cache line.
    uint32_t stamp  # The packet's position plus one, stored last. The receiver polls it.
    # The payload's size. With IN_CELL, `payload` holds the offset of the real one in the sender's cells.
    uint16_t shape
    uint16_t inverted_shape  # A wrong shape would lose the receiver its place in the ring.
    Frame frame
    char payload[FIRST_LINE_PAYLOAD]


cdef struct ExchangeCosts:
    uint32_t by_class[SIZE_CLASSES][2]  # For each Way of exchange_tuner.pxd, in ns per 64 KiB. 0: not known.


cdef struct Ring:
    uint32_t consumed  # The receiver's position, in lines.
    ExchangeCosts costs  # The receiver's.
    char padding0[124 - 8 * SIZE_CLASSES]
    uint32_t polled  # The receiver is watching this ring, so the sender need not ring the doorbell.
    uint32_t wants_room  # Set by a stalled sender; cleared by the receiver, which then wakes it.
    char padding1[120]
    Packet lines[RING_LINES + SPILL_LINES]


cdef enum Presence:
    PRESENT = 0
    EXITED
    KILLED


cdef struct Mailbox:
    # Read by peers at every send, and rarely written.
    uint32_t sleepers  # An event count: see waiting.pxd.
    uint32_t memory_watchers  # Sleepers that wait on symmetric memory, whom a put should wake.
    int32_t pid
    uint32_t padding0
    uint64_t cookie_address  # Where, in the owner's private memory, `cookie` stands too.
    uint64_t cookie
    char padding1[96]

    uint32_t helper_bell  # The helper thread's event count.
    uint32_t helper_dozing  # The helper will look by itself within a tick.
    char padding2[120]

    uint32_t waiting_threads  # Threads of the owner that are driving the engine in a wait.
    uint32_t cpu  # On which the owner has lately made a call.
    uint32_t has_backlog  # Its engine has work left, as `Engine.has_backlog` says to itself.
    uint32_t heartbeat  # Under csum, changes whenever the owner's engine runs its timers.
    uint32_t window_users  # Its native windows, and neighbours' calls on shared ones: these need it to poll.
    char padding3[108]

    uint64_t doorbell_summary  # Bit i: doorbell[i] may have bits set.
    uint64_t doorbell[64]  # Bit r: the ring from the node's rank r has packets.
    char padding4[120]

    uint64_t life_lock[15]  # A robust mutex that the owner holds: see life_lock.pxd.
    uint32_t presence
    uint32_t lost_link  # Under csum, 1 + the world rank of a peer that has found their link to lose all.
