"""Where things lie in a node's segment."""

from libc.stdint cimport int32_t, uint32_t

from ompi_py.channel.layout cimport CELL_SIZE, Mailbox, Ring


cdef struct Node:
    char* base
    uint32_t size  # Ranks.
    uint32_t rank  # Ours, on this node.
    uint32_t cells_per_rank
    int32_t* world_ranks  # By rank on the node.
    int32_t* node_ranks  # By rank in the world; -1 for those on other nodes.


cdef inline size_t rings_offset(const Node* node) noexcept nogil:
    return (node.size * sizeof(Mailbox) + sizeof(Ring) - 1) // sizeof(Ring) * sizeof(Ring)


cdef inline size_t cells_offset(const Node* node, size_t owner) noexcept nogil:
    """With `owner` one past the last rank, this is the segment's size."""
    cdef size_t rings = <size_t>node.size * node.size
    return rings_offset(node) + rings * sizeof(Ring) + owner * node.cells_per_rank * CELL_SIZE


cdef inline Mailbox* mailbox_of(const Node* node, size_t owner) noexcept nogil:
    return <Mailbox*>node.base + owner


cdef inline Ring* ring_between(const Node* node, size_t sender, size_t receiver) noexcept nogil:
    return <Ring*>(node.base + rings_offset(node)) + sender * node.size + receiver
