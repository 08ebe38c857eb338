"""What a rank tells the coordinator of a job's end, and what it hears from it."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, strlen
from posix.resource cimport RUSAGE_SELF, getrusage, rusage

from ompi_py.channel.vc cimport VC
from ompi_py.compat.cpython_trace cimport probe_python, python_progress
from ompi_py.pml.departures cimport alert_waits, subscribe
from ompi_py.pml.engine cimport is_backlogged, leave, program_frames
from ompi_py.runtime.abort cimport take_abort_message
from ompi_py.runtime.collector cimport take_record
from ompi_py.runtime.control cimport COORDINATOR, HAS_ONLY_DAEMONS, IS_ALONE, IS_BUSY, IS_CONSEQUENCE
from ompi_py.runtime.control cimport IS_FAILED, IS_GONE, IS_POLLING, IS_UNWINDING, IS_WAITING, LONGEST_CAUSE
from ompi_py.runtime.control cimport PROBES_PYTHON, QUERY, RANK_FAILED, RECORD, STALLED, STATE, WATCH_JOB
from ompi_py.runtime.control cimport DESCRIBE_WAIT, IS_DEADLOCKED, WAIT_TEXT, Cause, Control, control
from ompi_py.runtime.control cimport IS_IN_COLLECTIVE, IS_IN_MPI, IS_MIXED, LONGEST_WAIT_TEXT, precedes
from ompi_py.runtime.control cimport tell
from ompi_py.runtime.coordinator cimport open_coordinator, take_failure, take_state, watch_job
from ompi_py.runtime.mixing cimport open_mixing
from ompi_py.runtime.sampler cimport ask_for_samples, describe_native_call, native_state, open_sampler
from ompi_py.runtime.suspicion cimport answer_suspicion, open_suspicion, take_suspicion, take_wait_text
from ompi_py.system.atomics cimport load_relaxed, store_relaxed64
from ompi_py.system.caller cimport lock, python_caller, retake_gil, unlock
from ompi_py.system.linux cimport MILLISECOND, now_ns

from ompi_py import errors
from ompi_py.errors import DeadlockError, MixedTrafficError, PeerError


cdef enum:
    LEAST_STALLED_WAIT = 500 * MILLISECOND  # A younger wait has begun since the coordinator looked.
    LONGEST_PAUSE_IN_POLLING = 1500 * MILLISECOND
    # 8 MiB. One compiled call that writes a checkpoint is not stuck, while a log keeps no job alive.
    BLOCKS_OF_PROGRESS = 1 << 14


# All under the engine's lock.
cdef Engine* engine = NULL
cdef Cause own, first
cdef Control stall
cdef bint was_deadlocked = False
cdef uint32_t mixed_flag = 0
cdef uint32_t described_wait = 0  # The engine's `long_waits` when the next was set.
cdef uint32_t wait_flags = 0
cdef uint32_t turns_seen = 0
cdef int64_t polled_at = 0


cdef void open_reports(Engine* opened, int64_t grace_ns) noexcept nogil:
    global engine
    engine = opened
    engine.control_handler = take_control
    open_coordinator(engine, grace_ns)
    open_suspicion(engine)


cdef bint only_polls() noexcept nogil:
    """Of a failed rank, whose listening thread may never hear the word to stop."""
    global turns_seen, polled_at
    if load_relaxed(&engine.turns) != turns_seen and not load_relaxed(&engine.mailbox.waiting_threads):
        polled_at = now_ns()
    turns_seen = load_relaxed(&engine.turns)
    return own.header.status and not engine.has_exited and now_ns() - polled_at < LONGEST_PAUSE_IN_POLLING


cdef Control own_state(bint is_ending) noexcept nogil:
    cdef Control state = control(engine.rank, 0, own.header.flags | mixed_flag)
    cdef uint32_t waits = load_relaxed(&engine.long_waits)
    cdef rusage used
    cdef uint64_t uncounted = 0
    state.activity = program_frames(engine)
    state.balance = (engine.counters.frames_sent - engine.control_frames_sent) - (
        engine.counters.frames_received - engine.control_frames_received
    )
    cdef bint has_callbacks = engine.tasks.callbacks_due or load_relaxed(&engine.tasks.callbacks_running)
    if engine.directs_arriving or has_callbacks or is_backlogged(engine):
        state.flags |= IS_BUSY
    if only_polls():
        state.flags |= IS_POLLING
        return state
    getrusage(RUSAGE_SELF, &used)
    state.activity += python_progress() + <uint64_t>used.ru_oublock // BLOCKS_OF_PROGRESS
    if engine.has_exited:
        state.flags |= IS_GONE
        return state
    state.activity += waits
    if load_relaxed(&engine.mailbox.waiting_threads):
        state.flags |= IS_WAITING | (wait_flags if described_wait == waits else 0)
        return state
    ask_for_samples()
    # After a failure, what the sampler finds must not put off the end of the grace time.
    state.flags |= native_state(&uncounted) & IS_IN_MPI if is_ending else native_state(&state.activity)
    return state


cdef void answer_for_program(uint64_t suspicion) noexcept nogil:
    """If it is in no wait of ours, which would describe itself."""
    cdef char text[LONGEST_WAIT_TEXT]
    cdef const char* gone = b"\nhas exited"
    if engine.has_exited:
        answer_suspicion(suspicion, gone, strlen(gone))
    elif describe_native_call(text, sizeof(text)):
        answer_suspicion(suspicion, text, strlen(text))


cdef void take_cause(const Control* header, const char* text, size_t length) noexcept nogil:
    if precedes(header, &first):
        first.header, first.length = header[0], length
        memcpy(first.text, text, length)
        subscribe(engine, header.rank)  # It tells us when its program is over, behind its last message.


cdef bint take_control(
    void* state, VC* vc, int verb, const char* raw_header, uint64_t offset, const char* data, size_t size
) noexcept nogil:
    global stall, was_deadlocked
    cdef Control header
    memcpy(&header, raw_header, sizeof(header))
    if not 0 <= header.rank < engine.size:
        pass
    elif verb == WATCH_JOB:
        watch_job()
    elif verb == RECORD:
        take_record(header.rank, header.status, data, size)
    elif verb == RANK_FAILED:
        size = min(size, <size_t>LONGEST_CAUSE)
        if engine.rank == COORDINATOR:
            take_failure(&header, data, size)
        take_cause(&header, data, size)
    elif verb == QUERY:
        tell(engine, vc.rank, STATE, own_state(header.flags & PROBES_PYTHON), NULL, 0)
        if header.flags & PROBES_PYTHON:
            probe_python()
    elif verb == STATE:
        take_state(vc.rank, &header)
    elif verb == DESCRIBE_WAIT:
        if header.flags & IS_MIXED:
            store_relaxed64(&engine.sleepless_before, now_ns())
        take_suspicion(&header)
        answer_for_program(header.activity)
    elif verb == WAIT_TEXT:
        take_wait_text(&header, offset, data, size)
    elif verb == STALLED:
        stall = header
        was_deadlocked |= header.flags & (IS_DEADLOCKED | IS_MIXED) != 0
        store_relaxed64(&engine.stalled_before, now_ns() - LEAST_STALLED_WAIT)
        alert_waits(engine)
    else:
        take_abort_message(vc.rank, verb, &header)
    return True


cdef void report_failure(Caller* caller, int status, const char* cause, bint is_consequence) noexcept nogil:
    """Only the first counts."""
    cdef size_t length = min(strlen(cause), <size_t>LONGEST_CAUSE)
    if engine == NULL or engine.size == 1 or load_relaxed(&engine.failure):
        return
    lock(&engine.sink.lock, caller)
    if not own.header.status:
        own.header = control(engine.rank, status, IS_FAILED | (IS_CONSEQUENCE if is_consequence else 0))
        memcpy(own.text, cause, length)
        tell(engine, COORDINATOR, RANK_FAILED, own.header, own.text, length)
    leave(engine, caller)


cdef void ask_for_watch(Caller* caller) noexcept nogil:
    lock(&engine.sink.lock, caller)
    if engine.size > 1:
        tell(engine, COORDINATOR, WATCH_JOB, control(engine.rank, 0, 0), NULL, 0)
    leave(engine, caller)


cdef bint has_reported_failure() noexcept nogil:
    return own.header.status != 0


cdef bint has_raised_deadlock() noexcept nogil:
    """For after the engine has stopped."""
    return was_deadlocked


cdef int first_status() noexcept nogil:
    """For after the engine has stopped. 0 if no failure is known."""
    return first.header.status


def watch_native_calls(str on_deadlock) -> None:
    """From now on, the coordinator can learn whether this thread stays in a call of MPI's."""
    open_mixing(on_deadlock, errors.MIXING_REMEDY)
    open_sampler(engine, watch_job)


