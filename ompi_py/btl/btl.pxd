"""What a transport offers to the messaging layer, and what it calls in return.

A transport carries frames to a peer reliably and in order. Unless noted, its functions are called with the
engine's lock held, and never wait.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.kernels.strided cimport Spread
from ompi_py.system.caller cimport Caller, Lock
from ompi_py.system.lists cimport ListItem


cdef enum:
    # `reserve` grants all that was asked for, or a multiple of FRAGMENT_UNIT that is at least LEAST_FRAGMENT.
    FRAGMENT_UNIT = 32
    LEAST_FRAGMENT = 256
    # Frame.flags: the peer should act on this frame even if its program is busy elsewhere.
    NEEDS_ANSWER = 1
    # A Direct moves in such pieces, so a receiver may take them one at a time.
    DIRECT_PIECE = 4 << 20
    MOST_PULLED_RUNS = 64  # One pull covers the length of no more, on either side.


cdef enum Pulled:
    PULLED
    PULL_FAILED  # It may work next time.
    PULL_REFUSED


cdef struct Direct:
    # A payload that goes straight between two users' buffers, beside the frames.
    ListItem list_item
    VC* vc
    char* data
    uint64_t size
    uint32_t tag  # The same on both sides, and unique among the sender's transfers.
    bint is_send
    uint32_t pieces_left  # The transport's.


cdef struct Sink:
    # The messaging layer, as a transport sees it.
    Lock lock
    # The polling thread has what it waits for. Looking for a further frame would cost it a cache miss.
    bint satisfied
    # More frames are coming before the lock is let go, so a transport may put off telling the peers.
    bint is_batching
    # The VC of a rank, wired if need be; NULL if there is no memory for it.
    VC* (*connection)(Sink* sink, int rank) noexcept nogil
    # False if the frame cannot be taken now. The transport keeps it, and offers it again later.
    bint (*deliver)(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil
    void (*direct_done)(Sink* sink, Direct* direct) noexcept nogil
    void (*fail)(Sink* sink, int mpi_error) noexcept nogil
    # What the transport wraps around a frame makes no sense. True if it is to drop the frame and go on.
    # `stuck` is NULL if it could; else it has lost its place among that peer's frames.
    bint (*reject)(Sink* sink, VC* stuck) noexcept nogil
    # Frames given to MPI, less those that have come from it. Over all ranks, these add up to 0 at rest.
    int64_t mpi_balance


cdef struct Btl

ctypedef char* (*Reserve)(Btl* btl, VC* vc, size_t* size) noexcept nogil
ctypedef void (*Commit)(Btl* btl, VC* vc, const Frame* frame, char* payload, size_t size) noexcept nogil


cdef struct Btl:
    Sink* sink
    bint (*wire)(Btl* btl, VC* vc) noexcept nogil

    # Room for the payload of one frame, or NULL if there is none now. May lower `size`.
    Reserve reserve
    # Send the frame whose payload was just reserved and filled. It may use less than was granted.
    Commit commit
    # Or give that room back.
    void (*withdraw)(Btl* btl, VC* vc, char* payload, size_t size) noexcept nogil
    # The state of the layers that have put themselves in the place of `reserve` and `commit`.
    void* faults
    void* checks

    # A transport inside the node has these two. `has_news` needs no lock, and is a hint.
    bint (*has_news)(Btl* btl) noexcept nogil
    int (*poll)(Btl* btl) noexcept nogil  # Delivers frames, and counts them.
    void (*end_batch)(Btl* btl) noexcept nogil  # Optional.
    # Optional: copy a message's bytes from `start` on out of the peer's memory. Only btl shm takes gaps.
    Pulled (*pull)(
        Btl* btl, VC* vc, const Spread* target, const Spread* source, uint64_t start, size_t size
    ) noexcept nogil
    # Optional: copy to an address there. False if that failed, wholly or in part.
    bint (*push)(Btl* btl, VC* vc, uint64_t target, const char* source, size_t size) noexcept nogil

    # A transport between nodes has these instead. `flush` and `exchange` are called without the lock.
    void (*flush)(Btl* btl, Caller* caller) noexcept nogil  # Sends what was committed or started.
    int (*exchange)(Btl* btl, Caller* caller) noexcept nogil  # Also delivers and completes; counts both.
    bint (*can_send_direct)(Btl* btl, VC* vc, uint32_t tag) noexcept nogil
    void (*start_direct)(Btl* btl, Direct* direct) noexcept nogil
    # Moves nothing: `direct` is done once MPI has finished sending the frames now in flight to its peer.
    void (*follow_frames)(Btl* btl, Direct* direct) noexcept nogil
