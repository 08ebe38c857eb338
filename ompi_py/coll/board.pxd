"""A board in shared memory, on which the members of a group on one node take numbered steps.

Each member has a desk, which only it writes. For every step it posts a notice there, with a few bytes in the
notice or more on its shelf. Posting a step also says that it has finished reading the earlier ones. Notices
and shelf are rings, so a member that reads nothing can be many steps ahead before it waits for room.

A member checks the notices that it reads against its own. Two that each take themselves for the root read
none, so a notice also has a digest of the steps since all last met, and these are compared when they next do.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from ompi_py.channel.handover cimport Handover
from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.node cimport Node, mailbox_of
from ompi_py.channel.waiting cimport wake
from ompi_py.coll.coll cimport EARLIER_CALL, FORGOTTEN_CALL, THIS_CALL, Evidence, Intent, out_of_step
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.needs cimport A_MEMBER, Needs, add_peer
from ompi_py.pml.progress cimport NODE_PEER, wait_until
from ompi_py.system.atomics cimport fetch_add, full_fence, load_acquire, load_relaxed, store_release
from ompi_py.system.caller cimport OK, Caller, Outcome


cdef enum:
    NOTICES = 64
    NOTICE_DATA = 48
    TRAY = 64 << 10  # The most that a member gives in one step.
    SHELF = 4 * TRAY  # Three would do. With more, a tray has left its readers' caches before it is refilled.
    LINE_PAIR = 128
    POLLS_BEFORE_ASKING = 64
    SIZE_BITS = 48


cdef union Contents:
    char data[NOTICE_DATA]
    uint64_t place  # On the shelf.


cdef struct Notice:
    uint32_t step  # Stored last.
    # What the member thinks that we are doing.
    uint32_t purpose
    uint64_t size  # Above SIZE_BITS: `Board.has_noticed`, and then the top of `Board.digest`.
    Contents contents
    char padding[64]


cdef struct Desk:
    uint32_t short_of_room  # On the first desk only, and written by all: how many want waking at every post.
    char padding[LINE_PAIR - 4]
    Notice notices[NOTICES]
    char shelf[SHELF]


cdef struct Board:
    # One member's private view.
    Engine* engine
    int rank
    int size
    Desk** desks
    Mailbox** mailboxes
    Handover handover
    uint32_t step  # The latest that we have posted.
    uint32_t reached  # All are known to have posted this one.
    bint has_noticed  # A mismatch, since all last met.
    uint64_t digest
    uint64_t filled  # Bytes of our shelf, over all its laps.
    uint64_t starts[NOTICES]  # By step: where its tray begins, counted likewise.


cdef struct Watch:
    # A wait for the members from `next` up to `end` to post `step`.
    const Board* board
    uint32_t step
    int next
    int end
    uint64_t polls


cdef inline Notice* notice_of(const Board* board, int member, uint32_t step) noexcept nogil:
    return &board.desks[member].notices[step % NOTICES]


cdef inline const char* tray_of(const Board* board, int member, size_t room) noexcept nogil:
    """What a member, who took `room` bytes for it, has posted for the current step."""
    cdef const Contents* contents = &notice_of(board, member, board.step).contents
    if room <= NOTICE_DATA:
        return contents.data
    return board.desks[member].shelf + contents.place


cdef inline bint have_posted(void* subject) noexcept nogil:
    cdef Watch* watch = <Watch*>subject
    while watch.next < watch.end:
        # Pairs with the release in `post`.
        if <int32_t>(load_acquire(&notice_of(watch.board, watch.next, watch.step).step) - watch.step) < 0:
            return False
        watch.next += 1
    return True


cdef inline void explain_watch(void* subject, Needs* needs) noexcept nogil:
    cdef Watch* watch = <Watch*>subject
    cdef const Node* node = &watch.board.engine.node
    cdef Watch one = watch[0]
    cdef int member
    needs.needs_all = True
    for member in range(watch.next, watch.end):
        one.next, one.end = member, member + 1
        if not have_posted(&one):
            add_peer(needs, A_MEMBER, node.world_ranks[watch.board.mailboxes[member] - mailbox_of(node, 0)])


cdef inline bint have_made_room(void* subject) noexcept nogil:
    cdef Watch* watch = <Watch*>subject
    watch.polls += 1
    if watch.polls == POLLS_BEFORE_ASKING:  # Asking costs every member a cache miss.
        fetch_add(&watch.board.desks[0].short_of_room, 1)
        full_fence()  # Pairs with the one in `post`.
    return have_posted(subject)


cdef inline Outcome wait_for_room(Board* board, Caller* caller, uint64_t end) noexcept nogil:
    cdef Watch watch = Watch(board, board.reached, 0, board.size, 0)
    # Freeing half of the notices at once keeps us off the lines that the others are about to write.
    while board.step - watch.step >= NOTICES // 2 or end - board.starts[watch.step % NOTICES] > SHELF:
        watch.step += 1
    cdef Outcome outcome = wait_until(
        board.engine, caller, have_made_room, explain_watch, &watch, NODE_PEER, NULL
    )
    if watch.polls >= POLLS_BEFORE_ASKING:
        fetch_add(&board.desks[0].short_of_room, <uint32_t>-1)
    if outcome == OK:
        board.reached = watch.step
    return outcome


cdef inline Outcome take_tray(Board* board, Caller* caller, size_t room, char** tray) noexcept nogil:
    """Prepare our next step, with `room` bytes to fill. The current step can still be read."""
    cdef uint32_t step = board.step + 1
    cdef uint64_t start = board.filled, end = start
    cdef Outcome outcome
    if room > NOTICE_DATA:
        if start % SHELF + room > SHELF:
            start += SHELF - start % SHELF
        end = start + (room + LINE_PAIR - 1) // LINE_PAIR * LINE_PAIR
    if step - board.reached >= NOTICES or end - board.starts[board.reached % NOTICES] > SHELF:
        outcome = wait_for_room(board, caller, end)
        if outcome != OK:
            return outcome
    board.starts[step % NOTICES] = start
    board.filled = end
    cdef Contents* contents = &notice_of(board, board.rank, step).contents
    if room > NOTICE_DATA:
        contents.place = start % SHELF
        tray[0] = board.desks[board.rank].shelf + start % SHELF
    else:
        tray[0] = contents.data
    return OK


cdef inline void wake_others(const Board* board) noexcept nogil:
    cdef int member
    for member in range(board.size):
        if member != board.rank:
            wake(&board.mailboxes[member].sleepers)


cdef inline void post(Board* board, uint32_t purpose, uint64_t size) noexcept nogil:
    board.step += 1
    cdef Notice* notice = notice_of(board, board.rank, board.step)
    notice.purpose = purpose
    notice.size = size | (board.digest >> (SIZE_BITS + 1) << 1 | board.has_noticed) << SIZE_BITS
    store_release(&notice.step, board.step)
    full_fence()  # So the last member to pass here sees every notice, and every sleeper.
    if load_relaxed(&board.desks[0].short_of_room):
        wake_others(board)
    board.digest = (board.digest + purpose + (size << 31)) * 0x9E3779B97F4A7C15ULL


cdef inline Intent intent_of(const Notice* notice) noexcept nogil:
    return Intent(notice.purpose, notice.size & ((<uint64_t>1 << SIZE_BITS) - 1))


cdef inline Outcome differ(const Board* board, Evidence evidence, int member, uint32_t step) noexcept nogil:
    cdef const Node* node = &board.engine.node
    return out_of_step(
        evidence,
        node.world_ranks[board.mailboxes[member] - mailbox_of(node, 0)],
        intent_of(notice_of(board, board.rank, step)),
        intent_of(notice_of(board, member, step)),
    )


cdef inline Outcome hear(
    Board* board, Caller* caller, int first, int end, uint32_t purpose, uint64_t size
) noexcept nogil:
    """Wait for some members to post the current step, and check that they are doing what we are."""
    cdef Watch watch = Watch(board, board.step, first, end, 0)
    cdef Outcome outcome = OK
    cdef const Notice* notice
    cdef int member
    if not have_posted(&watch):
        outcome = wait_until(board.engine, caller, have_posted, explain_watch, &watch, NODE_PEER, NULL)
    if outcome != OK:
        return outcome
    if end - first == board.size:
        board.reached = board.step
    for member in range(first, end):
        notice = notice_of(board, member, board.step)
        if notice.purpose != purpose or intent_of(notice).size != size:
            board.has_noticed = True
            return differ(board, THIS_CALL, member, board.step)
    return OK


cdef inline Outcome look_back(const Board* board, int member) noexcept nogil:
    """Find the step in which a member differed from us, unless its notice has been used again."""
    cdef uint32_t step = board.step - 1
    cdef Intent ours, theirs
    while board.step - step < NOTICES and load_acquire(&notice_of(board, member, step).step) == step:
        ours = intent_of(notice_of(board, board.rank, step))
        theirs = intent_of(notice_of(board, member, step))
        if ours.purpose != theirs.purpose or ours.size != theirs.size:
            return differ(board, EARLIER_CALL, member, step)
        step -= 1
    return differ(board, FORGOTTEN_CALL, member, board.step)


cdef inline Outcome compare_digests(const Board* board) noexcept nogil:
    """All have posted the current step. A mismatch that one of them has reported is not reported again."""
    cdef uint64_t theirs, ours = notice_of(board, board.rank, board.step).size
    cdef int member, dissenter = -1
    for member in range(board.size):
        theirs = notice_of(board, member, board.step).size
        if theirs >> SIZE_BITS & 1:
            return OK
        if theirs != ours:
            dissenter = member
    return OK if dissenter < 0 else look_back(board, dissenter)


# The three kinds of step. Each follows a `take_tray`.

cdef inline Outcome meet(Board* board, Caller* caller, uint32_t purpose, uint64_t size) noexcept nogil:
    """Everyone hears everyone."""
    post(board, purpose, size)
    cdef Watch watch = Watch(board, board.step, 0, board.size, 0)
    if have_posted(&watch):
        wake_others(board)
    board.digest = board.has_noticed = 0
    cdef Outcome outcome = hear(board, caller, 0, board.size, purpose, size)
    return compare_digests(board) if outcome == OK else outcome


cdef inline Outcome fan_out(
    Board* board, Caller* caller, int root, uint32_t purpose, uint64_t size
) noexcept nogil:
    """Everyone hears the root."""
    post(board, purpose, size)
    if board.rank != root:
        return hear(board, caller, root, root + 1, purpose, size)
    wake_others(board)
    return OK


cdef inline Outcome fan_in(
    Board* board, Caller* caller, int root, uint32_t purpose, uint64_t size
) noexcept nogil:
    """The root hears everyone."""
    post(board, purpose, size)
    if board.rank == root:
        return hear(board, caller, 0, board.size, purpose, size)
    wake(&board.mailboxes[root].sleepers)
    return OK
