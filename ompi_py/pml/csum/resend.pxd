"""The sending half of pml csum: summing frames, keeping them until acknowledged, and sending them again."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy

from ompi_py.btl.btl cimport FRAGMENT_UNIT, NEEDS_ANSWER, Btl
from ompi_py.channel.copy_tuner cimport copy_tuned
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.pml.csum.link cimport ALL_SENT, CSUM_ONLY, HAS_FAILED, KNOWS_FAILURE, WANTS_ANSWER, BaseTransport
from ompi_py.pml.csum.link cimport CsumHeader, Link, SentFrame, SummedHeader
from ompi_py.pml.engine cimport EAGER, MORE, Damage, Engine, note_backlog, transport
from ompi_py.system.atomics cimport store_relaxed64
from ompi_py.system.linux cimport MILLISECOND
from ompi_py.system.lists cimport ListItem, append, is_empty, make_empty, unlink
from ompi_py.system.memory cimport allocate, deallocate


cdef enum:
    BEFORE_WRAP = 20  # The counts start here, so that every job and test wraps them.
    FIRST_TIMEOUT = MILLISECOND
    LONGEST_TIMEOUT = 256 * MILLISECOND


cdef inline Link* link_of(VC* vc) noexcept nogil:
    """Made on first use. NULL if there is no memory."""
    cdef Link* link = <Link*>vc.link
    if link == NULL:
        link = <Link*>calloc(1, sizeof(Link))
        if link != NULL:
            make_empty(&link.blocked)
            make_empty(&link.unsettled)
            link.base = <BaseTransport*>transport(vc).checks
            link.csum = link.base.csum
            link.vc = vc
            link.is_round_heard = True
            link.next_number = link.awaited_number = <uint32_t>-BEFORE_WRAP
            link.round_asked = link.round_heard = <uint16_t>-BEFORE_WRAP
            vc.link = link
    return link


cdef inline void transmit(
    Link* link, const SentFrame* sent_frame, const char* payload, uint32_t signals, char* room
) noexcept nogil:
    """Write a frame and its csum header into room that the transport has granted."""
    cdef VC* vc = link.vc
    cdef SummedHeader header
    header.frame = sent_frame.frame
    header.csum_header = CsumHeader(
        0, sent_frame.sum, sent_frame.number, link.awaited_number, link.round_asked, link.round_heard,
        signals,
    )
    header.size = sent_frame.size
    header.sender = link.csum.engine.rank
    header.receiver = vc.rank
    if signals & WANTS_ANSWER and 2 * link.kept_bytes > link.base.resend_limit:
        header.frame.flags |= NEEDS_ANSWER
    header.csum_header.header_sum = link.csum.copy_and_sum(0, NULL, <const char*>&header, sizeof(header))
    if vc.shared != NULL:
        copy_tuned(&vc.shared.tuner, room + sizeof(CsumHeader), payload, sent_frame.size)
    else:
        copy_bytes(room + sizeof(CsumHeader), payload, sent_frame.size)
    memcpy(room, &header.csum_header, sizeof(CsumHeader))
    link.base.commit(transport(vc), vc, &header.frame, room, sizeof(CsumHeader) + sent_frame.size)


cdef inline bint try_to_transmit(
    Link* link, const SentFrame* sent_frame, const char* payload, uint32_t signals
) noexcept nogil:
    cdef Btl* btl = transport(link.vc)
    cdef size_t size = sizeof(CsumHeader) + sent_frame.size
    cdef char* room = link.base.reserve(btl, link.vc, &size)
    if room == NULL:
        return False
    # A frame keeps its size. Cells come back as the peers read.
    if size < sizeof(CsumHeader) + sent_frame.size:
        btl.withdraw(btl, link.vc, room, size)
        return False
    transmit(link, sent_frame, payload, signals, room)
    return True


cdef inline bint send_csum_only(Link* link) noexcept nogil:
    cdef const char* damage = <const char*>&link.damage
    cdef uint32_t signals = link.owed_signals | (ALL_SENT if link.to_resend == NULL else 0)
    cdef SentFrame sent_frame
    sent_frame.frame = Frame(0, 0, 0, 0, 0, CSUM_ONLY, NEEDS_ANSWER if signals & WANTS_ANSWER else 0)
    sent_frame.number = link.next_number if link.to_resend == NULL else link.to_resend.number
    sent_frame.size = sent_frame.sum = 0
    if link.has_failed:
        signals = HAS_FAILED | (KNOWS_FAILURE if link.peer_knows_failure else 0)
        sent_frame.size = sizeof(Damage)
        sent_frame.sum = link.csum.copy_and_sum(0, NULL, damage, sizeof(Damage))
    if not try_to_transmit(link, &sent_frame, damage, signals):
        return False
    link.owes_ack = False
    link.owed_signals = 0
    return True


cdef inline int catch_up(Link* link) noexcept nogil:
    """Send the csum header that is owed and the frames that were asked for, as far as there is room."""
    cdef Engine* engine = link.csum.engine
    cdef SentFrame* sent_frame
    cdef int sent = link.owes_ack and send_csum_only(link)
    while link.to_resend != NULL:
        sent_frame = link.to_resend
        if not try_to_transmit(
            link, sent_frame, <char*>(sent_frame + 1), 0 if sent_frame.next else WANTS_ANSWER
        ):
            break
        link.to_resend = sent_frame.next
        engine.counters.csum_resent += 1
        link.vc.traffic.csum_resent += 1
        sent += 1
    if not link.owes_ack and link.to_resend == NULL:
        unlink(&link.blocked)
    elif is_empty(&link.blocked):
        append(&engine.checker.blocked, &link.blocked)
        note_backlog(engine, True)
    return sent


cdef inline int resume(Engine* engine) noexcept nogil:
    cdef ListItem* list_item = engine.checker.blocked.next
    cdef int sent = 0
    while list_item != &engine.checker.blocked:
        list_item = list_item.next
        sent += catch_up(<Link*>list_item.previous)
    return sent


cdef inline void start_timer(Link* link) noexcept nogil:
    """Its time counts from when `run_timers` first sees it, which saves a send the look at the clock."""
    if is_empty(&link.unsettled):
        append(&link.csum.checker.unsettled, &link.unsettled)
        link.timeout = 0


cdef inline void run_timers(Engine* engine, int64_t now) noexcept nogil:
    """Remind peers of what they have not acknowledged. They then ask for it, unless they were only slow."""
    cdef ListItem* list_item = engine.checker.unsettled.next
    cdef Link* link
    cdef uint32_t oldest
    store_relaxed64(&engine.checker.next_timer, now + FIRST_TIMEOUT // 2)
    while list_item != &engine.checker.unsettled:
        link = <Link*>(list_item - 1)
        list_item = list_item.next
        oldest = link.oldest.number if link.oldest != NULL else link.next_number
        if link.timeout == 0 or oldest != link.timed_number:
            link.timed_number = oldest
            link.timeout = FIRST_TIMEOUT
        elif now < link.deadline:
            continue
        else:
            link.timeout = min(2 * link.timeout, <int64_t>LONGEST_TIMEOUT)
            link.owes_ack = True
            link.owed_signals = WANTS_ANSWER
            catch_up(link)
        link.deadline = now + link.timeout


cdef inline char* reserve(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    """Room in the resend queue. The transport's room is taken too, since it decides the frame's size."""
    cdef Link* link = link_of(vc)
    cdef BaseTransport* base = <BaseTransport*>btl.checks
    if link == NULL or link.to_resend != NULL or link.has_failed:
        return NULL
    if link.kept_bytes >= base.resend_limit:
        return NULL
    cdef size_t wanted = min(size[0], base.most_payload), granted = sizeof(CsumHeader) + wanted
    base.room = base.reserve(btl, vc, &granted)
    if base.room == NULL:
        return NULL
    if granted < sizeof(CsumHeader) + wanted:
        wanted = (granted - sizeof(CsumHeader)) // FRAGMENT_UNIT * FRAGMENT_UNIT
    cdef SentFrame* sent_frame = <SentFrame*>allocate(&base.csum.engine.allocator, sizeof(SentFrame) + wanted)
    if sent_frame == NULL:
        btl.withdraw(btl, vc, base.room, granted)
        return NULL
    base.is_summed = False
    size[0] = wanted
    return <char*>(sent_frame + 1)


cdef inline void fill(
    VC* vc, const Frame* frame, char* payload, size_t prefix_size, const char* data, size_t size
) noexcept nogil:
    cdef Link* link = <Link*>vc.link
    cdef uint32_t sum = link.sum_sent if frame.kind == MORE else 0
    if prefix_size:
        sum = link.csum.copy_and_sum(sum, NULL, payload, prefix_size)
    (<SentFrame*>payload - 1).sum = link.csum.copy_and_sum(sum, payload + prefix_size, data, size)
    link.base.is_summed = True


cdef inline void commit(Btl* btl, VC* vc, const Frame* frame, char* payload, size_t size) noexcept nogil:
    cdef Link* link = <Link*>vc.link
    cdef BaseTransport* base = link.base
    cdef Engine* engine = link.csum.engine
    cdef SentFrame* sent_frame = <SentFrame*>payload - 1
    cdef uint32_t signals = 0
    if not base.is_summed:
        sent_frame.sum = link.csum.copy_and_sum(0, NULL, payload, size)
    sent_frame.next = NULL
    sent_frame.frame = frame[0]
    sent_frame.number = link.next_number
    sent_frame.size = size
    link.next_number += 1
    link.kept_bytes += sizeof(SentFrame) + size
    link.unasked_bytes += sizeof(SentFrame) + size
    if link.unasked_bytes > base.resend_limit // 4 and link.kept_bytes > base.resend_limit // 4:
        signals = WANTS_ANSWER
        link.unasked_bytes = 0
    transmit(link, sent_frame, payload, signals, base.room)

    if frame.kind == EAGER or frame.kind == MORE:
        link.sum_sent = sent_frame.sum
    if link.oldest == NULL:
        link.oldest = sent_frame
    else:
        link.newest.next = sent_frame
    link.newest = sent_frame
    start_timer(link)
    if link.kept_bytes > engine.counters.most_unacknowledged_bytes:
        engine.counters.most_unacknowledged_bytes = link.kept_bytes


cdef inline void forget_below(Link* link, uint32_t number) noexcept nogil:
    cdef SentFrame* sent_frame = link.oldest
    while sent_frame != NULL and <int32_t>(number - sent_frame.number) > 0:
        link.oldest = sent_frame.next
        if link.to_resend == sent_frame:
            link.to_resend = sent_frame.next
        link.kept_bytes -= sizeof(SentFrame) + sent_frame.size
        deallocate(&link.csum.engine.allocator, sent_frame, sizeof(SentFrame) + sent_frame.size)
        sent_frame = link.oldest
    if sent_frame == NULL:
        unlink(&link.unsettled)


cdef inline void hear(Link* link, const CsumHeader* csum_header) noexcept nogil:
    """Act on what a true csum header says about the frames that we sent. It may be a stale one."""
    if link.oldest != NULL:
        forget_below(link, csum_header.acknowledged)
    if <int16_t>(csum_header.round_asked - link.round_heard) > 0:
        link.round_heard = csum_header.round_asked
        link.to_resend = link.oldest
        link.owes_ack |= link.oldest == NULL
        link.timeout = 0
