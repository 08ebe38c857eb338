"""The helper thread: it drives the engine while the program sleeps, computes or sits in native MPI.

It never takes the GIL. Waking it for every frame would cost the sender a system call and the receiver its
CPU, so once nudged it dozes: for a while it looks by itself every tick, and peers leave it alone. It skips a
tick if one of the program's threads has driven the engine meanwhile. Then it sleeps until the next nudge;
with peers on other nodes, which cannot nudge, it goes on looking at a slower pace.

While an event loop awaits requests, the helper *attends* as a waiting thread would: every frame wakes it.
"""

from libc.stdint cimport int64_t, uint32_t

from ompi_py.channel.life_lock cimport hold_life_lock, release_life_lock
from ompi_py.channel.waiting cimport nap_length, prepare_to_sleep, sleep, wake
from ompi_py.pml.overflow cimport accept_overflow
from ompi_py.pml.progress cimport progress_thoroughly, progress_watchfully, run_timers
from ompi_py.system.atomics cimport exchange, fetch_add, full_fence, load_acquire, load_relaxed, store_relaxed
from ompi_py.system.atomics cimport store_release
from ompi_py.system.caller cimport Caller, native_caller
from ompi_py.system.libmpi cimport read_handle
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, now_ns, sched_yield
from ompi_py.system.threads cimport create_thread, pthread_join, pthread_t


cdef extern from *:
    "static _Thread_local int runs_helper;"
    bint runs_helper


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
    uint32_t has_started
    uint32_t turns_seen
    uint32_t bans  # Calls of the program during which we must not make MPI poll.
    uint32_t is_in_turn
    # Nor while any of these native requests is not null. We read them only when there is no ban.
    const void** requests
    size_t request_count
    Handle null_request


cdef Helper helper


cdef inline bint program_took_over() noexcept nogil:
    cdef uint32_t before = helper.turns_seen
    helper.turns_seen = load_relaxed(&helper.engine.turns)
    return helper.turns_seen != before


cdef inline bint is_banned() noexcept nogil:
    cdef size_t index
    if load_acquire(&helper.bans):  # Pairs with `lift_ban`.
        return True
    for index in range(helper.request_count):
        if read_handle(helper.requests[index]) != helper.null_request:
            return True
    return False


cdef inline void begin_turn() noexcept nogil:
    exchange(&helper.is_in_turn, True)
    full_fence()  # Pairs with the one in `ban_from_polling`.
    helper.caller.leaves_progress = is_banned()


cdef inline void end_turn() noexcept nogil:
    store_release(&helper.is_in_turn, False)


cdef int take_turn(bint is_thorough) noexcept nogil:
    cdef Engine* engine = helper.engine
    begin_turn()
    cdef int work = (progress_thoroughly if is_thorough else progress_watchfully)(engine, &helper.caller)
    end_turn()
    return work


cdef void ban_from_polling() noexcept nogil:
    """Returns once the helper makes MPI poll no more. Call it without the GIL, which MPI may wait for."""
    fetch_add(&helper.bans, 1)
    full_fence()
    while load_acquire(&helper.is_in_turn):
        sched_yield()


cdef void lift_ban() noexcept nogil:
    fetch_add(&helper.bans, <uint32_t>-1)


cdef void ban_while_pending(const void** requests, size_t count, Handle null) noexcept nogil:
    """Replace the list of the places where native requests keep their handles. Call it during a ban."""
    helper.requests = requests
    helper.request_count = count
    helper.null_request = null


cdef bint is_helper_thread() noexcept nogil:
    return runs_helper


cdef bint serve() noexcept nogil:
    """Work until nothing has moved for a moment, or the program is back. True if there was work."""
    if not take_turn(True):
        return False
    cdef int64_t worked_at = now_ns()
    while load_relaxed(&helper.is_running) and not program_took_over():
        if take_turn(False):
            worked_at = now_ns()
        elif now_ns() - worked_at > LINGER:
            break
        else:
            sched_yield()
    return True