def note_mixed_traffic() -> None:
    """If this rank now fails, those that wait for it in MPI need no grace."""
    global mixed_flag
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    mixed_flag = IS_MIXED
    unlock(&engine.sink.lock)
    retake_gil(&caller)


def describe_own_wait(bint is_alone, bint has_only_daemons, bint is_unwinding, bint is_collective) -> None:
    """For the watcher of a long wait."""
    global described_wait, wait_flags
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    cdef bint is_new = described_wait != load_relaxed(&engine.long_waits)
    if engine.rank == COORDINATOR and has_only_daemons and (is_new or not wait_flags & HAS_ONLY_DAEMONS):
        watch_job()
    described_wait = load_relaxed(&engine.long_waits)
    wait_flags = (IS_ALONE if is_alone else 0) | (HAS_ONLY_DAEMONS if has_only_daemons else 0)
    wait_flags |= (IS_UNWINDING if is_unwinding else 0) | (IS_IN_COLLECTIVE if is_collective else 0)
    unlock(&engine.sink.lock)
    if is_unwinding and is_new:
        ask_for_watch(&caller)
    retake_gil(&caller)


def describe_failure(int rank) -> str:
    """With its cause, if that was the job's first and has come."""
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    cdef Cause known = first
    unlock(&engine.sink.lock)
    retake_gil(&caller)
    if not known.header.status or known.header.rank != rank:
        return f"rank {rank} has failed"
    return f"rank {rank} has failed ({known.text[:known.length].decode(errors='ignore')})"


