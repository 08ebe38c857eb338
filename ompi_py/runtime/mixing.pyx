"""The coordinator's verdict on a job that stands still while ranks stay in calls of the MPI library.

Such a call may only be long, so nothing is said unless traffic from Python waits for one of those ranks, of
the kind that its call could take. Even that proves nothing: a rank that waits in a call of ours may have a
native transfer under way. So from then on such waits poll MPI flat out, and the job is ended only after the
grace time, and only if the rank in MPI has nobody else to wait for there.

All of this module's state is under the engine's lock.
"""

from libc.stdio cimport fflush, fprintf, stderr
from libc.string cimport memchr

from ompi_py.runtime.control cimport HAS_NEW_THREADS, IS_IN_COLLECTIVE, IS_IN_ROOTED, IS_WAITING
from ompi_py.runtime.control cimport MISSES_MESSAGE
from ompi_py.runtime.suspicion cimport drop_suspicion, is_reported, suspect_deadlock, wait_text
from ompi_py.system.caller cimport Caller, lock, native_caller, unlock
from ompi_py.system.linux cimport now_ns

cdef Verdict policy = GO_ON
cdef bytes kept_remedy
cdef const char* remedy = NULL
cdef Verdict sentence = GO_ON  # For the standstill that has been reported.
cdef int64_t sentence_at = 0


cdef void open_mixing(str on_deadlock, str advice):
    global policy, kept_remedy, remedy
    policy = RAISE if on_deadlock == "raise" else END_JOB if on_deadlock == "abort" else GO_ON
    kept_remedy = advice.encode()
    remedy = kept_remedy


cdef bint looks_mixed(const Standstill* standstill) noexcept nogil:
    cdef uint32_t theirs = standstill.their_flags, others = standstill.others_flags
    # From a call with a root, Python may have gone on without waiting.
    return theirs & MISSES_MESSAGE or theirs & others & IS_IN_COLLECTIVE or (theirs & IS_IN_ROOTED and others)


cdef int rank_with_handler(int size) noexcept nogil:
    """The first letter of a wait's text says so."""
    cdef size_t length
    cdef int rank
    for rank in range(size):
        if wait_text(rank, &length)[0] == ord("h"):
            return rank
    return -1


cdef void print_rank(int rank) noexcept nogil:
    cdef size_t length
    cdef const char* line = wait_text(rank, &length)
    cdef const char* end = line + length
    cdef const char* after = <const char*>memchr(line, ord("\n"), length)
    fprintf(stderr, b"  rank %d", rank)
    while after != NULL:
        line = after + 1
        after = <const char*>memchr(line, ord("\n"), end - line)
        length = (end if after == NULL else after) - line
        if length:
            fprintf(stderr, b"  %.*s", <int>length, line)
    fprintf(stderr, b"\n")


cdef void explain(int size, int hopeful, int64_t grace) noexcept nogil:
    cdef int rank
    fprintf(stderr, b"ompi-py: no rank moves, and traffic from Python waits for a rank that is inside MPI.\n")
    for rank in range(size):
        print_rank(rank)
    fprintf(stderr, b"%s\n", remedy)
    if hopeful >= 0:
        fprintf(stderr, b"A signal handler of rank %d could still end its wait. ", hopeful)
    if sentence == GO_ON:
        fprintf(stderr, b"That call may only be slow, so the job goes on.\n")
    elif sentence == END_JOB:
        fprintf(stderr, b"Ending the job.\n")
    else:
        fprintf(
            stderr, b"That call may only be slow. Unless it returns, the job ends after exit_grace=%g s.\n",
            grace / 1e9
        )
    fflush(stderr)


cdef Verdict judge(Engine* engine, const Standstill* standstill, int64_t grace) noexcept nogil:
    """After each wave that finds it. The lock is let go while the explanation is printed."""
    global sentence, sentence_at
    cdef Caller caller = native_caller(False)
    cdef bint is_alone = standstill.in_mpi == 1 and not standstill.their_flags & HAS_NEW_THREADS
    cdef int hopeful
    if not looks_mixed(standstill):
        drop_suspicion()
    elif suspect_deadlock(True):
        hopeful = rank_with_handler(engine.size) if policy == RAISE else -1
        sentence = policy if policy == END_JOB or (hopeful < 0 and is_alone and grace) else GO_ON
        sentence_at = now_ns() + (0 if policy == END_JOB else grace)
        unlock(&engine.sink.lock)  # The stream may block.
        explain(engine.size, hopeful, grace)
        lock(&engine.sink.lock, &caller)
    if not is_reported() or now_ns() < sentence_at:
        return GO_ON
    return END_JOB if sentence == RAISE and not standstill.others_flags & IS_WAITING else sentence
