"""A collective segment: shared memory in which the members of a small group on one node take steps.

Each member has a rank area, which only it writes. To give something in a step it posts a header there, with a
few bytes inline or a chunk in its data ring. It also marks each call or step that it begins, which says that
it has finished reading the earlier ones. So a member that only gives can be many steps ahead.
"""

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.channel.copy_tuner cimport CopyTuner
from ompi_py.channel.layout cimport Mailbox


cdef enum:
    # In a step a member may read a line of every other's. Larger groups use trees of messages instead.
    MOST_SHARERS = 32
    STEP_HEADERS = 64
    INLINE_DATA = 48
    CHUNK = 64 << 10  # The most data that a member gives in one step.
    # Three would do. With more, a chunk has left its readers' caches before it is refilled.
    DATA_RING = 4 * CHUNK
    LINE_PAIR = 128


cdef union Payload:
    char data[INLINE_DATA]
    uint64_t place  # In the data ring.


cdef struct StepHeader:
    uint64_t key  # Stored last.
    uint32_t news  # The member's `Group.news`.
    uint32_t detail  # Its `Group.contents`; or the bytes that it gives, if its readers cannot know them.
    Payload payload
    char padding[64]


cdef struct StepMark:
    uint64_t step
    char padding[56]


cdef struct RankArea:
    uint32_t short_of_room  # In the first area only, and written by all: how many want waking at every mark.
    char padding[LINE_PAIR - 4]
    StepHeader headers[STEP_HEADERS]
    StepMark marks[STEP_HEADERS]  # A line each, so that a member who waits for one disturbs only that.
    char data_ring[DATA_RING]


cdef struct CollSegment:
    # One member's private view.
    RankArea* areas[MOST_SHARERS]
    Mailbox* mailboxes[MOST_SHARERS]
    uint32_t others  # A bit for each member but this one.
    CopyTuner tuner
    uint64_t reached  # All are known to have begun this step.
    uint64_t filled  # Bytes of our data ring, over all its laps.
    uint64_t ends[STEP_HEADERS]  # By step: where its chunk ends, counted likewise.


cdef inline StepHeader* header_of(const CollSegment* segment, int member, uint64_t step) noexcept nogil:
    return &segment.areas[member].headers[step % STEP_HEADERS]


cdef inline uint64_t* mark_of(const CollSegment* segment, int member, uint64_t step) noexcept nogil:
    return &segment.areas[member].marks[step % STEP_HEADERS].step
