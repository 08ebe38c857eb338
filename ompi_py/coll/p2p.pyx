"""coll p2p: collectives made of our own messages, for any number of members.

The barrier is a dissemination. Broadcast and reduce follow binomial trees; allreduce and allgather double
recursively among the stand-ins, each played by the last member that it speaks for. Gather, scatter and
alltoall send every block straight to its place.
"""

from libc.stdlib cimport calloc, free, malloc

from ompi_py.coll.coll cimport ALLGATHER, ALLREDUCE, ALLTOALL, A_MESSAGE, BARRIER, BROADCAST, GATHER, REDUCE
from ompi_py.coll.coll cimport SCATTER, Signature, first_rank, out_of_step, purpose_of
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport combine
from ompi_py.pml.create cimport Pml
from ompi_py.pml.matching cimport ANY, Key
from ompi_py.pml.ob1 cimport Status, Transfer, exchange
from ompi_py.system.caller cimport NO_MEMORY, OK, TRUNCATED


cdef enum:
    NOBODY = -1


cdef inline int stand_in_of(int pairs, int rank) noexcept nogil:
    return rank // 2 if rank < 2 * pairs else rank - pairs


cdef inline int last_rank(int pairs, int stand_in) noexcept nogil:
    return first_rank(pairs, stand_in + 1) - 1


cdef inline void combine_in_order(
    const Reduction* reduction, char* result, const char* ours, const char* theirs, size_t size,
    bint ours_first
) noexcept nogil:
    combine(reduction, result, ours if ours_first else theirs, theirs if ours_first else ours, size)


