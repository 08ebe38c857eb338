from libc.stdint cimport uint32_t
cimport cython

from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll.call cimport Call, Side
from ompi_py.coll.executor cimport Callback
from ompi_py.datatype.contents cimport MIXED, TYPES
from ompi_py.datatype.spec cimport Span
from ompi_py.datatype.vector cimport Vector


@cython.final
cdef class Buffers:
    cdef object sent, received  # Each an owner, a Vector or None.
    cdef object kept  # To be packed although it is not sent, since only some of it will be overwritten.
    cdef size_t received_size
    cdef Callback callback

    cdef int pack(self) except -1
    cdef int unpack(self) except -1


cdef int refuse_root(Communicator comm, str name, int root) except -1
cdef int address_neighbors(Communicator comm, Vector sent, Vector received) except -1
cdef int swap_cartesian_pairs(Communicator comm, Vector received) except -1
cdef tuple neighbors_of(Communicator comm, str name)

cdef Buffers read_bcast(Communicator comm, str name, Call* call, buf)
cdef Buffers read_reduction(Communicator comm, str name, Call* call, sendbuf, recvbuf, op)
cdef Buffers read_reduce_scatter(Communicator comm, str name, Call* call, sendbuf, recvbuf, counts, op)
cdef Buffers read_blocks(Communicator comm, str name, Call* call, sendbuf, recvbuf)


cdef inline int check_root(Communicator comm, str name, int root) except -1:
    return 0 if 0 <= root < comm.size else refuse_root(comm, name, root)


cdef inline Side part_in(const Span* span) noexcept nogil:
    return Side(span.data, span.size, NULL, 0)


cdef inline uint32_t digest_of_sizes(const Side* side) noexcept nogil:
    cdef size_t digest = 0
    cdef int index
    for index in range(side.count):
        digest = (digest + side.blocks[index].size) * 0x9E3779B97F4A7C15ULL
    return digest >> 32


cdef inline uint32_t without_digest(uint32_t contents) noexcept nogil:
    """For parts of many lengths."""
    return MIXED if contents & MIXED else contents & TYPES
