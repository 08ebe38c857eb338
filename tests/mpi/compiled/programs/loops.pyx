from cython.parallel cimport prange
from ompi_py cimport capi


def shift(comm, double[:, ::1] grid):
    """The first column goes right: into the second by Sendrecv, the third by requests, the fourth by Recv."""
    cdef capi.Request requests[2]
    cdef capi.Status status
    cdef Py_ssize_t rows = grid.shape[0], width = grid.shape[1]
    cdef int rank, size
    with nogil:
        rank, size = capi.Get_rank(comm), capi.Get_size(comm)
        capi.Sendrecv(
            comm, capi.buffer(&grid[0, 0], rows, width), (rank + 1) % size, 1,
            capi.buffer(&grid[0, 1], rows, width), (rank + size - 1) % size
        )
        requests[0] = capi.Irecv(comm, capi.buffer(&grid[0, 2], rows, width), capi.ANY_SOURCE, 2)
        requests[1] = capi.Isend(comm, capi.buffer(&grid[0, 0], rows, width), (rank + 1) % size, 2)
        capi.Waitall(requests, 2)
        requests[1] = capi.Issend(comm, capi.buffer(&grid[0, 0], rows, width), (rank + 1) % size, 3)
        capi.Recv(comm, capi.buffer(&grid[0, 3], rows, width), capi.ANY_SOURCE, capi.ANY_TAG, &status)
        capi.Wait(&requests[1])
        capi.Barrier(comm)
    return status, requests[0] == requests[1] == capi.REQUEST_NULL


def complete_in_every_way(comm, int left, int right):
    cdef capi.Request requests[4]
    cdef capi.Status status
    cdef short inbox[4]
    cdef short one = 1
    cdef int indices[4]
    cdef int tag
    for tag in range(4):
        requests[tag] = capi.Irecv(comm, capi.buffer(&inbox[tag], 1), left, tag)
    seen = [capi.Test(requests), capi.Testall(requests, 4), capi.Testsome(requests, 4, indices)]
    seen += [capi.Testany(requests, 4, indices), indices[0]]
    capi.Barrier(comm)
    capi.Ssend(comm, capi.buffer(&one, 1), right, 2)
    seen += [capi.Waitany(requests, 4, &status), status.tag]
    capi.Barrier(comm)
    capi.Send(comm, capi.buffer(&one, 1), right, 1)
    seen += [capi.Waitsome(requests, 4, indices), indices[0]]
    for tag in 0, 3:
        capi.Cancel(&requests[tag])
    capi.Wait(&requests[0])
    capi.Free(&requests[3])
    return [*seen, capi.Waitany(requests, 4), capi.Waitsome(requests, 4, indices), inbox[1], inbox[2]]


def collectives(comm, const long[::1] mine, long[:, ::1] results, const int[::1] counts, op):
    """`mine` has an element for each rank, and the counts are all 1."""
    cdef Py_ssize_t size = mine.shape[0]
    cdef capi.Buffer whole = capi.buffer(&mine[0], size), first = capi.buffer(&mine[0], 1)
    with nogil:
        capi.Bcast(comm, capi.buffer(&results[0, 0], size), 1)
        capi.Reduce(comm, whole, capi.buffer(&results[1, 0], size), op, 1)
        capi.Allreduce(comm, capi.no_buffer(), capi.buffer(&results[2, 0], size))
        capi.Scan(comm, whole, capi.buffer(&results[3, 0], size))
        capi.Exscan(comm, whole, capi.buffer(&results[4, 0], size), op)
        capi.Reduce_scatter_block(comm, whole, capi.buffer(&results[5, 0], 1))
        capi.Reduce_scatter(comm, capi.blocks(whole, &counts[0]), capi.buffer(&results[6, 0], 1))
        capi.Gather(comm, first, capi.buffer(&results[7, 0], size), 1)
        capi.Gatherv(comm, first, capi.blocks(capi.buffer(&results[8, 0], size), &counts[0]))
        capi.Scatter(comm, whole, capi.buffer(&results[9, 0], 1), 1)
        capi.Scatterv(comm, capi.blocks(whole, &counts[0], &counts[0]), capi.buffer(&results[10, 0], 1))
        capi.Allgather(comm, first, capi.buffer(&results[11, 0], size))
        capi.Allgatherv(comm, first, capi.blocks(capi.buffer(&results[12, 0], size), &counts[0]))
        capi.Alltoall(comm, whole, capi.buffer(&results[13, 0], size))
        capi.Alltoallv(
            comm, capi.blocks(whole, &counts[0]), capi.blocks(capi.buffer(&results[14, 0], size), &counts[0])
        )


def broadcast(comm, unsigned char[::1] data):
    capi.Bcast(comm, capi.buffer(&data[0], data.shape[0]))


def send_in_parallel(comm, int dest, Py_ssize_t count):
    cdef double value = 1
    cdef int tag
    for tag in prange(4, nogil=True, num_threads=4):
        capi.Send(comm, capi.buffer(&value, count), dest, tag)


cdef class Unmatched:
    """A receive that one thread waits for, and another cancels."""

    cdef capi.Request request
    cdef signed char room

    def __init__(self, comm):
        self.request = capi.Irecv(comm, capi.buffer(&self.room, 1), capi.ANY_SOURCE, 99)

    def wait(self):
        with nogil:
            capi.Wait(&self.request)

    def cancel(self):
        with nogil:
            capi.Cancel(&self.request)
