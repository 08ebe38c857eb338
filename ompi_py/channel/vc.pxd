"""The table of virtual connections (VCs): all that a rank knows about each peer.

A rank that we never talk to costs one pointer. Its VC is made, and wired to a transport, on first use.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from ompi_py.channel.cells cimport Loan
from ompi_py.channel.copy_tuner cimport CopyTuner
from ompi_py.channel.exchange_tuner cimport ExchangeTuner
from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.queue cimport Cursor, Writer
from ompi_py.system.lists cimport ListItem


cdef enum SingleCopy:
    SINGLE_COPY_UNTRIED = 0
    SINGLE_COPY_WORKS
    SINGLE_COPY_REFUSED


cdef struct SharedPath:
    # The queues to and from a peer on this node.
    Writer writer
    Cursor reader
    Loan loan
    CopyTuner tuner
    ExchangeTuner exchange_tuner
    Mailbox* mailbox
    const char* peer_cells
    uint32_t node_rank
    SingleCopy single_copy


cdef enum SendQueue:
    # A VC's pending sends, in the order in which they are served.
    ANSWERS  # Control frames, which must not wait behind the messages that they unblock.
    MESSAGES  # In the order sent.
    BULK  # The bodies of long messages that have matched.
    SEND_QUEUES


cdef struct Traffic:
    uint64_t messages_sent
    uint64_t bytes_sent
    uint64_t messages_received
    uint64_t bytes_received
    uint64_t csum_errors
    uint64_t csum_resent


cdef struct VC:
    ListItem stalled  # In the engine's list while sends are pending.
    void* transport  # A Btl.
    int rank  # In the world.
    uint16_t send_sequence
    uint16_t receive_sequence
    ListItem pending[<int>SEND_QUEUES]
    # The eager message whose fragments are arriving: in its Request, or else in an Unexpected.
    void* receiving
    void* buffering
    Traffic traffic
    SharedPath* shared  # Set by btl shm.
    uint32_t frames_in_flight  # Kept by btl mpi.
    uint32_t direct_sends
    void* link  # Under pml csum, its sequence numbers and resend window.
    # PEER_STATE bits: what we have to say, what we have said, and what the peer has.
    uint8_t state_bits
    uint8_t told
    uint8_t heard
