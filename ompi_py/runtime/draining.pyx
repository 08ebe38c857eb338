"""Emptying the job at shutdown: the ranks serve each other until their counts show nothing in flight."""

from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy
from posix.unistd cimport usleep

from ompi_py.pml.csum cimport fall_silent
from ompi_py.pml.engine cimport has_transfers, leave
from ompi_py.pml.progress cimport ANY_PEER, look_around, progress_thoroughly, wait_until
from ompi_py.pml.receiving cimport discard_unexpected
from ompi_py.runtime.coordinator cimport stop_coordinator
from ompi_py.runtime.reports cimport ask_for_watch
from ompi_py.system.caller cimport CHECKSUM_FAILED, OK, Outcome, lock, unlock
from ompi_py.system.libmpi cimport MpiRequest, mpi_isum, mpi_test
from ompi_py.system.links cimport is_empty
from ompi_py.system.linux cimport MILLISECOND, now_ns


cdef enum Tally:
    FRAMES_SENT
    FRAMES_RECEIVED
    # Bare seals are not counted as frames, but none may be left inside MPI.
    SEALS_RECEIVED
    INSIDE_MPI
    RANKS_AT_WORK
    LINKS_FAILED
    RANKS_FAILED  # In any other way.
    TALLIES


cdef enum:
    WATCH_AFTER = 500 * MILLISECOND


cdef struct Census:
    Caller* caller
    MpiRequest request
    bint is_done
    int error
    int64_t own[<int>TALLIES]
    int64_t sums[<int>TALLIES]


cdef bint has_dead_link = False
cdef int64_t watch_at = 0  # If some ranks have not come by then, they may be waiting in vain.


cdef bint census_is_done(void* subject) noexcept nogil:
    global watch_at
    cdef Census* census = <Census*>subject
    if watch_at and not census.is_done and now_ns() > watch_at:
        watch_at = 0
        ask_for_watch(census.caller)
    if not census.is_done and not census.error:
        census.error = mpi_test(&census.request, &census.is_done)
    return census.is_done or census.error


cdef void take_census(Engine* engine, Caller* caller, Census* census) noexcept nogil:
    """Add up every rank's tallies, serving the peers meanwhile. A rank that has failed still takes part."""
    global watch_at
    census.caller = caller
    lock(&engine.sink.lock, caller)
    cdef int64_t lost_for_good = engine.faults.dropped if engine.checker == NULL else 0
    census.own[<int>FRAMES_SENT] = engine.counters.frames_sent - lost_for_good
    census.own[<int>FRAMES_RECEIVED] = engine.counters.frames_received
    census.own[<int>SEALS_RECEIVED] = engine.counters.csum_checked
    census.own[<int>INSIDE_MPI] = engine.sink.mpi_balance
    cdef bint keeps_messages = not (is_empty(&engine.unexpected.entries) and is_empty(&engine.taken))
    census.own[<int>RANKS_AT_WORK] = has_transfers(engine) or keeps_messages
    leave(engine, caller)
    cdef Outcome outcome = look_around(engine, caller)
    census.own[<int>LINKS_FAILED] = outcome == CHECKSUM_FAILED or has_dead_link
    census.own[<int>RANKS_FAILED] = outcome not in (OK, CHECKSUM_FAILED) or engine.mpi_error
    census.is_done = False
    census.error = mpi_isum(census.own, census.sums, <int>TALLIES, engine.idle_comm, &census.request)
    wait_until(engine, caller, census_is_done, NULL, census, ANY_PEER, NULL)
    while not census_is_done(census):  # We have failed, and the peers may have yet to hear of it.
        progress_thoroughly(engine, caller)
        usleep(1000)
    watch_at = 0
    lock(&engine.sink.lock, caller)
    stop_coordinator()
    unlock(&engine.sink.lock)


cdef bint empty_mpi(Engine* engine, Caller* caller) noexcept nogil:
    """The frames cannot all be delivered. Just leave none inside MPI, which would complain of them."""
    cdef Census census
    lock(&engine.sink.lock, caller)
    fall_silent(engine)
    leave(engine, caller)
    while True:
        progress_thoroughly(engine, caller)
        take_census(engine, caller, &census)
        if census.error or census.sums[<int>RANKS_FAILED]:
            return False
        if census.sums[<int>INSIDE_MPI] == 0:
            return True


cdef bint drain(Engine* engine, Caller* caller) noexcept nogil:
    """Wait until no rank has a frame in flight or left to send. False if a failure rules that out.

    One census could miss a frame that is sent after its sender has counted, so two in a row must agree.
    """
    global watch_at
    cdef Census census
    cdef int64_t previous[<int>TALLIES]
    previous[<int>RANKS_AT_WORK] = -1
    watch_at = now_ns() + WATCH_AFTER
    while True:
        take_census(engine, caller, &census)
        if census.error or census.sums[<int>RANKS_FAILED]:
            return False
        if census.sums[<int>LINKS_FAILED]:
            return empty_mpi(engine, caller)
        if (
            census.sums[<int>FRAMES_SENT] == census.sums[<int>FRAMES_RECEIVED]
            and census.sums[<int>RANKS_AT_WORK] == census.sums[<int>INSIDE_MPI] == 0
            and memcmp(previous, census.sums, sizeof(previous)) == 0
        ):
            return True
        memcpy(previous, census.sums, sizeof(previous))
        lock(&engine.sink.lock, caller)
        discard_unexpected(engine)  # Only now, when no program is left that would take it for a receive.
        leave(engine, caller)


def write_off_frames() -> None:
    """A link loses whatever it is sent, so shutdown must not wait for the frames in flight."""
    global has_dead_link
    has_dead_link = True
