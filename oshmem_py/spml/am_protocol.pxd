"""What the two ends of spml am share: the verbs and header of its active messages, and its state."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine, Request, Task
from ompi_py.system.atomics cimport fetch_add, store_relaxed
from ompi_py.system.lists cimport ListItem
from oshmem_py.memheap.blocks cimport Place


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
    # These two are applied once their data is whole. `operand` is its length, and `comparand` the reply's.
    BATCH  # A Batch of rows.pxd and its rows.
    AGGREGATE  # Records. The reply holds what they fetch, in order.
    # From here on the verb also holds an atomic's operation and width.
    FIRST_ATOMIC = 1 << 8


cdef enum:
    NO_REPLY = 0
    MOST_PACKED = 64 << 10  # Bytes in one strided message.
    # A batch or an aggregate leaves at this size, and is then still an eager message of Open MPI's over TCP.
    FULL_MESSAGE = 48 << 10
    MOST_AGGREGATED = 8 << 10  # Bytes in a put or a get. For more, a further copy costs what a message does.
    # An atomic stalls until it has its cache line, so the target asks for it this many records earlier.
    UPDATES_AHEAD = 16


cdef struct Header:
    # ACTIVE_HEADER bytes.
    uint32_t key
    uint32_t reply_tag
    uint64_t offset
    uint64_t operand
    uint64_t comparand


cdef struct Record:
    # A PUT, a GET or an atomic in an aggregate. Its payload follows: a put's data, padded to whole words, or
    # an atomic's operand, and its comparand if it fetches.
    uint16_t verb
    uint16_t size  # The bytes that it puts or fetches.
    uint32_t key
    uint64_t offset


cdef struct Destination:
    char* address
    size_t size


cdef struct AmState


cdef struct Aggregate:
    ListItem held
    AmState* am_state
    int pe
    uint32_t epoch  # Of its reply.
    Request* sending
    Request* receiving  # NULL unless it fetches.
    char* records
    size_t size
    size_t reply_size
    size_t room  # For the records, and later for the reply.
    Destination* destinations
    size_t fetches
    size_t fetch_room


cdef struct Peer:
    Aggregate* filling
    uint32_t unsent  # Aggregates that wait for room in the transport. Read without the lock.
    # A message from it that takes several frames, as far as it has come.
    char* partial
    uint64_t partial_size


cdef struct ExposedRegion:
    # A region of ours, as its key leads to it.
    char* base
    uint64_t size
    uint32_t key


cdef enum PeerFlags:
    UNFLUSHED = 1  # We have sent this PE something that it has not confirmed.
    REFUSED = 2  # We have refused something from this PE, and not told it yet.


cdef struct AmState:
    # Guarded by the engine's lock, but for what is read and written atomically.
    Task shipper  # See aggregation.pyx.
    Engine* engine
    uint64_t context  # Replies use it, and the data of long puts the next one.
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
    # Of aggregation.pyx. The first three are read without the lock.
    uint32_t burst  # How many operations have followed each other closely.
    uint32_t is_holding
    uint64_t last_sent_ns
    int64_t held_since_ns
    bint may_hold
    ListItem held  # The Aggregates that are filling.
    Peer* peers
    bint was_refused
    uint8_t confirmation  # Where the replies to long puts land.


cdef inline int atomic_verb(int operation, size_t width) noexcept nogil:
    return width * FIRST_ATOMIC | operation


cdef inline size_t atomic_width(int verb) noexcept nogil:
    return verb // FIRST_ATOMIC


cdef inline size_t payload_size(int verb, size_t size) noexcept nogil:
    """Of a Record."""
    if verb >= FIRST_ATOMIC:
        return 16 if size else 8
    return (size + 7) & ~7 if verb == PUT else 0


cdef inline void note_unflushed(AmState* am_state, int pe) noexcept nogil:
    """The next quiet is to have the PE confirm what it has been sent."""
    if not am_state.flags[pe] & UNFLUSHED:
        am_state.flags[pe] |= UNFLUSHED
        am_state.unflushed[am_state.unflushed_count] = pe
        am_state.unflushed_count += 1
        store_relaxed(&am_state.needs_quiet, True)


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