cdef void attend() noexcept nogil:
    """Poll for as long as the loop keeps asking, since waking us for each message would take longer."""
    cdef Engine* engine = helper.engine
    cdef uint32_t asked = load_relaxed(&engine.notifications_asked)
    cdef int64_t worked_at = now_ns()
    while load_relaxed(&helper.is_running) and now_ns() - worked_at < LINGER:
        if take_turn(False) or asked != load_relaxed(&engine.notifications_asked):
            asked, worked_at = load_relaxed(&engine.notifications_asked), now_ns()
        sched_yield()


cdef void* run(void* unused) noexcept nogil:
    global runs_helper
    cdef Engine* engine = helper.engine
    cdef bint polls_mpi = engine.remote != NULL and helper.caller.may_call_mpi
    cdef int64_t now, pause, nudged_at = now_ns(), worked_at = nudged_at - DOZE
    cdef uint32_t ticket
    cdef uint32_t* bell
    cdef bint attends, is_dozing, has_chores, was_woken = False
    runs_helper = True
    hold_life_lock(engine.mailbox)
    store_release(&helper.has_started, True)
    while True:
        now = now_ns()
        is_dozing = now - max(nudged_at, worked_at) < DOZE
        store_relaxed(&engine.mailbox.helper_dozing, is_dozing)
        if was_woken and load_relaxed(&engine.notified_requests):
            attend()
        # From here a nudge wakes us, and what came before it is seen below.
        bell = &engine.mailbox.helper_bell
        ticket = prepare_to_sleep(bell)
        attends = load_relaxed(&engine.notified_requests)
        if attends:
            bell = &engine.mailbox.sleepers
            ticket = prepare_to_sleep(bell)
        if not load_relaxed(&helper.is_running):
            release_life_lock(engine.mailbox)
            return NULL
        if not program_took_over() or was_woken or attends or not (is_dozing or polls_mpi):
            if serve():
                worked_at = now_ns()
                is_dozing = True
                store_relaxed(&engine.mailbox.helper_dozing, True)
        else:
            begin_turn()
            run_timers(engine, &helper.caller)  # A program whose calls never wait long does not.
            end_turn()
        if load_relaxed(&engine.held_messages):
            begin_turn()
            accept_overflow(engine, &helper.caller)
            end_turn()
        if load_relaxed(&engine.tasks.callbacks_due):
            wake(&engine.tasks.callback_bell)
        if polls_mpi:
            pause = nap_length(now_ns() - worked_at)
            pause = min(pause, <int64_t>TICK) if is_dozing else pause
        else:
            # Nobody will say when to run csum's timers, to retry a frame that could not be stored, or that
            # a short message for a task has come.
            has_chores = engine.checker != NULL or load_relaxed(&engine.trouble)
            has_chores |= load_relaxed(&engine.held_messages) or load_relaxed(&engine.tasks.unattended)
            pause = TICK if is_dozing else nap_length(DOZE) if has_chores or attends else -1
        was_woken = sleep(bell, ticket, pause)
        if was_woken:
            nudged_at = now_ns()


cdef int start_helper(Engine* engine, bint may_call_mpi) noexcept nogil:
    """Returns 0 or an errno."""
    helper.engine = engine
    helper.caller = native_caller(may_call_mpi)
    helper.is_running = True
    cdef int failure = create_thread(&helper.thread, b"ompi-py-helper", run)
    if failure:
        helper.is_running = False
    else:
        while not load_acquire(&helper.has_started):  # From then on, the neighbours would see us die.
            sched_yield()
    return failure


cdef void stop_helper() noexcept nogil:
    if exchange(&helper.is_running, False):
        full_fence()
        wake(&helper.engine.mailbox.helper_bell)
        pthread_join(helper.thread, NULL)


def call_without_helper(function, *args, **kwargs):
    """Make a call of mpi4py's while the helper leaves MPI's polling to that call."""
    with nogil:
        ban_from_polling()
    try:
        return function(*args, **kwargs)
    finally:
        lift_ban()
