"""The loop of the latency benchmark in Cython, through `capi`."""

from ompi_py cimport capi


def ping_pong(comm, unsigned char[::1] message, long iterations):
    cdef capi.Buffer buffer = capi.buffer(&message[0], message.shape[0])
    cdef int rank = capi.Get_rank(comm)
    with nogil:
        for _ in range(iterations):
            if rank == 0:
                capi.Send(comm, buffer, 1)
            capi.Recv(comm, buffer, 1 - rank, 0)
            if rank == 1:
                capi.Send(comm, buffer, 0)
