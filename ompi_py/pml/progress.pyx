"""Driving the engine, and waiting while doing so.

Every wait in both packages is `wait_until`. It polls for a few microseconds with the GIL still held, then
drops it and spins, yields and naps. Once the spin is over it also gives native MPI its turns.
"""

from libc.stdint cimport uint64_t

from ompi_py.channel.node cimport mailbox_of
from ompi_py.channel.queue cimport has_unread
from ompi_py.channel.waiting cimport nap_length, prepare_to_sleep, sleep, summon_helper
from ompi_py.compat.free_threading cimport IS_FREE_THREADED
from ompi_py.instrument.meter cimport note_wait, time_if_recording
from ompi_py.pml.engine cimport Task, is_backlogged, leave, note_backlog
from ompi_py.pml.native_activity cimport mpi_seems_busy
from ompi_py.pml.rendezvous cimport advance_pulls
from ompi_py.pml.sending cimport resume_stalled
from ompi_py.system.atomics cimport cpu_relax, fetch_add, load_acquire, load_relaxed64, store_relaxed64
from ompi_py.system.caller cimport OK, PEER_FAILED, PYTHON_RAISED, drop_gil, lock, lock_politely, retake_gil
from ompi_py.system.libmpi cimport mpi_poke
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, cpu_ns, now_ns, sched_getcpu, sched_yield
from ompi_py.system.lists cimport ListItem, is_empty, move_all, unlink


cdef enum:
    BRISK_POLLS = 96
    MOST_SKIPPED_SPINS = 31
    LOOK_INTERVAL = 50 * MILLISECOND
    POKE_INTERVAL = 30 * MICROSECOND
    # Calls that follow each other this closely read the clock once in so many, and poke at this interval.
    DENSE_CALL = 4 * MICROSECOND
    CALLS_PER_CLOCK = 16
    DENSE_POKE_INTERVAL = 200 * MICROSECOND
    LOOK_AFTER_DEPARTURE = MILLISECOND
    # A yield that lasts this long gave a busy process a time slice. None follows for many times as long.
    SLOW_YIELD = 500 * MICROSECOND
    CONTEST_FACTOR = 64
    LONGEST_CONTEST = 500 * MILLISECOND
    TURNS_OF_A_SLEEPER = 4  # After more, the slice went to a thread of ours, which we may be waiting for.
    # Shorter ones that still let a process run show ranks that we do not know of, such as another job's.
    # They would wait out our spins, so for a while there are none. A lone one may be our own helper's turn.
    SWITCHING_YIELD = 4 * MICROSECOND
    SHARING_LASTS = 2 * MILLISECOND
    SUMMON_AFTER = 50 * MICROSECOND
    # A library may need one call to notice a message, and another to finish with it.
    TURNS_PER_NAP = 3
    # MPI does not tell when it has moved part of a long transfer, but a turn that took this much CPU has.
    BUSY_TURN = 100 * MICROSECOND
    # Woken for nothing, a sleeper stays up this long, so that a stream of puts pays for few wake-ups.
    STAY_UP = 200 * MICROSECOND
    IDLE_NAP_FACTOR = 16


cdef inline bint has_local_news(Engine* engine) noexcept nogil:
    return (
        (engine.shm != NULL and engine.shm.has_news(engine.shm))
        or load_relaxed(&engine.has_backlog)
        or (engine.loopback != NULL and engine.loopback.has_news(engine.loopback))
    )


cdef inline int run_ready_tasks(Engine* engine) noexcept nogil:
    """Each takes one turn. Those that become ready meanwhile wait for the next."""
    cdef ListItem due
    cdef Task* task
    if is_empty(&engine.tasks.ready):
        return 0
    move_all(&due, &engine.tasks.ready)
    while not is_empty(&due):
        task = <Task*>due.next
        unlink(&task.queued)
        task.take_turn(task)
    return 1


cdef inline bint run_callbacks(Engine* engine, Caller* caller) noexcept nogil:
    """As in MPI, any call of the program's that makes progress runs the operators that are due."""
    if not load_relaxed(&engine.tasks.callbacks_due) or not (caller.holds_gil or caller.saved != NULL):
        return False
    retake_gil(caller)
    engine.tasks.run_callbacks()
    drop_gil(caller)
    return True


