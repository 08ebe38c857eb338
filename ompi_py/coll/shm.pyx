"""coll shm: collectives among the ranks of one node, through a board in shared memory.

Each member has a desk on the board. A step is: fill your desk, post a notice, wait for everyone's. Desks
have two sides, used in turn: nobody can post step n + 2 before all have posted n + 1, and so have finished
reading step n. Reductions combine in rank order, so all members get the same bits.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

from ompi_py.channel.handover cimport Handover, hand_over
from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.node cimport mailbox_of
from ompi_py.channel.waiting cimport wake
from ompi_py.coll.coll cimport Collectives
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport Reduction, combine
from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.progress cimport NODE_PEER, wait_until
from ompi_py.system.atomics cimport full_fence, load_acquire, store_release
from ompi_py.system.caller cimport OK, OUT_OF_STEP, Caller, Outcome

cimport cython


cdef enum:
    NOTICE_DATA = 48
    TRAY = 64 << 10
    TRAYS = 4  # Two would do. With more, a tray has left its readers' caches before it is filled again.
    # When the members' data adds up to more, each reduces a slice instead of everything.
    MOST_REDUCED_BY_ALL = 16 << 10
    SLICE_UNIT = 64  # Holds whole elements of any type.


cdef enum Operation:
    BARRIER = 1
    BROADCAST
    ALLREDUCE
    ALLGATHER


cdef struct Notice:
    uint32_t step  # Stored last.
    # What the member thinks that we are doing.
    uint32_t purpose
    uint64_t size
    char data[NOTICE_DATA]
    char padding[64]


cdef struct Desk:
    Notice notices[2]
    char trays[TRAYS][TRAY]


cdef struct Board:
    int size
    int arrived
    uint32_t step
    Handover handover
    Desk** desks
    Mailbox** mailboxes


DESK_SIZE = sizeof(Desk)


cdef inline Notice* notice_of(const Board* board, int member, uint32_t step) noexcept nogil:
    return &board.desks[member].notices[step & 1]


cdef inline char* data_of(const Board* board, int member, uint32_t step, size_t size) noexcept nogil:
    """Where a member keeps the data of a step in an operation over `size` bytes."""
    if size <= NOTICE_DATA:
        return notice_of(board, member, step).data
    return board.desks[member].trays[step % TRAYS]


cdef inline bint all_arrived(void* subject) noexcept nogil:
    cdef Board* board = <Board*>subject
    while board.arrived < board.size:
        # Pairs with the release in `meet`.
        if load_acquire(&notice_of(board, board.arrived, board.step).step) != board.step:
            return False
        board.arrived += 1
    return True


cdef inline uint32_t purpose_of(const Reduction* reduction) noexcept nogil:
    return ALLREDUCE | reduction.op << 8 | reduction.element << 16


@cython.final
cdef class SharedCollectives(Collectives):
    """For two or more members. Each desk is the address of DESK_SIZE zeroed bytes, which `memory` keeps."""

    cdef Board board
    cdef object memory

    def __init__(self, Pml pml not None, int rank, world_ranks, desks, memory):
        Collectives.__init__(self, pml, rank, len(world_ranks))
        self.survives_mismatch = True
        self.memory = memory
        self.board.size = self.size
        self.board.desks = <Desk**>calloc(self.size, sizeof(Desk*))
        self.board.mailboxes = <Mailbox**>calloc(self.size, sizeof(Mailbox*))
        if self.board.desks == NULL or self.board.mailboxes == NULL:
            raise MemoryError
        for member, (world_rank, desk) in enumerate(zip(world_ranks, desks)):
            self.board.desks[member] = <Desk*><uintptr_t>desk
            self.board.mailboxes[member] = mailbox_of(
                &self.engine.node, self.engine.node.node_ranks[world_rank]
            )

    def __dealloc__(self):
        free(self.board.desks)
        free(self.board.mailboxes)

    cdef inline char* next_data(self, size_t size) noexcept nogil:
        return data_of(&self.board, self.rank, self.board.step + 1, size)

    cdef inline Outcome meet(self, Caller* caller, uint32_t purpose, uint64_t size) noexcept nogil:
        cdef Board* board = &self.board
        cdef Outcome outcome = OK
        cdef int member
        board.step += 1
        board.arrived = 0
        cdef Notice* notice = notice_of(board, self.rank, board.step)
        notice.purpose = purpose
        notice.size = size
        store_release(&notice.step, board.step)
        full_fence()  # So the last member to pass here sees every notice, and every sleeper.
        if all_arrived(board):
            for member in range(board.size):
                if member != self.rank:
                    wake(&board.mailboxes[member].sleepers)
        else:
            outcome = wait_until(self.engine, caller, all_arrived, board, NODE_PEER, NULL)
        for member in range(board.size if outcome == OK else 0):
            notice = notice_of(board, member, board.step)
            if notice.purpose != purpose or notice.size != size:
                return OUT_OF_STEP
        return outcome

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        return self.meet(caller, BARRIER, 0)

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        while True:
            count = min(size - done, <size_t>TRAY)
            if self.rank == root:
                hand_over(&self.board.handover, self.next_data(size), data + done, count)
            outcome = self.meet(caller, BROADCAST | root << 8, size)
            if outcome == OK and self.rank != root:
                copy_bytes(data + done, data_of(&self.board, root, self.board.step, size), count)
            done += count
            if outcome != OK or done == size:
                return outcome

    cdef inline void reduce_desks(
        self, const Reduction* reduction, char* result, const char* own,
        size_t start, size_t count, size_t size
    ) noexcept nogil:
        """Combine `count` bytes from `start` of every desk, with `own` in place of ours."""
        cdef int member
        cdef const char* left = NULL
        cdef const char* right
        for member in range(self.size):
            right = own
            if member != self.rank:
                right = data_of(&self.board, member, self.board.step, size) + start
            if member:
                combine(reduction, result, left, right, count)
                right = result
            left = right

    cdef inline Outcome reduce_whole(
        self, Caller* caller, const char* source, char* target, size_t count, size_t size,
        const Reduction* reduction
    ) noexcept nogil:
        cdef char* own = self.next_data(size)
        copy_bytes(own, source, count)
        cdef Outcome outcome = self.meet(caller, purpose_of(reduction), size)
        if outcome == OK:
            self.reduce_desks(reduction, target, own if source == target else <char*>source, 0, count, size)
        return outcome

    cdef Outcome reduce_by_slices(
        self, Caller* caller, const char* source, char* target, size_t count, size_t size,
        const Reduction* reduction
    ) noexcept nogil:
        cdef size_t width = (count + self.size * SLICE_UNIT - 1) // (self.size * SLICE_UNIT) * SLICE_UNIT
        cdef size_t start = min(self.rank * width, count), end = min(start + width, count)
        cdef char* tray = self.next_data(size)
        cdef int member
        hand_over(&self.board.handover, tray, source, start)
        hand_over(&self.board.handover, tray + end, source + end, count - end)
        cdef Outcome outcome = self.meet(caller, purpose_of(reduction), size)
        if outcome != OK:
            return outcome

        cdef const char* own = source + start
        if source == target and self.rank > 1:  # The sum of the lower ranks would overwrite it.
            copy_bytes(tray + start, own, end - start)
            own = tray + start
        self.reduce_desks(reduction, target + start, own, start, end - start, size)
        hand_over(&self.board.handover, self.next_data(size), target + start, end - start)
        outcome = self.meet(caller, purpose_of(reduction), size)
        for member in range(self.size if outcome == OK else 0):
            start = min(member * width, count)
            if member != self.rank:
                tray = data_of(&self.board, member, self.board.step, size)
                copy_bytes(target + start, tray, min(width, count - start))
        return outcome

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        while True:
            count = min(size - done, <size_t>TRAY)
            if count * self.size <= MOST_REDUCED_BY_ALL or count <= SLICE_UNIT:
                outcome = self.reduce_whole(caller, source + done, target + done, count, size, reduction)
            else:
                outcome = self.reduce_by_slices(caller, source + done, target + done, count, size, reduction)
            done += count
            if outcome != OK or done == size:
                return outcome

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        cdef size_t start, longest = 0, done = 0
        cdef int member
        cdef Outcome outcome
        for member in range(self.size):
            longest = max(longest, offsets[member + 1] - offsets[member])
        while True:
            start = min(offsets[self.rank] + done, offsets[self.rank + 1])
            copy_bytes(
                self.next_data(longest), target + start, min(offsets[self.rank + 1] - start, <size_t>TRAY)
            )
            outcome = self.meet(caller, ALLGATHER, longest)
            for member in range(self.size if outcome == OK else 0):
                start = min(offsets[member] + done, offsets[member + 1])
                if member != self.rank:
                    copy_bytes(
                        target + start,
                        data_of(&self.board, member, self.board.step, longest),
                        min(offsets[member + 1] - start, <size_t>TRAY),
                    )
            done += TRAY
            if outcome != OK or done >= longest:
                return outcome
