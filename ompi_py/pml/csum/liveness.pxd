"""Telling a link that loses every frame from a peer that is stopped or slow. The engine's lock is held.

A silent peer is probed again and again. A probe counts against the link only if the peer's engine has shown,
by another way than the link, that it is running: inside a node by the heartbeat in its mailbox, and between
nodes by answering a ping beneath the fault injector. The verdict reaches the peer in the same ways.
"""

from libc.stdint cimport int64_t, uint32_t

from ompi_py.btl.btl cimport Commit
from ompi_py.channel.layout cimport Frame, Mailbox
from ompi_py.pml.csum.link cimport CSUM_ONLY, LINK_IS_LOST, PING, WANTS_ANSWER, BaseTransport, Link, LinkFlag
from ompi_py.pml.csum.link cimport SentFrame
from ompi_py.pml.csum.resend cimport catch_up, try_to_transmit
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport compare_swap, load_relaxed, store_relaxed
from ompi_py.system.linux cimport MILLISECOND, now_ns


cdef enum:
    # A verdict takes two seconds, in looks so few that a crowded machine hardly stretches that.
    LOOK_INTERVAL = 128 * MILLISECOND
    PROBES_PER_LOOK = 4
    MOST_UNANSWERED_PROBES = 64  # A link that passes half of its frames loses so many once in 10^8 times.
    LOOKS_PER_PING = 4  # While no pong comes, so that few pings pile up at a stopped peer.


cdef inline Mailbox* peers_mailbox(const Link* link) noexcept nogil:
    """NULL if MPI carries the link."""
    cdef Engine* engine = link.csum.engine
    if link.vc.transport == engine.remote:
        return NULL
    return link.vc.shared.mailbox if link.vc.shared != NULL else engine.mailbox


cdef inline void beat(Engine* engine) noexcept nogil:
    store_relaxed(&engine.mailbox.heartbeat, engine.mailbox.heartbeat + 1)


cdef inline bint send_flag(Link* link, LinkFlag word) noexcept nogil:
    """False if there is no room."""
    cdef BaseTransport* base = link.base
    cdef Commit with_faults = base.commit
    cdef SentFrame sent_frame
    sent_frame.frame = Frame(0, 0, 0, 0, 0, CSUM_ONLY, 0)
    sent_frame.number = sent_frame.size = sent_frame.sum = 0
    base.commit = base.commit_without_faults
    cdef bint is_sent = try_to_transmit(link, &sent_frame, "", word)
    base.commit = with_faults
    return is_sent


cdef inline bint has_run_since_last_look(Link* link) noexcept nogil:
    cdef Mailbox* mailbox = peers_mailbox(link)
    cdef uint32_t heartbeat = load_relaxed(&mailbox.heartbeat) if mailbox != NULL else 0
    cdef bint has_run = link.has_pong or heartbeat != link.heartbeat_seen
    link.heartbeat_seen = heartbeat
    link.has_pong = False
    return has_run


cdef inline bint is_lost(Link* link) noexcept nogil:
    """Take one look at a link on which we await an answer."""
    cdef bint has_run = has_run_since_last_look(link)
    cdef int _probe
    link.silent_looks += 1
    if link.silent_looks == 1:
        link.unanswered_probes = 0
        return False
    if link.unanswered_probes >= MOST_UNANSWERED_PROBES:
        return True
    for _probe in range(PROBES_PER_LOOK if has_run else 0):
        link.unanswered_probes += 1
        link.owes_ack = True
        link.owed_signals = WANTS_ANSWER
        catch_up(link)
    # MPI keeps the order, so the pong comes only after the peer has dealt with the probe.
    if peers_mailbox(link) == NULL and (has_run or link.silent_looks % LOOKS_PER_PING == 2):
        send_flag(link, PING)
    return False


cdef inline bint report_lost(Link* link) noexcept nogil:
    """Tell the peer. False if that has to wait for the next look."""
    cdef Mailbox* mailbox = peers_mailbox(link)
    if mailbox == NULL:
        return send_flag(link, LINK_IS_LOST)
    return compare_swap(&mailbox.lost_link, 0, 1 + link.csum.engine.rank) == 0


cdef inline void answer_though_full(Link* link) noexcept nogil:
    """The peer's probes are held up behind a frame that we cannot take yet."""
    cdef int64_t now = now_ns()
    if now - link.put_off_answered_at > LOOK_INTERVAL:
        link.put_off_answered_at = now
        link.owes_ack = True
