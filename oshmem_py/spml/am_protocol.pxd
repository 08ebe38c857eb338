"""What the two ends of spml am share: the verbs and header of its active messages, and its state."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine
from oshmem_py.memheap.blocks cimport Place


cdef enum Verb:
    EXIT  # See runtime/global_exit.pyx.
    PUT  # `operand` is the length.
    LONG_PUT  # The same, but the data follows as a message, and the target replies once it has landed.
    GET
    FLUSH  # Answered by FLUSHED, whose `operand` tells whether anything since the last one was refused.
    FLUSHED
    # From here on the verb also holds an atomic's operation and width.
    FIRST_ATOMIC = 1 << 8


cdef enum:
    NO_REPLY = 0


cdef struct Header:
    # ACTIVE_HEADER bytes.
    uint32_t key
    uint32_t reply_tag
    uint64_t offset
    uint64_t operand
    uint64_t comparand


cdef struct Window:
    # A region of ours, as its key leads to it.
    char* base
    uint64_t size
    uint32_t key


# Applies an atomic to a word of `width` bytes that has passed the checks, and returns the old value.
ctypedef uint64_t (*ApplyAtomic)(int verb, char* word, const Header* header) noexcept nogil


cdef enum PeerFlags:
    UNFLUSHED = 1  # We have sent this PE something that it has not confirmed.
    REFUSED = 2  # We have refused something from this PE, and not told it yet.


cdef struct Messenger:
    # Guarded by the engine's lock.
    Engine* engine
    uint64_t context  # Replies use it, and the data of long puts the next one.
    ApplyAtomic apply_atomic
    void (*take_exit_notice)(VC* vc, const Header* header) noexcept nogil
    Window* windows
    uint32_t window_count
    uint32_t last_tag
    uint8_t* flags  # By PE: PeerFlags.
    int* unflushed  # The PEs flagged UNFLUSHED.
    uint32_t unflushed_count
    uint32_t flushes_in_flight
    uint32_t quiet_times  # Counts the moments at which no flush was left in flight. Read without the lock.
    uint32_t needs_quiet  # Read without the lock.
    bint was_refused
    uint8_t confirmation  # Where the replies to long puts land.


cdef inline int atomic_verb(int operation, size_t width) noexcept nogil:
    return width * FIRST_ATOMIC | operation


cdef inline size_t atomic_width(int verb) noexcept nogil:
    return verb // FIRST_ATOMIC


cdef inline Header header_for(
    const Place* place, int pe, uint64_t operand, uint64_t comparand
) noexcept nogil:
    return Header(place.keys[pe], NO_REPLY, place.address - place.region_base, operand, comparand)
