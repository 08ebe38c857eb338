"""Both ends of a packet queue, and ranks of btl shm, as objects that one thread can drive step by step."""

from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ompi_py.btl cimport btl
from ompi_py.btl.btl cimport Sink
from ompi_py.btl.shm cimport Shm, open_shm
from ompi_py.channel cimport doorbell, layout, queue
from ompi_py.channel.layout cimport Frame, Mailbox, Packet, Ring
from ompi_py.channel.node cimport Node, cells_offset
from ompi_py.channel.segment cimport Segment
from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport prepare_to_sleep

LINE = layout.LINE
RING_LINES = layout.RING_LINES
FIRST_LINE_PAYLOAD = layout.FIRST_LINE_PAYLOAD
MOST_INLINE_PAYLOAD = layout.MOST_INLINE_PAYLOAD
CELL_SIZE = layout.CELL_SIZE
MOST_POLLED = doorbell.MOST_POLLED
FRAGMENT_UNIT = btl.FRAGMENT_UNIT
LEAST_FRAGMENT = btl.LEAST_FRAGMENT


cdef enum:
    MOST_RANKS = 128


cdef class Queue:
    """An empty queue that has come as far as `position`, which falls on `line`."""

    cdef Ring ring
    cdef queue.Writer writer
    cdef queue.Cursor reader

    def __cinit__(self, uint32_t position, uint32_t line):
        cdef uint32_t ahead
        self.reader = self.writer.cursor = queue.Cursor(&self.ring, position, line)
        self.ring.consumed = self.writer.consumed = position
        for ahead in range(layout.RING_LINES if position else 0):  # What the last lap left.
            self.ring.lines[(line + ahead) % layout.RING_LINES].stamp = (
                position + ahead + 1 - layout.RING_LINES
            )

    def put(self, bytes payload):
        cdef size_t size = len(payload)
        if not queue.has_room(&self.writer, size):
            return False
        cdef Packet* packet = queue.packet_at(&self.writer.cursor)
        cdef char* room = packet.payload
        assert room + size <= <char*>(&self.ring + 1), "the payload would run past the ring"
        packet.shape = size
        memcpy(room, <char*>payload, size)
        queue.publish(&self.writer, size)
        return True

    def is_empty(self):
        return queue.peek(&self.reader) == NULL

    def take(self):
        cdef Packet* packet = queue.peek(&self.reader)
        assert packet != NULL and packet.shape <= layout.MOST_INLINE_PAYLOAD
        payload = (<char*>packet.payload)[:packet.shape]
        queue.consume(&self.reader, packet.shape)
        return payload


def segment_size(uint32_t ranks, uint32_t cells):
    cdef Node node = Node(NULL, ranks, 0, cells, NULL, NULL)
    return cells_offset(&node, ranks)


def block_offsets():
    """Where each run of words with one writer begins, and where each whole ends."""
    cdef Ring* ring = NULL
    cdef Mailbox* mailbox = NULL
    return {
        "Ring.polled": <size_t>&ring.polled,
        "Ring.lines": <size_t>&ring.lines[0],
        "Ring": sizeof(Ring),
        "Mailbox.helper_bell": <size_t>&mailbox.helper_bell,
        "Mailbox.waiting_threads": <size_t>&mailbox.waiting_threads,
        "Mailbox.doorbell_summary": <size_t>&mailbox.doorbell_summary,
        "Mailbox.life_lock": <size_t>&mailbox.life_lock[0],
        "Mailbox": sizeof(Mailbox),
    }


cdef struct Listener:
    Sink sink
    void* owner


cdef VC* connection(Sink* sink, int peer) noexcept nogil:
    with gil:
        return (<Rank>(<Listener*>sink).owner).connect(peer)


cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil:
    with gil:
        return (<Rank>(<Listener*>sink).owner).hear(vc.rank, frame.tag, payload[:size])


cdef class Rank:
    """One rank's transport. Its place on the node is not its rank, so that a mix-up of the two shows."""

    cdef Listener listener
    cdef Segment segment
    cdef Node node
    cdef int32_t reversed_ranks[MOST_RANKS]
    cdef VC connections[MOST_RANKS]
    cdef Shm* shm
    cdef uint32_t ticket
    cdef list heard
    cdef Py_ssize_t appetite
    cdef public bint can_connect

    def __cinit__(self, Segment segment, int rank, int size, uint32_t cells, uint32_t cells_per_peer):
        assert size <= MOST_RANKS
        for index in range(size):
            self.reversed_ranks[index] = size - 1 - index
        self.segment = segment
        cdef int32_t* ranks = &self.reversed_ranks[0]
        self.node = Node(segment.base, size, size - 1 - rank, cells, ranks, ranks)
        self.can_connect = True
        self.listener.owner = <void*>self
        self.listener.sink.connection = connection
        self.listener.sink.deliver = deliver
        self.shm = open_shm(&self.listener.sink, &self.node, cells_per_peer, 1)
        assert self.shm != NULL

    def __dealloc__(self):
        for peer in range(MOST_RANKS):
            free(self.connections[peer].shared)
        if self.shm != NULL:
            free(self.shm.cells.cells)
        free(self.shm)

    cdef VC* connect(self, int peer) noexcept:
        cdef VC* vc = &self.connections[peer]
        vc.rank = peer
        if vc.shared != NULL or (self.can_connect and self.shm.btl.wire(&self.shm.btl, vc)):
            return vc
        return NULL

    cdef bint hear(self, int peer, int tag, bytes payload) noexcept:
        if len(self.heard) == self.appetite:
            return False
        self.heard.append((peer, tag, payload))
        return True

    def send(self, int peer, int tag, bytes payload):
        """Send one frame. Returns how many bytes it took, or None if there is no room."""
        cdef size_t size = len(payload)
        cdef Frame frame = Frame(0, 0, tag, 0, 0, 0, 0)
        cdef VC* vc = self.connect(peer)
        assert vc != NULL
        cdef char* room = self.shm.btl.reserve(&self.shm.btl, vc, &size)
        if room == NULL:
            return None
        assert size <= <size_t>len(payload)
        memcpy(room, <char*>payload, size)
        self.shm.btl.commit(&self.shm.btl, vc, &frame, room, size)
        return size

    def poll(self, Py_ssize_t appetite, bint satisfied):
        """The (sender, tag, payload) of each frame taken. Those after the first `appetite` are refused."""
        self.heard = []
        self.appetite = appetite
        self.listener.sink.satisfied = satisfied
        cdef int count = self.shm.btl.poll(&self.shm.btl)
        assert count == len(self.heard)
        return self.heard

    def has_news(self):
        return self.shm.btl.has_news(&self.shm.btl)

    def poll_list(self):
        return sorted([self.shm.poll_list.rings[index].vc.rank for index in range(self.shm.poll_list.count)])

    def cells_touched(self):
        return self.shm.cells.touched

    def most_cells_to_one_peer(self):
        return self.shm.cells.most_lent

    def prepare_to_sleep(self):
        self.ticket = prepare_to_sleep(&self.shm.poll_list.mailbox.sleepers)

    def was_woken(self):
        return self.shm.poll_list.mailbox.sleepers != self.ticket
