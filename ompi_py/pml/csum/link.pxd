"""What pml csum keeps for one VC, and the csum header that it puts on every frame.

Frames are numbered, and each stays in its sender's resend queue until it is acknowledged. A receiver takes
only the next number. To ask for that again it starts a new *round*, on hearing of which the sender goes back
to it. Every csum header repeats the acknowledgement and the rounds, so no single frame has to get through.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from ompi_py.btl.btl cimport Commit, Reserve
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.kernels.crc32c cimport CopyAndSum
from ompi_py.pml.engine cimport Checker, Damage, Engine
from ompi_py.system.lists cimport ListItem


cdef enum:
    # The kind of a frame that is only its csum header. It takes no number, and shows the next one to be sent.
    CSUM_ONLY = 0
    MOST_PAYLOAD = (64 << 10) + 32  # An eager message or a put is one frame between nodes.
    EVERY_FRAME = -1  # The tag of a Damage IN_TRANSIT, when nothing at all gets through.


cdef enum LinkFlag:
    WANTS_ANSWER = 1
    ALL_SENT = 2  # Of a CSUM_ONLY frame: no frame is waiting to be sent again.
    HAS_FAILED = 4  # Its payload is a Damage.
    KNOWS_FAILURE = 8
    # Of the CSUM_ONLY frames that `liveness.pxd` sends beneath the fault injector. Their other fields are
    # ignored.
    PING = 16
    PONG = 32
    LINK_IS_LOST = 64


cdef struct CsumHeader:
    # On the wire it comes before the payload, and leaves 8 bytes of that in a ring's first line.
    uint32_t header_sum
    uint32_t payload_sum  # That of a MORE frame continues the sum of the message's earlier bytes.
    uint32_t number
    uint32_t acknowledged  # The next number that this frame's sender will take.
    uint16_t round_asked
    uint16_t round_heard
    uint32_t signals


cdef struct SummedHeader:
    # What `header_sum` covers, while it is 0 itself. Both sides know the last three without being sent them.
    Frame frame
    CsumHeader csum_header
    uint64_t size
    int32_t sender
    int32_t receiver


cdef struct SentFrame:
    # A frame in the resend queue. The payload follows.
    SentFrame* next
    Frame frame
    uint32_t number
    uint32_t size
    uint32_t sum
    uint32_t padding[5]  # To a cache line.


cdef struct Csum:
    Checker checker
    Engine* engine
    CopyAndSum copy_and_sum
    char** hosts  # By rank.
    int64_t next_look  # For links that lose every frame.
    char scratch[MOST_PAYLOAD]  # Where the frames that are not part of a message are checked.


cdef struct BaseTransport:
    # A transport, as it was before pml csum took its place.
    Csum* csum
    Reserve reserve
    Commit commit
    Commit commit_without_faults
    size_t most_payload
    size_t resend_limit
    # Between `reserve` and `commit`.
    char* room
    bint is_summed


cdef struct Link:
    ListItem blocked
    ListItem unsettled
    Csum* csum
    BaseTransport* base
    VC* vc

    # Sending.
    SentFrame* oldest
    SentFrame* newest
    SentFrame* to_resend  # The next, or NULL.
    uint32_t next_number
    uint32_t sum_sent  # Of the latest eager message so far.
    uint16_t round_heard
    size_t kept_bytes
    size_t unasked_bytes  # Sent since we last wanted an answer.
    bint owes_ack
    uint32_t owed_signals
    uint32_t timed_number  # The oldest frame when the timer last looked.
    int64_t timeout  # 0: the timer has not looked yet.
    int64_t deadline

    # Receiving.
    uint32_t awaited_number
    uint32_t sum_received
    uint16_t round_asked
    bint is_round_heard
    bint has_begun_message  # The awaited frame's header has been matched, but its payload was damaged.
    bint has_new_damage  # Since we last asked.
    uint32_t retries  # Used on the awaited frame.
    uint32_t unreadable_in_a_row
    int64_t asked_at
    bint has_warned
    Damage damage  # The most telling, for the awaited frame.

    # Since the peer's last readable csum header.
    uint32_t silent_looks
    uint32_t unanswered_probes  # Counted only while the peer's engine is known to run.
    uint32_t heartbeat_seen
    bint has_pong
    int64_t put_off_answered_at

    bint has_failed
    bint peer_knows_failure
