"""The state of the pml: its frames, its requests, and the engine that owns them.

One lock, `sink.lock`, guards all of it. The few fields that are read without it say so.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from posix.unistd cimport write

from ompi_py.btl.btl cimport Btl, Direct, Sink
from ompi_py.btl.fault cimport FaultCounts
from ompi_py.channel.layout cimport Frame, Mailbox
from ompi_py.channel.node cimport Node
from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport Backoff, nudge_helper, wake
from ompi_py.datatype.pieces cimport Pieces, free_pieces
from ompi_py.instrument.record cimport is_recording
from ompi_py.kernels.strided cimport Spread
from ompi_py.pml.matching cimport Entry, MatchQueue
from ompi_py.system.atomics cimport load_relaxed, store_relaxed, store_relaxed64, store_release
from ompi_py.system.caller cimport OK, Caller, Outcome, unlock
from ompi_py.system.libmpi cimport Handle
from ompi_py.system.linux cimport now_ns
from ompi_py.system.lists cimport ListItem, append, is_empty, make_empty
from ompi_py.system.memory cimport Allocator, Pool, PoolItem, return_item, take_item


cdef enum FrameKind:
    # `context`, `source` and `tag` are the key to match. `length` is the whole message's, unless the frame
    # IS_WHOLE. Then, as in MORE and RTS, it holds the message's contents, which the pml only passes on.
    EAGER = 1
    # The next bytes of the VC's latest EAGER message.
    MORE
    # Request to send: a long or synchronous message's key. The payload is an RtsHeader, then the message's
    # first bytes.
    RTS
    # Clear to send: the receiver's answer to that. The payload is a CtsHeader.
    CTS
    # The next bytes that a CtsHeader asked for. `tag` is the receiver's request.
    BODY
    # An active message: a header of ACTIVE_HEADER bytes, then the part of its data at offset `context`.
    # `tag` is a verb for the engine's `active_handler`. INQUIRY is for `tasks.take_inquiry`, and the other
    # negative ones for its `control_handler`.
    ACTIVE
    # No payload. `tag` holds all of the bits below that are true of its sender.
    PEER_STATE


cdef enum:
    # The bits of a PEER_STATE.
    HAS_SUBSCRIBED = 1  # It waits for us, and wants to hear if we exit.
    IS_FULL = 2  # It keeps too much unexpected data, so we are to send every message by rendezvous.
    HAS_EXITED = 4  # No message of its program follows.
    HAS_FAILED = 8  # With that. Every message goes to it by rendezvous too, so that it can refuse them.
    IS_UNWINDING = 16  # It has entered a collective with an exception under way.
    WANTS_RENDEZVOUS = IS_FULL | HAS_FAILED


cdef enum:
    IS_WHOLE = 2  # Frame.flags of an EAGER: no MORE follows.
    # Frame.flags of an RTS, beside the transport's NEEDS_ANSWER.
    SENDER_WAITS = 2
    SENT_DIRECT = 4
    WANTS_RECEIPT = 64  # After the last BODY, a CTS is to say that the receiver has all that it wants.
    WAS_HELD = 128  # But for IS_FULL it would have been EAGER.
    # Of a CTS: the receiver has exited without matching the message. A true CTS follows at shutdown.
    REFUSED = 8
    # Of a CTS that is no last word: the sender is to write its range into the receiver's memory.
    INVITES = 16
    # Of the CTS with which the sender answers that. Its range is what it has not written.
    HAS_PUSHED = 32
    # Of a CTS that asks for nothing. It tells a profile's sender that its receiver is late no more.
    HAS_MATCHED = 2
    ACTIVE_HEADER = 32
    INQUIRY = -64


cdef struct RtsHeader:
    uint64_t length
    Spread source
    uint32_t request
    uint32_t sender_is_busy  # With other long copies, so the receiver had better make this one.


cdef struct CtsHeader:
    uint32_t sender_request
    uint32_t receiver_request
    # The bytes to send as BODY frames. If there are none, the receiver has all that it wants.
    uint64_t start
    uint64_t end
    uint64_t address  # Of the receiver's buffer, with INVITES.


cdef enum Stage:
    # A request in one of these waits in a queue of its VC for room to send that kind of frame.
    SENDING_EAGER
    SENDING_MORE
    SENDING_RTS
    SENDING_CTS
    SENDING_PUSHED
    SENDING_BODY
    SENDING_ACTIVE

    POSTED
    AWAITING_MORE
    AWAITING_CTS
    AWAITING_BODY
    PULLING
    PUSHING
    MOVING_DIRECT
    RUNNING_TASK  # No transfer: `data` is the Task that will complete it.
    DONE


cdef enum:
    NOTIFIES = 2


cdef struct Notifier:
    # How an event loop hears of requests that are done.
    ListItem done  # Of their `queued`.
    int eventfd  # Readable once that is not empty.


cdef struct Engine
cdef struct Request
cdef struct Unexpected

ctypedef void (*Continuation)(Engine* engine, Request* request) noexcept nogil


cdef struct Request:
    PoolItem item
    uint32_t is_done  # Read without the lock; after it, the request belongs to its owner alone.
    Stage stage
    Outcome outcome
    uint8_t is_awaited  # By a thread, or with NOTIFIES by the Notifier that is its `continuation_state`.
    uint8_t flags  # Of the RTS, sent or received, and of the CTSs since.
    uint8_t is_synchronous
    uint8_t is_elastic
    uint8_t is_cancelled
    uint8_t sender_is_busy
    uint8_t way  # Of a receive whose body is on its way: a Way.
    uint16_t long_sends_over  # Of a receive: how many of `long_sends_begun` were done when it began.
    int peer  # Of a receive that is POSTED: the source's rank in the world, or ANY.
    Pieces* pieces  # Where an elastic receive lands. If they are split, `data` is NULL.
    VC* vc  # NULL for a wildcard receive that has not matched.
    char* data  # It may be a packed address, as may that of `peer_buffer`.
    uint64_t size  # Of `data`.
    uint64_t length  # Of the message.
    uint64_t moved
    uint64_t end  # Where `moved` stops.
    Continuation on_done  # If set, nobody waits for the request: this disposes of it.
    Continuation after_frames  # Takes the place of `on_done` once a send to another node has left.
    void* continuation_state  # The continuation's.
    ListItem queued
    Entry entry  # Its key becomes the message's once it has matched.
    uint32_t peer_request
    uint32_t failed_pulls
    Spread peer_buffer
    int64_t pull_after_ns
    uint64_t moving_since  # For the profile: when a body began to move, or 0. Read without the lock.
    uint32_t contents  # Of the message.
    uint32_t ordinal  # For the trace: a received message's number among its sender's to us, from 1.
    Direct direct
    char header[ACTIVE_HEADER]


cdef struct Unexpected:
    PoolItem item
    Entry entry
    VC* vc
    uint8_t kind
    uint8_t flags
    uint32_t sum  # Under csum, of the bytes that are stored.
    uint32_t ordinal
    uint32_t contents
    char* data  # The frame's payload, in the bytes after this struct or from the allocator.
    uint64_t size  # Of `data`.
    uint64_t stored
    Request* fetching  # Of the body of one that WAS_HELD. It continues with a receive that has matched.


# Applies an active message. False if it changed nothing and is to be offered again later.
ctypedef bint (*ActiveHandler)(
    void* state, VC* vc, int verb, const char* header, uint64_t offset, const char* data, size_t size
) noexcept nogil


cdef struct Task:
    # Work of a higher layer that any thread which drives the engine carries on. All is under the lock.
    ListItem queued
    void (*take_turn)(Task* task) noexcept nogil
    void (*explain)(Task* task, void* wait_reasons) noexcept nogil


cdef struct Tasks:
    ListItem ready
    # The counts are also read without the lock.
    uint32_t unfinished
    uint32_t unattended  # Those that the helper must look after, since no thread need be waiting for them.
    uint32_t callbacks_due  # Those that need Python.
    uint32_t callbacks_running
    uint32_t callback_bell  # The helper's event count, for a thread that may take the GIL.
    uint64_t next_timer
    void (*run_timers)(Engine* engine, int64_t now) noexcept nogil
    void (*take_inquiry)(Engine* engine, VC* vc, const char* data, size_t size) noexcept nogil
    void (*run_callbacks)() noexcept nogil  # With the GIL, and without the lock.


cdef struct Damage:
    # Why a link has failed.
    int32_t sender
    int32_t receiver
    int32_t place  # A DamagedPlace.
    int32_t tag
    uint64_t offset
    uint32_t sum_sent
    uint32_t sum_found


cdef enum DamagedPlace:
    IN_HEADER
    IN_MESSAGE
    IN_CONTROL_FRAME
    IN_ACTIVE_MESSAGE
    IN_WAITING_MESSAGE  # Between its arrival and its receive.
    IN_TRANSIT  # The frame was lost.
    IN_QUEUE  # In the words by which a ring finds its next frame.


cdef struct Checker:
    # pml csum, as ob1 sees it. Its functions are called with the lock.
    # Copy a frame's data behind the `prefix_size` bytes that are in place, and sum both.
    void (*fill)(
        VC* vc, const Frame* frame, char* payload, size_t prefix_size, const char* data, size_t size
    ) noexcept nogil
    # Copy what has arrived of a message into the request that has matched it, and check it there.
    void (*copy_waiting)(Engine* engine, Request* request, const Unexpected* early) noexcept nogil
    uint32_t (*sum)(Engine* engine, const char* data, size_t size) noexcept nogil
    int (*resume)(Engine* engine) noexcept nogil  # Sends what found no room, and counts the frames.
    void (*run_timers)(Engine* engine, int64_t now) noexcept nogil
    ListItem blocked  # The links that have such frames.
    ListItem unsettled  # The links whose timers run.
    uint64_t next_timer  # Read without the lock.
    uint32_t retries
    Damage damage


cdef enum SingleCopyPolicy:
    WHERE_FASTER
    ALWAYS
    NEVER


cdef struct Limits:
    uint64_t eager
    uint64_t rts_payload
    uint64_t unexpected_inline
    uint64_t unexpected_total
    uint64_t pull_size
    uint32_t pull_failures
    SingleCopyPolicy single_copy


cdef struct Counters:
    uint64_t frames_sent
    uint64_t frames_received
    uint64_t rendezvous_sends
    uint64_t direct_sends
    uint64_t unexpected_messages
    uint64_t single_copies
    uint64_t single_copy_bytes
    uint64_t single_copy_failures
    uint64_t pushed_bytes
    uint64_t unexpected_bytes
    uint64_t most_unexpected_bytes
    uint64_t csum_checked
    uint64_t csum_errors
    uint64_t csum_resent
    uint64_t most_unacknowledged_bytes


cdef struct Engine:
    Sink sink

    # Read without the lock.
    uint32_t has_backlog  # Frames wait for room, a task is ready, or `pulls` is not empty.
    uint32_t directs_in_flight
    uint32_t given_up  # Transfers that go on after their blocking call has failed.
    uint32_t failure  # An Outcome. Once set, every call fails with it.
    uint32_t trouble  # An Outcome: why the latest poll had to leave a frame where it was.
    uint32_t turns  # Changes while a program's thread drives the engine.
    uint32_t spins_to_skip  # On a crowded machine: waits that are to yield at once,
    uint32_t spin_penalty  # and how many will after the next spin that is in vain.
    uint32_t arrivals  # Changes when a message joins `unexpected`.
    uint32_t completions  # Changes when a request of the program's is done.
    uint32_t notified_requests  # Those that have a Notifier. The helper attends to them.
    uint32_t notifications_asked  # Changes with each.
    uint32_t is_alert  # Either of `failed_peers` and `unwinding_peers` is nonzero.
    uint32_t calls_until_poke  # See `count_call`.
    uint32_t long_waits  # Counts those that have begun.
    uint32_t departures  # Changes when a wait may have become hopeless.
    uint32_t failed_peers
    uint32_t unwinding_peers
    uint32_t held_messages  # Unexpected ones that WAS_HELD marks, and that are not being fetched.
    uint32_t last_to_unwind
    uint64_t unwinding_since
    uint64_t first_poll_ns  # Of those that have followed each other since then.
    uint64_t last_poll_ns
    uint64_t stalled_before  # The waits that began before then can never end.
    uint64_t sleepless_before  # These may be holding up a peer that is inside MPI, and so keep polling it.
    uint64_t last_poke_ns
    uint64_t last_call_ns
    uint64_t core_is_contested_until
    uint64_t core_is_shared_until
    uint32_t last_yield_switched
    uint32_t* has_failed  # By rank.
    Tasks tasks

    # Fixed at start.
    int rank
    int size
    Mailbox* mailbox
    Btl* loopback
    Btl* shm
    Btl* remote  # Any of the three may be NULL.
    Node node
    Handle wire  # A native communicator of our own.
    Backoff backoff
    Limits limits
    Checker* checker  # NULL under ob1.
    # Called with the GIL, again and again, in a wait that has lasted `first_look_ns`. Nonzero: it raised.
    int (*check_long_wait)(void* wait) noexcept nogil
    int64_t first_look_ns

    VC** connections
    MatchQueue posted
    MatchQueue unexpected
    ListItem taken  # Messages that a matched probe has taken out of `unexpected`.
    ListItem stalled  # VCs with pending sends.
    ListItem pulls  # Requests that are PULLING or PUSHING, and have bytes left to copy.
    uint64_t long_sends  # Rendezvous sends not done, if `counts_as_long`: they will keep our core busy.
    bint awaits_long_send  # The latest of them.
    uint16_t long_sends_begun  # It wraps, which at worst picks the slower way to copy.
    Pool requests
    Pool unexpected_items
    Allocator allocator
    Allocator scratch  # For `direct.pyx`. Apart, so that its long blocks do not crowd out the frames'.
    uint64_t send_scratch  # Bytes of it that sends hold.
    ActiveHandler active_handler
    void* active_state
    uint64_t active_context  # Of the replies to active messages. The next is that of long puts.
    ActiveHandler control_handler
    # PEER_STATE frames and control messages, which are no sign of a program's activity.
    uint64_t control_frames_sent
    uint64_t control_frames_received
    uint32_t directs_arriving
    uint32_t peers_held  # How many have been told IS_FULL.
    uint64_t unexpected_room  # See backpressure.pxd.
    uint64_t unexpected_peak  # Since memory was last given back.
    bint has_raised_failure  # The program has been told of `failure`.
    uint8_t state_bits  # The PEER_STATE bits that are for all peers.
    bint has_exited  # The program is over, and the engine only serves its peers.
    FaultCounts faults
    int mpi_error
    Counters counters


cdef inline Request* request_of_list_item(ListItem* queued) noexcept nogil:
    return <Request*>(<char*>queued - <size_t>&(<Request*>NULL).queued)


cdef inline Unexpected* unexpected_of(Entry* entry) noexcept nogil:
    return <Unexpected*>(<char*>entry - <size_t>&(<Unexpected*>NULL).entry)


cdef inline uint64_t length_of(const Unexpected* message) noexcept nogil:
    return message.size if message.kind == EAGER else (<RtsHeader*>message.data).length


cdef inline bint counts_as_long(const Engine* engine, const Request* send) noexcept nogil:
    return send.vc.shared != NULL and send.size > engine.limits.eager


cdef inline Btl* transport(const VC* vc) noexcept nogil:
    return <Btl*>vc.transport


cdef inline VC* connection(Engine* engine, int rank) noexcept nogil:
    cdef VC* vc = engine.connections[rank]
    return vc if vc != NULL else engine.sink.connection(&engine.sink, rank)


cdef inline Request* new_request(Engine* engine) noexcept nogil:
    """A blank request, or NULL with the reason in `engine.requests.failure`."""
    cdef Request* request = <Request*>take_item(&engine.requests)
    if request != NULL:
        reset_request(request)
    return request


cdef inline void reset_request(Request* request) noexcept nogil:
    request.is_done = False
    request.outcome = OK
    request.is_awaited = False
    request.flags = 0
    request.is_synchronous = request.is_elastic = request.is_cancelled = request.sender_is_busy = False
    request.pieces = NULL
    request.moved = request.moving_since = request.ordinal = request.contents = 0
    request.on_done = NULL
    make_empty(&request.queued)


cdef inline Request* new_uncapped_request(Engine* engine) noexcept nogil:
    """For the engine's own needs, which are bounded, and for which no call could be refused."""
    cdef int64_t cap = engine.requests.cap
    if 0 <= cap <= engine.requests.size:
        engine.requests.cap = engine.requests.size + 1
    cdef Request* request = new_request(engine)
    engine.requests.cap = cap
    return request


