from libc.stdint cimport uint32_t, uint64_t

from ompi_py.btl.btl cimport Btl, Sink
from ompi_py.channel.cells cimport CellPool
from ompi_py.channel.doorbell cimport PollList
from ompi_py.channel.node cimport Node
from ompi_py.channel.vc cimport SharedPath


cdef enum:
    MOST_UNTOLD = 16


cdef struct Shm:
    Btl btl
    Node* node
    uint32_t packets_since_sweep
    uint64_t cookie
    PollList poll_list
    CellPool cells
    # The peers that have yet to be told of a batch's frames, and all those frames' flags.
    SharedPath* untold[MOST_UNTOLD]
    uint32_t untold_count
    uint32_t untold_flags


cdef Shm* open_shm(Sink* sink, Node* node, uint32_t cells_per_peer, uint64_t cookie) noexcept nogil
