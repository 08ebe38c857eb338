"""What the two ends of spml am share: the verbs and header of its active messages, and its state."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport fetch_add
from oshmem_py.memheap.blocks cimport Place


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address, int for_writing)


cdef enum Verb:
    EXIT  # See runtime/endings.pyx.
    PUT  # `operand` is the length.
    LONG_PUT  # The same, but the data follows as a message, and the target replies once it has landed.
    GET
    # Answered by FLUSHED, whose `operand` tells whether anything since the last one was refused. Both carry
    # the origin's epoch in `comparand`.
    FLUSH
    FLUSHED
    # The data travels packed. `operand` is its length, and `comparand` the pattern at the target.
    STRIDED_PUT
    STRIDED_GET
    # The data is a list of Updates, to words within `operand` bytes. `comparand` is their atomic's verb.
    BATCH
    # From here on the verb also holds an atomic's operation and width.
    FIRST_ATOMIC = 1 << 8


cdef enum:
    NO_REPLY = 0
    MOST_PACKED = 64 << 10  # Bytes in one strided message or batch.
    # An atomic stalls until it has its cache line, so a batch asks for each line this many updates earlier.
    UPDATES_AHEAD = 16


cdef struct Header:
    # ACTIVE_HEADER bytes.
    uint32_t key
    uint32_t reply_tag
    uint64_t offset
    uint64_t operand
    uint64_t comparand


cdef struct Update:
    # Its size divides FRAGMENT_UNIT, so that no frame ends inside one.
    uint64_t offset  # From the header's.
    uint64_t operand


cdef struct ExposedRegion:
    # A region of ours, as its key leads to it.
    char* base
    uint64_t size
    uint32_t key


# Applies an atomic to a word that has passed the checks, and returns the old value.
ctypedef uint64_t (*ApplyAtomic)(int verb, char* word, const Header* header) noexcept nogil


cdef enum PeerFlags:
    UNFLUSHED = 1  # We have sent this PE something that it has not confirmed.
    REFUSED = 2  # We have refused something from this PE, and not told it yet.


cdef struct AmState:
    # Guarded by the engine's lock, but for what is read and written atomically.
    Engine* engine
    uint64_t context  # Replies use it, and the data of long puts the next one.
    ApplyAtomic apply_atomic
    void (*take_exit_message)(VC* vc, const Header* header) noexcept nogil
    ExposedRegion* exposed_regions
    uint32_t exposed_count
    uint32_t last_tag
    uint8_t* flags  # By PE: PeerFlags.
    int* unflushed  # The PEs flagged UNFLUSHED.
    uint32_t unflushed_count
    # By PE: counts the starts and the landings of long puts that did not block, so it is odd while one is on
    # its way. Read without the lock.
    uint32_t* landings
    # See answers.pxd.
    uint32_t awaited[2]
    bint is_closing
    # These four are read without the lock.
    uint32_t unanswered  # The sum of `awaited`.
    uint32_t epoch
    uint32_t oldest_epoch  # All answers of earlier ones have come.
    uint32_t needs_quiet
    bint was_refused
    uint8_t confirmation  # Where the replies to long puts land.


cdef inline int atomic_verb(int operation, size_t width) noexcept nogil:
    return width * FIRST_ATOMIC | operation


cdef inline size_t atomic_width(int verb) noexcept nogil:
    return verb // FIRST_ATOMIC


cdef inline uint64_t pattern_of(uint32_t run, uint32_t stride) noexcept nogil:
    return <uint64_t>run << 32 | stride


cdef inline uint32_t run_in(const Header* header) noexcept nogil:
    return header.comparand >> 32


cdef inline uint32_t stride_in(const Header* header) noexcept nogil:
    return <uint32_t>header.comparand


cdef inline void store_bits(char* target, uint64_t bits, size_t width) noexcept nogil:
    """Store a number that travels zero-extended in its own 1, 2, 4 or 8 bytes, which need no alignment."""
    cdef uint32_t half = bits
    cdef uint16_t quarter = bits
    if width == 8:
        memcpy(target, &bits, 8)
    elif width == 4:
        memcpy(target, &half, 4)
    elif width == 2:
        memcpy(target, &quarter, 2)
    else:
        target[0] = <char>bits


cdef inline uint64_t load_bits(const void* number, size_t width) noexcept nogil:
    """The reverse, from an aligned address."""
    if width >= 4:
        return (<const uint64_t*>number)[0] if width == 8 else (<const uint32_t*>number)[0]
    return (<const uint16_t*>number)[0] if width == 2 else (<const uint8_t*>number)[0]


cdef inline uint32_t fresh_tag(AmState* am_state) noexcept nogil:
    """Tags are not reused soon, so the late reply to an interrupted call is not taken for another's."""
    return fetch_add(&am_state.last_tag, 1) % 0x7FFFFFFF + 1


cdef inline Header header_for(
    const Place* place, int pe, uint64_t operand, uint64_t comparand
) noexcept nogil:
    return Header(place.keys[pe], NO_REPLY, place.address - place.region_base, operand, comparand)
