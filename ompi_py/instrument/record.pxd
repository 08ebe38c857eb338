from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ompi_py.system.caller cimport Caller, Lock, lock, native_caller, unlock


cpdef enum Server:
    # Who served a call: we, or else MPI, for one of these reasons.
    OURS
    NATIVE_METHOD  # Every such call is.
    NATIVE_BY_SELECTION
    NATIVE_COMMUNICATOR
    NATIVE_INTERCOMMUNICATOR
    NATIVE_REQUEST


cpdef enum Part:
    # What rank 0 collects. TOTALS comes last from each rank.
    TEXT
    SITES
    PEERS
    EVENTS
    TOTALS
    JOB  # JSON, from rank 0 alone.
    CLOCK  # A ClockOffset, under the rank whose clock it is.


cpdef enum EventKind:
    CALL
    SENT
    RECEIVED


cdef enum:
    SERVERS = <int>NATIVE_REQUEST + 1
    NO_SITE = -1
    MOST_SITES = 1 << 14  # Programs that generate code have more. Each method then gets one for the rest,
    MOST_METHODS = 1 << 10  # and there are fewer methods than this.


cdef struct Tally:
    uint64_t calls
    int64_t ns


cdef struct Site:
    # One method, as called from one place. Names are offsets in the text.
    uint32_t call
    uint32_t kind
    uint32_t file
    int32_t line
    Tally served[SERVERS]
    uint64_t bytes
    int64_t late_ns
    int64_t pickling_ns
    int64_t computing_ns  # Between the thread's previous call and this one.
    int64_t longest_computing_ns
    int32_t follows  # The site of the previous call, that time.
    uint32_t open_calls
    int64_t open_since_sum


cdef struct Peer:
    uint64_t bytes_sent
    uint64_t bytes_fetched


cdef struct Event:
    int64_t start
    int64_t end  # Of a CALL. 0: it has not returned.
    uint64_t bytes
    float late_ns
    float pickling_ns
    uint32_t subject  # The site, or the peer.
    uint32_t thread  # Its name, which is in the text once for each thread.
    uint32_t ordinal  # A message's number among those from its sender to its receiver.
    uint8_t kind
    uint8_t server


cdef struct Totals:
    int64_t began
    int64_t ended
    int64_t communication_ns  # In which any thread was in a call.
    int64_t communicating_since
    int64_t main_thread_ns  # In which the main thread was.
    int64_t main_thread_since  # 0: it is in none.
    int64_t between_polls_ns
    int64_t last_return
    int32_t last_site
    uint32_t threads_in_calls
    uint64_t events  # With those that the ring has dropped.


cdef struct Record:
    Lock lock
    bint is_open
    int64_t program_ended
    Totals totals
    char* text
    Site* sites
    Peer* peers  # NULL without a trace, like `events`.
    Event* events
    uint32_t text_size
    uint32_t site_count
    uint32_t peer_count
    uint32_t event_room
    uint32_t next_event


cdef struct ClockOffset:
    int64_t at  # By the rank's clock.
    int64_t ahead_by  # Of rank 0's.


cdef struct Chunk:
    # In rank 0's spool file, before each piece of a part.
    int32_t rank
    int32_t part
    uint64_t size


cdef struct Bytes:
    const char* data
    uint64_t size


cdef Record record
cdef bint is_recording  # It changes only at start-up and in a forked child.

cdef uint32_t add_text(str text, size_t spare) except? 0
cdef bint close_record() noexcept nogil
cdef void disown_record() noexcept nogil
cdef Bytes part_of_record(Part part) noexcept nogil


cdef inline bint lock_record() noexcept nogil:
    """False, without the lock, once the record is closed. The GIL may be kept: no holder ever wants it."""
    cdef Caller caller = native_caller(False)
    lock(&record.lock, &caller)
    if record.is_open:
        return True
    unlock(&record.lock)
    return False


cdef inline Event* add_event() noexcept nogil:
    """With the lock. A full ring drops its oldest, since the end of a run is what explains a failure."""
    cdef Event* event = &record.events[record.next_event]
    record.next_event = 0 if record.next_event + 1 == record.event_room else record.next_event + 1
    record.totals.events += 1
    return event
