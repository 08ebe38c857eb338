"""How far another node's clock is from ours, by messages of MPI's. Each function returns MPI's error code."""

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from posix.unistd cimport usleep

from ompi_py.system.libmpi cimport mpi_irecv, mpi_isend, mpi_test
from ompi_py.system.linux cimport MILLISECOND, now_ns, sched_yield


cdef enum:
    ROUND_TRIPS = 24


cdef int await_mpi(MpiRequest* request) noexcept nogil:
    """MPI's own wait would spin for as long as rank 0 is busy with others."""
    cdef int64_t naps_from = now_ns() + 2 * MILLISECOND
    cdef bint is_done = False
    cdef int error = mpi_test(request, &is_done)
    while not (is_done or error):
        if now_ns() < naps_from:
            sched_yield()
        else:
            usleep(200)
        error = mpi_test(request, &is_done)
    return error


cdef int send_time(Handle comm, int rank) noexcept nogil:
    cdef int64_t now = now_ns()
    cdef MpiRequest request
    return mpi_isend(&now, sizeof(now), rank, 0, comm, &request) or await_mpi(&request)


cdef int receive_time(Handle comm, int rank, int64_t* time) noexcept nogil:
    cdef MpiRequest request
    return mpi_irecv(time, sizeof(int64_t), rank, 0, comm, &request) or await_mpi(&request)


cdef int ask_time(Handle comm, int rank, ClockOffset* offset) noexcept nogil:
    """Each answer was read between our question and its arrival, which bounds the offset on both sides."""
    cdef int64_t asked, least = INT64_MIN, most = INT64_MAX
    cdef int _round, error
    for _round in range(ROUND_TRIPS):
        asked = now_ns()
        error = send_time(comm, rank) or receive_time(comm, rank, &offset.at)
        if error:
            return error
        least, most = max(least, offset.at - now_ns()), min(most, offset.at - asked)
    # Containers on one machine are nodes with one clock.
    offset.ahead_by = 0 if least <= 0 <= most else least + (most - least) // 2
    return 0


cdef int tell_time(Handle comm, int asker) noexcept nogil:
    cdef int64_t unused
    cdef int _round, error = 0
    for _round in range(ROUND_TRIPS):
        error = error or receive_time(comm, asker, &unused) or send_time(comm, asker)
    return error