cdef int progress_locally(Engine* engine, Caller* caller) noexcept nogil:
    cdef int work = 0
    lock_politely(&engine.sink.lock, caller)
    engine.sink.satisfied = False
    if engine.shm != NULL:
        work += engine.shm.poll(engine.shm)
    if engine.loopback != NULL and engine.loopback.has_news(engine.loopback):
        work += engine.loopback.poll(engine.loopback)
    if engine.has_backlog:
        if engine.checker != NULL:
            work += engine.checker.resume(engine)
        work += resume_stalled(engine) + advance_pulls(engine)
        work += run_ready_tasks(engine)
        note_backlog(engine, is_backlogged(engine))
    leave(engine, caller)
    return work


cdef void run_timers(Engine* engine, Caller* caller) noexcept nogil:
    cdef bint has_tasks = load_relaxed(&engine.tasks.unfinished)
    cdef uint64_t now = now_ns() if engine.checker != NULL or has_tasks else 0
    if engine.checker != NULL and now >= load_relaxed64(&engine.checker.next_timer):
        lock(&engine.sink.lock, caller)
        engine.checker.run_timers(engine, now)
        leave(engine, caller)
    if has_tasks and now >= load_relaxed64(&engine.tasks.next_timer):
        lock(&engine.sink.lock, caller)
        engine.tasks.run_timers(engine, now)
        leave(engine, caller)


cdef inline int progress_remotely(Engine* engine, Caller* caller) noexcept nogil:
    if engine.remote == NULL or not caller.may_call_mpi:
        return 0
    return engine.remote.exchange(engine.remote, caller)


cdef int progress(Engine* engine, Caller* caller) noexcept nogil:
    """One turn for every transport. Nonzero if anything moved."""
    cdef int work = progress_remotely(engine, caller)
    return work + progress_locally(engine, caller) if has_local_news(engine) else work


cdef int progress_watchfully(Engine* engine, Caller* caller) noexcept nogil:
    """The same, but it also notices when MPI has moved part of a direct transfer."""
    if not load_relaxed(&engine.directs_in_flight):
        return progress(engine, caller)
    cdef int64_t cpu_before = cpu_ns()
    return progress(engine, caller) or cpu_ns() - cpu_before > BUSY_TURN


cdef int progress_thoroughly(Engine* engine, Caller* caller) noexcept nogil:
    """The last look before sleeping. It takes the lock, so it sees all that other threads have done."""
    cdef int work = 0, _turn
    run_timers(engine, caller)
    for _turn in range(TURNS_PER_NAP if engine.remote != NULL else 0):
        work += progress_watchfully(engine, caller)
        if work:
            break
    return work + progress_locally(engine, caller)


cdef inline void note_turn(Engine* engine) noexcept nogil:
    store_relaxed(&engine.turns, load_relaxed(&engine.turns) + 1)


cdef inline bint may_poke(const Engine* engine, const Caller* caller) noexcept nogil:
    return caller.may_call_mpi and not load_relaxed(&engine.failure)


cdef inline void poke_native(Engine* engine, Caller* caller) noexcept nogil:
    """Keep the program's own MPI operations moving. Polling btl mpi does that already."""
    if engine.remote == NULL and may_poke(engine, caller):
        drop_gil(caller)
        mpi_poke(engine.wire, 1)


cdef inline void note_cpu(Engine* engine) noexcept nogil:
    cdef uint32_t cpu = sched_getcpu()
    if load_relaxed(&engine.mailbox.cpu) != cpu:
        store_relaxed(&engine.mailbox.cpu, cpu)


cdef inline bint serves_windows(const Engine* engine) noexcept nogil:
    """Each operation of a peer on a native window needs several turns from us."""
    return load_relaxed(&engine.mailbox.window_users)


