"""MPI for Cython: `from ompi_py cimport capi`.

The calls are mpi4py's methods, with the communicator first and a `buffer` for each array. They work with or
without the GIL, and raise what the methods raise. An extension needs no header, library or compiler option.
"""

from libc.stdint cimport int64_t

from ompi_py.compiled cimport pointers as _api
from ompi_py.compiled.c_types cimport dtype_of as _dtype
from ompi_py.compiled.c_types cimport element

ctypedef _api.Buffer Buffer
ctypedef _api.Status Status
ctypedef int64_t Request


cdef enum:
    ANY_SOURCE = _api.ANY
    ANY_TAG = _api.ANY
    REQUEST_NULL = 0
    UNDEFINED = _api.UNDEFINED


cdef inline Buffer buffer(const element* data, Py_ssize_t count, Py_ssize_t stride=1) noexcept nogil:
    """`count` elements, which begin `stride` elements apart."""
    return _api.Buffer(<void*>data, count, stride, _dtype(data), NULL, NULL)


cdef inline Buffer blocks(Buffer whole, const int* counts, const int* displs=NULL) noexcept nogil:
    """For the vector collectives, with a number for each rank. Without `displs` they follow each other."""
    whole.counts, whole.displs = counts, displs
    return whole


cdef inline Buffer no_buffer() noexcept nogil:
    """For one that only the root needs. Where MPI takes IN_PLACE, it means that."""
    return _api.Buffer(NULL, 0, 1, 0, NULL, NULL)


cdef inline int Get_rank(object comm) except -2 nogil:
    return _api.on_buffer(_api.GET_RANK, comm, NULL, 0, 0, NULL)


cdef inline int Get_size(object comm) except -2 nogil:
    return _api.on_buffer(_api.GET_SIZE, comm, NULL, 0, 0, NULL)


cdef inline int Barrier(object comm) except -2 nogil:
    return _api.on_buffer(_api.BARRIER, comm, NULL, 0, 0, NULL)


cdef inline int Send(object comm, Buffer buf, int dest, int tag=0) except -2 nogil:
    return _api.on_buffer(_api.SEND, comm, &buf, dest, tag, NULL)


cdef inline int Ssend(object comm, Buffer buf, int dest, int tag=0) except -2 nogil:
    return _api.on_buffer(_api.SSEND, comm, &buf, dest, tag, NULL)


cdef inline Request Isend(object comm, Buffer buf, int dest, int tag=0) except -2 nogil:
    return _api.on_buffer(_api.ISEND, comm, &buf, dest, tag, NULL)


cdef inline Request Issend(object comm, Buffer buf, int dest, int tag=0) except -2 nogil:
    return _api.on_buffer(_api.ISSEND, comm, &buf, dest, tag, NULL)


cdef inline int Recv(
    object comm, Buffer buf, int source=ANY_SOURCE, int tag=ANY_TAG, Status* status=NULL
) except -2 nogil:
    return _api.on_buffer(_api.RECV, comm, &buf, source, tag, status)


cdef inline Request Irecv(object comm, Buffer buf, int source=ANY_SOURCE, int tag=ANY_TAG) except -2 nogil:
    return _api.on_buffer(_api.IRECV, comm, &buf, source, tag, NULL)


cdef inline int Sendrecv(
    object comm, Buffer sendbuf, int dest, int sendtag, Buffer recvbuf, int source=ANY_SOURCE,
    int recvtag=ANY_TAG, Status* status=NULL
) except -2 nogil:
    return _api.sendrecv(comm, &sendbuf, dest, sendtag, &recvbuf, source, recvtag, status)


cdef inline int Wait(Request* request, Status* status=NULL) except -2 nogil:
    return _api.on_requests(_api.WAIT, request, 1, NULL, status)


cdef inline int Test(Request* request, Status* status=NULL) except -2 nogil:
    return _api.on_requests(_api.TEST, request, 1, NULL, status)


cdef inline int Cancel(Request* request) except -2 nogil:
    return _api.on_requests(_api.CANCEL, request, 1, NULL, NULL)


cdef inline int Free(Request* request) except -2 nogil:
    return _api.on_requests(_api.FREE, request, 1, NULL, NULL)


cdef inline int Waitall(Request* requests, int count) except -2 nogil:
    return _api.on_requests(_api.WAITALL, requests, count, NULL, NULL)


