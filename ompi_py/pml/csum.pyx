"""pml csum: ob1 with a CRC32C on every frame, and repair. This is its receiving half, and its set-up.

It stands between ob1 and each transport. A header is copied and checked before any field is used. A message's
bytes are checked in the buffer where they land; other frames are checked in scratch, and act from there.

A retry is used up only by damage or a gap that was seen; `liveness.pxd` judges silence. The engine's lock is
held.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdio cimport fprintf, stderr
from libc.stdlib cimport calloc
from libc.string cimport memcpy, strdup

from ompi_py.btl.btl cimport Btl, Sink
from ompi_py.btl.fault cimport commit_without_faults
from ompi_py.channel.layout cimport CELL_SIZE, Frame
from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.kernels.crc32c cimport crc_kernels
from ompi_py.pml cimport liveness, window
from ompi_py.pml.engine cimport ACTIVE, BODY, EAGER, IN_ACTIVE_MESSAGE, IN_CONTROL_FRAME, IN_HEADER
from ompi_py.pml.engine cimport IN_MESSAGE, IN_QUEUE, IN_TRANSIT, IN_WAITING_MESSAGE, MORE, Damage, Request
from ompi_py.pml.engine cimport Unexpected, connection, fail
from ompi_py.pml.receiving cimport Landing, find_landing, take_frame
from ompi_py.pml.session cimport ALL_SENT, BARE_SEAL, HAS_FAILED, KNOWS_FAILURE, MOST_PAYLOAD, WANTS_ANSWER
from ompi_py.pml.session cimport EVERY_FRAME, LINK_IS_LOST, PING, PONG
from ompi_py.pml.session cimport Carrier, Csum, Header, Record, Seal, Session
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport CHECKSUM_FAILED, NO_MEMORY, OK, TRANSPORT_FAILED
from ompi_py.system.links cimport Link, make_empty, unlink
from ompi_py.system.linux cimport MILLISECOND, now_ns


cdef enum:
    WINDOW_INSIDE_A_NODE = 256 << 10  # Stays in the second-level cache.
    WINDOW_BETWEEN_NODES = 2 << 20
    # Unreadable frames that come closer together than this may all have been sent before we asked.
    ONE_VOLLEY = MILLISECOND


cdef enum Verdict:
    TAKEN
    DAMAGED
    PUT_OFF  # The transport is to offer it again.


cdef void print_failure(const Csum* csum, const Damage* damage) noexcept nogil:
    """The program may be busy or over, with no call left to raise in."""
    cdef const char* cause = "a frame could not be repaired"
    if damage.place == IN_TRANSIT and damage.tag == EVERY_FRAME:
        cause = "it loses every frame, one way or both"
    if 0 <= damage.sender < csum.engine.size and 0 <= damage.receiver < csum.engine.size:
        fprintf(
            stderr,
            "ompi-py: ChecksumError on rank %d: the link from rank %d on %s to rank %d on %s has failed: "
            "%s\n",
            csum.engine.rank, damage.sender, csum.hosts[damage.sender], damage.receiver,
            csum.hosts[damage.receiver], cause,
        )


cdef void fail_link(Session* session, const Damage* damage) noexcept nogil:
    """The timer goes on telling the peer until it answers."""
    cdef Engine* engine = session.csum.engine
    if not engine.failure:
        engine.checker.damage = damage[0]
        print_failure(session.csum, damage)
    session.damage = damage[0]
    fail(engine, CHECKSUM_FAILED)
    wake(&engine.mailbox.sleepers)
    window.forget_below(session, session.next_number)
    session.has_failed = session.owes_seal = True
    window.start_timer(session)


cdef void fail_lost_link(Session* session, int sender, int receiver) noexcept nogil:
    cdef Damage damage = Damage(sender, receiver, IN_TRANSIT, EVERY_FRAME, 0, 0, 0)
    if not session.has_failed:
        fail_link(session, &damage)


cdef inline void note_peer_knows_failure(Session* session) noexcept nogil:
    session.peer_knows_failure = True
    unlink(&session.unsettled)


cdef void take_lost_link(Session* session) noexcept nogil:
    fail_lost_link(session, session.vc.rank, session.csum.engine.rank)
    note_peer_knows_failure(session)


cdef void run_timers(Engine* engine, int64_t now) noexcept nogil:
    cdef Csum* csum = <Csum*>engine.checker
    cdef Session* session
    cdef Link* link
    window.run_timers(engine, now)
    liveness.beat(engine)
    if now < csum.next_look:
        return
    csum.next_look = now + liveness.LOOK_INTERVAL
    cdef uint32_t reporter = load_relaxed(&engine.mailbox.lost_link)
    cdef VC* vc = connection(engine, reporter - 1) if reporter else NULL
    if vc != NULL and window.session_of(vc) != NULL:
        take_lost_link(<Session*>vc.session)
        store_relaxed(&engine.mailbox.lost_link, 0)
    link = csum.checker.unsettled.next
    while link != &csum.checker.unsettled:
        session = <Session*>(link - 1)
        link = link.next
        if liveness.is_lost(session):
            fail_lost_link(session, engine.rank, session.vc.rank)
            if liveness.report_lost(session):
                note_peer_knows_failure(session)


cdef void warn_once(Session* session) noexcept nogil:
    cdef int sender = session.vc.rank, receiver = session.csum.engine.rank
    if not session.has_warned:
        session.has_warned = True
        fprintf(
            stderr,
            "ompi-py: warning: a frame from rank %d on %s to rank %d on %s was damaged or lost, and is being "
            "repaired; ompi_py.stats() counts further ones\n",
            sender, session.csum.hosts[sender], receiver, session.csum.hosts[receiver],
        )


cdef void ask_again(Session* session) noexcept nogil:
    """Start a new round. The last one has been heard."""
    session.retries += session.has_new_damage
    if session.retries > session.csum.checker.retries:
        fail_link(session, &session.damage)
        return
    warn_once(session)
    session.round_asked += 1
    session.is_round_heard = session.has_new_damage = False
    session.owes_seal = True
    session.asked_at = now_ns()


cdef inline void count_error(Session* session) noexcept nogil:
    session.csum.engine.counters.csum_errors += 1
    session.vc.traffic.csum_errors += 1


cdef void note_damage(
    Session* session, int place, int tag, uint64_t offset, uint32_t sum_sent, uint32_t sum_found
) noexcept nogil:
    cdef Engine* engine = session.csum.engine
    count_error(session)
    if not session.has_failed and (place not in (IN_HEADER, IN_TRANSIT) or session.damage.place == IN_HEADER):
        session.damage = Damage(session.vc.rank, engine.rank, place, tag, offset, sum_sent, sum_found)
    session.has_new_damage = True


cdef inline void start_afresh(Session* session) noexcept nogil:
    session.retries = 0
    session.has_new_damage = False
    session.damage.place = IN_HEADER


cdef void take_unreadable(Session* session) noexcept nogil:
    """It may have been any frame: the awaited one, a later one, or a bare seal."""
    if session.is_round_heard:
        ask_again(session)
    elif now_ns() - session.asked_at > ONE_VOLLEY:
        session.asked_at = now_ns()
        session.owes_seal = True
        session.unreadable_in_a_row += 1
        if session.unreadable_in_a_row >= session.csum.checker.retries:
            fail_link(session, &session.damage)


cdef inline uint32_t land(
    Csum* csum, uint32_t sum, char* target, size_t room, const char* data, size_t size
) noexcept nogil:
    """Copy what fits, and sum it all."""
    sum = csum.copy_and_sum(sum, target, data, room)
    return sum if room == size else csum.copy_and_sum(sum, NULL, data + room, size - room)


cdef inline Verdict take_data(
    Session* session, const Frame* frame, uint32_t sum_sent, const char* payload, size_t size
) noexcept nogil:
    """A MORE or BODY frame."""
    cdef Csum* csum = session.csum
    cdef VC* vc = session.vc
    cdef Landing landing
    if not find_landing(csum.engine, vc, frame, size, &landing):
        fail(csum.engine, TRANSPORT_FAILED)
        return PUT_OFF
    cdef uint32_t earlier = session.sum_received if frame.kind == MORE else 0
    cdef uint32_t sum = csum.copy_and_sum(earlier, NULL, payload, size) if landing.is_symmetric else sum_sent
    if sum == sum_sent:
        sum = land(csum, earlier, landing.target, landing.room, payload, size)
    if sum != sum_sent:
        note_damage(session, IN_MESSAGE, landing.tag, landing.offset, sum_sent, sum)
        return DAMAGED
    if frame.kind == MORE:
        session.sum_received = sum
        if vc.buffering != NULL:
            (<Unexpected*>vc.buffering).sum = sum
    take_frame(csum.engine, vc, frame, NULL, size)
    return TAKEN


cdef inline Verdict take_eager(Session* session, Header* header, const char* payload) noexcept nogil:
    """The header matches by itself, which gives the payload its place."""
    cdef Verdict verdict = TAKEN
    if not session.has_begun_message:
        if take_frame(session.csum.engine, session.vc, &header.frame, NULL, 0) != OK:
            return PUT_OFF
        session.sum_received = 0
    if header.size:
        header.frame.kind = MORE
        verdict = take_data(session, &header.frame, header.seal.payload_sum, payload, header.size)
    session.has_begun_message = verdict != TAKEN
    return verdict


cdef Verdict take_through_scratch(Session* session, const Header* header, const char* payload) noexcept nogil:
    cdef Csum* csum = session.csum
    cdef uint32_t sum = csum.copy_and_sum(0, csum.scratch, payload, header.size)
    if sum == header.seal.payload_sum:
        if take_frame(csum.engine, session.vc, &header.frame, csum.scratch, header.size) != OK:
            return PUT_OFF
        return TAKEN
    if header.frame.kind == ACTIVE:
        note_damage(session, IN_ACTIVE_MESSAGE, 0, header.frame.context, header.seal.payload_sum, sum)
    else:
        note_damage(session, IN_CONTROL_FRAME, header.frame.tag, 0, header.seal.payload_sum, sum)
    return DAMAGED


cdef inline Verdict take_awaited(Session* session, Header* header, const char* payload) noexcept nogil:
    cdef Verdict verdict
    if header.frame.kind == EAGER:
        verdict = take_eager(session, header, payload)
    elif header.frame.kind == MORE or header.frame.kind == BODY:
        verdict = take_data(session, &header.frame, header.seal.payload_sum, payload, header.size)
    else:
        verdict = take_through_scratch(session, header, payload)
    if verdict == TAKEN:
        session.awaited_number += 1
        session.csum.engine.counters.frames_received += 1
        start_afresh(session)
    elif verdict == DAMAGED and session.is_round_heard:
        ask_again(session)
    return verdict


cdef void take_failure(Session* session, const Header* header, const char* payload) noexcept nogil:
    cdef Damage damage
    if header.size != sizeof(Damage):
        return
    if session.csum.copy_and_sum(0, <char*>&damage, payload, sizeof(Damage)) == header.seal.payload_sum:
        fail_link(session, &damage)
        note_peer_knows_failure(session)
        session.owes_seal = not header.seal.signals & KNOWS_FAILURE


cdef void take_signal(Session* session, const Header* header, const char* payload) noexcept nogil:
    if header.seal.signals & HAS_FAILED:
        take_failure(session, header, payload)
    elif header.seal.signals & LINK_IS_LOST:
        take_lost_link(session)
    elif header.seal.signals & PING:
        liveness.signal(session, PONG)
    else:
        session.has_pong = True


cdef inline Verdict take_readable(Session* session, Header* header, const char* payload) noexcept nogil:
    cdef const Seal* seal = &header.seal
    cdef int32_t ahead = seal.number - session.awaited_number
    cdef Verdict verdict = TAKEN
    window.hear(session, seal)
    session.unreadable_in_a_row = session.silent_looks = 0
    session.is_round_heard |= seal.round_heard == session.round_asked
    if ahead == 0 and header.frame.kind != BARE_SEAL:
        verdict = take_awaited(session, header, payload)
    elif ahead == 0 and seal.signals & ALL_SENT:
        start_afresh(session)  # Whatever was unreadable, we lack nothing.
    elif ahead > 0 and seal.round_heard == session.round_asked:
        if not session.has_new_damage:
            note_damage(session, IN_TRANSIT, 0, 0, 0, 0)
        ask_again(session)
    if verdict == PUT_OFF:
        liveness.answer_though_full(session)
    elif seal.signals & WANTS_ANSWER:
        session.owes_seal = True
    return verdict


cdef bint deliver(Sink* sink, VC* vc, const Frame* frame, const char* sealed, size_t size) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    cdef Session* session = window.session_of(vc)
    cdef Verdict verdict = TAKEN
    cdef uint32_t sum_sent = 0, sum = 1
    cdef Header header
    if session == NULL:
        store_relaxed(&engine.trouble, NO_MEMORY)
        return False
    if sizeof(Seal) <= size <= sizeof(Seal) + MOST_PAYLOAD:
        header.frame = frame[0]
        memcpy(&header.seal, sealed, sizeof(Seal))
        header.size = size - sizeof(Seal)
        header.sender = vc.rank
        header.receiver = engine.rank
        sum_sent, header.seal.header_sum = header.seal.header_sum, 0
        sum = session.csum.copy_and_sum(0, NULL, <const char*>&header, sizeof(header))

    if sum != sum_sent:
        note_damage(session, IN_HEADER, 0, 0, sum_sent, sum)
        if not session.has_failed:
            take_unreadable(session)
    elif header.seal.signals & (HAS_FAILED | PING | PONG | LINK_IS_LOST):
        take_signal(session, &header, sealed + sizeof(Seal))
    elif not session.has_failed:
        verdict = take_readable(session, &header, sealed + sizeof(Seal))
    engine.counters.csum_checked += verdict != PUT_OFF
    if session.owes_seal or session.to_resend != NULL:
        window.catch_up(session)
    return verdict != PUT_OFF


cdef bint reject(Sink* sink, VC* stuck) noexcept nogil:
    """A frame that is dropped here is missed by its number, like any other."""
    cdef Session* session = NULL if stuck == NULL else window.session_of(stuck)
    if session != NULL and not session.has_failed:
        note_damage(session, IN_QUEUE, 0, 0, 0, 0)
        fail_link(session, &session.damage)
        window.catch_up(session)
    return stuck == NULL


cdef uint32_t sum_of(Engine* engine, const char* data, size_t size) noexcept nogil:
    return (<Csum*>engine.checker).copy_and_sum(0, NULL, data, size)


cdef void copy_waiting(Engine* engine, Request* request, const Unexpected* early) noexcept nogil:
    """The sender has let go of the message, so damage now is past repair."""
    cdef Session* session = <Session*>early.vc.session
    cdef size_t room = min(early.stored, request.size)
    cdef uint32_t sum = land(session.csum, 0, request.data, room, early.data, early.stored)
    cdef Damage damage
    if sum != early.sum:
        damage = Damage(
            early.vc.rank, engine.rank, IN_WAITING_MESSAGE, early.entry.key.tag, 0, early.sum, sum
        )
        count_error(session)
        request.outcome = CHECKSUM_FAILED
        fail_link(session, &damage)


cdef bint ignore(Sink* sink, VC* vc, const Frame* frame, const char* sealed, size_t size) noexcept nogil:
    return True


cdef char* find_no_room(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    return NULL


cdef void run_no_timers(Engine* engine, int64_t now) noexcept nogil:
    pass


cdef void fall_silent(Engine* engine) noexcept nogil:
    """Give MPI no more frames, and drop those that come. For the end of a job in which a link has failed."""
    engine.sink.deliver = ignore
    if engine.checker != NULL:
        engine.checker.run_timers = run_no_timers
    if engine.remote != NULL and engine.checker != NULL:
        (<Carrier*>engine.remote.checks).reserve = find_no_room


cdef void* allocated(void* memory) except NULL:
    if memory == NULL:
        raise MemoryError("no memory for pml csum")
    return memory


cdef int take_over(Csum* csum, Btl* btl, size_t most_payload, size_t window_size) except -1:
    if btl == NULL:
        return 0
    cdef Carrier* carrier = <Carrier*>allocated(calloc(1, sizeof(Carrier)))
    carrier[0] = Carrier(
        csum, btl.reserve, btl.commit, commit_without_faults(btl), most_payload, window_size, NULL, False
    )
    btl.checks = carrier
    btl.reserve = window.reserve
    btl.commit = window.commit
    # Bytes that went beside the frames would go unchecked.
    btl.pull = NULL
    btl.push = NULL
    btl.can_send_direct = NULL
    btl.start_direct = NULL
    return 0


cdef int check_frames(Engine* engine, uint32_t retries, list hosts) except -1:
    """Turn an engine whose transports are open, and which has sent nothing, into pml csum."""
    cdef Csum* csum = <Csum*>allocated(calloc(1, sizeof(Csum)))
    csum.engine = engine
    csum.copy_and_sum = crc_kernels().run
    csum.hosts = <char**>allocated(calloc(engine.size, sizeof(char*)))
    for rank, host in enumerate(hosts):
        csum.hosts[rank] = <char*>allocated(strdup(host.encode(errors="replace")))
    csum.checker.fill = window.fill
    csum.checker.copy_waiting = copy_waiting
    csum.checker.sum = sum_of
    csum.checker.resume = window.resume
    csum.checker.run_timers = run_timers
    csum.checker.retries = retries
    make_empty(&csum.checker.blocked)
    make_empty(&csum.checker.unsettled)
    take_over(csum, engine.loopback, CELL_SIZE // 2 - sizeof(Record), WINDOW_INSIDE_A_NODE)
    take_over(csum, engine.shm, CELL_SIZE // 2 - sizeof(Record), WINDOW_INSIDE_A_NODE)
    take_over(csum, engine.remote, MOST_PAYLOAD, WINDOW_BETWEEN_NODES)
    engine.limits.announced_bytes = 0  # They would land from scratch, unchecked.
    engine.sink.deliver = deliver
    engine.sink.reject = reject
    engine.checker = &csum.checker
    return 0