cdef void poke_if_due(Engine* engine, Caller* caller) noexcept nogil:
    cdef int64_t now = now_ns()
    cdef bint is_dense = now - <int64_t>load_relaxed64(&engine.last_call_ns) < CALLS_PER_CLOCK * DENSE_CALL
    store_relaxed64(&engine.last_call_ns, now)
    store_relaxed(&engine.calls_until_poke, CALLS_PER_CLOCK - 1 if is_dense else 0)
    cdef int64_t interval = POKE_INTERVAL if serves_windows(engine) else DENSE_POKE_INTERVAL
    if load_relaxed(&engine.failure) or (
        is_dense and now - <int64_t>load_relaxed64(&engine.last_poke_ns) < interval
    ):
        return
    store_relaxed64(&engine.last_poke_ns, now)
    note_cpu(engine)
    run_timers(engine, caller)
    poke_native(engine, caller)
    progress_remotely(engine, caller)


cdef Outcome poll_once(Engine* engine, Caller* caller) noexcept nogil:
    """One turn for a call that does not wait. A loop of such calls keeps native MPI moving too."""
    if load_relaxed(&engine.failure):
        return <Outcome>load_relaxed(&engine.failure)
    note_turn(engine)
    store_relaxed(&engine.trouble, OK)
    if engine.remote == NULL:
        count_call(engine, caller)
    cdef int work = progress(engine, caller)
    if run_callbacks(engine, caller) or work:
        return OK
    if load_relaxed(&engine.turns) % 16 == 0:
        run_timers(engine, caller)
        poke_native(engine, caller)
        if engine.backoff.spin_ns == 0:
            drop_gil(caller)
            sched_yield()  # The peer that the program is polling for may need this CPU.
    return <Outcome>load_relaxed(&engine.trouble)


cdef inline bint may_nap(const Wait* wait) noexcept nogil:
    cdef bint is_sleepless = wait.since < <int64_t>load_relaxed64(&wait.engine.sleepless_before)
    return not (is_sleepless or serves_windows(wait.engine)) or load_relaxed(&wait.engine.trouble)


cdef inline int64_t next_nap(const Wait* wait) noexcept nogil:
    cdef bint will_be_woken = wait.engine.remote == NULL and wait.awaiting != MEMORY
    cdef int64_t factor = IDLE_NAP_FACTOR if wait.awaiting == ANY_WORK else wait.engine.backoff.nap_factor
    return nap_length(now_ns() - wait.idle_since) * (factor if will_be_woken else 1)


cdef Outcome nap(Wait* wait) noexcept nogil:
    cdef Engine* engine = wait.engine
    cdef bint is_mpi_busy = may_poke(engine, wait.caller) and mpi_seems_busy(engine.wire)
    store_relaxed(&engine.trouble, OK)
    cdef uint32_t ticket = prepare_to_sleep(&engine.mailbox.sleepers)
    if progress_thoroughly(engine, wait.caller):
        wait.idle_since = now_ns()
    elif wait.condition(wait.subject):
        pass
    elif load_relaxed(&engine.trouble):
        return <Outcome>load_relaxed(&engine.trouble)
    elif is_mpi_busy or not may_nap(wait):
        if engine.backoff.spin_ns == 0:
            sched_yield()
    elif sleep(&engine.mailbox.sleepers, ticket, next_nap(wait)):
        wait.stay_up_until = now_ns() + STAY_UP
    return OK


cdef Outcome nap_watching_memory(Wait* wait) noexcept nogil:
    fetch_add(&wait.engine.mailbox.memory_watchers, 1)
    cdef Outcome outcome = nap(wait)
    fetch_add(&wait.engine.mailbox.memory_watchers, <uint32_t>-1)
    return outcome


cdef inline bint is_hopeless(Wait* wait) noexcept nogil:
    """What can be told without the watcher, once a rank has failed."""
    cdef Engine* engine = wait.engine
    if not load_acquire(&engine.failed_peers) or engine.has_exited:
        return False
    cdef bint is_stalled = wait.since < <int64_t>load_relaxed64(&engine.stalled_before)
    return (is_stalled or wait.awaiting == MEMORY) and not wait.condition(wait.subject)


cdef inline Outcome look(Wait* wait) noexcept nogil:
    """Give signal handlers and the watcher their turn, if the caller came from Python."""
    if wait.caller.saved == NULL:
        return PEER_FAILED if is_hopeless(wait) else OK
    retake_gil(wait.caller)
    cdef bint raised = wait.engine.check_long_wait(wait) != 0
    drop_gil(wait.caller)
    return PYTHON_RAISED if raised else OK


