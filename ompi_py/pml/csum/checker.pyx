"""pml csum: ob1 with a CRC32C on every frame, and repair. This is its receiving half, and its set-up.

It stands between ob1 and each transport. A header is copied and checked before any field is used. A message's
bytes are checked in the buffer where they land, unless it has gaps; those, and other frames, are checked in
scratch and act from there.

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
from ompi_py.datatype.convertor cimport copy_data, is_packed
from ompi_py.kernels.crc32c cimport crc_kernels
from ompi_py.pml.csum cimport liveness, resend
from ompi_py.pml.csum.link cimport ALL_SENT, CSUM_ONLY, EVERY_FRAME, HAS_FAILED, KNOWS_FAILURE, LINK_IS_LOST
from ompi_py.pml.csum.link cimport MOST_PAYLOAD, PING, PONG, WANTS_ANSWER, BaseTransport, Csum, CsumHeader
from ompi_py.pml.csum.link cimport Link, SentFrame, SummedHeader
from ompi_py.pml.engine cimport ACTIVE, BODY, EAGER, IN_ACTIVE_MESSAGE, IN_CONTROL_FRAME, IN_HEADER
from ompi_py.pml.engine cimport IN_MESSAGE, IN_QUEUE, IN_TRANSIT, IN_WAITING_MESSAGE, MORE, Damage, Request
from ompi_py.pml.engine cimport IS_WHOLE, Unexpected, connection, fail
from ompi_py.pml.receiving cimport Landing, find_landing, take_frame
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport CHECKSUM_FAILED, NO_MEMORY, OK, TRANSPORT_FAILED
from ompi_py.system.linux cimport MILLISECOND, now_ns
from ompi_py.system.lists cimport ListItem, make_empty, unlink


cdef enum:
    RESEND_LIMIT_INSIDE_A_NODE = 256 << 10  # Stays in the second-level cache.
    RESEND_LIMIT_BETWEEN_NODES = 2 << 20
    # Unreadable frames that come closer together than this may all have been sent before we asked.
    ONE_VOLLEY = MILLISECOND


cdef enum CheckResult:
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


cdef void fail_link(Link* link, const Damage* damage) noexcept nogil:
    """The timer goes on telling the peer until it answers."""
    cdef Engine* engine = link.csum.engine
    if not engine.failure:
        engine.checker.damage = damage[0]
        print_failure(link.csum, damage)
    link.damage = damage[0]
    fail(engine, CHECKSUM_FAILED)
    wake(&engine.mailbox.sleepers)
    resend.forget_below(link, link.next_number)
    link.has_failed = link.owes_ack = True
    resend.start_timer(link)


cdef void fail_lost_link(Link* link, int sender, int receiver) noexcept nogil:
    cdef Damage damage = Damage(sender, receiver, IN_TRANSIT, EVERY_FRAME, 0, 0, 0)
    if not link.has_failed:
        fail_link(link, &damage)


cdef inline void note_peer_knows_failure(Link* link) noexcept nogil:
    link.peer_knows_failure = True
    unlink(&link.unsettled)


cdef void take_lost_link(Link* link) noexcept nogil:
    fail_lost_link(link, link.vc.rank, link.csum.engine.rank)
    note_peer_knows_failure(link)


cdef void take_neighbours_verdict(Engine* engine) noexcept nogil:
    cdef uint32_t reporter = load_relaxed(&engine.mailbox.lost_link)
    cdef VC* vc = connection(engine, reporter - 1) if reporter else NULL
    if vc != NULL and resend.link_of(vc) != NULL:
        take_lost_link(<Link*>vc.link)
        store_relaxed(&engine.mailbox.lost_link, 0)


cdef void run_timers(Engine* engine, int64_t now) noexcept nogil:
    cdef Csum* csum = <Csum*>engine.checker
    cdef Link* link
    cdef ListItem* list_item
    resend.run_timers(engine, now)
    liveness.beat(engine)
    if now < csum.next_look:
        return
    csum.next_look = now + liveness.LOOK_INTERVAL
    take_neighbours_verdict(engine)
    list_item = csum.checker.unsettled.next
    while list_item != &csum.checker.unsettled:
        link = <Link*>(list_item - 1)
        list_item = list_item.next
        if liveness.is_lost(link):
            fail_lost_link(link, engine.rank, link.vc.rank)
            if liveness.report_lost(link):
                note_peer_knows_failure(link)


cdef void warn_once(Link* link) noexcept nogil:
    cdef int sender = link.vc.rank, receiver = link.csum.engine.rank
    if not link.has_warned:
        link.has_warned = True
        fprintf(
            stderr,
            "ompi-py: warning: a frame from rank %d on %s to rank %d on %s was damaged or lost, and is being "
            "repaired; ompi_py.stats() counts further ones\n",
            sender, link.csum.hosts[sender], receiver, link.csum.hosts[receiver],
        )


cdef void ask_again(Link* link) noexcept nogil:
    """Start a new round. The last one has been heard."""
    link.retries += link.has_new_damage
    if link.retries > link.csum.checker.retries:
        fail_link(link, &link.damage)
        return
    warn_once(link)
    link.round_asked += 1
    link.is_round_heard = link.has_new_damage = False
    link.owes_ack = True
    link.asked_at = now_ns()


cdef inline void count_error(Link* link) noexcept nogil:
    link.csum.engine.counters.csum_errors += 1
    link.vc.traffic.csum_errors += 1


cdef void note_damage(
    Link* link, int place, int tag, uint64_t offset, uint32_t sum_sent, uint32_t sum_found
) noexcept nogil:
    cdef Engine* engine = link.csum.engine
    count_error(link)
    if not link.has_failed and (place not in (IN_HEADER, IN_TRANSIT) or link.damage.place == IN_HEADER):
        link.damage = Damage(link.vc.rank, engine.rank, place, tag, offset, sum_sent, sum_found)
    link.has_new_damage = True


cdef inline void start_afresh(Link* link) noexcept nogil:
    link.retries = 0
    link.has_new_damage = False
    link.damage.place = IN_HEADER


cdef void take_unreadable(Link* link) noexcept nogil:
    """It may have been any frame: the awaited one, a later one, or a CSUM_ONLY frame."""
    if link.is_round_heard:
        ask_again(link)
    elif now_ns() - link.asked_at > ONE_VOLLEY:
        link.asked_at = now_ns()
        link.owes_ack = True
        link.unreadable_in_a_row += 1
        if link.unreadable_in_a_row >= link.csum.checker.retries:
            fail_link(link, &link.damage)


cdef inline uint32_t land(
    Csum* csum, uint32_t sum, char* target, size_t room, const char* data, size_t size
) noexcept nogil:
    """Copy what fits, and sum it all."""
    sum = csum.copy_and_sum(sum, target, data, room)
    return sum if room == size else csum.copy_and_sum(sum, NULL, data + room, size - room)


cdef inline CheckResult take_data(
    Link* link, const Frame* frame, uint32_t sum_sent, const char* payload, size_t size
) noexcept nogil:
    """A MORE or BODY frame."""
    cdef Csum* csum = link.csum
    cdef VC* vc = link.vc
    cdef Landing landing
    if not find_landing(csum.engine, vc, frame, size, &landing):
        fail(csum.engine, TRANSPORT_FAILED)
        return PUT_OFF
    cdef uint32_t earlier = link.sum_received if frame.kind == MORE else 0
    cdef uint32_t sum = csum.copy_and_sum(earlier, NULL, payload, size) if landing.is_symmetric else sum_sent
    if landing.has_gaps:
        sum = csum.copy_and_sum(earlier, csum.scratch, payload, size)
    elif sum == sum_sent:
        sum = land(csum, earlier, landing.target, landing.room, payload, size)
    if sum != sum_sent:
        note_damage(link, IN_MESSAGE, landing.tag, landing.offset, sum_sent, sum)
        return DAMAGED
    if frame.kind == MORE:
        link.sum_received = sum
        if vc.buffering != NULL:
            (<Unexpected*>vc.buffering).sum = sum
    take_frame(csum.engine, vc, frame, csum.scratch if landing.has_gaps else NULL, size)
    return TAKEN


cdef inline CheckResult take_eager(Link* link, SummedHeader* header, const char* payload) noexcept nogil:
    """The header matches by itself, which gives the payload its place."""
    cdef CheckResult verdict = TAKEN
    cdef Frame opening = header.frame
    if opening.flags & IS_WHOLE and header.size:
        opening.length, opening.flags = header.size, opening.flags & ~IS_WHOLE
    if not link.has_begun_message:
        if take_frame(link.csum.engine, link.vc, &opening, NULL, 0) != OK:
            return PUT_OFF
        link.sum_received = 0
    if header.size:
        header.frame.kind = MORE
        verdict = take_data(link, &header.frame, header.csum_header.payload_sum, payload, header.size)
    link.has_begun_message = verdict != TAKEN
    return verdict


cdef CheckResult take_through_scratch(
    Link* link, const SummedHeader* header, const char* payload
) noexcept nogil:
    cdef Csum* csum = link.csum
    cdef uint32_t sum = csum.copy_and_sum(0, csum.scratch, payload, header.size)
    if sum == header.csum_header.payload_sum:
        if take_frame(csum.engine, link.vc, &header.frame, csum.scratch, header.size) != OK:
            return PUT_OFF
        return TAKEN
    if header.frame.kind == ACTIVE:
        note_damage(link, IN_ACTIVE_MESSAGE, 0, header.frame.context, header.csum_header.payload_sum, sum)
    else:
        note_damage(link, IN_CONTROL_FRAME, header.frame.tag, 0, header.csum_header.payload_sum, sum)
    return DAMAGED


cdef inline CheckResult take_awaited(Link* link, SummedHeader* header, const char* payload) noexcept nogil:
    cdef CheckResult verdict
    if header.frame.kind == EAGER:
        verdict = take_eager(link, header, payload)
    elif header.frame.kind == MORE or header.frame.kind == BODY:
        verdict = take_data(link, &header.frame, header.csum_header.payload_sum, payload, header.size)
    else:
        verdict = take_through_scratch(link, header, payload)
    if verdict == TAKEN:
        link.awaited_number += 1
        link.csum.engine.counters.frames_received += 1
        start_afresh(link)
    elif verdict == DAMAGED and link.is_round_heard:
        ask_again(link)
    return verdict


cdef void take_failure(Link* link, const SummedHeader* header, const char* payload) noexcept nogil:
    cdef Damage damage
    if header.size != sizeof(Damage):
        return
    if link.csum.copy_and_sum(0, <char*>&damage, payload, sizeof(Damage)) == header.csum_header.payload_sum:
        fail_link(link, &damage)
        note_peer_knows_failure(link)
        link.owes_ack = not header.csum_header.signals & KNOWS_FAILURE


cdef void take_signal(Link* link, const SummedHeader* header, const char* payload) noexcept nogil:
    if header.csum_header.signals & HAS_FAILED:
        take_failure(link, header, payload)
    elif header.csum_header.signals & LINK_IS_LOST:
        take_lost_link(link)
    elif header.csum_header.signals & PING:
        liveness.send_flag(link, PONG)
    else:
        link.has_pong = True


cdef inline CheckResult take_readable(Link* link, SummedHeader* header, const char* payload) noexcept nogil:
    cdef const CsumHeader* csum_header = &header.csum_header
    cdef int32_t ahead = csum_header.number - link.awaited_number
    cdef CheckResult verdict = TAKEN
    resend.hear(link, csum_header)
    link.unreadable_in_a_row = link.silent_looks = 0
    link.is_round_heard |= csum_header.round_heard == link.round_asked
    if ahead == 0 and header.frame.kind != CSUM_ONLY:
        verdict = take_awaited(link, header, payload)
    elif ahead == 0 and csum_header.signals & ALL_SENT:
        start_afresh(link)  # Whatever was unreadable, we lack nothing.
    elif ahead > 0 and csum_header.round_heard == link.round_asked:
        if not link.has_new_damage:
            note_damage(link, IN_TRANSIT, 0, 0, 0, 0)
        ask_again(link)
    if verdict == PUT_OFF:
        liveness.answer_though_full(link)
    elif csum_header.signals & WANTS_ANSWER:
        link.owes_ack = True
    return verdict


cdef bint deliver(
    Sink* sink, VC* vc, const Frame* frame, const char* checked_frame, size_t size
) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    cdef Link* link = resend.link_of(vc)
    cdef CheckResult verdict = TAKEN
    cdef uint32_t sum_sent = 0, sum = 1
    cdef SummedHeader header
    if link == NULL:
        store_relaxed(&engine.trouble, NO_MEMORY)
        return False
    if sizeof(CsumHeader) <= size <= sizeof(CsumHeader) + MOST_PAYLOAD:
        header.frame = frame[0]
        memcpy(&header.csum_header, checked_frame, sizeof(CsumHeader))
        header.size = size - sizeof(CsumHeader)
        header.sender = vc.rank
        header.receiver = engine.rank
        sum_sent, header.csum_header.header_sum = header.csum_header.header_sum, 0
        sum = link.csum.copy_and_sum(0, NULL, <const char*>&header, sizeof(header))

    if sum != sum_sent:
        note_damage(link, IN_HEADER, 0, 0, sum_sent, sum)
        if not link.has_failed:
            take_unreadable(link)
    elif header.csum_header.signals & (HAS_FAILED | PING | PONG | LINK_IS_LOST):
        take_signal(link, &header, checked_frame + sizeof(CsumHeader))
    elif not link.has_failed:
        verdict = take_readable(link, &header, checked_frame + sizeof(CsumHeader))
    engine.counters.csum_checked += verdict != PUT_OFF
    if link.owes_ack or link.to_resend != NULL:
        resend.catch_up(link)
    return verdict != PUT_OFF


cdef bint reject(Sink* sink, VC* stuck) noexcept nogil:
    """A frame that is dropped here is missed by its number, like any other."""
    cdef Link* link = NULL if stuck == NULL else resend.link_of(stuck)
    if link != NULL and not link.has_failed:
        note_damage(link, IN_QUEUE, 0, 0, 0, 0)
        fail_link(link, &link.damage)
        resend.catch_up(link)
    return stuck == NULL


cdef uint32_t sum_of(Engine* engine, const char* data, size_t size) noexcept nogil:
    return (<Csum*>engine.checker).copy_and_sum(0, NULL, data, size)


cdef void copy_waiting(Engine* engine, Request* request, const Unexpected* early) noexcept nogil:
    """The sender has let go of the message, so damage now is past repair."""
    cdef Link* link = <Link*>early.vc.link
    cdef size_t room = min(early.stored, request.size)
    cdef bint has_gaps = is_packed(request.data)
    cdef uint32_t sum = land(link.csum, 0, NULL if has_gaps else request.data, room, early.data, early.stored)
    cdef Damage damage
    if has_gaps:
        copy_data(request.data, early.data, room)
    if sum != early.sum:
        damage = Damage(
            early.vc.rank, engine.rank, IN_WAITING_MESSAGE, early.entry.key.tag, 0, early.sum, sum
        )
        count_error(link)
        request.outcome = CHECKSUM_FAILED
        fail_link(link, &damage)


cdef bint ignore(
    Sink* sink, VC* vc, const Frame* frame, const char* checked_frame, size_t size
) noexcept nogil:
    return True


cdef char* find_no_room(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    return NULL


cdef void run_no_timers(Engine* engine, int64_t now) noexcept nogil:
    pass


cdef void fall_silent(Engine* engine) noexcept nogil:
    """Give MPI no more frames, and drop those that come. For the end of a job in which a link has failed."""
    engine.sink.deliver = ignore
    if engine.checker != NULL:
        take_neighbours_verdict(engine)  # It may have come since the last look.
        engine.checker.run_timers = run_no_timers
    if engine.remote != NULL and engine.checker != NULL:
        (<BaseTransport*>engine.remote.checks).reserve = find_no_room


cdef void* allocated(void* memory) except NULL:
    if memory == NULL:
        raise MemoryError("no memory for pml csum")
    return memory


cdef int take_over(Csum* csum, Btl* btl, size_t most_payload, size_t kept_size) except -1:
    if btl == NULL:
        return 0
    cdef BaseTransport* base = <BaseTransport*>allocated(calloc(1, sizeof(BaseTransport)))
    base[0] = BaseTransport(
        csum, btl.reserve, btl.commit, commit_without_faults(btl), most_payload, kept_size, NULL, False
    )
    btl.checks = base
    btl.reserve = resend.reserve
    btl.commit = resend.commit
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
    csum.checker.fill = resend.fill
    csum.checker.copy_waiting = copy_waiting
    csum.checker.sum = sum_of
    csum.checker.resume = resend.resume
    csum.checker.run_timers = run_timers
    csum.checker.retries = retries
    make_empty(&csum.checker.blocked)
    make_empty(&csum.checker.unsettled)
    take_over(csum, engine.loopback, CELL_SIZE // 2 - sizeof(SentFrame), RESEND_LIMIT_INSIDE_A_NODE)
    take_over(csum, engine.shm, CELL_SIZE // 2 - sizeof(SentFrame), RESEND_LIMIT_INSIDE_A_NODE)
    take_over(csum, engine.remote, MOST_PAYLOAD, RESEND_LIMIT_BETWEEN_NODES)
    engine.limits.rts_payload = 0  # They would land from scratch, unchecked.
    engine.sink.deliver = deliver
    engine.sink.reject = reject
    engine.checker = &csum.checker
    return 0
