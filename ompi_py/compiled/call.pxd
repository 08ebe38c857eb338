"""A call of one of mpi4py's methods from compiled code. This cimports nothing that needs MPI."""

from libc.stdint cimport int64_t

from ompi_py.compiled.argument cimport Argument, CallStatus


cdef enum:
    # Numba's cache keeps machine code across upgrades. Raise this with any change to what that code holds:
    # the declarations below, or the functions of core.pxd.
    CALL_VERSION = 1


cpdef enum Method:
    # Each has mpi4py's name, parameters and defaults. Those of a communicator:
    Send
    Ssend
    Recv
    Sendrecv
    Isend
    Issend
    Irecv
    Barrier
    Bcast
    Reduce
    Allreduce
    Scan
    Exscan
    Reduce_scatter_block
    Reduce_scatter
    Gather
    Allgather
    Scatter
    Alltoall
    Gatherv
    Allgatherv
    Scatterv
    Alltoallv
    Get_rank
    Get_size
    Bsend
    Sendrecv_replace
    Probe
    Iprobe
    # Of a request.
    Wait
    Test
    Cancel
    Free
    is_live  # Its `__bool__`.
    # Of a list of requests.
    Waitall
    Testall
    Waitany
    Testany
    Waitsome
    Testsome
    # Of a status.
    Get_source
    Get_tag
    Get_count
    new_status


ctypedef void (*Release)(void* owned) noexcept nogil


cdef struct Owner:
    # One reference to what keeps a buffer in place. It is released on any thread, GIL or no GIL.
    void* owned  # Or NULL.
    Release release


cdef struct Call:
    # Only what the method takes is set.
    int64_t version
    int64_t method
    Argument receiver  # A communicator or a status.
    Argument sendbuf  # Or `buf`.
    Argument recvbuf
    Argument dest  # Or `root`.
    Argument sendtag  # Or `tag`.
    Argument source  # Or `recvcounts`.
    Argument recvtag
    Argument op  # Or `datatype`.
    Argument status  # Or `statuses`. An ITEM without a `dtype` is a Status of pointers.pxd.
    int64_t* requests  # Their handles. Those that become null are set to 0.
    int64_t request_count
    # The result, or the two of Testany. Waitsome and Testsome give a count, or -1 for None, and the indices.
    int64_t* results
    Owner owner  # Of a nonblocking call's buffer. The call takes it over, even if it fails.


ctypedef CallStatus (*Entry)(const Call* call) noexcept nogil


cdef inline bint starts_request(int method) noexcept nogil:
    return Isend <= method <= Irecv


cdef inline void let_go_of(Owner owner) noexcept nogil:
    if owner.owned != NULL:
        owner.release(owner.owned)