def describe_alert() -> str:
    """Why the engine is alert, or was a moment ago."""
    failed = [rank for rank in range(engine.size) if load_relaxed(&engine.has_failed[rank])]
    if not failed:
        return f"rank {load_relaxed(&engine.last_to_unwind)} has an exception under way"
    return describe_failure(first.header.rank if first.header.rank in failed else failed[0])


def describe_stall(int64_t since) -> tuple[type, str] | None:
    """What the wait that began then is to raise, and why, if the coordinator has found that it cannot end."""
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    cdef Control reason = stall
    cdef bint is_stalled = since < <int64_t>engine.stalled_before
    unlock(&engine.sink.lock)
    retake_gil(&caller)
    if not is_stalled:
        return None
    if reason.flags & IS_DEADLOCKED:
        return DeadlockError, "every rank is waiting and nothing is in flight"
    if reason.flags & IS_MIXED:
        return MixedTrafficError, f"rank {reason.rank} stays inside MPI and no rank can go on"
    if reason.flags & IS_FAILED:
        event = describe_failure(reason.rank)
    elif reason.flags & IS_UNWINDING:
        event = f"rank {reason.rank} has an exception under way"
    else:
        event = f"rank {reason.rank} has exited"
    return PeerError, f"{event} and no rank can go on"
