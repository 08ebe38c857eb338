"""The sending half of pml csum: sealing frames, keeping them until acknowledged, and sending them again."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy

from ompi_py.btl.btl cimport FRAGMENT_UNIT, NEEDS_ANSWER, Btl
from ompi_py.channel.handover cimport hand_over
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.pml.engine cimport EAGER, MORE, Damage, Engine, note_backlog, transport
from ompi_py.pml.session cimport ALL_SENT, BARE_SEAL, HAS_FAILED, KNOWS_FAILURE, WANTS_ANSWER
from ompi_py.pml.session cimport Carrier, Header, Record, Seal, Session
from ompi_py.system.atomics cimport store_relaxed64
from ompi_py.system.links cimport Link, append, is_empty, make_empty, unlink
from ompi_py.system.linux cimport MILLISECOND
from ompi_py.system.memory cimport allocate, deallocate


cdef enum:
    BEFORE_WRAP = 20  # The counts start here, so that every job and test wraps them.
    FIRST_PATIENCE = MILLISECOND
    MOST_PATIENCE = 256 * MILLISECOND


cdef inline Session* session_of(VC* vc) noexcept nogil:
    """Made on first use. NULL if there is no memory."""
    cdef Session* session = <Session*>vc.session
    if session == NULL:
        session = <Session*>calloc(1, sizeof(Session))
        if session != NULL:
            make_empty(&session.blocked)
            make_empty(&session.unsettled)
            session.carrier = <Carrier*>transport(vc).checks
            session.csum = session.carrier.csum
            session.vc = vc
            session.is_round_heard = True
            session.next_number = session.awaited_number = <uint32_t>-BEFORE_WRAP
            session.round_asked = session.round_heard = <uint16_t>-BEFORE_WRAP
            vc.session = session
    return session


cdef inline void transmit(
    Session* session, const Record* record, const char* payload, uint32_t signals, char* room
) noexcept nogil:
    """Seal a frame into room that the transport has granted."""
    cdef VC* vc = session.vc
    cdef Header header
    header.frame = record.frame
    header.seal = Seal(
        0, record.sum, record.number, session.awaited_number, session.round_asked, session.round_heard,
        signals,
    )
    header.size = record.size
    header.sender = session.csum.engine.rank
    header.receiver = vc.rank
    if signals & WANTS_ANSWER and 2 * session.window_bytes > session.carrier.window:
        header.frame.flags |= NEEDS_ANSWER
    header.seal.header_sum = session.csum.copy_and_sum(0, NULL, <const char*>&header, sizeof(header))
    if vc.shared != NULL:
        hand_over(&vc.shared.handover, room + sizeof(Seal), payload, record.size)
    else:
        copy_bytes(room + sizeof(Seal), payload, record.size)
    memcpy(room, &header.seal, sizeof(Seal))
    session.carrier.commit(transport(vc), vc, &header.frame, room, sizeof(Seal) + record.size)


cdef inline bint try_to_transmit(
    Session* session, const Record* record, const char* payload, uint32_t signals
) noexcept nogil:
    cdef Btl* btl = transport(session.vc)
    cdef size_t size = sizeof(Seal) + record.size
    cdef char* room = session.carrier.reserve(btl, session.vc, &size)
    if room == NULL:
        return False
    if size < sizeof(Seal) + record.size:  # A frame keeps its size. Cells come back as the peers read.
        btl.withdraw(btl, session.vc, room, size)
        return False
    transmit(session, record, payload, signals, room)
    return True


cdef inline bint send_bare_seal(Session* session) noexcept nogil:
    cdef const char* damage = <const char*>&session.damage
    cdef uint32_t signals = session.owed_signals | (ALL_SENT if session.to_resend == NULL else 0)
    cdef Record record
    record.frame = Frame(0, 0, 0, 0, 0, BARE_SEAL, NEEDS_ANSWER if signals & WANTS_ANSWER else 0)
    record.number = session.next_number if session.to_resend == NULL else session.to_resend.number
    record.size = record.sum = 0
    if session.has_failed:
        signals = HAS_FAILED | (KNOWS_FAILURE if session.peer_knows_failure else 0)
        record.size = sizeof(Damage)
        record.sum = session.csum.copy_and_sum(0, NULL, damage, sizeof(Damage))
    if not try_to_transmit(session, &record, damage, signals):
        return False
    session.owes_seal = False
    session.owed_signals = 0
    return True


cdef inline int catch_up(Session* session) noexcept nogil:
    """Send the seal that is owed and the frames that were asked for, as far as there is room."""
    cdef Engine* engine = session.csum.engine
    cdef Record* record
    cdef int sent = session.owes_seal and send_bare_seal(session)
    while session.to_resend != NULL:
        record = session.to_resend
        if not try_to_transmit(session, record, <char*>(record + 1), 0 if record.next else WANTS_ANSWER):
            break
        session.to_resend = record.next
        engine.counters.csum_resent += 1
        session.vc.traffic.csum_resent += 1
        sent += 1
    if not session.owes_seal and session.to_resend == NULL:
        unlink(&session.blocked)
    elif is_empty(&session.blocked):
        append(&engine.checker.blocked, &session.blocked)
        note_backlog(engine, True)
    return sent


cdef inline int resume(Engine* engine) noexcept nogil:
    cdef Link* link = engine.checker.blocked.next
    cdef int sent = 0
    while link != &engine.checker.blocked:
        link = link.next
        sent += catch_up(<Session*>link.previous)
    return sent


cdef inline void start_timer(Session* session) noexcept nogil:
    """Its time counts from when `run_timers` first sees it, which saves a send the look at the clock."""
    if is_empty(&session.unsettled):
        append(&session.csum.checker.unsettled, &session.unsettled)
        session.patience = 0


cdef inline void run_timers(Engine* engine, int64_t now) noexcept nogil:
    """Remind peers of what they have not acknowledged. They then ask for it, unless they were only slow."""
    cdef Link* link = engine.checker.unsettled.next
    cdef Session* session
    cdef uint32_t oldest
    store_relaxed64(&engine.checker.next_timer, now + FIRST_PATIENCE // 2)
    while link != &engine.checker.unsettled:
        session = <Session*>(link - 1)
        link = link.next
        oldest = session.oldest.number if session.oldest != NULL else session.next_number
        if session.patience == 0 or oldest != session.timed_number:
            session.timed_number = oldest
            session.patience = FIRST_PATIENCE
        elif now < session.deadline:
            continue
        else:
            session.patience = min(2 * session.patience, <int64_t>MOST_PATIENCE)
            session.owes_seal = True
            session.owed_signals = WANTS_ANSWER
            catch_up(session)
        session.deadline = now + session.patience


cdef inline char* reserve(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    """Room in the window. The transport's room is taken too, since it decides the frame's size."""
    cdef Session* session = session_of(vc)
    cdef Carrier* carrier = <Carrier*>btl.checks
    if session == NULL or session.to_resend != NULL or session.has_failed:
        return NULL
    if session.window_bytes >= carrier.window:
        return NULL
    cdef size_t wanted = min(size[0], carrier.most_payload), granted = sizeof(Seal) + wanted
    carrier.room = carrier.reserve(btl, vc, &granted)
    if carrier.room == NULL:
        return NULL
    if granted < sizeof(Seal) + wanted:
        wanted = (granted - sizeof(Seal)) // FRAGMENT_UNIT * FRAGMENT_UNIT
    cdef Record* record = <Record*>allocate(&carrier.csum.engine.allocator, sizeof(Record) + wanted)
    if record == NULL:
        btl.withdraw(btl, vc, carrier.room, granted)
        return NULL
    carrier.is_summed = False
    size[0] = wanted
    return <char*>(record + 1)


cdef inline void fill(
    VC* vc, const Frame* frame, char* payload, size_t prefix_size, const char* data, size_t size
) noexcept nogil:
    cdef Session* session = <Session*>vc.session
    cdef uint32_t sum = session.sum_sent if frame.kind == MORE else 0
    if prefix_size:
        sum = session.csum.copy_and_sum(sum, NULL, payload, prefix_size)
    (<Record*>payload - 1).sum = session.csum.copy_and_sum(sum, payload + prefix_size, data, size)
    session.carrier.is_summed = True


cdef inline void commit(Btl* btl, VC* vc, const Frame* frame, char* payload, size_t size) noexcept nogil:
    cdef Session* session = <Session*>vc.session
    cdef Carrier* carrier = session.carrier
    cdef Engine* engine = session.csum.engine
    cdef Record* record = <Record*>payload - 1
    cdef uint32_t signals = 0
    if not carrier.is_summed:
        record.sum = session.csum.copy_and_sum(0, NULL, payload, size)
    record.next = NULL
    record.frame = frame[0]
    record.number = session.next_number
    record.size = size
    session.next_number += 1
    session.window_bytes += sizeof(Record) + size
    session.unasked_bytes += sizeof(Record) + size
    if session.unasked_bytes > carrier.window // 4 and session.window_bytes > carrier.window // 4:
        signals = WANTS_ANSWER
        session.unasked_bytes = 0
    transmit(session, record, payload, signals, carrier.room)

    if frame.kind == EAGER or frame.kind == MORE:
        session.sum_sent = record.sum
    if session.oldest == NULL:
        session.oldest = record
    else:
        session.newest.next = record
    session.newest = record
    start_timer(session)
    if session.window_bytes > engine.counters.most_unacknowledged_bytes:
        engine.counters.most_unacknowledged_bytes = session.window_bytes


cdef inline void forget_below(Session* session, uint32_t number) noexcept nogil:
    cdef Record* record = session.oldest
    while record != NULL and <int32_t>(number - record.number) > 0:
        session.oldest = record.next
        if session.to_resend == record:
            session.to_resend = record.next
        session.window_bytes -= sizeof(Record) + record.size
        deallocate(&session.csum.engine.allocator, record, sizeof(Record) + record.size)
        record = session.oldest
    if record == NULL:
        unlink(&session.unsettled)


cdef inline void hear(Session* session, const Seal* seal) noexcept nogil:
    """Act on what a true seal says about the frames that we sent. It may be a stale one."""
    if session.oldest != NULL:
        forget_below(session, seal.acknowledged)
    if <int16_t>(seal.round_asked - session.round_heard) > 0:
        session.round_heard = seal.round_asked
        session.to_resend = session.oldest
        session.owes_seal |= session.oldest == NULL
        session.patience = 0
