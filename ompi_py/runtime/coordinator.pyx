"""Rank 0's part in ending a job whose ranks can no longer get on.

A thread asks every rank for its state, in waves, and makes no MPI call. It runs only after a failure, or
while rank 0 has long been waiting, here or in MPI, or has gone. If every rank stays in one wait or has gone,
and all frames have arrived, the waits are told to raise PeerError; but if none has gone, it is left to
`suspicion`, and if some stay in calls of MPI's, to `mixing`. After a failure, a rank that neither waits nor
runs Python for the grace time counts as stuck, and once only such ranks are left the job is aborted.

All of this module's state is under the engine's lock.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport fflush, fprintf, stderr
from libc.stdlib cimport calloc
from libc.string cimport memcpy
from posix.unistd cimport usleep

from ompi_py.runtime.abort cimport abort_job
from ompi_py.runtime.control cimport HAS_ONLY_DAEMONS, IS_ALONE, IS_BUSY, IS_CONSEQUENCE, IS_FAILED, IS_GONE
from ompi_py.runtime.control cimport IS_POLLING, IS_UNWINDING, IS_WAITING, PROBES_PYTHON, QUERY, RANK_FAILED
from ompi_py.runtime.control cimport STALLED, Cause, control, precedes, tell
from ompi_py.runtime.control cimport HAS_OTHER_THREADS, IS_IN_MPI, IS_MIXED
from ompi_py.runtime.mixing cimport END_JOB, RAISE, Standstill, Verdict, judge
from ompi_py.runtime.sampler cimport native_state
from ompi_py.runtime.suspicion cimport drop_suspicion, suspect_deadlock
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport Caller, lock, native_caller, unlock
from ompi_py.system.linux cimport MILLISECOND, now_ns
from ompi_py.system.threads cimport start_thread


cdef enum:
    WAVE_INTERVAL = 100 * MILLISECOND
    STALL_AFTER_FAILURE = 1000 * MILLISECOND
    STALL_AFTER_EXIT = 2000 * MILLISECOND
    # A PeerError that passes from rank to rank never stalls, but takes as long as the job is large.
    WAVES_OF_A_CASCADE = 5
    WARN_AFTER_SECONDS = 5
    MOST_WAVES_SKIPPED = 10  # A question wakes the helper of a rank that is at work.


cdef struct Member:
    Control state
    int64_t heard_at
    int64_t still_for  # How long its state has been the same.
    bint was_told  # That it is stalled, since it fell still.
    int64_t told_at
    bint was_named  # In a warning, likewise.


cdef struct Survey:
    int dying  # Gone, or on the way there because of a PeerError.
    int waiting
    int polling
    int stuck  # Neither waiting nor running Python.
    int moving
    int moving_to_die
    int culprit
    int first_stuck
    int64_t least_stuck_for
    int64_t balance
    Standstill standstill  # The ranks in MPI count as stuck too.


cdef Engine* engine = NULL
cdef int64_t grace = 0  # None, if 0.
cdef Member* members = NULL
cdef int answers_due = 0
cdef int worker = -1  # While this rank is at work, the others need not be asked.
cdef bint is_running = False
cdef bint is_over = False
cdef Cause first
cdef int consequences = 0
cdef bint is_mixed = False  # Ranks have been told of mixed traffic, or have found it.


cdef void open_coordinator(Engine* opened, int64_t grace_ns) noexcept nogil:
    global engine, grace
    engine, grace = opened, grace_ns


cdef void watch_job() noexcept nogil:
    global is_running, members, worker
    worker = -1
    if members == NULL:
        members = <Member*>calloc(engine.size, sizeof(Member))
    if members != NULL and not (is_running or is_over):
        is_running = start_thread(b"ompi-py-ending", run)


cdef void take_failure(const Control* header, const char* text, size_t length) noexcept nogil:
    global consequences
    cdef int rank
    consequences += header.flags & IS_CONSEQUENCE != 0
    if precedes(header, &first):
        first.header, first.length = header[0], length
        memcpy(first.text, text, length)
        for rank in range(1, engine.size):
            tell(engine, rank, RANK_FAILED, first.header, first.text, length)
    watch_job()


cdef void take_state(int rank, const Control* state) noexcept nogil:
    global answers_due
    cdef Member* member = &members[rank]
    cdef int64_t now = now_ns()
    cdef uint32_t changes = (state.flags ^ member.state.flags & ~IS_BUSY) & ~IS_IN_MPI  # See `own_state`.
    if state.activity == member.state.activity and not changes:
        # A job that was suspended has not been stuck meanwhile.
        member.still_for += min(now - member.heard_at, <int64_t>STALL_AFTER_FAILURE)
    else:
        member.still_for = 0
        member.was_told = member.was_named = False
    member.state, member.heard_at = state[0], now
    answers_due -= 1


cdef void stop_coordinator() noexcept nogil:
    """Every rank has reached shutdown. No further query is sent."""
    global is_over
    is_over = True


cdef void print_first_cause() noexcept nogil:
    """Below the tracebacks of the PeerErrors, and once."""
    global consequences
    if consequences and not first.header.flags & IS_CONSEQUENCE:
        fprintf(
            stderr, b"ompi-py: the first cause was that rank %d failed with %.*s\n", first.header.rank,
            <int>first.length, first.text
        )
    consequences = 0


cdef bint pause(Caller* caller, int64_t ns) noexcept nogil:
    """False once there is nothing left to watch."""
    unlock(&engine.sink.lock)
    usleep(ns // 1000)
    lock(&engine.sink.lock, caller)
    return not (is_over or engine.failure)


cdef bint ask(Caller* caller, int start, int end) noexcept nogil:
    global answers_due
    cdef uint32_t flags = PROBES_PYTHON if first.header.status else 0
    cdef int rank
    for rank in range(start, end):
        answers_due += 1
        if not tell(engine, rank, QUERY, control(rank, 0, flags), NULL, 0):
            answers_due -= 1
            members[rank].still_for = 0
    while pause(caller, WAVE_INTERVAL):
        if answers_due == 0:
            return True
    return False


cdef inline bint is_alone_in_mpi(uint32_t flags) noexcept nogil:
    return flags & (IS_IN_MPI | HAS_OTHER_THREADS) == IS_IN_MPI


cdef inline bint is_at_work(const Member* member) noexcept nogil:
    return not (member.state.flags & (IS_GONE | HAS_ONLY_DAEMONS) or is_alone_in_mpi(member.state.flags))


cdef inline bint is_own_rank_idle() noexcept nogil:
    cdef uint64_t unused = 0
    return engine.has_exited or load_relaxed(&engine.mailbox.waiting_threads) or native_state(&unused)


cdef int find_worker(int start, int end) noexcept nogil:
    cdef int rank
    for rank in range(start, end):
        if is_at_work(&members[rank]):
            return rank
    return -1


cdef bint follow_worker(Caller* caller) noexcept nogil:
    """Until it stops working. False if there is nothing left to watch: this rank asks again when it waits."""
    global worker
    cdef int _wave, rank = worker, skipped = 0
    while worker == rank and not first.header.status:
        if rank == engine.rank or not is_own_rank_idle():
            return False
        for _wave in range(skipped):
            if worker == rank and not pause(caller, WAVE_INTERVAL):
                return False
        if not ask(caller, rank, rank + 1):
            return False
        worker = worker if is_at_work(&members[rank]) else -1
        skipped = min(skipped + 1, <int>MOST_WAVES_SKIPPED)
    return True


cdef bint seek_worker(Caller* caller) noexcept nogil:
    """Ask ever more ranks, so that a long wait in a large job need not connect rank 0 to all."""
    global worker
    cdef int start = 0, end = min(engine.size, 8)
    worker = engine.size
    while start < end and worker == engine.size:
        if not ask(caller, start, end):
            return False
        if worker == engine.size and find_worker(start, end) >= 0:
            worker = find_worker(start, end)
        start, end = end, min(8 * end, engine.size)
    worker = -1 if worker == engine.size else worker
    return True


cdef int find_culprit() noexcept nogil:
    """Why the job is ending, if no rank has failed. Negative if it is not."""
    cdef int rank, culprit = -1
    for rank in range(engine.size):
        if members[rank].state.flags & IS_UNWINDING:
            return rank
        if members[rank].state.flags & IS_GONE and culprit < 0:
            culprit = rank
    return culprit


cdef Survey survey() noexcept nogil:
    """Without a failure, we must be surer that nothing else could end a wait."""
    cdef Survey found = Survey(0, 0, 0, 0, 0, 0, find_culprit(), -1, grace, 0, Standstill(0, 0, 0))
    cdef int64_t enough = STALL_AFTER_FAILURE if first.header.status else STALL_AFTER_EXIT
    cdef uint32_t flags, sure_to_wait = IS_WAITING if first.header.status else IS_ALONE
    cdef const Member* member
    cdef int rank
    if not first.header.status and found.culprit >= 0 and members[found.culprit].state.flags & IS_UNWINDING:
        sure_to_wait = HAS_ONLY_DAEMONS
    for rank in range(engine.size):
        member, flags = &members[rank], members[rank].state.flags
        found.balance += member.state.balance
        found.dying += flags & (IS_GONE | IS_CONSEQUENCE) != 0
        if is_alone_in_mpi(flags) or (flags & IS_IN_MPI and first.header.status):
            found.standstill.in_mpi += 1
            found.standstill.their_flags |= flags
        else:
            found.standstill.others_flags |= flags
        # One that has just been told needs time to wake, before it can count as stuck.
        if member.still_for < enough or (member.was_told and now_ns() - member.told_at < enough):
            found.moving += 1
            found.moving_to_die += flags & (IS_GONE | IS_CONSEQUENCE) != 0
        elif flags & (IS_GONE | IS_POLLING):
            found.polling += flags & IS_POLLING != 0
        elif flags & sure_to_wait and not member.was_told:
            found.waiting += 1
        else:
            found.stuck += 1
            found.least_stuck_for = min(found.least_stuck_for, member.still_for)
            found.first_stuck = rank if found.first_stuck < 0 else found.first_stuck
    return found


cdef void tell_waiters(Control reason) noexcept nogil:
    cdef int rank
    for rank in range(engine.size):
        if members[rank].state.flags & IS_WAITING:
            members[rank].was_told = tell(engine, rank, STALLED, reason, NULL, 0)
            members[rank].told_at = now_ns()


cdef void release_waiters(int culprit) noexcept nogil:
    if first.header.status:
        tell_waiters(control(first.header.rank, 0, IS_FAILED))
    else:
        tell_waiters(control(culprit, 0, members[culprit].state.flags & ~IS_MIXED))


cdef void warn_of_stuck_rank(const Survey* found, bint is_time) noexcept nogil:
    cdef Member* named = &members[found.first_stuck]
    cdef char* outlook = b"Unless it returns, the job ends after"
    if is_time:
        outlook = b"Ending the job after"
    elif named.was_named:
        return
    named.was_named = True
    unlock(&engine.sink.lock)  # The stream may block.
    fprintf(
        stderr, b"ompi-py: rank %d has failed with %.*s, and rank %d stays in one compiled call. "
        b"%s exit_grace=%g s.\n", first.header.rank, <int>first.length, first.text, found.first_stuck,
        outlook, grace / 1e9
    )
    fflush(stderr)
    cdef Caller caller = native_caller(False)
    lock(&engine.sink.lock, &caller)


cdef void deal_with_stuck(const Survey* found) noexcept nogil:
    """No rank is moving. Those that wait get to unwind before the job is aborted."""
    if found.least_stuck_for < grace:
        if found.least_stuck_for >= min(<int64_t>WARN_AFTER_SECONDS * 1000 * MILLISECOND, grace // 2):
            warn_of_stuck_rank(found, False)
    elif found.waiting:
        release_waiters(found.culprit)
    elif not found.polling:
        warn_of_stuck_rank(found, True)
        unlock(&engine.sink.lock)
        abort_job(first.header.status)


cdef void deal_with_ranks_in_mpi(const Survey* found) noexcept nogil:
    """No rank is moving, and only those are stuck. After a failure, mixed traffic has been explained."""
    global is_mixed
    cdef Verdict verdict = RAISE if found.waiting else END_JOB
    if not first.header.status:
        verdict = judge(engine, &found.standstill, grace)
    if verdict == RAISE and first.header.status:
        release_waiters(found.culprit)
    elif verdict == RAISE and not is_mixed:  # Or the program has caught the error, and only tried again.
        is_mixed = True
        tell_waiters(control(found.first_stuck, 0, IS_MIXED))
    elif verdict in (RAISE, END_JOB):
        unlock(&engine.sink.lock)
        fprintf(stderr, b"ompi-py: rank %d stays inside MPI, so the job is aborted.\n", found.first_stuck)
        abort_job(first.header.status or 1)


cdef bint awaits_only_mpi(const Survey* found) noexcept nogil:
    if found.moving or found.polling or not found.stuck or found.stuck != found.standstill.in_mpi:
        return False
    if first.header.status:
        return grace and (is_mixed or found.standstill.others_flags & IS_MIXED)
    return found.balance == 0


cdef void* run(void* unused) noexcept nogil:
    global is_running, worker
    cdef Caller caller = native_caller(False)
    cdef int dying = 0, cascade = 0
    cdef bint only_deaths_go_on
    cdef Survey found
    lock(&engine.sink.lock, &caller)
    cdef bint goes_on = first.header.status or seek_worker(&caller)
    while goes_on and not is_over:
        if worker >= 0 and not first.header.status:
            drop_suspicion()
            goes_on = follow_worker(&caller)
            continue
        worker = engine.size
        if not ask(&caller, 0, engine.size):
            break
        if worker >= 0:  # Or a rank has asked for us during the wave, and its state may be older.
            worker = find_worker(0, engine.size)
        found = survey()
        only_deaths_go_on = first.header.status and found.moving == found.moving_to_die
        cascade += only_deaths_go_on and found.dying > dying
        dying = found.dying
        if awaits_only_mpi(&found):
            deal_with_ranks_in_mpi(&found)
            continue
        if found.waiting == engine.size and not (found.balance or first.header.status or found.culprit >= 0):
            suspect_deadlock(False)
        else:
            drop_suspicion()
        if found.stuck:
            if first.header.status and grace and not found.moving:
                deal_with_stuck(&found)
        elif found.waiting and (first.header.status or found.culprit >= 0):
            if found.moving == found.balance == 0 or (only_deaths_go_on and cascade >= WAVES_OF_A_CASCADE):
                release_waiters(found.culprit)
    is_running = False
    unlock(&engine.sink.lock)
    return NULL
