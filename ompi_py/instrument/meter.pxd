from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ompi_py.instrument.record cimport EventKind, Server, is_recording
from ompi_py.system.linux cimport now_ns


cdef struct Usage:
    # Of one call.
    Server server
    uint32_t step_purpose  # One more than that of its latest step in a collective segment.
    int64_t late_ns
    int64_t wait_began  # Of its latest wait.
    int64_t wait_ended
    int64_t pickling_ns
    # Bytes, out and in.
    uint64_t moved[2]
    uint64_t pickled[2]


cdef struct Meter:
    uint32_t depth  # Only the outermost call is measured.
    bint takes_messages
    Usage usage
    uint32_t name  # The thread's, for the trace.
    bint is_named
    int32_t last_site
    int64_t last_return
    bint polled_in_vain
    bint is_main_thread
    int64_t cpu_read_at
    int64_t cpu_ns


cdef Meter* this_meter() noexcept nogil

# These are for when `is_recording`.
cdef void note_server(Server server) noexcept nogil
cdef void note_wait(int64_t began) noexcept nogil
cdef void note_data_moved_since(int64_t since) noexcept nogil
cdef void note_step(uint32_t purpose, uint64_t size) noexcept nogil
cdef void note_wait_for_room() noexcept nogil
cdef void note_pickle(int64_t began, bint is_loaded, uint64_t size) noexcept nogil
cdef void note_message(EventKind kind, int peer, uint32_t ordinal, uint64_t size) noexcept nogil
cdef void note_collective(uint64_t size) noexcept nogil
cdef void note_one_sided(int pe, bint is_put, uint64_t size) noexcept nogil


cdef inline int64_t time_if_recording() noexcept nogil:
    return now_ns() if is_recording else 0
