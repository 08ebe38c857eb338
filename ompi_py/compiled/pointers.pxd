"""Users' extensions are linked to these by name, so none may change. This file cimports nothing of ours.

They are not fused and have no optional arguments, since each version of Cython exports those in its own way.
On failure they set an exception and return FAILURE, which the functions of `capi` hand on as it is.
"""

from libc.stdint cimport int64_t


cdef enum:
    FAILURE = -2
    UNDEFINED = -1
    ANY = -0x40000000  # As a source or a tag. Each MPI has its own numbers for them, which work too.


cdef struct Buffer:
    void* data
    Py_ssize_t count
    Py_ssize_t stride  # In elements.
    int dtype  # One of c_types.pxd, or 0 if there is no buffer.
    const int* counts  # These two are for the vector collectives.
    const int* displs


cdef struct Status:
    int source
    int tag
    Py_ssize_t nbytes


cdef enum Name:
    SEND
    SSEND
    RECV
    SENDRECV
    ISEND
    ISSEND
    IRECV
    BARRIER
    BCAST
    REDUCE
    ALLREDUCE
    SCAN
    EXSCAN
    REDUCE_SCATTER_BLOCK
    REDUCE_SCATTER
    GATHER
    ALLGATHER
    SCATTER
    ALLTOALL
    GATHERV
    ALLGATHERV
    SCATTERV
    ALLTOALLV
    GET_RANK
    GET_SIZE
    WAIT
    TEST
    CANCEL
    FREE
    WAITALL
    TESTALL
    WAITANY
    TESTANY
    WAITSOME
    TESTSOME


cdef int64_t on_buffer(
    Name name, object comm, const Buffer* buf, int peer, int tag, Status* status
) noexcept nogil
cdef int sendrecv(
    object comm, const Buffer* sendbuf, int dest, int sendtag, const Buffer* recvbuf, int source, int recvtag,
    Status* status
) noexcept nogil
cdef int collective(
    Name name, object comm, const Buffer* sendbuf, const Buffer* recvbuf, object op, int root
) noexcept nogil
cdef int on_requests(Name name, int64_t* requests, int count, int* indices, Status* status) noexcept nogil