cdef inline void free_request(Engine* engine, Request* request) noexcept nogil:
    return_item(&engine.requests, request)


cdef inline void discard_request(Engine* engine, Request* request) noexcept nogil:
    """Free a request whose result nobody has taken."""
    free_pieces(request.pieces)
    free_request(engine, request)


cdef inline Request* unless_done(Engine* engine, Request* request) noexcept nogil:
    """A send that has just begun; or NULL, with the request freed, if it went out whole."""
    if request.stage != DONE:
        return request
    free_request(engine, request)
    return NULL


cdef inline void notify(Notifier* notifier, Request* request) noexcept nogil:
    cdef uint64_t one = 1
    if is_empty(&notifier.done):
        write(notifier.eventfd, &one, sizeof(one))
    append(&notifier.done, &request.queued)


cdef inline void complete(Engine* engine, Request* request) noexcept nogil:
    request.stage = DONE
    if request.on_done != NULL:
        request.on_done(engine, request)
        return
    if request.is_awaited:
        engine.sink.satisfied = True
        if request.is_awaited & NOTIFIES:
            notify(<Notifier*>request.continuation_state, request)
    store_release(&request.is_done, True)  # Pairs with the acquire in `is_done`.
    store_release(&engine.completions, engine.completions + 1)
    wake(&engine.mailbox.sleepers)  # The lock stands in for the fence: a sleeper takes it for its last look.