cdef inline Outcome look_once(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject, bint is_await
) noexcept nogil:
    cdef Wait poll = Wait(
        engine, caller, condition, explain, subject, ANY_PEER, 0, 0, 0, load_acquire(&engine.departures),
        True, is_await
    )
    if condition(subject):
        return OK
    drop_gil(caller)
    return look(&poll)


cdef Outcome check_poll(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject
) noexcept nogil:
    """For a call that does not wait, while the engine is alert: the watcher raises if it polls in vain."""
    return look_once(engine, caller, condition, explain, subject, False)


cdef Outcome check_await(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject
) noexcept nogil:
    """The same, but it is enough that a rank has exited."""
    return look_once(engine, caller, condition, explain, subject, True)


cdef bint shares_cpu_with_a_neighbour(const Engine* engine) noexcept nogil:
    cdef uint32_t neighbour, own = load_relaxed(&engine.mailbox.cpu)
    for neighbour in range(engine.node.size):
        if neighbour != engine.node.rank and load_relaxed(&mailbox_of(&engine.node, neighbour).cpu) == own:
            return True
    return False


cdef inline bint should_keep_core(const Engine* engine, int64_t now) noexcept nogil:
    """A busy process would keep it for milliseconds, while a rank that we wait for should have it."""
    if now >= <int64_t>load_relaxed64(&engine.core_is_contested_until):
        return False
    return not shares_cpu_with_a_neighbour(engine)


cdef inline void note_yield(Engine* engine, bint has_switched, int64_t now) noexcept nogil:
    if has_switched and load_relaxed(&engine.last_yield_switched):
        store_relaxed64(&engine.core_is_shared_until, now + SHARING_LASTS)
    store_relaxed(&engine.last_yield_switched, has_switched)


cdef inline int64_t spin_length(const Engine* engine, int64_t now) noexcept nogil:
    return 0 if now < <int64_t>load_relaxed64(&engine.core_is_shared_until) else engine.backoff.spin_ns


cdef inline bint yield_core(Engine* engine) noexcept nogil:
    """Whether to keep it from now on. Where the ranks outnumber the CPUs, it is theirs to share."""
    if engine.backoff.spin_ns == 0:
        sched_yield()
        return False
    cdef uint32_t turns = load_relaxed(&engine.turns)
    cdef int64_t left = now_ns()
    sched_yield()
    cdef int64_t back = now_ns()
    if back - left < SLOW_YIELD or load_relaxed(&engine.turns) - turns > TURNS_OF_A_SLEEPER:
        note_yield(engine, back - left > SWITCHING_YIELD, back)
        return False
    cdef int64_t length = min((back - left) * CONTEST_FACTOR, <int64_t>LONGEST_CONTEST)
    store_relaxed64(&engine.core_is_contested_until, back + length)
    return should_keep_core(engine, back)


cdef inline bint has_work_for_helper(const VC* peer) noexcept nogil:
    """Woken for nothing, a neighbour's helper would take the CPU from a rank that computes or waits."""
    if peer == NULL or peer.shared == NULL:
        return False
    return load_relaxed(&peer.shared.mailbox.has_backlog) or has_unread(&peer.shared.writer)


