from ompi_py.coll.call cimport Call
from ompi_py.coll.schedule cimport Schedule


cdef enum:
    WINDOW = 16  # The most members to or from which one sends in a round, unless they are its neighbours.


cdef void plan_alltoall(Schedule* schedule, const Call* call) noexcept nogil
cdef void plan_exchange(Schedule* schedule, const Call* call) noexcept nogil


cdef inline int partner_in(int round, int rank, int size) noexcept nogil:
    """Of a pairwise exchange: the members whose ranks add up to the round's number trade."""
    return (round + size - rank) % size
