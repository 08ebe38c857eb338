"""What one rank has measured, and reading that back.

It is plain memory of a fixed size that names no Python object, so it can be sent when the interpreter is
gone or stuck. Pages that are never used are never touched. Once closed, it does not change.
"""

from libc.stdlib cimport calloc
from libc.string cimport memcpy, strlen

from ompi_py.system.linux cimport now_ns


cdef enum:
    TEXT_ROOM = 4 << 20

CHUNK_HEADER_SIZE = sizeof(Chunk)


def open_record(int ranks, size_t trace_bytes) -> None:
    """With no `trace_bytes`, it is for a profile alone."""
    global is_recording
    record.text = <char*>calloc(TEXT_ROOM, 1)
    record.sites = <Site*>calloc(MOST_SITES + MOST_METHODS, sizeof(Site))
    if trace_bytes:
        record.peer_count, record.event_room = ranks, trace_bytes // sizeof(Event)
        record.peers = <Peer*>calloc(ranks, sizeof(Peer))
        record.events = <Event*>calloc(record.event_room, sizeof(Event))
    if record.text == NULL or record.sites == NULL or (trace_bytes and not (record.peers and record.events)):
        raise MemoryError("there is no memory for the profile or the trace")
    record.text_size = 1  # Offset 0 is the empty name.
    record.totals.last_site = NO_SITE
    record.is_open = is_recording = True
    start_wall_clock()


def start_wall_clock() -> None:
    """Start-up is over. Once the program has made a call, this does nothing."""
    if is_recording and lock_record():
        if record.site_count == 0:
            record.totals.began = record.totals.last_return = now_ns()
        unlock(&record.lock)


def stop_wall_clock() -> None:
    """The program's exit handlers have run. What follows counts only if it makes calls."""
    record.program_ended = now_ns()


def is_open() -> bool:
    return is_recording


cdef uint32_t add_text(str text, size_t spare) except? 0:
    """Its offset; or that of the empty name, if it would leave less than `spare` bytes."""
    cdef bytes encoded = text.encode("utf-8", "backslashreplace")
    cdef size_t size = strlen(encoded) + 1
    cdef uint32_t offset = 0
    if lock_record():
        if record.text_size + size + spare <= TEXT_ROOM:
            offset = record.text_size
            memcpy(record.text + offset, <const char*>encoded, size)
            record.text_size += size
        unlock(&record.lock)
    return offset


cdef bint close_record() noexcept nogil:
    """True for the one caller that does it."""
    if not (is_recording and lock_record()):
        return False
    record.is_open = False
    record.totals.ended = now_ns()
    if record.program_ended and not record.totals.threads_in_calls:
        record.totals.ended = max(record.program_ended, record.totals.last_return)
    unlock(&record.lock)
    return True


cdef void disown_record() noexcept nogil:
    """In a forked child, which measures and reports nothing."""
    global is_recording
    is_recording = False


cdef Bytes part_of_record(Part part) noexcept nogil:
    if part == TEXT:
        return Bytes(record.text, record.text_size)
    if part == SITES:
        return Bytes(<char*>record.sites, record.site_count * sizeof(Site))
    if part == PEERS:
        return Bytes(<char*>record.peers, record.peer_count * sizeof(Peer))
    if part == EVENTS:
        return Bytes(<char*>record.events, min(record.totals.events, record.event_room) * sizeof(Event))
    return Bytes(<char*>&record.totals, sizeof(Totals))


cdef bytes copy_of(Part part):
    cdef Bytes found = part_of_record(part)
    return found.data[:found.size]


def snapshot() -> dict:
    """The parts of which a profile is made, as they are now. What changes them needs the GIL."""
    if lock_record():
        record.totals.ended = now_ns()
        unlock(&record.lock)
    cdef bytes text = copy_of(TEXT), sites = copy_of(SITES), totals = copy_of(TOTALS)
    return {Part.TEXT: text, Part.SITES: sites, Part.TOTALS: totals}


def read_chunk_header(bytes data) -> tuple:
    cdef Chunk* chunk = <Chunk*><char*>data
    return chunk.rank, Part(chunk.part), chunk.size


def read_name(bytes text, uint32_t offset) -> str:
    return (<char*>text + offset).decode()


def read_totals(bytes data) -> dict:
    return (<Totals*><char*>data)[0]


def read_sites(bytes data) -> list:
    cdef Site* sites = <Site*><char*>data
    return [sites[index] for index in range(len(data) // sizeof(Site))]


def read_peers(bytes data) -> list:
    cdef Peer* peers = <Peer*><char*>data
    return [(peers[rank].bytes_sent, peers[rank].bytes_fetched) for rank in range(len(data) // sizeof(Peer))]


def read_clock_offsets(bytes data) -> list:
    cdef ClockOffset* offsets = <ClockOffset*><char*>data
    return [(offsets[index].at, offsets[index].ahead_by) for index in range(len(data) // sizeof(ClockOffset))]


def read_events(bytes ring, uint64_t written):
    """Those that it holds of all that were `written`, oldest first."""
    cdef uint64_t number, count = len(ring) // sizeof(Event)
    cdef Event* event
    for number in range(written - count, written):
        event = <Event*><char*>ring + number % count
        yield (
            event.kind, event.thread, event.subject, event.start, event.end, event.bytes, event.ordinal,
            event.server, event.late_ns, event.pickling_ns,
        )
