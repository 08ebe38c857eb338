"""The control messages with which a job ends. They are active messages that count as no program's traffic."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine, Request, connection, free_request, leave_work_behind
from ompi_py.pml.engine cimport new_uncapped_request
from ompi_py.pml.sending cimport begin_active


cdef enum Verb:
    # To COORDINATOR. `rank` has left, is unwinding, or is the coordinator's own and has long been waiting.
    WATCH_JOB = -1
    # To COORDINATOR, and from it to all for the first cause. The data is the cause in words.
    RANK_FAILED = -2
    QUERY = -3
    STATE = -4  # The answer to that.
    # To a rank whose waits are to raise. `rank` and `flags` tell why.
    STALLED = -5
    ABORT = -6
    READY_TO_ABORT = -7
    RECORD = -8  # To COORDINATOR. The data is the Part, named by `status`, of what a rank has measured.
    STILL_WRITING = -9  # From COORDINATOR during an abort, which is to wait for the profile and the trace.
    DESCRIBE_WAIT = -10  # To all, when they seem to be in a deadlock. `activity` numbers the suspicion.
    WAIT_TEXT = -11  # The answer to that. The data is `status` bytes of text.


cdef enum:
    COORDINATOR = 0
    LONGEST_CAUSE = 200  # With the header it fits in any frame.
    LONGEST_WAIT_TEXT = 1000


cdef enum:
    # The bits of `flags`.
    IS_GONE = 1
    IS_WAITING = 2
    IS_ALONE = 4  # Nothing but a peer can end its wait.
    IS_UNWINDING = 8  # It waits while an exception is on its way.
    IS_BUSY = 16  # A transfer is under way.
    IS_FAILED = 32
    IS_CONSEQUENCE = 64  # It has failed with PeerError.
    HAS_ONLY_DAEMONS = 128  # As IS_ALONE, but for daemon threads.
    IS_POLLING = 256  # It has failed, and a thread of its program goes on polling.
    PROBES_PYTHON = 512  # Of a QUERY.
    IS_DEADLOCKED = 1024  # Of STALLED.
    IS_MIXED = 2048  # Of STALLED, or of a rank that has raised MixedTrafficError.
    IS_IN_COLLECTIVE = 4096  # Ours, or with the next MPI's.
    IS_IN_MPI = 8192  # It stays in one blocking call of the library's. The rest come only with this.
    IS_IN_ROOTED = 16384  # A collective that some ranks may leave before all have come.
    MISSES_MESSAGE = 32768  # The call may be receiving, and a message of ours is unreceived.
    HAS_OTHER_THREADS = 65536  # Of Python's, or running ones.
    HAS_NEW_THREADS = 131072  # Compiled ones, asleep.


cdef struct Control:
    # The header, of ACTIVE_HEADER bytes.
    int32_t rank
    int32_t status
    uint32_t flags
    uint32_t unused
    uint64_t activity  # Changes with whatever the rank does.
    int64_t balance  # Its frames sent, less those received.


cdef struct Cause:
    Control header
    size_t length
    char text[LONGEST_CAUSE]


cdef inline Control control(int rank, int status, uint32_t flags) noexcept nogil:
    return Control(rank, status, flags, 0, 0, 0)


cdef inline bint tell(
    Engine* engine, int rank, Verb verb, Control header, const char* data, size_t size
) noexcept nogil:
    """Under the engine's lock. `data` must last. False if there is no memory to send it."""
    cdef VC* vc = connection(engine, rank)
    cdef Request* request = new_uncapped_request(engine) if vc != NULL else NULL
    if request != NULL:
        request.on_done = free_request
        begin_active(engine, request, vc, verb, &header, data, size)
    if rank == engine.rank:
        leave_work_behind(engine)
    return request != NULL


cdef inline bint precedes(const Control* cause, const Cause* first) noexcept nogil:
    """A consequence may be reported before what has brought it about."""
    return not first.header.status or first.header.flags & ~cause.flags & IS_CONSEQUENCE
