"""coll shm: collectives among the ranks of one node, as steps in a collective segment.

Data moves a chunk at a time. An operation of several steps starts with one in which all meet, so a mismatch
costs every member exactly one step, whether or not it notices, and the group stays usable.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

from ompi_py.channel.copy_tuner cimport copy_tuned
from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.node cimport mailbox_of
from ompi_py.coll.coll cimport ALLGATHER, ALLREDUCE, ALLTOALL, BARRIER, BROADCAST, GATHER, REDUCE, SCATTER
from ompi_py.coll.coll cimport Collectives, first_rank, purpose_of
from ompi_py.coll.shm_segment cimport CHUNK, CollSegment, RankArea, chunk_of, fan_in, fan_out, meet
from ompi_py.coll.shm_segment cimport take_chunk
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport Reduction, combine
from ompi_py.pml.create cimport Pml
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


RANK_AREA_SIZE = sizeof(RankArea)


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
    """For two or more members. Each area is the address of RANK_AREA_SIZE zeroed bytes, which `memory` keeps.

    A member may read the others' rank areas until it returns from its last collective.
    """

    cdef CollSegment shared
    cdef const char** operands
    cdef size_t portion  # Of a chunk that holds something for each other member.
    cdef object memory

    def __init__(self, Pml pml not None, int rank, world_ranks, areas, memory):
        Collectives.__init__(self, pml, rank, len(world_ranks))
        self.survives_mismatch = True
        self.memory = memory
        self.portion = CHUNK // (self.size - 1) // 16 * 16
        self.operands = <const char**>calloc(self.size, sizeof(char*))
        self.shared.engine = self.engine
        self.shared.rank = rank
        self.shared.size = self.size
        self.shared.areas = <RankArea**>calloc(self.size, sizeof(RankArea*))
        self.shared.mailboxes = <Mailbox**>calloc(self.size, sizeof(Mailbox*))
        if self.operands == NULL or self.shared.areas == NULL or self.shared.mailboxes == NULL:
            raise MemoryError
        for member, (world_rank, area) in enumerate(zip(world_ranks, areas)):
            self.shared.areas[member] = <RankArea*><uintptr_t>area
            self.shared.mailboxes[member] = mailbox_of(
                &self.engine.node, self.engine.node.node_ranks[world_rank]
            )

    def __dealloc__(self):
        free(self.operands)
        free(self.shared.areas)
        free(self.shared.mailboxes)

    cdef inline Outcome give(self, Caller* caller, const char* data, size_t count) noexcept nogil:
        """Take a chunk, and fill it."""
        cdef char* chunk = NULL
        cdef Outcome outcome = take_chunk(&self.shared, caller, count, &chunk)
        if outcome == OK:
            copy_tuned(&self.shared.tuner, chunk, data, count)
        return outcome

    cdef inline Outcome deal(
        self, Caller* caller, const char* blocks, size_t block, size_t count
    ) noexcept nogil:
        """Take a chunk, and fill it with `count` bytes of each other member's block."""
        cdef char* chunk = NULL
        cdef Outcome outcome = take_chunk(&self.shared, caller, count * (self.size - 1), &chunk)
        cdef int member
        for member in range(self.size if outcome == OK else 0):
            if member != self.rank:
                copy_tuned(&self.shared.tuner, chunk, blocks + member * block, count)
                chunk += count
        return outcome

    cdef inline const char* dealt_by(self, int dealer, size_t count) noexcept nogil:
        cdef const char* chunk = chunk_of(&self.shared, dealer, count * (self.size - 1))
        return chunk + place_among_others(self.rank, dealer) * count

    cdef inline Outcome spread(
        self, Caller* caller, int root, uint32_t purpose, size_t size, size_t done, size_t count
    ) noexcept nogil:
        if done == 0 and count < size:
            return meet(&self.shared, caller, purpose, size)
        return fan_out(&self.shared, caller, root, purpose, size)

    cdef inline Outcome hand_in(
        self, Caller* caller, int root, uint32_t purpose, const char* source, size_t size, size_t done,
        size_t count
    ) noexcept nogil:
        cdef Outcome outcome = self.give(caller, source + done, 0 if self.rank == root else count)
        if outcome != OK:
            return outcome
        if done == 0 and count < size:
            return meet(&self.shared, caller, purpose, size)
        return fan_in(&self.shared, caller, root, purpose, size)

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        cdef Outcome outcome = self.give(caller, NULL, 0)
        return meet(&self.shared, caller, purpose_of(BARRIER, 0, NULL), 0) if outcome == OK else outcome

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        while True:
            count = min(size - done, <size_t>CHUNK)
            outcome = self.give(caller, data + done, count if self.rank == root else 0)
            if outcome == OK:
                outcome = self.spread(caller, root, purpose_of(BROADCAST, root, NULL), size, done, count)
            if outcome == OK and self.rank != root:
                copy_bytes(data + done, chunk_of(&self.shared, root, count), count)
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

    cdef inline void reduce_chunks(
        self, const Reduction* reduction, char* result, const char* own, size_t room, size_t start,
        size_t count
    ) noexcept nogil:
        """Combine `count` bytes from `start` of every chunk, with `own` in place of ours."""
        cdef int member
        for member in range(self.size):
            self.operands[member] = (
                own if member == self.rank else chunk_of(&self.shared, member, room) + start
            )
        if self.size == 2:
            combine(reduction, result, self.operands[0], self.operands[1], count)
        else:
            self.fold_operands(reduction, result, count)

    cdef Outcome reduce_by_slices(
        self, Caller* caller, const char* source, char* target, size_t count, size_t size,
        const Reduction* reduction, uint32_t purpose
    ) noexcept nogil:
        """`target` is NULL on the members that do not want the result."""
        cdef CollSegment* shared = &self.shared
        cdef size_t width = (count + self.size * SLICE_UNIT - 1) // (self.size * SLICE_UNIT) * SLICE_UNIT
        cdef size_t start = min(self.rank * width, count), end = min(start + width, count)
        cdef char* chunk = NULL
        cdef int member
        cdef Outcome outcome = take_chunk(shared, caller, count, &chunk)
        if outcome == OK:
            copy_tuned(&shared.tuner, chunk, source, start)
            copy_tuned(&shared.tuner, chunk + end, source + end, count - end)
            outcome = meet(shared, caller, purpose, size)
        if outcome == OK:
            outcome = take_chunk(shared, caller, width, &chunk)
        if outcome != OK:
            return outcome

        if target == NULL:
            self.reduce_chunks(reduction, chunk, source + start, count, start, end - start)
            return meet(shared, caller, purpose, size)
        self.reduce_chunks(reduction, target + start, source + start, count, start, end - start)
        copy_tuned(&shared.tuner, chunk, target + start, end - start)
        outcome = meet(shared, caller, purpose, size)
        for member in range(self.size if outcome == OK else 0):
            start = min(member * width, count)
            if member != self.rank:
                copy_bytes(target + start, chunk_of(shared, member, width), min(width, count - start))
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
            count = min(size - done, <size_t>CHUNK)
            result = target + done if self.rank == root else NULL
            if size > CHUNK and self.size > MOST_MEMBERS_FOR_ROOT_ALONE:
                outcome = self.reduce_by_slices(
                    caller, source + done, result, count, size, reduction, purpose
                )
            else:
                outcome = self.hand_in(caller, root, purpose, source, size, done, count)
                if outcome == OK and self.rank == root:
                    self.reduce_chunks(reduction, result, source + done, count, 0, count)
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
            count = min(size - done, <size_t>CHUNK)
            if count * self.size > MOST_REDUCED_BY_ALL and count > SLICE_UNIT:
                outcome = self.reduce_by_slices(
                    caller, source + done, target + done, count, size, reduction, purpose
                )
            else:
                outcome = self.give(caller, source + done, count)
                if outcome == OK:
                    outcome = meet(&self.shared, caller, purpose, size)
                if outcome == OK:
                    self.reduce_chunks(reduction, target + done, source + done, count, 0, count)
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
            count = min(block - done, <size_t>CHUNK)
            outcome = self.hand_in(caller, root, purpose_of(GATHER, root, NULL), source, block, done, count)
            for member in range(self.size if outcome == OK and self.rank == root else 0):
                if member != root:
                    copy_bytes(target + member * block + done, chunk_of(&self.shared, member, count), count)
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
        cdef CollSegment* shared = &self.shared
        cdef size_t start, count, room, longest = 0, done = 0
        cdef char* chunk = NULL
        cdef int member
        cdef Outcome outcome
        for member in range(self.size):
            longest = max(longest, offsets[member + 1] - offsets[member])
        while True:
            room = min(longest - done, <size_t>CHUNK)
            outcome = take_chunk(shared, caller, room, &chunk)
            if outcome == OK:
                start = min(offsets[self.rank] + done, offsets[self.rank + 1])
                copy_tuned(&shared.tuner, chunk, target + start, min(offsets[self.rank + 1] - start, room))
                outcome = meet(shared, caller, purpose_of(ALLGATHER, 0, NULL), longest)
            for member in range(self.size if outcome == OK else 0):
                start = min(offsets[member] + done, offsets[member + 1])
                count = min(offsets[member + 1] - start, room)
                if member != self.rank:
                    copy_bytes(target + start, chunk_of(shared, member, room), count)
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
                outcome = meet(&self.shared, caller, purpose_of(ALLTOALL, 0, NULL), block)
            for member in range(self.size if outcome == OK else 0):
                if member != self.rank:
                    copy_bytes(target + member * block + done, self.dealt_by(member, count), count)
            done += count
            if outcome != OK or done == block:
                return outcome
