"""coll p2p: collectives made of our own messages, for any number of members, in logarithmic steps.

The barrier is a dissemination, the broadcast a binomial tree, and the rest recursive doubling. That needs a
power of two, so the first few members pair up beforehand, and the odd one of each pair stands for both.
Every stand-in thus speaks for a run of consecutive ranks, and operands stay in rank order.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free, malloc

from ompi_py.coll.coll cimport Collectives
from ompi_py.kernels.elements cimport Reduction, combine
from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport Receipt, Transfer, exchange
from ompi_py.system.caller cimport NO_MEMORY, OK, OUT_OF_STEP, TRUNCATED, Caller, Outcome

cimport cython


cdef enum:
    NOBODY = -1
    SCRATCH = 1 << 20


@cython.final
cdef class MessageCollectives(Collectives):
    """For two or more members. Its messages use `context`.

    Other groups may use the same context, if no two ranks are together in both.
    """

    cdef uint64_t context
    cdef int* world_ranks
    cdef int power  # The largest power of two within the size.
    cdef int pairs
    cdef char* scratch

    def __init__(self, Pml pml not None, int rank, world_ranks, uint64_t context):
        Collectives.__init__(self, pml, rank, len(world_ranks))
        self.context = context
        self.power = 1 << (len(world_ranks).bit_length() - 1)
        self.pairs = self.size - self.power
        self.world_ranks = <int*>calloc(self.size, sizeof(int))
        if self.world_ranks == NULL:
            raise MemoryError
        for member, world_rank in enumerate(world_ranks):
            self.world_ranks[member] = world_rank

    def __dealloc__(self):
        free(self.world_ranks)
        if self.state == OK:  # Otherwise a receive that was given up may still write there.
            free(self.scratch)

    cdef Outcome trade(
        self, Caller* caller, int to, const char* sent, size_t sent_size,
        int source, char* received, size_t size
    ) noexcept nogil:
        cdef Transfer outgoing, incoming
        cdef Receipt receipt
        if to != NOBODY:
            outgoing = Transfer(
                Key(self.context, self.engine.rank, 0), self.world_ranks[to], <char*>sent, sent_size
            )
        if source != NOBODY:
            source = self.world_ranks[source]
            incoming = Transfer(Key(self.context, source, 0), source, received, size)
        receipt.length = size
        cdef Outcome outcome = exchange(
            self.engine, caller, &outgoing if to != NOBODY else NULL, &incoming if source != NOBODY else NULL,
            &receipt
        )
        return OUT_OF_STEP if outcome == TRUNCATED or receipt.length != size else outcome

    cdef inline Outcome send(self, Caller* caller, int to, const char* data, size_t size) noexcept nogil:
        return self.trade(caller, to, data, size, NOBODY, NULL, 0)

    cdef inline Outcome receive(self, Caller* caller, int source, char* data, size_t size) noexcept nogil:
        return self.trade(caller, NOBODY, NULL, 0, source, data, size)

    cdef inline int first_rank(self, int stand_in) noexcept nogil:
        """The first of the ranks that a stand-in speaks for. Its own rank is the last."""
        return stand_in + min(stand_in, self.pairs)

    cdef inline int own_stand_in(self) noexcept nogil:
        return self.rank // 2 if self.rank < 2 * self.pairs else self.rank - self.pairs

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        cdef Outcome outcome = OK
        cdef int before, distance = 1
        while outcome == OK and distance < self.size:
            before = (self.rank + self.size - distance) % self.size
            outcome = self.trade(caller, (self.rank + distance) % self.size, NULL, 0, before, NULL, 0)
            distance *= 2
        return outcome

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef int place = (self.rank + self.size - root) % self.size
        cdef int reach = place & -place if place else 2 * self.power
        cdef Outcome outcome = OK
        if place:
            outcome = self.receive(caller, (place - reach + root) % self.size, data, size)
        while outcome == OK and reach > 1:
            reach //= 2
            if place + reach < self.size:
                outcome = self.send(caller, (place + reach + root) % self.size, data, size)
        return outcome

    cdef Outcome reduce_piece(
        self, Caller* caller, const char* partial, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef bint is_paired = self.rank < 2 * self.pairs
        cdef int partner, stand_in = self.own_stand_in(), distance = 1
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
            partner = self.first_rank((stand_in ^ distance) + 1) - 1
            outcome = self.trade(caller, partner, partial, size, partner, self.scratch, size)
            if outcome != OK:
                return outcome
            if partner < self.rank:
                combine(reduction, target, self.scratch, partial, size)
            else:
                combine(reduction, target, partial, self.scratch, size)
            partial = target
            distance *= 2
        return self.send(caller, self.rank - 1, target, size) if is_paired else OK

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef size_t count, done = 0
        cdef Outcome outcome
        if self.scratch == NULL:
            self.scratch = <char*>malloc(SCRATCH)
        if self.scratch == NULL:
            return NO_MEMORY
        while True:
            count = min(size - done, <size_t>SCRATCH)
            outcome = self.reduce_piece(caller, source + done, target + done, count, reduction)
            done += count
            if outcome != OK or done == size:
                return outcome

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        cdef bint is_paired = self.rank < 2 * self.pairs
        cdef int ours, theirs, partner, mate = self.rank ^ 1, stand_in = self.own_stand_in(), distance = 1
        cdef size_t sent, sent_end, start, end
        cdef size_t total = offsets[self.size] - offsets[0]
        cdef Outcome outcome = OK
        if is_paired and self.rank % 2 == 0:
            outcome = self.send(caller, mate, target + offsets[self.rank], offsets[mate] - offsets[self.rank])
            return self.receive(caller, mate, target + offsets[0], total) if outcome == OK else outcome
        if is_paired:
            outcome = self.receive(caller, mate, target + offsets[mate], offsets[self.rank] - offsets[mate])
        while outcome == OK and distance < self.power:
            ours = stand_in & -distance
            theirs = ours ^ distance
            partner = self.first_rank((stand_in ^ distance) + 1) - 1
            sent, sent_end = offsets[self.first_rank(ours)], offsets[self.first_rank(ours + distance)]
            start, end = offsets[self.first_rank(theirs)], offsets[self.first_rank(theirs + distance)]
            outcome = self.trade(
                caller, partner, target + sent, sent_end - sent, partner, target + start, end - start
            )
            distance *= 2
        return self.send(caller, mate, target + offsets[0], total) if is_paired and outcome == OK else outcome