cdef Outcome wait_patiently(Wait* wait, VC* peer) noexcept nogil:
    cdef Engine* engine = wait.engine
    cdef Caller* caller = wait.caller
    cdef int64_t idle = 0, now = now_ns()
    cdef int64_t next_look = now + min(engine.first_look_ns, <int64_t>LOOK_INTERVAL)
    cdef int64_t next_poke = now + POKE_INTERVAL
    cdef bint has_summoned = False
    cdef Outcome outcome = OK
    cdef int work
    cdef uint32_t departures = load_acquire(&engine.departures)
    note_cpu(engine)
    cdef bint keeps_core = should_keep_core(engine, now)
    cdef int64_t spin_ns = spin_length(engine, now)
    if load_relaxed(&engine.is_alert):
        next_look = min(next_look, now + LOOK_AFTER_DEPARTURE)
    wait.since = wait.idle_since = wait.stay_up_until = now
    drop_gil(caller)
    while outcome == OK:
        note_turn(engine)
        wait.departures = load_acquire(&engine.departures)
        work = progress_watchfully(engine, caller) if idle > BUSY_TURN else progress(engine, caller)
        work += run_callbacks(engine, caller)
        if wait.condition(wait.subject):
            return OK
        now = now_ns()
        if work:
            wait.idle_since = now
            has_summoned = False
        idle = now - wait.idle_since
        if wait.departures != departures:
            departures, next_look = wait.departures, min(next_look, now + LOOK_AFTER_DEPARTURE)
        if now >= next_look:
            outcome = look(wait)
            if outcome != OK:
                return outcome
            next_look = now_ns() + LOOK_INTERVAL
        if now >= next_poke or serves_windows(engine) or 0 < spin_ns <= idle:
            run_timers(engine, caller)
            poke_native(engine, caller)
            next_poke = now + POKE_INTERVAL
        if idle >= SUMMON_AFTER and not has_summoned and has_work_for_helper(peer):
            summon_helper(peer.shared.mailbox)
            has_summoned = True

        if work or idle < spin_ns:
            cpu_relax()
        elif idle >= engine.backoff.yield_ns and now >= wait.stay_up_until and may_nap(wait):
            outcome = nap_watching_memory(wait) if wait.awaiting == MEMORY else nap(wait)
        elif keeps_core:
            cpu_relax()
        else:
            keeps_core = yield_core(engine)
        if outcome == OK:
            outcome = <Outcome>load_relaxed(&engine.failure)
    return outcome


cdef inline bint poll_briskly(
    Engine* engine, Caller* caller, Condition condition, void* subject
) noexcept nogil:
    """On a crowded machine the peer may be waiting for our CPU, so spins that are in vain get rarer."""
    cdef uint32_t penalty, to_skip = load_relaxed(&engine.spins_to_skip)
    cdef int poll
    if engine.remote == NULL:
        note_turn(engine)  # Or a dozing helper would take the core, and the frames, every tick.
    for poll in range(1 if to_skip else BRISK_POLLS):
        if has_local_news(engine):
            progress_locally(engine, caller)
        if condition(subject):
            if poll:
                store_relaxed(&engine.spin_penalty, 0)
            return True
        if load_relaxed(&engine.has_backlog) | load_relaxed(&engine.tasks.callbacks_due):
            return False  # Long copies lie ahead, and should not keep the GIL.
        if IS_FREE_THREADED:
            drop_gil(caller)  # That is cheap there, and lets other threads into our code.
        cpu_relax()
    if to_skip:
        store_relaxed(&engine.spins_to_skip, to_skip - 1)
    elif engine.backoff.spin_ns == 0:
        penalty = load_relaxed(&engine.spin_penalty)
        store_relaxed(&engine.spins_to_skip, penalty)
        store_relaxed(&engine.spin_penalty, min(2 * penalty + 1, <uint32_t>MOST_SKIPPED_SPINS))
    return False


cdef Outcome wait_until(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject, Awaiting awaiting,
    VC* peer
) noexcept nogil:
    """Drive the engine until `condition(subject)` holds.

    The condition is called without the lock. Whoever makes it true wakes this rank's sleepers; failing that,
    it is seen when a nap ends. If the wait needs an answer from a peer's engine, `peer` says whose.
    `explain` tells the watcher of a long wait what it is for.
    """
    if condition(subject):
        return OK
    if load_relaxed(&engine.failure):
        return <Outcome>load_relaxed(&engine.failure)
    cdef Wait wait
    cdef Outcome outcome = OK
    cdef int64_t began = time_if_recording()
    cdef bint is_local = engine.remote == NULL or awaiting == NODE_PEER
    if not (is_local and poll_briskly(engine, caller, condition, subject)):
        wait = Wait(engine, caller, condition, explain, subject, awaiting, 0, 0, 0, 0, False, False)
        store_relaxed(&engine.long_waits, load_relaxed(&engine.long_waits) + 1)
        fetch_add(&engine.mailbox.waiting_threads, 1)
        outcome = wait_patiently(&wait, peer)
        fetch_add(&engine.mailbox.waiting_threads, <uint32_t>-1)
    if began:
        note_wait(began)
    return outcome
