"""The ranks of one node as threads, which trade messages through btl shm and sleep with no time limit.

In each round a rank sends a burst to one peer and needs the burst of another, so a lost wake-up soon has
them all asleep. That is seen from their event counts, with no clock.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc
from libc.string cimport memcmp, memset
from posix.unistd cimport usleep

from ompi_py.btl.btl cimport Btl, Sink
from ompi_py.btl.shm cimport Shm, open_shm
from ompi_py.channel.doorbell cimport forget_quiet_rings
from ompi_py.channel.layout cimport CELL_SIZE, Frame
from ompi_py.channel.node cimport Node, cells_offset
from ompi_py.channel.segment cimport Segment
from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport prepare_to_sleep, sleep
from ompi_py.system.atomics cimport full_fence, load_relaxed, store_relaxed
from ompi_py.system.linux cimport sched_yield

from ompi_py.channel.segment import map_anonymous


cdef extern from * nogil:
    int weak_fault
    char* weak_start
    char* weak_end
    void weak_drain()
    void weak_seed(uint32_t seed)
    uint32_t weak_random(uint32_t limit)


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t* thread, void* attributes, void* (*run)(void*) noexcept nogil, void* subject)


cdef enum:
    MOST_RANKS = 40
    CELLS = 2
    DONE = 0x7FFFFFFF


cdef struct Peer:
    Sink sink
    Node node
    Shm* shm
    VC connections[MOST_RANKS]
    uint32_t sent[MOST_RANKS]
    uint32_t received[MOST_RANKS]
    uint32_t awaited[MOST_RANKS]
    char expected[CELL_SIZE]
    uint32_t rounds
    # For the monitor. They are relaxed, so that they order nothing in ThreadSanitizer's eyes.
    uint32_t phase  # Odd while it sleeps, and then DONE.
    uint32_t ticket
    uint32_t damaged


cdef int32_t identity[MOST_RANKS]


cdef uint32_t draw(uint32_t turn, uint32_t purpose, uint32_t limit) noexcept nogil:
    """The same on every rank."""
    cdef uint64_t mixed = (<uint64_t>turn << 8 | purpose) * 0x9E3779B97F4A7C15ULL
    return ((mixed ^ mixed >> 29) * 0xD6E8FEB86659FD93ULL >> 33) % limit


cdef VC* connection(Sink* sink, int rank) noexcept nogil:
    cdef Peer* peer = <Peer*>sink
    cdef VC* vc = &peer.connections[rank]
    vc.rank = rank
    return vc if vc.shared != NULL or peer.shm.btl.wire(&peer.shm.btl, vc) else NULL


cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil:
    cdef Peer* peer = <Peer*>sink
    memset(peer.expected, frame.tag, size)
    cdef bint is_next = <uint32_t>frame.tag == peer.received[vc.rank] and frame.length == size
    if not is_next or memcmp(payload, peer.expected, size):
        store_relaxed(&peer.damaged, True)
    peer.received[vc.rank] += 1
    return True


cdef bint try_to_send(Peer* peer, int rank, size_t size) noexcept nogil:
    cdef Btl* btl = &peer.shm.btl
    cdef VC* vc = connection(&peer.sink, rank)
    cdef char* room = btl.reserve(btl, vc, &size)
    if room == NULL:
        return False
    cdef Frame frame = Frame(0, 0, peer.sent[rank], size, 0, 0, 0)
    memset(room, frame.tag, size)
    btl.commit(btl, vc, &frame, room, size)
    peer.sent[rank] += 1
    return True


cdef bint is_awaiting(const Peer* peer, int source) noexcept nogil:
    return peer.received[source] < peer.awaited[source]


cdef void play_round(Peer* peer, uint32_t turn) noexcept nogil:
    cdef Btl* btl = &peer.shm.btl
    cdef uint32_t* events = &peer.shm.poll_list.mailbox.sleepers
    cdef uint32_t size = peer.node.size, distance = 1 + draw(turn, 0, size - 1), ticket = 0
    cdef int dest = (peer.node.rank + distance) % size, source = (peer.node.rank + size - distance) % size
    # Now and then a burst overfills the ring, or the cells.
    cdef uint32_t burst = 1 + draw(turn, 1, 200 if draw(turn, 2, 32) == 0 else 4)
    cdef uint32_t longest = 3 * CELL_SIZE if burst <= 4 and draw(turn, 3, 3) == 0 else 32 << draw(turn, 4, 5)
    # One rank only answers, so that no message of its own makes up for a wake-up that it owes.
    cdef uint32_t quiet = draw(turn, 5, size), unsent = burst if peer.node.rank != quiet else 1
    cdef uint32_t length = weak_random(longest), looks = weak_random(6)
    cdef bint may_send
    peer.awaited[source] += burst if <uint32_t>source != quiet else 1
    while unsent or is_awaiting(peer, source):
        if weak_random(8) == 0:
            forget_quiet_rings(&peer.shm.poll_list)
        if looks == 0:
            ticket = prepare_to_sleep(events)
        may_send = unsent != 0 and not (peer.node.rank == quiet and is_awaiting(peer, source))
        if may_send and try_to_send(peer, dest, length):
            unsent -= 1
            length = weak_random(longest)
        elif btl.has_news(btl):
            btl.poll(btl)
        elif looks:
            looks -= 1
            sched_yield()
            continue
        else:
            weak_drain()
            store_relaxed(&peer.ticket, ticket)
            note_phase(peer, peer.phase + 1)
            sleep(events, ticket, -1)
            note_phase(peer, peer.phase + 1)
        looks = weak_random(6)


cdef void note_phase(Peer* peer, uint32_t phase) noexcept nogil:
    full_fence()
    store_relaxed(&peer.phase, phase)
    full_fence()


cdef void* play(void* subject) noexcept nogil:
    cdef Peer* peer = <Peer*>subject
    cdef uint32_t turn
    weak_seed(peer.node.rank)
    for turn in range(peer.rounds):
        play_round(peer, turn)
    weak_drain()
    note_phase(peer, DONE)
    return NULL


cdef list phases_at_rest(Peer* peers, int ranks):
    """None if some rank is awake, or is about to be."""
    cdef Peer* peer
    phases = []
    for rank in range(ranks):
        peer = &peers[rank]
        phases.append(load_relaxed(&peer.phase))
        full_fence()
        is_woken = load_relaxed(&peer.shm.poll_list.mailbox.sleepers) != load_relaxed(&peer.ticket)
        if phases[-1] != DONE and (phases[-1] % 2 == 0 or is_woken):
            return None
    return phases


def run(int ranks, uint32_t rounds, int fault):
    """The verdict. The threads may still be asleep, so the process is good for nothing more."""
    global weak_fault, weak_start, weak_end, kept
    cdef Node node = Node(NULL, ranks, 0, CELLS, &identity[0], &identity[0])
    cdef Segment segment = map_anonymous(cells_offset(&node, ranks))
    cdef Peer* peers = <Peer*>calloc(ranks, sizeof(Peer))
    cdef pthread_t thread
    assert 2 <= ranks <= MOST_RANKS and peers != NULL
    kept = segment
    weak_fault, weak_start, weak_end = fault, segment.base, segment.base + segment.size
    for rank in range(ranks):
        identity[rank] = rank
        peers[rank].node = Node(segment.base, ranks, rank, CELLS, &identity[0], &identity[0])
        peers[rank].sink.connection = connection
        peers[rank].sink.deliver = deliver
        peers[rank].rounds = rounds
        peers[rank].shm = open_shm(&peers[rank].sink, &peers[rank].node, 1, 1)
        assert peers[rank].shm != NULL
    for rank in range(ranks):
        failure = pthread_create(&thread, NULL, play, &peers[rank])
        assert not failure
    while (phases := phases_at_rest(peers, ranks)) is None or phases != phases_at_rest(peers, ranks):
        usleep(5000)
    if any([load_relaxed(&peers[rank].damaged) for rank in range(ranks)]):
        return "a message was damaged"
    return "all arrived" if set(phases) == {DONE} else "a wake-up was lost"
