"""coll shm: collectives among the ranks of one node, as steps on a board in shared memory.

Data moves a tray at a time. An operation of several steps starts with one in which all meet, so a mismatch
costs every member exactly one step, whether or not it notices, and the group stays usable.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

from ompi_py.channel.handover cimport hand_over
from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.node cimport mailbox_of
from ompi_py.coll.board cimport TRAY, Board, Desk, fan_in, fan_out, meet, take_tray, tray_of
from ompi_py.coll.coll cimport ALLGATHER, ALLREDUCE, ALLTOALL, BARRIER, BROADCAST, GATHER, REDUCE, SCATTER
from ompi_py.coll.coll cimport Collectives, first_rank, purpose_of
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport Reduction, combine
from ompi_py.pml.assembly cimport Pml
from ompi_py.system.caller cimport OK, Caller, Outcome

cimport cython


cdef enum:
    # When the members' data adds up to more, each reduces a slice instead of everything.
    MOST_REDUCED_BY_ALL = 16 << 10
    MOST_MEMBERS_FOR_ROOT_ALONE = 3  # Likewise for a long reduction to one root.
    SLICE_UNIT = 64  # Holds whole elements of any type.
    FOLD_WORDS = 512


cdef struct Fold:
    const Reduction* reduction
    const char** operands  # By member.
    int pairs
    size_t start
    size_t count


DESK_SIZE = sizeof(Desk)


cdef inline const char* fold_leaf(const Fold* fold, int stand_in, char* room) noexcept nogil:
    cdef const char** operands = fold.operands + first_rank(fold.pairs, stand_in)
    if stand_in >= fold.pairs:
        return operands[0] + fold.start
    combine(fold.reduction, room, operands[0] + fold.start, operands[1] + fold.start, fold.count)
    return room


cdef void fold_tree(const Fold* fold, int first, int stand_ins, char* result) noexcept nogil:
    cdef uint64_t spare[FOLD_WORDS]
    cdef const char* left = result
    cdef const char* right = <char*>spare
    if stand_ins == 2:
        left = fold_leaf(fold, first, result)
        right = fold_leaf(fold, first + 1, <char*>spare)
    else:
        fold_tree(fold, first, stand_ins // 2, result)
        fold_tree(fold, first + stand_ins // 2, stand_ins // 2, <char*>spare)
    combine(fold.reduction, result, left, right, fold.count)


cdef inline size_t place_among_others(int member, int owner) noexcept nogil:
    return member - (member > owner)


@cython.final
cdef class SharedCollectives(Collectives):
    """For two or more members. Each desk is the address of DESK_SIZE zeroed bytes, which `memory` keeps.

    A member may read the others' desks until it returns from its last collective.
    """

    cdef Board board
    cdef const char** operands
    cdef size_t portion  # Of a tray that holds something for each other member.
    cdef object memory

    def __init__(self, Pml pml not None, int rank, world_ranks, desks, memory):
        Collectives.__init__(self, pml, rank, len(world_ranks))
        self.survives_mismatch = True
        self.memory = memory
        self.portion = TRAY // (self.size - 1) // 16 * 16
        self.operands = <const char**>calloc(self.size, sizeof(char*))
        self.board.engine = self.engine
        self.board.rank = rank
        self.board.size = self.size
        self.board.desks = <Desk**>calloc(self.size, sizeof(Desk*))
        self.board.mailboxes = <Mailbox**>calloc(self.size, sizeof(Mailbox*))
        if self.operands == NULL or self.board.desks == NULL or self.board.mailboxes == NULL:
            raise MemoryError
        for member, (world_rank, desk) in enumerate(zip(world_ranks, desks)):
            self.board.desks[member] = <Desk*><uintptr_t>desk
            self.board.mailboxes[member] = mailbox_of(
                &self.engine.node, self.engine.node.node_ranks[world_rank]
            )

    def __dealloc__(self):
        free(self.operands)
        free(self.board.desks)
        free(self.board.mailboxes)

    cdef inline Outcome give(self, Caller* caller, const char* data, size_t count) noexcept nogil:
        """Take a tray, and fill it."""
        cdef char* tray = NULL
        cdef Outcome outcome = take_tray(&self.board, caller, count, &tray)
        if outcome == OK:
            hand_over(&self.board.handover, tray, data, count)
        return outcome

    cdef inline Outcome deal(
        self, Caller* caller, const char* blocks, size_t block, size_t count
    ) noexcept nogil:
        """Take a tray, and fill it with `count` bytes of each other member's block."""
        cdef char* tray = NULL
        cdef Outcome outcome = take_tray(&self.board, caller, count * (self.size - 1), &tray)
        cdef int member
        for member in range(self.size if outcome == OK else 0):
            if member != self.rank:
                hand_over(&self.board.handover, tray, blocks + member * block, count)
                tray += count
        return outcome

    cdef inline const char* dealt_by(self, int dealer, size_t count) noexcept nogil:
        cdef const char* tray = tray_of(&self.board, dealer, count * (self.size - 1))
        return tray + place_among_others(self.rank, dealer) * count

    cdef inline Outcome spread(
        self, Caller* caller, int root, uint32_t purpose, size_t size, size_t done, size_t count
    ) noexcept nogil:
        if done == 0 and count < size:
            return meet(&self.board, caller, purpose, size)
        return fan_out(&self.board, caller, root, purpose, size)

    cdef inline Outcome hand_in(
        self, Caller* caller, int root, uint32_t purpose, const char* source, size_t size, size_t done,
        size_t count
    ) noexcept nogil:
        cdef Outcome outcome = self.give(caller, source + done, 0 if self.rank == root else count)
        if outcome != OK:
            return outcome
        if done == 0 and count < size:
            return meet(&self.board, caller, purpose, size)
        return fan_in(&self.board, caller, root, purpose, size)

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        cdef Outcome outcome = self.give(caller, NULL, 0)
        return meet(&self.board, caller, purpose_of(BARRIER, 0, NULL), 0) if outcome == OK else outcome

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        while True:
            count = min(size - done, <size_t>TRAY)
            outcome = self.give(caller, data + done, count if self.rank == root else 0)
            if outcome == OK:
                outcome = self.spread(caller, root, purpose_of(BROADCAST, root, NULL), size, done, count)
            if outcome == OK and self.rank != root:
                copy_bytes(data + done, tray_of(&self.board, root, count), count)
            done += count
            if outcome != OK or done == size:
                return outcome

    cdef void fold_operands(self, const Reduction* reduction, char* result, size_t count) noexcept nogil:
        cdef uint64_t aside[FOLD_WORDS]
        cdef Fold fold = Fold(reduction, self.operands, self.pairs, 0, 0)
        # In place, the sum of the first two members would overwrite the operand of a later one.
        cdef bint goes_aside = result == self.operands[self.rank] and self.rank > 1
        while fold.start < count:
            fold.count = min(count - fold.start, sizeof(aside))
            fold_tree(&fold, 0, self.power, <char*>aside if goes_aside else result + fold.start)
            if goes_aside:
                copy_bytes(result + fold.start, <char*>aside, fold.count)
            fold.start += fold.count

    cdef inline void reduce_trays(
        self, const Reduction* reduction, char* result, const char* own, size_t room, size_t start,
        size_t count
    ) noexcept nogil:
        """Combine `count` bytes from `start` of every tray, with `own` in place of ours."""
        cdef int member
        for member in range(self.size):
            self.operands[member] = own if member == self.rank else tray_of(&self.board, member, room) + start
        if self.size == 2:
            combine(reduction, result, self.operands[0], self.operands[1], count)
        else:
            self.fold_operands(reduction, result, count)

    cdef Outcome reduce_by_slices(
        self, Caller* caller, const char* source, char* target, size_t count, size_t size,
        const Reduction* reduction, uint32_t purpose
    ) noexcept nogil:
        """`target` is NULL on the members that do not want the result."""
        cdef Board* board = &self.board
        cdef size_t width = (count + self.size * SLICE_UNIT - 1) // (self.size * SLICE_UNIT) * SLICE_UNIT
        cdef size_t start = min(self.rank * width, count), end = min(start + width, count)
        cdef char* tray = NULL
        cdef int member
        cdef Outcome outcome = take_tray(board, caller, count, &tray)
        if outcome == OK:
            hand_over(&board.handover, tray, source, start)
            hand_over(&board.handover, tray + end, source + end, count - end)
            outcome = meet(board, caller, purpose, size)
        if outcome == OK:
            outcome = take_tray(board, caller, width, &tray)
        if outcome != OK:
            return outcome

        if target == NULL:
            self.reduce_trays(reduction, tray, source + start, count, start, end - start)
            return meet(board, caller, purpose, size)
        self.reduce_trays(reduction, target + start, source + start, count, start, end - start)
        hand_over(&board.handover, tray, target + start, end - start)
        outcome = meet(board, caller, purpose, size)
        for member in range(self.size if outcome == OK else 0):
            start = min(member * width, count)
            if member != self.rank:
                copy_bytes(target + start, tray_of(board, member, width), min(width, count - start))
        return outcome

    cdef Outcome reduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil:
        cdef uint32_t purpose = purpose_of(REDUCE, root, reduction)
        cdef size_t count, done = 0
        cdef char* result
        cdef Outcome outcome
        while True:
            count = min(size - done, <size_t>TRAY)
            result = target + done if self.rank == root else NULL
            if size > TRAY and self.size > MOST_MEMBERS_FOR_ROOT_ALONE:
                outcome = self.reduce_by_slices(
                    caller, source + done, result, count, size, reduction, purpose
                )
            else:
                outcome = self.hand_in(caller, root, purpose, source, size, done, count)
                if outcome == OK and self.rank == root:
                    self.reduce_trays(reduction, result, source + done, count, 0, count)
            done += count
            if outcome != OK or done == size:
                return outcome

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef uint32_t purpose = purpose_of(ALLREDUCE, 0, reduction)
        cdef size_t count, done = 0
        cdef Outcome outcome
        while True:
            count = min(size - done, <size_t>TRAY)
            if count * self.size > MOST_REDUCED_BY_ALL and count > SLICE_UNIT:
                outcome = self.reduce_by_slices(
                    caller, source + done, target + done, count, size, reduction, purpose
                )
            else:
                outcome = self.give(caller, source + done, count)
                if outcome == OK:
                    outcome = meet(&self.board, caller, purpose, size)
                if outcome == OK:
                    self.reduce_trays(reduction, target + done, source + done, count, 0, count)
            done += count
            if outcome != OK or done == size:
                return outcome

    cdef Outcome gather(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef int member
        cdef Outcome outcome
        while True:
            count = min(block - done, <size_t>TRAY)
            outcome = self.hand_in(caller, root, purpose_of(GATHER, root, NULL), source, block, done, count)
            for member in range(self.size if outcome == OK and self.rank == root else 0):
                if member != root:
                    copy_bytes(target + member * block + done, tray_of(&self.board, member, count), count)
            done += count
            if outcome != OK or done == block:
                return outcome

    cdef Outcome scatter(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        while True:
            count = min(block - done, self.portion)
            if self.rank == root:
                outcome = self.deal(caller, source + done, block, count)
            else:
                outcome = self.give(caller, NULL, 0)
            if outcome == OK:
                outcome = self.spread(caller, root, purpose_of(SCATTER, root, NULL), block, done, count)
            if outcome == OK and self.rank != root:
                copy_bytes(target + done, self.dealt_by(root, count), count)
            done += count
            if outcome != OK or done == block:
                return outcome

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        cdef Board* board = &self.board
        cdef size_t start, count, room, longest = 0, done = 0
        cdef char* tray = NULL
        cdef int member
        cdef Outcome outcome
        for member in range(self.size):
            longest = max(longest, offsets[member + 1] - offsets[member])
        while True:
            room = min(longest - done, <size_t>TRAY)
            outcome = take_tray(board, caller, room, &tray)
            if outcome == OK:
                start = min(offsets[self.rank] + done, offsets[self.rank + 1])
                hand_over(&board.handover, tray, target + start, min(offsets[self.rank + 1] - start, room))
                outcome = meet(board, caller, purpose_of(ALLGATHER, 0, NULL), longest)
            for member in range(self.size if outcome == OK else 0):
                start = min(offsets[member] + done, offsets[member + 1])
                count = min(offsets[member + 1] - start, room)
                if member != self.rank:
                    copy_bytes(target + start, tray_of(board, member, room), count)
            done += room
            if outcome != OK or done == longest:
                return outcome

    cdef Outcome alltoall(
        self, Caller* caller, const char* source, char* target, size_t block
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef int member
        cdef Outcome outcome
        while True:
            count = min(block - done, self.portion)
            outcome = self.deal(caller, source + done, block, count)
            if outcome == OK:
                outcome = meet(&self.board, caller, purpose_of(ALLTOALL, 0, NULL), block)
            for member in range(self.size if outcome == OK else 0):
                if member != self.rank:
                    copy_bytes(target + member * block + done, self.dealt_by(member, count), count)
            done += count
            if outcome != OK or done == block:
                return outcome
