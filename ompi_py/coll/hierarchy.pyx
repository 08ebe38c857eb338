"""Collectives over several nodes: inside each node first, then among one leader per node.

Gather, scatter and alltoall have no data in common that a leader could merge, so they are those of p2p.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free, malloc

from ompi_py.coll.coll cimport Collectives
from ompi_py.coll.p2p cimport MessageCollectives
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport Reduction
from ompi_py.pml.create cimport Pml
from ompi_py.system.caller cimport NO_MEMORY, OK, Caller, Outcome

cimport cython


cdef struct Placement:
    int node
    int leader
    int place  # In the order of members by node, then by rank.


@cython.final
cdef class Hierarchy(MessageCollectives):
    """`nodes` lists each node's members, its leader first. On the others, `leaders` is a group of one."""

    cdef Collectives local
    cdef Collectives leaders
    cdef Placement* placements  # By rank.
    cdef int* first_places  # By node, and one more.
    cdef int node_count
    cdef bint is_in_node_order
    cdef size_t* place_offsets
    cdef size_t* node_offsets

    def __init__(
        self, Pml pml not None, int rank, world_ranks, uint64_t context, nodes, Collectives local not None,
        Collectives leaders not None
    ):
        cdef int place = 0
        MessageCollectives.__init__(self, pml, rank, world_ranks, context)
        self.local = local
        self.leaders = leaders
        self.node_count = len(nodes)
        self.placements = <Placement*>calloc(self.size, sizeof(Placement))
        self.first_places = <int*>calloc(self.node_count + 1, sizeof(int))
        self.place_offsets = <size_t*>calloc(self.size + 1, sizeof(size_t))
        self.node_offsets = <size_t*>calloc(self.node_count + 1, sizeof(size_t))
        if not (self.placements and self.first_places and self.place_offsets and self.node_offsets):
            raise MemoryError
        self.is_in_node_order = True
        for node, members in enumerate(nodes):
            for member in members:
                self.placements[member] = Placement(node, members[0], place)
                self.is_in_node_order &= member == place
                place += 1
            self.first_places[node + 1] = place

    def __dealloc__(self):
        free(self.placements)
        free(self.first_places)
        free(self.place_offsets)
        free(self.node_offsets)

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        cdef Outcome outcome = self.local.barrier(caller)
        if outcome == OK:
            outcome = self.leaders.barrier(caller)
        return self.local.barrier(caller) if outcome == OK else outcome

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef Placement origin = self.placements[root]
        cdef bint starts_here = origin.node == self.placements[self.rank].node
        cdef Outcome outcome = OK
        if starts_here:
            outcome = self.local.broadcast(caller, data, size, origin.place - self.first_places[origin.node])
        if outcome == OK and self.local.rank == 0:
            outcome = self.leaders.broadcast(caller, data, size, origin.node)
        if outcome == OK and not starts_here:
            outcome = self.local.broadcast(caller, data, size, 0)
        return outcome

    cdef Outcome reduce_piece(
        self, Caller* caller, const char* partial, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil:
        cdef Placement goal = self.placements[root]
        cdef bint leads = self.local.rank == 0
        cdef Outcome outcome = self.need_scratch(size if leads and self.rank != root else 0)
        if self.rank != root:
            target = self.scratch
        if outcome == OK:
            outcome = self.local.reduce(caller, partial, target, size, reduction, 0)
        if outcome == OK and leads:
            outcome = self.leaders.reduce(caller, target, target, size, reduction, goal.node)
        self.has_failed |= outcome != OK
        if outcome != OK or root == goal.leader:
            return outcome
        if self.rank == goal.leader:
            return self.send(caller, root, target, size)
        return self.receive(caller, goal.leader, target, size) if self.rank == root else OK

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef Outcome outcome = self.local.allreduce(caller, source, target, size, reduction)
        if outcome == OK:
            outcome = self.leaders.allreduce(caller, target, target, size, reduction)
        return self.local.broadcast(caller, target, size, 0) if outcome == OK else outcome

    cdef Outcome gather_in_node_order(self, Caller* caller, char* parts) noexcept nogil:
        cdef int node, own_first_place = self.first_places[self.placements[self.rank].node]
        for node in range(self.node_count + 1):
            self.node_offsets[node] = self.place_offsets[self.first_places[node]]
        cdef Outcome outcome = self.local.allgather(caller, parts, self.place_offsets + own_first_place)
        if outcome == OK:
            outcome = self.leaders.allgather(caller, parts, self.node_offsets)
        return self.local.broadcast(
            caller, parts, self.place_offsets[self.size], 0
        ) if outcome == OK else outcome

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        cdef int member
        for member in range(self.size):
            self.place_offsets[self.placements[member].place + 1] = offsets[member + 1] - offsets[member]
        for member in range(self.size):
            self.place_offsets[member + 1] += self.place_offsets[member]
        if self.is_in_node_order:
            return self.gather_in_node_order(caller, target + offsets[0])

        cdef char* parts = <char*>malloc(self.place_offsets[self.size] + 1)
        if parts == NULL:
            return NO_MEMORY
        cdef char* part = parts + self.place_offsets[self.placements[self.rank].place]
        copy_bytes(part, target + offsets[self.rank], offsets[self.rank + 1] - offsets[self.rank])
        cdef Outcome outcome = self.gather_in_node_order(caller, parts)
        if outcome != OK:
            return outcome  # A transfer that was given up may still use `parts`, so it stays.
        for member in range(self.size):
            part = parts + self.place_offsets[self.placements[member].place]
            copy_bytes(target + offsets[member], part, offsets[member + 1] - offsets[member])
        free(parts)
        return OK
