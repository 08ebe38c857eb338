"""A collective segment: shared memory in which the members of a group on one node take numbered steps.

Each member has a rank area, which only it writes. For every step it posts a header there, with a few bytes
inline or a chunk in its data ring. Posting a step also says that it has finished reading the earlier ones.
The headers form a ring too, so a member that reads nothing can be many steps ahead before it waits for room.

A member checks the headers that it reads against its own. Two that each take themselves for the root read
none, so a header also has a digest of the steps since all last met, and these are compared when they next do.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from ompi_py.channel.copy_tuner cimport CopyTuner
from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.node cimport Node, mailbox_of
from ompi_py.channel.waiting cimport wake
from ompi_py.coll.coll cimport EARLIER_CALL, FORGOTTEN_CALL, THIS_CALL, Evidence, Signature, out_of_step
from ompi_py.instrument.meter cimport note_step, note_wait_for_room
from ompi_py.instrument.record cimport is_recording
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.progress cimport NODE_PEER, wait_until
from ompi_py.pml.wait_reasons cimport A_MEMBER, WaitReasons, add_peer
from ompi_py.system.atomics cimport fetch_add, full_fence, load_acquire, load_relaxed, store_release
from ompi_py.system.caller cimport OK, Caller, Outcome


cdef enum:
    STEP_HEADERS = 64
    INLINE_DATA = 48
    CHUNK = 64 << 10  # The most that a member gives in one step.
    # Three would do. With more, a chunk has left its readers' caches before it is refilled.
    DATA_RING = 4 * CHUNK
    LINE_PAIR = 128
    POLLS_BEFORE_ASKING = 64
    SIZE_BITS = 48


cdef union Contents:
    char data[INLINE_DATA]
    uint64_t place  # In the data ring.


cdef struct StepHeader:
    uint32_t step  # Stored last.
    # What the member thinks that we are doing.
    uint32_t purpose
    uint64_t size  # Above SIZE_BITS: `CollSegment.saw_mismatch`, and then the top of `CollSegment.digest`.
    Contents contents
    char padding[64]


cdef struct RankArea:
    uint32_t short_of_room  # In the first area only, and written by all: how many want waking at every post.
    char padding[LINE_PAIR - 4]
    StepHeader headers[STEP_HEADERS]
    char data_ring[DATA_RING]


cdef struct CollSegment:
    # One member's private view.
    Engine* engine
    int rank
    int size
    RankArea** areas
    Mailbox** mailboxes
    CopyTuner tuner
    uint32_t step  # The latest that we have posted.
    uint32_t reached  # All are known to have posted this one.
    bint saw_mismatch  # A mismatch, since all last met.
    uint64_t digest
    uint64_t filled  # Bytes of our data ring, over all its laps.
    uint64_t starts[STEP_HEADERS]  # By step: where its chunk begins, counted likewise.


cdef struct StepWait:
    # A wait for the members from `next` up to `end` to post `step`.
    const CollSegment* shared
    uint32_t step
    int next
    int end
    uint64_t polls


cdef inline StepHeader* header_of(const CollSegment* shared, int member, uint32_t step) noexcept nogil:
    return &shared.areas[member].headers[step % STEP_HEADERS]


cdef inline const char* chunk_of(const CollSegment* shared, int member, size_t room) noexcept nogil:
    """What a member, who took `room` bytes for it, has posted for the current step."""
    cdef const Contents* contents = &header_of(shared, member, shared.step).contents
    if room <= INLINE_DATA:
        return contents.data
    return shared.areas[member].data_ring + contents.place


cdef inline bint have_posted(void* subject) noexcept nogil:
    cdef StepWait* wait = <StepWait*>subject
    while wait.next < wait.end:
        # Pairs with the release in `post`.
        if <int32_t>(load_acquire(&header_of(wait.shared, wait.next, wait.step).step) - wait.step) < 0:
            return False
        wait.next += 1
    return True


cdef inline void explain_step_wait(void* subject, WaitReasons* reasons) noexcept nogil:
    cdef StepWait* wait = <StepWait*>subject
    cdef const Node* node = &wait.shared.engine.node
    cdef StepWait one = wait[0]
    cdef int member
    reasons.needs_all = True
    for member in range(wait.next, wait.end):
        one.next, one.end = member, member + 1
        if not have_posted(&one):
            add_peer(reasons, A_MEMBER, node.world_ranks[wait.shared.mailboxes[member] - mailbox_of(node, 0)])


cdef inline bint have_made_room(void* subject) noexcept nogil:
    cdef StepWait* wait = <StepWait*>subject
    wait.polls += 1
    if wait.polls == POLLS_BEFORE_ASKING:  # Asking costs every member a cache miss.
        fetch_add(&wait.shared.areas[0].short_of_room, 1)
        full_fence()  # Pairs with the one in `post`.
    return have_posted(subject)


cdef inline bint overruns(const CollSegment* shared, uint32_t step, uint64_t end) noexcept nogil:
    return end - shared.starts[step % STEP_HEADERS] > DATA_RING


cdef inline Outcome wait_for_room(CollSegment* shared, Caller* caller, uint64_t end) noexcept nogil:
    cdef StepWait wait = StepWait(shared, shared.reached, 0, shared.size, 0)
    # Freeing half of the headers at once keeps us off the lines that the others are about to write.
    while shared.step - wait.step >= STEP_HEADERS // 2 or overruns(shared, wait.step, end):
        wait.step += 1
    cdef Outcome outcome = wait_until(
        shared.engine, caller, have_made_room, explain_step_wait, &wait, NODE_PEER, NULL
    )
    if is_recording:
        note_wait_for_room()
    if wait.polls >= POLLS_BEFORE_ASKING:
        fetch_add(&shared.areas[0].short_of_room, <uint32_t>-1)
    if outcome == OK:
        shared.reached = wait.step
    return outcome


cdef inline Outcome take_chunk(CollSegment* shared, Caller* caller, size_t room, char** chunk) noexcept nogil:
    """Prepare our next step, with `room` bytes to fill. The current step can still be read."""
    cdef uint32_t step = shared.step + 1
    cdef uint64_t start = shared.filled, end = start
    cdef Outcome outcome
    if room > INLINE_DATA:
        if start % DATA_RING + room > DATA_RING:
            start += DATA_RING - start % DATA_RING
        end = start + (room + LINE_PAIR - 1) // LINE_PAIR * LINE_PAIR
    if step - shared.reached >= STEP_HEADERS or overruns(shared, shared.reached, end):
        outcome = wait_for_room(shared, caller, end)
        if outcome != OK:
            return outcome
    shared.starts[step % STEP_HEADERS] = start
    shared.filled = end
    cdef Contents* contents = &header_of(shared, shared.rank, step).contents
    if room > INLINE_DATA:
        contents.place = start % DATA_RING
        chunk[0] = shared.areas[shared.rank].data_ring + start % DATA_RING
    else:
        chunk[0] = contents.data
    return OK


cdef inline void wake_others(const CollSegment* shared) noexcept nogil:
    cdef int member
    for member in range(shared.size):
        if member != shared.rank:
            wake(&shared.mailboxes[member].sleepers)


cdef inline void post(CollSegment* shared, uint32_t purpose, uint64_t size) noexcept nogil:
    shared.step += 1
    cdef StepHeader* header = header_of(shared, shared.rank, shared.step)
    header.purpose = purpose
    header.size = size | (shared.digest >> (SIZE_BITS + 1) << 1 | shared.saw_mismatch) << SIZE_BITS
    store_release(&header.step, shared.step)
    full_fence()  # So the last member to pass here sees every header, and every sleeper.
    if load_relaxed(&shared.areas[0].short_of_room):
        wake_others(shared)
    shared.digest = (shared.digest + purpose + (size << 31)) * 0x9E3779B97F4A7C15ULL


cdef inline Signature signature_of(const StepHeader* header) noexcept nogil:
    return Signature(header.purpose, header.size & ((<uint64_t>1 << SIZE_BITS) - 1))


cdef inline Outcome differ(
    const CollSegment* shared, Evidence evidence, int member, uint32_t step
) noexcept nogil:
    cdef const Node* node = &shared.engine.node
    return out_of_step(
        evidence,
        node.world_ranks[shared.mailboxes[member] - mailbox_of(node, 0)],
        signature_of(header_of(shared, shared.rank, step)),
        signature_of(header_of(shared, member, step)),
    )


cdef inline Outcome await_step(
    CollSegment* shared, Caller* caller, int first, int end, uint32_t purpose, uint64_t size
) noexcept nogil:
    """Wait for some members to post the current step, and check that they are doing what we are."""
    cdef StepWait wait = StepWait(shared, shared.step, first, end, 0)
    cdef Outcome outcome = OK
    cdef const StepHeader* header
    cdef int member
    if not have_posted(&wait):
        outcome = wait_until(shared.engine, caller, have_posted, explain_step_wait, &wait, NODE_PEER, NULL)
    if is_recording:
        note_step(purpose, size)
    if outcome != OK:
        return outcome
    if end - first == shared.size:
        shared.reached = shared.step
    for member in range(first, end):
        header = header_of(shared, member, shared.step)
        if header.purpose != purpose or signature_of(header).size != size:
            shared.saw_mismatch = True
            return differ(shared, THIS_CALL, member, shared.step)
    return OK


cdef inline Outcome look_back(const CollSegment* shared, int member) noexcept nogil:
    """Find the step in which a member differed from us, unless its header has been used again."""
    cdef uint32_t step = shared.step - 1
    cdef Signature ours, theirs
    while shared.step - step < STEP_HEADERS and load_acquire(&header_of(shared, member, step).step) == step:
        ours = signature_of(header_of(shared, shared.rank, step))
        theirs = signature_of(header_of(shared, member, step))
        if ours.purpose != theirs.purpose or ours.size != theirs.size:
            return differ(shared, EARLIER_CALL, member, step)
        step -= 1
    return differ(shared, FORGOTTEN_CALL, member, shared.step)


cdef inline Outcome compare_digests(const CollSegment* shared) noexcept nogil:
    """All have posted the current step. A mismatch that one of them has reported is not reported again."""
    cdef uint64_t theirs, ours = header_of(shared, shared.rank, shared.step).size
    cdef int member, dissenter = -1
    for member in range(shared.size):
        theirs = header_of(shared, member, shared.step).size
        if theirs >> SIZE_BITS & 1:
            return OK
        if theirs != ours:
            dissenter = member
    return OK if dissenter < 0 else look_back(shared, dissenter)


# The three kinds of step. Each follows a `take_chunk`.

cdef inline Outcome meet(CollSegment* shared, Caller* caller, uint32_t purpose, uint64_t size) noexcept nogil:
    """Everyone hears everyone."""
    post(shared, purpose, size)
    cdef StepWait wait = StepWait(shared, shared.step, 0, shared.size, 0)
    if have_posted(&wait):
        wake_others(shared)
    shared.digest = shared.saw_mismatch = 0
    cdef Outcome outcome = await_step(shared, caller, 0, shared.size, purpose, size)
    return compare_digests(shared) if outcome == OK else outcome


cdef inline Outcome fan_out(
    CollSegment* shared, Caller* caller, int root, uint32_t purpose, uint64_t size
) noexcept nogil:
    """Everyone hears the root."""
    post(shared, purpose, size)
    if shared.rank != root:
        return await_step(shared, caller, root, root + 1, purpose, size)
    wake_others(shared)
    return OK


cdef inline Outcome fan_in(
    CollSegment* shared, Caller* caller, int root, uint32_t purpose, uint64_t size
) noexcept nogil:
    """The root hears everyone."""
    post(shared, purpose, size)
    if shared.rank == root:
        return await_step(shared, caller, 0, shared.size, purpose, size)
    wake(&shared.mailboxes[root].sleepers)
    return OK