cdef class MessageCollectives(Collectives):
    """For two or more members. Its messages use `context`.

    Other groups may use the same context, if any two ranks take their common operations in the same order.
    """

    def __init__(self, Pml pml not None, int rank, world_ranks, uint64_t context):
        Collectives.__init__(self, pml, rank, len(world_ranks))
        self.context = context
        self.world_ranks = <int*>calloc(self.size, sizeof(int))
        if self.world_ranks == NULL:
            raise MemoryError
        for member, world_rank in enumerate(world_ranks):
            self.world_ranks[member] = world_rank

    def __dealloc__(self):
        free(self.world_ranks)
        if not self.has_failed:  # Otherwise a transfer that was given up may still use it.
            free(self.scratch)

    cdef Outcome need_scratch(self, size_t size) noexcept nogil:
        if size > self.scratch_size:
            free(self.scratch)
            self.scratch = <char*>malloc(size)
            self.scratch_size = size if self.scratch != NULL else 0
        return OK if size <= self.scratch_size else NO_MEMORY

    cdef Outcome trade(
        self, Caller* caller, int to, const char* sent, size_t sent_size,
        int source, char* received, size_t size
    ) noexcept nogil:
        cdef Transfer outgoing, incoming
        cdef Status status
        cdef Key key
        if to != NOBODY:
            key = Key(self.context, self.engine.rank, self.purpose)
            outgoing = Transfer(key, self.world_ranks[to], <char*>sent, sent_size)
        if source != NOBODY:
            source = self.world_ranks[source]
            incoming = Transfer(Key(self.context, source, ANY), source, received, size)
        status.length = size
        status.key.tag = self.purpose
        cdef Outcome outcome = exchange(
            self.engine, caller, &outgoing if to != NOBODY else NULL, &incoming if source != NOBODY else NULL,
            &status
        )
        self.has_failed |= outcome != OK
        if outcome == TRUNCATED or status.length != size or <uint32_t>status.key.tag != self.purpose:
            return out_of_step(
                A_MESSAGE, source, Signature(self.purpose, size), Signature(status.key.tag, status.length)
            )
        return outcome

    cdef Outcome send(self, Caller* caller, int to, const char* data, size_t size) noexcept nogil:
        return self.trade(caller, to, data, size, NOBODY, NULL, 0)

    cdef Outcome receive(self, Caller* caller, int source, char* data, size_t size) noexcept nogil:
        return self.trade(caller, NOBODY, NULL, 0, source, data, size)

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        cdef Outcome outcome = OK
        cdef int before, distance = 1
        self.purpose = purpose_of(BARRIER, 0, NULL)
        while outcome == OK and distance < self.size:
            before = (self.rank + self.size - distance) % self.size
            outcome = self.trade(caller, (self.rank + distance) % self.size, NULL, 0, before, NULL, 0)
            distance *= 2
        return outcome

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef int place = (self.rank + self.size - root) % self.size
        cdef int reach = place & -place if place else 2 * self.power
        cdef Outcome outcome = OK
        self.purpose = purpose_of(BROADCAST, root, NULL)
        if place:
            outcome = self.receive(caller, (place - reach + root) % self.size, data, size)
        while outcome == OK and reach > 1:
            reach //= 2
            if place + reach < self.size:
                outcome = self.send(caller, (place + reach + root) % self.size, data, size)
        return outcome

    cdef Outcome reduce_piece(
        self, Caller* caller, const char* partial, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil:
        """The root plays its own stand-in, and each level of the tree sends towards it."""
        cdef int own = stand_in_of(self.pairs, self.rank), goal = stand_in_of(self.pairs, root)
        cdef int partner, distance = 1
        cdef Outcome outcome = self.need_scratch(2 * size)
        if outcome != OK:
            return outcome
        if self.rank != root:
            target = self.scratch + size
        if own < self.pairs:
            if self.rank != (root if own == goal else last_rank(self.pairs, own)):
                return self.send(caller, self.rank ^ 1, partial, size)
            outcome = self.receive(caller, self.rank ^ 1, self.scratch, size)
            if outcome != OK:
                return outcome
            combine_in_order(reduction, target, partial, self.scratch, size, self.rank % 2 == 0)
            partial = target
        while distance < self.power:
            partner = root if own ^ distance == goal else last_rank(self.pairs, own ^ distance)
            if (own ^ goal) & distance:
                return self.send(caller, partner, partial, size)
            outcome = self.receive(caller, partner, self.scratch, size)
            if outcome != OK:
                return outcome
            combine_in_order(reduction, target, partial, self.scratch, size, self.rank < partner)
            partial = target
            distance *= 2
        return OK

    cdef Outcome reduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        self.purpose = purpose_of(REDUCE, root, reduction)
        while True:
            count = min(size - done, <size_t>PIECE)
            outcome = self.reduce_piece(caller, source + done, target + done, count, reduction, root)
            done += count
            if outcome != OK or count < PIECE:
                return outcome

    cdef Outcome allreduce_piece(
        self, Caller* caller, const char* partial, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef bint is_paired = self.rank < 2 * self.pairs
        cdef int partner, stand_in = stand_in_of(self.pairs, self.rank), distance = 1
        cdef Outcome outcome = OK
        if is_paired and self.rank % 2 == 0:
            outcome = self.send(caller, self.rank + 1, partial, size)
            return self.receive(caller, self.rank + 1, target, size) if outcome == OK else outcome
        if is_paired:
            outcome = self.receive(caller, self.rank - 1, self.scratch, size)
            if outcome != OK:
                return outcome
            combine(reduction, target, self.scratch, partial, size)
            partial = target
        while distance < self.power:
            partner = last_rank(self.pairs, stand_in ^ distance)
            outcome = self.trade(caller, partner, partial, size, partner, self.scratch, size)
            if outcome != OK:
                return outcome
            combine_in_order(reduction, target, partial, self.scratch, size, self.rank < partner)
            partial = target
            distance *= 2
        return self.send(caller, self.rank - 1, target, size) if is_paired else OK

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome = self.need_scratch(min(size, <size_t>PIECE))
        self.purpose = purpose_of(ALLREDUCE, 0, reduction)
        while outcome == OK:
            count = min(size - done, <size_t>PIECE)
            outcome = self.allreduce_piece(caller, source + done, target + done, count, reduction)
            done += count
            if count < PIECE:
                break
        return outcome

    cdef Outcome gather(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil:
        cdef Outcome outcome = OK
        cdef int member
        self.purpose = purpose_of(GATHER, root, NULL)
        if self.rank != root:
            return self.send(caller, root, source, block)
        for member in range(self.size):
            if outcome == OK and member != root:
                outcome = self.receive(caller, member, target + member * block, block)
        return outcome

    cdef Outcome scatter(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil:
        cdef Outcome outcome = OK
        cdef int member
        self.purpose = purpose_of(SCATTER, root, NULL)
        if self.rank != root:
            return self.receive(caller, root, target, block)
        for member in range(self.size):
            if outcome == OK and member != root:
                outcome = self.send(caller, member, source + member * block, block)
        return outcome

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        cdef bint is_paired = self.rank < 2 * self.pairs
        cdef int ours, theirs, partner, mate = self.rank ^ 1, pairs = self.pairs, distance = 1
        cdef int stand_in = stand_in_of(pairs, self.rank)
        cdef size_t sent, sent_end, start, end
        cdef size_t total = offsets[self.size] - offsets[0]
        cdef Outcome outcome = OK
        self.purpose = purpose_of(ALLGATHER, 0, NULL)
        if is_paired and self.rank % 2 == 0:
            outcome = self.send(caller, mate, target + offsets[self.rank], offsets[mate] - offsets[self.rank])
            return self.receive(caller, mate, target + offsets[0], total) if outcome == OK else outcome
        if is_paired:
            outcome = self.receive(caller, mate, target + offsets[mate], offsets[self.rank] - offsets[mate])
        while outcome == OK and distance < self.power:
            ours = stand_in & -distance
            theirs = ours ^ distance
            partner = last_rank(self.pairs, stand_in ^ distance)
            sent, sent_end = offsets[first_rank(pairs, ours)], offsets[first_rank(pairs, ours + distance)]
            start, end = offsets[first_rank(pairs, theirs)], offsets[first_rank(pairs, theirs + distance)]
            outcome = self.trade(
                caller, partner, target + sent, sent_end - sent, partner, target + start, end - start
            )
            distance *= 2
        return self.send(caller, mate, target + offsets[0], total) if is_paired and outcome == OK else outcome

    cdef Outcome alltoall(
        self, Caller* caller, const char* source, char* target, size_t block
    ) noexcept nogil:
        """In each round, the members whose ranks add up to its number trade blocks."""
        cdef Outcome outcome = self.need_scratch(min(block, <size_t>PIECE) if source == target else 0)
        cdef size_t count, done
        cdef const char* sent
        cdef char* place
        cdef int partner, round
        self.purpose = purpose_of(ALLTOALL, 0, NULL)
        for round in range(self.size):
            partner = (round + self.size - self.rank) % self.size
            done = 0
            while outcome == OK and partner != self.rank:
                count = min(block - done, <size_t>PIECE)
                sent, place = source + partner * block + done, target + partner * block + done
                if source == target:
                    copy_bytes(self.scratch, sent, count)
                    sent = self.scratch
                outcome = self.trade(caller, partner, sent, count, partner, place, count)
                done += count
                if count < PIECE:
                    break
        return outcome
