"""What the layers below tell of the call that this thread is in. `wrapper` adds that to the record.

A wait counts as waiting for a late peer, as in Scalasca, until its data has begun to move. None of this needs
the GIL, and outside a measured call it is never read.
"""

from ompi_py.instrument.record cimport RECEIVED, SENT, Event, add_event, lock_record, record
from ompi_py.system.caller cimport unlock


cdef extern from *:
    """
    static _Thread_local uint64_t meter_storage[18];
    """
    uint64_t meter_storage[18]


assert sizeof(Meter) <= sizeof(meter_storage)


cdef Meter* this_meter() noexcept nogil:
    return <Meter*>meter_storage


cdef void note_server(Server server) noexcept nogil:
    cdef Meter* meter = this_meter()
    if meter.depth == 1:
        meter.usage.server = server


cdef void note_wait(int64_t began) noexcept nogil:
    cdef Usage* usage = &this_meter().usage
    usage.wait_began, usage.wait_ended = began, now_ns()
    usage.late_ns += usage.wait_ended - began


cdef void note_data_moved_since(int64_t since) noexcept nogil:
    """From then on, the wait that has just ended was for no late peer. 0: never."""
    cdef Usage* usage = &this_meter().usage
    if 0 < since < usage.wait_ended:
        usage.late_ns -= usage.wait_ended - max(since, usage.wait_began)
    usage.wait_began = usage.wait_ended


cdef void note_step(uint32_t purpose, uint64_t size) noexcept nogil:
    """All members have come once an operation's first step is over. Its others wait for their copying."""
    cdef Usage* usage = &this_meter().usage
    note_data_moved_since(size and usage.step_purpose == purpose + 1)
    usage.step_purpose = purpose + 1


cdef void note_wait_for_room() noexcept nogil:
    note_data_moved_since(this_meter().usage.step_purpose != 0)


cdef void note_pickle(int64_t began, bint is_loaded, uint64_t size) noexcept nogil:
    cdef Meter* meter = this_meter()
    if meter.depth == 1:
        meter.usage.pickling_ns += now_ns() - began
        meter.usage.pickled[is_loaded] += size


cdef void note_message(EventKind kind, int peer, uint32_t ordinal, uint64_t size) noexcept nogil:
    """Only the program's own count, and not those of which a collective is made."""
    cdef Meter* meter = this_meter()
    if meter.depth != 1 or not meter.takes_messages:
        return
    meter.usage.moved[kind == RECEIVED] += size
    cdef int64_t now = now_ns() if record.events != NULL else 0
    if now and lock_record():
        add_event()[0] = Event(now, 0, size, 0, 0, peer, meter.name, ordinal, kind, 0)
        record.peers[peer].bytes_sent += size if kind == SENT else 0
        unlock(&record.lock)


cdef void note_collective(uint64_t size) noexcept nogil:
    cdef Meter* meter = this_meter()
    if meter.depth == 1:
        meter.usage.moved[0] = size


cdef void note_one_sided(int pe, bint is_put, uint64_t size) noexcept nogil:
    this_meter().usage.moved[not is_put] += size
    if record.peers != NULL and lock_record():
        if is_put:
            record.peers[pe].bytes_sent += size
        else:
            record.peers[pe].bytes_fetched += size
        unlock(&record.lock)
