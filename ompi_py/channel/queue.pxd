"""The packet queue: one producer, one consumer, over a Ring.

The consumer polls the stamp of the line where the next packet will start. The producer reads the consumer's
position only when it is short of room. Positions count lines and wrap at 2**32.
"""

from libc.stdint cimport uint32_t

from ompi_py.channel.layout cimport FIRST_LINE_PAYLOAD, LINE, RING_LINES, Packet, Ring
from ompi_py.system.atomics cimport load_acquire, load_relaxed, prefetch_to_write, store_relaxed
from ompi_py.system.atomics cimport store_release


cdef enum:
    LOOK_AHEAD = 3


cdef struct Cursor:
    Ring* ring
    uint32_t position
    uint32_t line


cdef struct Writer:
    Cursor cursor
    uint32_t consumed  # The consumer's position when we last looked.
    uint32_t suspect_lines  # Lines to write before no stale payload can be left in the ring.


cdef inline Packet* packet_at(const Cursor* cursor) noexcept nogil:
    return &cursor.ring.lines[cursor.line]


cdef inline uint32_t lines_taken(const Cursor* cursor, size_t inline_size) noexcept nogil:
    """The lines that a packet takes from the ring here. What spills past the end is free."""
    cdef uint32_t lines = (inline_size + 2 * LINE - FIRST_LINE_PAYLOAD - 1) // LINE
    return min(lines, RING_LINES - cursor.line)


cdef inline void advance(Cursor* cursor, uint32_t lines) noexcept nogil:
    store_relaxed(&cursor.position, cursor.position + lines)  # For `has_unread`.
    cursor.line += lines
    if cursor.line == RING_LINES:
        cursor.line = 0


cdef inline bint has_unread(const Writer* writer) noexcept nogil:
    """A hint, which needs no lock."""
    return load_relaxed(&writer.cursor.ring.consumed) != load_relaxed(&writer.cursor.position)


cdef inline void refresh_consumed(Writer* writer) noexcept nogil:
    # Pairs with the release in `consume`: the consumer has finished with all that lies before.
    writer.consumed = load_acquire(&writer.cursor.ring.consumed)


cdef inline bint has_room(Writer* writer, size_t inline_size) noexcept nogil:
    cdef uint32_t end = writer.cursor.position + lines_taken(&writer.cursor, inline_size)
    if end - writer.consumed > <uint32_t>RING_LINES:
        refresh_consumed(writer)
    return end - writer.consumed <= <uint32_t>RING_LINES


cdef inline void publish(Writer* writer, size_t inline_size) noexcept nogil:
    """Hand over the packet that was filled in at the cursor, after `has_room`."""
    cdef Packet* packet = packet_at(&writer.cursor)
    cdef uint32_t stamp = writer.cursor.position + 1
    cdef uint32_t lines = lines_taken(&writer.cursor, inline_size)
    advance(&writer.cursor, lines)

    cdef uint32_t* next_stamp
    if lines > 1:
        writer.suspect_lines = RING_LINES
    if writer.suspect_lines:
        # Payload from the last lap may happen to spell the stamp that the consumer awaits next. A line
        # still in use cannot: it would be the oldest packet, whose stamp is a whole lap behind.
        writer.suspect_lines -= 1
        next_stamp = &packet_at(&writer.cursor).stamp
        if load_relaxed(next_stamp) == writer.cursor.position + 1:
            store_relaxed(next_stamp, writer.cursor.position)
    store_release(&packet.stamp, stamp)  # Pairs with the acquire in `peek`.


cdef inline void claim_ahead(const Writer* writer) noexcept nogil:
    """Start to win a line back from the consumer's cache, if it has finished with it.

    Reading ahead at the consumer would undo this, and measures slower.
    """
    if writer.cursor.position + LOOK_AHEAD - writer.consumed < <uint32_t>RING_LINES:
        prefetch_to_write(&writer.cursor.ring.lines[(writer.cursor.line + LOOK_AHEAD) % RING_LINES])


cdef inline Packet* peek(const Cursor* reader) noexcept nogil:
    cdef Packet* packet = packet_at(reader)
    return packet if load_acquire(&packet.stamp) == reader.position + 1 else NULL


cdef inline void consume(Cursor* reader, size_t inline_size) noexcept nogil:
    """Give back the lines of the packet at the cursor, and with them its part of a cell."""
    advance(reader, lines_taken(reader, inline_size))
    store_release(&reader.ring.consumed, reader.position)
