"""btl mpi: frames to any rank, as messages of the user's MPI on a private communicator.

Frames land in a few receives posted in advance, and are delivered in the order of posting, which keeps each
sender's order. A long payload is a synchronous send of its own, straight from the user's buffer.

Any MPI call may take the GIL, so none is made under the engine's lock. Under that lock work only joins the
outbox. The thread that then wins `turn` makes the calls, in order. Nobody ever waits for the turn: its
holder looks at the outbox again after letting go.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc

from ompi_py.btl.btl cimport DIRECT_PIECE, NEEDS_ANSWER, Direct
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.system.atomics cimport full_fence, load_relaxed, store_relaxed, store_release
from ompi_py.system.caller cimport Lock, drop_gil, lock, try_lock, unlock
from ompi_py.system.libmpi cimport MpiRequest, MpiStatus, is_shut_out, move_request, mpi_irecv, mpi_irecv_any
from ompi_py.system.libmpi cimport mpi_isend, mpi_issend, mpi_start_nothing, mpi_test, mpi_test_any
from ompi_py.system.libmpi cimport POKE_TAG, mpi_test_some, mpi_withdraw, request_slot
from ompi_py.system.lists cimport ListItem, append, is_empty, make_empty, move_all, unlink
from ompi_py.system.memory cimport allocate, deallocate


cdef enum:
    FRAME_TAG = POKE_TAG + 1  # Direct transfers use the tags above it.
    MOST_PAYLOAD = (64 << 10) + 64  # An eager message, or a put with its header, is one MPI message.
    INBOXES = 8
    # Per peer. They bound the copies that we hold, and the lists that MPI has to search.
    MOST_FRAMES_IN_FLIGHT = 64
    MOST_DIRECT_SENDS = 128
    OUT_OF_MEMORY = -1  # In place of an MPI error code.


cdef struct WireFrame:
    # What goes on the wire, followed by the payload. Naming the sender saves decoding an MPI_Status.
    int32_t sender
    uint32_t size
    Frame frame


cdef struct Outgoing:
    ListItem list_item
    VC* vc
    # Its neighbours among the frames in flight to that peer, which MPI may finish in any order.
    Outgoing* earlier
    Outgoing* later
    ListItem followers  # Directs that are done when this frame and all earlier ones are.
    WireFrame envelope


cdef enum Purpose:
    RECEIVE_FRAME
    SEND_FRAME
    MOVE_PIECE
    FORESTALL_POLLING


cdef struct PendingOperation:
    Purpose purpose
    void* subject  # An Inbox, an Outgoing or a Direct.


cdef struct Inbox:
    WireFrame* envelope
    bint is_full


cdef struct MpiBtl:
    Btl btl
    Allocator* allocator
    Handle comm
    int rank
    int size
    uint32_t tag_limit

    # The outbox, under the engine's lock.
    ListItem frames
    ListItem directs
    uint32_t has_outbox  # Also read without it.
    Outgoing** latest  # By rank, the last frame in flight. Under that lock too.

    # The rest belongs to the holder of the turn.
    Lock turn
    int error
    Inbox inboxes[INBOXES]
    uint32_t oldest_inbox
    uint32_t posted_inboxes
    # What MPI is working on: parallel arrays, as MPI_Testsome wants them.
    int count
    int room
    void* handles
    PendingOperation* operations
    int* done_indices
    MpiStatus* statuses


cdef bint wire_peer(Btl* btl, VC* vc) noexcept nogil:
    return True


cdef char* reserve(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    if vc.frames_in_flight >= MOST_FRAMES_IN_FLIGHT:
        return NULL
    size[0] = min(size[0], <size_t>MOST_PAYLOAD)
    cdef Outgoing* outgoing = <Outgoing*>allocate((<MpiBtl*>btl).allocator, sizeof(Outgoing) + size[0])
    return <char*>(outgoing + 1) if outgoing != NULL else NULL


cdef void commit(Btl* btl, VC* vc, const Frame* frame, char* payload, size_t size) noexcept nogil:
    cdef MpiBtl* wire = <MpiBtl*>btl
    cdef Outgoing* outgoing = <Outgoing*>payload - 1
    outgoing.vc = vc
    outgoing.envelope = WireFrame(wire.rank, size, frame[0])
    outgoing.earlier = wire.latest[vc.rank]
    outgoing.later = NULL
    if outgoing.earlier != NULL:
        outgoing.earlier.later = outgoing
    wire.latest[vc.rank] = outgoing
    make_empty(&outgoing.followers)
    store_relaxed(&vc.frames_in_flight, vc.frames_in_flight + 1)
    btl.sink.mpi_balance += 1
    append(&wire.frames, &outgoing.list_item)
    store_relaxed(&wire.has_outbox, True)


cdef void withdraw(Btl* btl, VC* vc, char* payload, size_t size) noexcept nogil:
    deallocate((<MpiBtl*>btl).allocator, <Outgoing*>payload - 1, sizeof(Outgoing) + size)


cdef bint can_send_direct(Btl* btl, VC* vc, uint32_t tag) noexcept nogil:
    return vc.direct_sends < MOST_DIRECT_SENDS and tag < (<MpiBtl*>btl).tag_limit - FRAME_TAG


cdef void start_direct(Btl* btl, Direct* direct) noexcept nogil:
    cdef MpiBtl* wire = <MpiBtl*>btl
    direct.vc.direct_sends += direct.is_send
    direct.pieces_left = (direct.size + DIRECT_PIECE - 1) // DIRECT_PIECE
    append(&wire.directs, &direct.list_item)
    store_relaxed(&wire.has_outbox, True)


cdef void follow_frames(Btl* btl, Direct* direct) noexcept nogil:
    append(&(<MpiBtl*>btl).latest[direct.vc.rank].followers, &direct.list_item)


cdef void finish_frame(MpiBtl* wire, Outgoing* outgoing) noexcept nogil:
    """MPI has completed its send."""
    cdef VC* vc = outgoing.vc
    cdef ListItem* follower
    if outgoing.earlier != NULL:
        outgoing.earlier.later = outgoing.later
    if outgoing.later != NULL:
        outgoing.later.earlier = outgoing.earlier
    else:
        wire.latest[vc.rank] = outgoing.earlier
    store_release(&vc.frames_in_flight, vc.frames_in_flight - 1)  # A sender reads it without the lock.
    while not is_empty(&outgoing.followers):
        follower = outgoing.followers.next
        unlink(follower)
        if outgoing.earlier != NULL:
            append(&outgoing.earlier.followers, follower)
        else:
            wire.btl.sink.direct_done(wire.btl.sink, <Direct*>follower)
    deallocate(wire.allocator, outgoing, sizeof(Outgoing) + outgoing.envelope.size)


cdef bint enlarge(void** array, size_t size) noexcept nogil:
    cdef void* larger = realloc(array[0], size)
    if larger != NULL:
        array[0] = larger
    return larger != NULL


cdef MpiRequest* track(MpiBtl* wire, Purpose purpose, void* subject) noexcept nogil:
    """Where MPI is to put the handle of a new operation. NULL once the transport has failed."""
    cdef int room = 2 * wire.room + 2 * INBOXES
    if wire.count == wire.room and wire.error == 0:
        if (
            enlarge(&wire.handles, room * sizeof(MpiRequest))
            and enlarge(<void**>&wire.operations, room * sizeof(PendingOperation))
            and enlarge(<void**>&wire.done_indices, room * sizeof(int))
            and enlarge(<void**>&wire.statuses, room * sizeof(MpiStatus))
        ):
            wire.room = room
        else:
            wire.error = OUT_OF_MEMORY
    if wire.error:
        return NULL
    wire.operations[wire.count] = PendingOperation(purpose, subject)
    wire.count += 1
    return request_slot(wire.handles, wire.count - 1)


cdef void post_frame(MpiBtl* wire, Outgoing* outgoing, Caller* caller) noexcept nogil:
    """MPI mostly completes a short send at once, and one test then spares its sender the wait."""
    cdef MpiRequest* request = track(wire, SEND_FRAME, outgoing)
    cdef int size = sizeof(WireFrame) + outgoing.envelope.size
    cdef bint is_sent = False
    if request == NULL:
        return
    wire.error = mpi_isend(&outgoing.envelope, size, outgoing.vc.rank, FRAME_TAG, wire.comm, request)
    if wire.error or caller.leaves_progress:
        return
    if outgoing.earlier == NULL and not outgoing.envelope.frame.flags & NEEDS_ANSWER:
        wire.error = mpi_test(request, &is_sent)
    if is_sent:
        wire.count -= 1
        lock(&wire.btl.sink.lock, caller)
        finish_frame(wire, outgoing)
        unlock(&wire.btl.sink.lock)


cdef void post_direct(MpiBtl* wire, Direct* direct) noexcept nogil:
    cdef uint64_t offset = 0
    cdef int size, tag = FRAME_TAG + 1 + direct.tag
    cdef MpiRequest* request
    while offset < direct.size:
        size = min(direct.size - offset, <uint64_t>DIRECT_PIECE)
        request = track(wire, MOVE_PIECE, direct)
        if request == NULL:
            return
        if direct.is_send:
            # Synchronous, so that the tag is not used again before the receiver has claimed this payload.
            wire.error = mpi_issend(direct.data + offset, size, direct.vc.rank, tag, wire.comm, request)
        else:
            wire.error = mpi_irecv(direct.data + offset, size, direct.vc.rank, tag, wire.comm, request)
        offset += size


cdef void post_outbox(MpiBtl* wire, Caller* caller) noexcept nogil:
    cdef ListItem frames, directs
    cdef ListItem* list_item
    lock(&wire.btl.sink.lock, caller)
    move_all(&frames, &wire.frames)
    move_all(&directs, &wire.directs)
    store_relaxed(&wire.has_outbox, False)
    unlock(&wire.btl.sink.lock)
    while not is_empty(&frames):
        list_item = frames.next
        unlink(list_item)
        post_frame(wire, <Outgoing*>list_item, caller)
    while not is_empty(&directs):
        list_item = directs.next
        unlink(list_item)
        post_direct(wire, <Direct*>list_item)


cdef void post_inboxes(MpiBtl* wire) noexcept nogil:
    cdef Inbox* inbox
    cdef MpiRequest* request
    while wire.posted_inboxes < INBOXES:
        inbox = &wire.inboxes[(wire.oldest_inbox + wire.posted_inboxes) % INBOXES]
        request = track(wire, RECEIVE_FRAME, inbox)
        if request == NULL:
            return
        wire.error = mpi_irecv_any(
            inbox.envelope, sizeof(WireFrame) + MOST_PAYLOAD, FRAME_TAG, wire.comm, request
        )
        wire.posted_inboxes += 1


cdef void finish(MpiBtl* wire, PendingOperation* operation) noexcept nogil:
    cdef Direct* direct = <Direct*>operation.subject
    if operation.purpose == RECEIVE_FRAME:
        (<Inbox*>operation.subject).is_full = True
    elif operation.purpose == SEND_FRAME:
        finish_frame(wire, <Outgoing*>operation.subject)
    elif operation.purpose == MOVE_PIECE:
        direct.pieces_left -= 1
        if direct.pieces_left == 0:
            direct.vc.direct_sends -= direct.is_send
            wire.btl.sink.direct_done(wire.btl.sink, direct)
    operation.subject = NULL


cdef void forget_finished(MpiBtl* wire) noexcept nogil:
    cdef int index, kept = 0
    for index in range(wire.count):
        if wire.operations[index].subject != NULL:
            wire.operations[kept] = wire.operations[index]
            move_request(request_slot(wire.handles, kept), request_slot(wire.handles, index))
            kept += 1
    wire.count = kept


cdef inline bint deliver(MpiBtl* wire, const WireFrame* envelope) noexcept nogil:
    cdef Sink* sink = wire.btl.sink
    if not 0 <= envelope.sender < wire.size or envelope.size > <uint32_t>MOST_PAYLOAD:
        return sink.reject(sink, NULL)
    cdef VC* vc = sink.connection(sink, envelope.sender)
    return vc != NULL and sink.deliver(sink, vc, &envelope.frame, <const char*>(envelope + 1), envelope.size)


cdef int deliver_inboxes(MpiBtl* wire) noexcept nogil:
    cdef Inbox* inbox = &wire.inboxes[wire.oldest_inbox]
    cdef int delivered = 0
    while inbox.is_full and deliver(wire, inbox.envelope):
        wire.btl.sink.mpi_balance -= 1
        # It is posted again on the next turn, off the path of whoever waits for this frame.
        inbox.is_full = False
        wire.posted_inboxes -= 1
        wire.oldest_inbox = (wire.oldest_inbox + 1) % INBOXES
        inbox = &wire.inboxes[wire.oldest_inbox]
        delivered += 1
    return delivered


cdef int test_without_polling(MpiBtl* wire) noexcept nogil:
    """Fill `done_indices`, and count them.

    Testany gives the first complete request, and polls only if there is none. So one is put at the end.
    MPICH's Testsome would poll all the same.
    """
    cdef int index = 0, first = 0, done = 0
    cdef MpiRequest* decoy = track(wire, FORESTALL_POLLING, wire)
    if decoy != NULL:
        wire.error = mpi_start_nothing(wire.comm, decoy)
    while wire.error == 0 and first < wire.count:
        wire.error = mpi_test_any(wire.count - first, request_slot(wire.handles, first), &index)
        if index < 0:
            break
        wire.done_indices[done] = first + index
        done += 1
        first += index + 1
    return done


cdef int collect(MpiBtl* wire, Caller* caller) noexcept nogil:
    cdef int index, done = 0
    post_inboxes(wire)
    if caller.leaves_progress:
        done = test_without_polling(wire)
    elif wire.error == 0:
        wire.error = mpi_test_some(wire.count, wire.handles, &done, wire.done_indices, wire.statuses)
    if wire.error or (done == 0 and not wire.inboxes[wire.oldest_inbox].is_full):
        return 0
    lock(&wire.btl.sink.lock, caller)
    for index in range(done):
        finish(wire, &wire.operations[wire.done_indices[index]])
    done += deliver_inboxes(wire)
    unlock(&wire.btl.sink.lock)
    forget_finished(wire)
    return done - caller.leaves_progress


cdef inline bint take_turn(MpiBtl* wire) noexcept nogil:
    if not try_lock(&wire.turn):
        return False
    if is_shut_out():
        unlock(&wire.turn)
        return False
    return True


cdef void end_turn(MpiBtl* wire, Caller* caller) noexcept nogil:
    while True:
        if load_relaxed(&wire.has_outbox):
            post_outbox(wire, caller)
        if wire.error:
            wire.btl.sink.fail(wire.btl.sink, wire.error)
        unlock(&wire.turn)
        full_fence()  # Pairs with the one in `flush`: a thread that missed the turn left its work to us.
        if not load_relaxed(&wire.has_outbox) or not take_turn(wire):
            return


cdef void flush(Btl* btl, Caller* caller) noexcept nogil:
    cdef MpiBtl* wire = <MpiBtl*>btl
    if not load_relaxed(&wire.has_outbox):
        return
    drop_gil(caller)
    full_fence()
    if take_turn(wire):
        end_turn(wire, caller)


cdef int exchange(Btl* btl, Caller* caller) noexcept nogil:
    cdef MpiBtl* wire = <MpiBtl*>btl
    drop_gil(caller)
    if not take_turn(wire):
        return 0
    cdef int work = collect(wire, caller)
    end_turn(wire, caller)
    return work


cdef Btl* open_mpi(
    Sink* sink, Allocator* allocator, Handle comm, int rank, int size, uint32_t tag_limit
) noexcept nogil:
    cdef size_t index, inbox_size = sizeof(WireFrame) + MOST_PAYLOAD
    cdef MpiBtl* wire = <MpiBtl*>calloc(1, sizeof(MpiBtl))
    cdef char* buffers = <char*>malloc(INBOXES * inbox_size)
    cdef Outgoing** latest = <Outgoing**>calloc(size, sizeof(Outgoing*))
    if wire == NULL or buffers == NULL or latest == NULL:
        free(wire)
        free(buffers)
        free(latest)
        return NULL
    for index in range(INBOXES):
        wire.inboxes[index].envelope = <WireFrame*>(buffers + index * inbox_size)
    make_empty(&wire.frames)
    make_empty(&wire.directs)
    wire.latest = latest
    wire.allocator = allocator
    wire.comm = comm
    wire.rank = rank
    wire.size = size
    wire.tag_limit = tag_limit
    wire.btl.sink = sink
    wire.btl.wire = wire_peer
    wire.btl.reserve = reserve
    wire.btl.commit = commit
    wire.btl.withdraw = withdraw
    wire.btl.flush = flush
    wire.btl.exchange = exchange
    wire.btl.can_send_direct = can_send_direct
    wire.btl.start_direct = start_direct
    wire.btl.follow_frames = follow_frames
    return &wire.btl


cdef void await_turn(Btl* btl, Caller* caller) noexcept nogil:
    """After `reserve_mpi`: wait for the last other thread to leave MPI."""
    lock(&(<MpiBtl*>btl).turn, caller)
    unlock(&(<MpiBtl*>btl).turn)


cdef void close_mpi(Btl* btl, Caller* caller) noexcept nogil:
    """Leave MPI no request of ours. Every frame has been received, and the helper has stopped."""
    cdef MpiBtl* wire = <MpiBtl*>btl
    cdef int index
    lock(&wire.turn, caller)  # For good: a straggling thread must not call MPI any more.
    post_inboxes(wire)
    while wire.error == 0 and wire.count > <int>wire.posted_inboxes:
        collect(wire, caller)
    for index in range(wire.count if wire.error == 0 else 0):
        if wire.operations[index].purpose == RECEIVE_FRAME:
            mpi_withdraw(request_slot(wire.handles, index))