cdef inline int Testall(Request* requests, int count) except -2 nogil:
    return _api.on_requests(_api.TESTALL, requests, count, NULL, NULL)


cdef inline int Waitany(Request* requests, int count, Status* status=NULL) except -2 nogil:
    return _api.on_requests(_api.WAITANY, requests, count, NULL, status)


cdef inline int Testany(Request* requests, int count, int* index, Status* status=NULL) except -2 nogil:
    return _api.on_requests(_api.TESTANY, requests, count, index, status)


cdef inline int Waitsome(Request* requests, int count, int* indices) except -2 nogil:
    return _api.on_requests(_api.WAITSOME, requests, count, indices, NULL)


cdef inline int Testsome(Request* requests, int count, int* indices) except -2 nogil:
    return _api.on_requests(_api.TESTSOME, requests, count, indices, NULL)


cdef inline int Bcast(object comm, Buffer buf, int root=0) except -2 nogil:
    return _api.on_buffer(_api.BCAST, comm, &buf, root, 0, NULL)


cdef inline int Reduce(
    object comm, Buffer sendbuf, Buffer recvbuf, object op=None, int root=0
) except -2 nogil:
    return _api.collective(_api.REDUCE, comm, &sendbuf, &recvbuf, op, root)


cdef inline int Allreduce(object comm, Buffer sendbuf, Buffer recvbuf, object op=None) except -2 nogil:
    return _api.collective(_api.ALLREDUCE, comm, &sendbuf, &recvbuf, op, 0)


cdef inline int Scan(object comm, Buffer sendbuf, Buffer recvbuf, object op=None) except -2 nogil:
    return _api.collective(_api.SCAN, comm, &sendbuf, &recvbuf, op, 0)


cdef inline int Exscan(object comm, Buffer sendbuf, Buffer recvbuf, object op=None) except -2 nogil:
    return _api.collective(_api.EXSCAN, comm, &sendbuf, &recvbuf, op, 0)


cdef inline int Reduce_scatter_block(
    object comm, Buffer sendbuf, Buffer recvbuf, object op=None
) except -2 nogil:
    return _api.collective(_api.REDUCE_SCATTER_BLOCK, comm, &sendbuf, &recvbuf, op, 0)


cdef inline int Reduce_scatter(object comm, Buffer sendbuf, Buffer recvbuf, object op=None) except -2 nogil:
    return _api.collective(_api.REDUCE_SCATTER, comm, &sendbuf, &recvbuf, op, 0)


cdef inline int Gather(object comm, Buffer sendbuf, Buffer recvbuf, int root=0) except -2 nogil:
    return _api.collective(_api.GATHER, comm, &sendbuf, &recvbuf, None, root)


cdef inline int Gatherv(object comm, Buffer sendbuf, Buffer recvbuf, int root=0) except -2 nogil:
    return _api.collective(_api.GATHERV, comm, &sendbuf, &recvbuf, None, root)


cdef inline int Scatter(object comm, Buffer sendbuf, Buffer recvbuf, int root=0) except -2 nogil:
    return _api.collective(_api.SCATTER, comm, &sendbuf, &recvbuf, None, root)


cdef inline int Scatterv(object comm, Buffer sendbuf, Buffer recvbuf, int root=0) except -2 nogil:
    return _api.collective(_api.SCATTERV, comm, &sendbuf, &recvbuf, None, root)


cdef inline int Allgather(object comm, Buffer sendbuf, Buffer recvbuf) except -2 nogil:
    return _api.collective(_api.ALLGATHER, comm, &sendbuf, &recvbuf, None, 0)


cdef inline int Allgatherv(object comm, Buffer sendbuf, Buffer recvbuf) except -2 nogil:
    return _api.collective(_api.ALLGATHERV, comm, &sendbuf, &recvbuf, None, 0)


cdef inline int Alltoall(object comm, Buffer sendbuf, Buffer recvbuf) except -2 nogil:
    return _api.collective(_api.ALLTOALL, comm, &sendbuf, &recvbuf, None, 0)


cdef inline int Alltoallv(object comm, Buffer sendbuf, Buffer recvbuf) except -2 nogil:
    return _api.collective(_api.ALLTOALLV, comm, &sendbuf, &recvbuf, None, 0)
