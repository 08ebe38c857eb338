"""Emptying the job at shutdown: the ranks serve each other until their counts show nothing in flight."""

from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy
from posix.unistd cimport usleep

from ompi_py.pml.csum.checker cimport fall_silent
from ompi_py.pml.engine cimport has_transfers, leave
from ompi_py.pml.progress cimport ANY_PEER, poll_once, progress_thoroughly, wait_until
from ompi_py.pml.receiving cimport discard_unexpected
from ompi_py.runtime.coordinator cimport stop_coordinator
from ompi_py.runtime.reports cimport ask_for_watch
from ompi_py.system.caller cimport CHECKSUM_FAILED, OK, Outcome, lock, unlock
from ompi_py.system.libmpi cimport MpiRequest, mpi_isum, mpi_test
from ompi_py.system.linux cimport MILLISECOND, now_ns
from ompi_py.system.lists cimport is_empty


cdef enum Tally:
    FRAMES_SENT
    FRAMES_RECEIVED
    # CSUM_ONLY frames are not counted as frames, but none may be left inside MPI.
    FRAMES_CHECKED
    INSIDE_MPI
    RANKS_AT_WORK
    LINKS_FAILED
    RANKS_FAILED  # In any other way.
    TALLIES


cdef enum:
    WATCH_AFTER = 500 * MILLISECOND


cdef struct FrameCount:
    Caller* caller
    MpiRequest request
    bint is_done
    int error
    int64_t own[<int>TALLIES]
    int64_t sums[<int>TALLIES]


cdef bint has_dead_link = False
cdef int64_t watch_at = 0  # If some ranks have not come by then, they may be waiting in vain.


cdef bint count_is_done(void* subject) noexcept nogil:
    global watch_at
    cdef FrameCount* count = <FrameCount*>subject
    if watch_at and not count.is_done and now_ns() > watch_at:
        watch_at = 0
        ask_for_watch(count.caller)
    if not count.is_done and not count.error:
        count.error = mpi_test(&count.request, &count.is_done)
    return count.is_done or count.error


cdef void count_frames(Engine* engine, Caller* caller, FrameCount* count) noexcept nogil:
    """Add up every rank's tallies, serving the peers meanwhile. A rank that has failed still takes part."""
    global watch_at
    count.caller = caller
    lock(&engine.sink.lock, caller)
    cdef int64_t lost_for_good = engine.faults.dropped if engine.checker == NULL else 0
    count.own[<int>FRAMES_SENT] = engine.counters.frames_sent - lost_for_good
    count.own[<int>FRAMES_RECEIVED] = engine.counters.frames_received
    count.own[<int>FRAMES_CHECKED] = engine.counters.csum_checked
    count.own[<int>INSIDE_MPI] = engine.sink.mpi_balance
    cdef bint keeps_messages = not (is_empty(&engine.unexpected.entries) and is_empty(&engine.taken))
    count.own[<int>RANKS_AT_WORK] = has_transfers(engine) or keeps_messages
    leave(engine, caller)
    cdef Outcome outcome = poll_once(engine, caller)
    count.own[<int>LINKS_FAILED] = outcome == CHECKSUM_FAILED or has_dead_link
    count.own[<int>RANKS_FAILED] = outcome not in (OK, CHECKSUM_FAILED) or engine.mpi_error
    count.is_done = False
    count.error = mpi_isum(count.own, count.sums, <int>TALLIES, engine.wire, &count.request)
    wait_until(engine, caller, count_is_done, NULL, count, ANY_PEER, NULL)
    while not count_is_done(count):  # We have failed, and the peers may have yet to hear of it.
        progress_thoroughly(engine, caller)
        usleep(1000)
    watch_at = 0
    lock(&engine.sink.lock, caller)
    stop_coordinator()
    unlock(&engine.sink.lock)


cdef bint empty_mpi(Engine* engine, Caller* caller) noexcept nogil:
    """The frames cannot all be delivered. Just leave none inside MPI, which would complain of them."""
    cdef FrameCount count
    lock(&engine.sink.lock, caller)
    fall_silent(engine)
    leave(engine, caller)
    while True:
        progress_thoroughly(engine, caller)
        count_frames(engine, caller, &count)
        if count.error or count.sums[<int>RANKS_FAILED]:
            return False
        if count.sums[<int>INSIDE_MPI] == 0:
            return True


cdef bint drain(Engine* engine, Caller* caller) noexcept nogil:
    """Wait until no rank has a frame in flight or left to send. False if a failure rules that out.

    One count could miss a frame that is sent after its sender has counted, so two in a row must agree.
    """
    global watch_at
    cdef FrameCount count
    cdef int64_t previous[<int>TALLIES]
    previous[<int>RANKS_AT_WORK] = -1
    watch_at = now_ns() + WATCH_AFTER
    while True:
        count_frames(engine, caller, &count)
        if count.error or count.sums[<int>RANKS_FAILED]:
            return False
        if count.sums[<int>LINKS_FAILED]:
            return empty_mpi(engine, caller)
        if (
            count.sums[<int>FRAMES_SENT] == count.sums[<int>FRAMES_RECEIVED]
            and count.sums[<int>RANKS_AT_WORK] == count.sums[<int>INSIDE_MPI] == 0
            and memcmp(previous, count.sums, sizeof(previous)) == 0
        ):
            return True
        memcpy(previous, count.sums, sizeof(previous))
        lock(&engine.sink.lock, caller)
        discard_unexpected(engine)  # Only now, when no program is left that would take it for a receive.
        leave(engine, caller)


def write_off_frames() -> None:
    """A link loses whatever it is sent, so shutdown must not wait for the frames in flight."""
    global has_dead_link
    has_dead_link = True