cdef inline void note_as_moving(Request* request) noexcept nogil:
    if is_recording and not request.moving_since:
        store_relaxed64(&request.moving_since, now_ns())


cdef inline void start_direct(
    Engine* engine, Request* request, char* data, uint64_t size, uint32_t tag, bint is_send
) noexcept nogil:
    request.stage = MOVING_DIRECT
    request.direct.vc = request.vc
    request.direct.data = data
    request.direct.size = size
    request.direct.tag = tag
    request.direct.is_send = is_send
    store_relaxed(&engine.directs_in_flight, engine.directs_in_flight + 1)
    engine.directs_arriving += not is_send
    transport(request.vc).start_direct(transport(request.vc), &request.direct)


cdef inline void note_backlog(Engine* engine, bint has_backlog) noexcept nogil:
    if load_relaxed(&engine.has_backlog) != <uint32_t>has_backlog:
        store_relaxed(&engine.has_backlog, has_backlog)
        store_relaxed(&engine.mailbox.has_backlog, has_backlog)


cdef inline void leave_work_behind(Engine* engine) noexcept nogil:
    """There is work that no peer will remind us of, and this thread may not come back for it."""
    note_backlog(engine, True)
    wake(&engine.mailbox.sleepers)
    nudge_helper(engine.mailbox)


cdef inline bint is_backlogged(const Engine* engine) noexcept nogil:
    if engine.checker != NULL and not is_empty(&engine.checker.blocked):
        return True
    return not (is_empty(&engine.stalled) and is_empty(&engine.pulls) and is_empty(&engine.tasks.ready))


cdef inline bint has_transfers(const Engine* engine) noexcept nogil:
    """Whether anything is under way that would move on without a further call by any program."""
    if engine.checker != NULL and not is_empty(&engine.checker.unsettled):
        return True
    return engine.directs_in_flight or is_backlogged(engine)


cdef inline uint64_t program_frames(const Engine* engine) noexcept nogil:
    cdef uint64_t frames = engine.counters.frames_sent + engine.counters.frames_received
    return frames - engine.control_frames_sent - engine.control_frames_received


cdef inline void fail(Engine* engine, Outcome failure) noexcept nogil:
    if not load_relaxed(&engine.failure):
        store_relaxed(&engine.failure, failure)


cdef inline void leave(Engine* engine, Caller* caller) noexcept nogil:
    """Unlock, then make the MPI calls that had to wait for that."""
    unlock(&engine.sink.lock)
    if engine.remote != NULL and caller.may_call_mpi:
        engine.remote.flush(engine.remote, caller)
