"""The order of every reduction, which gives a result the same bits on every member and by every algorithm.

The first few members pair up, which leaves a power of two of *stand-ins*, each for one or two consecutive
members. These are the leaves of a balanced tree. Over several nodes, each node's members form such a tree,
and then the nodes do.
"""

from libc.stdint cimport uint64_t

from ompi_py.system.atomics cimport leading_zeros


cdef struct StandIns:
    int count
    int pairs  # Those that speak for two members.


cdef inline int power_within(int number) noexcept nogil:
    """The largest power of two up to it."""
    return 1 << (63 - leading_zeros(<uint64_t>number))


cdef inline StandIns stand_ins_for(int members) noexcept nogil:
    return StandIns(power_within(members), members - power_within(members))


cdef inline int stand_in_of(StandIns stand_ins, int place) noexcept nogil:
    return place // 2 if place < 2 * stand_ins.pairs else place - stand_ins.pairs


cdef inline int first_place(StandIns stand_ins, int stand_in) noexcept nogil:
    return stand_in + min(stand_in, stand_ins.pairs)


cdef inline int last_place(StandIns stand_ins, int stand_in) noexcept nogil:
    return first_place(stand_ins, stand_in + 1) - 1
