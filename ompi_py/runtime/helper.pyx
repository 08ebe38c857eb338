"""The helper thread: it drives the engine while the program sleeps, computes or sits in native MPI.

It never takes the GIL. Waking it for every frame would cost the sender a system call and the receiver its
CPU, so once nudged it dozes: for a while it looks by itself every tick, and peers leave it alone. It skips a
tick if one of the program's threads has driven the engine meanwhile. Then it sleeps until the next nudge;
with peers on other nodes, which cannot nudge, it goes on looking at a slower pace.
"""

from libc.signal cimport SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV
from libc.stdint cimport int64_t, uint32_t
from posix.signal cimport SIG_SETMASK, sigdelset, sigfillset, sigset_t

from ompi_py.channel.waiting cimport nap_length, prepare_to_sleep, sleep, wake
from ompi_py.pml.progress cimport progress_thoroughly, progress_watchfully
from ompi_py.system.atomics cimport exchange, full_fence, load_relaxed, store_relaxed
from ompi_py.system.caller cimport Caller, native_caller
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, now_ns, sched_yield


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(
        pthread_t* thread, const void* attributes, void* (*run)(void*) noexcept nogil, void* argument
    )
    int pthread_join(pthread_t thread, void** result)
    int pthread_setname_np(pthread_t thread, const char* name)
    int pthread_sigmask(int how, const sigset_t* mask, sigset_t* previous)


cdef enum:
    TICK = MILLISECOND
    DOZE = 64 * MILLISECOND
    # Having found work, keep polling this long for more: a stream would crawl at one turn per tick.
    LINGER = 200 * MICROSECOND


cdef struct Helper:
    Engine* engine
    Caller caller
    pthread_t thread
    uint32_t is_running
    uint32_t turns_seen


cdef Helper helper


cdef inline bint program_took_over() noexcept nogil:
    cdef uint32_t before = helper.turns_seen
    helper.turns_seen = load_relaxed(&helper.engine.turns)
    return helper.turns_seen != before


cdef bint serve() noexcept nogil:
    """Work until nothing has moved for a moment, or the program is back. True if there was work."""
    if not progress_thoroughly(helper.engine, &helper.caller):
        return False
    cdef int64_t worked_at = now_ns()
    while load_relaxed(&helper.is_running) and not program_took_over():
        if progress_watchfully(helper.engine, &helper.caller):
            worked_at = now_ns()
        elif now_ns() - worked_at > LINGER:
            break
        else:
            sched_yield()
    return True


cdef void* run(void* unused) noexcept nogil:
    cdef Engine* engine = helper.engine
    cdef bint polls_mpi = engine.remote != NULL and helper.caller.may_call_mpi
    cdef int64_t now, pause, nudged_at = now_ns(), worked_at = nudged_at - DOZE
    cdef uint32_t ticket
    cdef bint is_dozing, was_woken = False
    while True:
        now = now_ns()
        is_dozing = now - max(nudged_at, worked_at) < DOZE
        store_relaxed(&engine.mailbox.helper_dozing, is_dozing)
        # From here a nudge wakes us, and what came before it is seen below.
        ticket = prepare_to_sleep(&engine.mailbox.helper_bell)
        if not load_relaxed(&helper.is_running):
            return NULL
        if not program_took_over() or was_woken or not (is_dozing or polls_mpi):
            if serve():
                worked_at = now_ns()
                is_dozing = True
                store_relaxed(&engine.mailbox.helper_dozing, True)
        if polls_mpi:
            pause = nap_length(now_ns() - worked_at)
            pause = min(pause, <int64_t>TICK) if is_dozing else pause
        else:
            # A frame that could not be stored has to be tried again, and nobody will say when.
            pause = TICK if is_dozing else nap_length(DOZE) if load_relaxed(&engine.trouble) else -1
        was_woken = sleep(&engine.mailbox.helper_bell, ticket, pause)
        if was_woken:
            nudged_at = now_ns()


cdef int start_helper(Engine* engine, bint may_call_mpi) noexcept nogil:
    """Returns 0 or an errno."""
    cdef sigset_t blocked, previous
    helper.engine = engine
    helper.caller = native_caller(may_call_mpi)
    helper.is_running = True
    # The thread inherits this mask, so signals go to the program's threads. Faults must stay deliverable.
    sigfillset(&blocked)
    sigdelset(&blocked, SIGABRT)
    sigdelset(&blocked, SIGBUS)
    sigdelset(&blocked, SIGFPE)
    sigdelset(&blocked, SIGILL)
    sigdelset(&blocked, SIGSEGV)
    pthread_sigmask(SIG_SETMASK, &blocked, &previous)
    cdef int failure = pthread_create(&helper.thread, NULL, run, NULL)
    pthread_sigmask(SIG_SETMASK, &previous, NULL)
    if failure:
        helper.is_running = False
    else:
        pthread_setname_np(helper.thread, "ompi-py-helper")
    return failure


cdef void stop_helper() noexcept nogil:
    if exchange(&helper.is_running, False):
        full_fence()
        wake(&helper.engine.mailbox.helper_bell)
        pthread_join(helper.thread, NULL)
