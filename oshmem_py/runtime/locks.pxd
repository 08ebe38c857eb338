"""Locks that serve the PEs in order of arrival: a queue after Mellor-Crummey and Scott.

One PE, the lock's home, knows the last in the queue. A newcomer swaps itself in there, tells its predecessor,
and waits on a word of its own, so waiting sends nothing. One thread at a time stands in the queue for a PE.
A wait that fails, through a signal handler for instance, keeps its place for the PE's next attempt.
"""

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.pml.progress cimport MEMORY, poll_once, wait_until
from ompi_py.pml.wait_reasons cimport A_LOCK, WaitReasons, add_peer
from ompi_py.system.atomics cimport compare_swap, exchange, load_acquire, load_relaxed64, store_relaxed
from ompi_py.system.atomics cimport store_relaxed64
from ompi_py.system.caller cimport OK, PEER_FAILED, Caller, Outcome, drop_gil, native_caller
from oshmem_py.atomic.cpu cimport COMPARE_SWAP, SWAP, Amo
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime.world cimport World, atomic, notify, polls_in_vain, quiet


cdef extern from * nogil:
    """
    #include <sys/syscall.h>
    #include <unistd.h>
    /* The kernel's id. That of pthreads would pass from a thread that has ended to the very next one. */
    static inline uint64_t oshmem_py_thread_id(void)
    {
        static __thread uint64_t id;
        return id ? id : (id = syscall(SYS_gettid));
    }
    """
    uint64_t thread_id "oshmem_py_thread_id"()


cdef enum LockState:
    OUTSIDE = 0
    ATTENDED  # A thread is acquiring or releasing.
    QUEUED  # The thread that joined the queue has left its wait.
    HOLDING


cdef enum LockResult:
    DONE
    BUSY
    MISUSED  # Acquired twice by one thread, or released without being held.


cdef struct LockWords:
    # A PE is written as its number plus one, and nobody as zero.
    uint32_t last  # Used on the home PE only.
    uint32_t successor
    uint32_t is_granted
    # Peers never touch the rest.
    uint32_t state
    uint64_t thread
    uint64_t predecessor  # Until it has been told of us.


cdef inline int home_of(World world, const Place* lock) noexcept nogil:
    """Locks allocated one after another get different homes."""
    return <size_t>(lock.address - lock.region_base) // 64 % world.n_pes


cdef inline Outcome update(
    World world, Caller* caller, int pe, Amo amo, const Place* lock, uint32_t* word, uint64_t operand,
    uint64_t comparand, uint64_t* old
) noexcept nogil:
    """An atomic that no signal handler interrupts, since the queue could not be mended without its result."""
    cdef Place place = lock[0]
    cdef Caller deaf = native_caller(caller.may_call_mpi)
    place.address = <char*>word
    if not world.routes[pe].applies:
        drop_gil(caller)
        caller = &deaf
    if old == NULL:
        return notify(world, caller, pe, amo, &place, sizeof(uint32_t), operand)
    return atomic(world, caller, pe, amo, &place, sizeof(uint32_t), operand, comparand, old)


cdef inline bint is_set(void* word) noexcept nogil:
    return load_acquire(<uint32_t*>word) != 0  # Pairs with a peer's `update`.


cdef inline bint is_unattended(void* words) noexcept nogil:
    return load_acquire(&(<LockWords*>words).state) in (OUTSIDE, QUEUED)


cdef inline void step_aside(World world, LockWords* words, LockState state) noexcept nogil:
    store_relaxed64(&words.thread, 0)
    exchange(&words.state, state)
    wake_memory_watchers(world.engine.mailbox)


cdef inline Outcome join_queue(World world, Caller* caller, const Place* lock, bint waits) noexcept nogil:
    """Unless we are ready to wait, only an empty queue is joined. Either way `predecessor` is its last."""
    cdef LockWords* words = <LockWords*>lock.address
    store_relaxed(&words.successor, 0)
    store_relaxed(&words.is_granted, False)
    cdef Outcome outcome = update(
        world, caller, home_of(world, lock), SWAP if waits else COMPARE_SWAP, lock, &words.last,
        world.my_pe + 1, 0, &words.predecessor
    )
    if outcome == OK and not words.predecessor:
        store_relaxed(&words.is_granted, True)
    return outcome


cdef inline void explain_lock(void* unused, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, A_LOCK, -1)


cdef struct Turn:
    uint32_t* is_granted
    int predecessor  # Negative if the PE has been queued since an earlier call.


cdef inline bint has_come(void* turn) noexcept nogil:
    return is_set((<Turn*>turn).is_granted)


cdef inline void explain_turn(void* turn, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, A_LOCK, (<Turn*>turn).predecessor)


cdef inline Outcome find_busy(World world, Caller* caller) noexcept nogil:
    return PEER_FAILED if polls_in_vain(world) else poll_once(world.engine, caller)


cdef inline Outcome acquire(
    World world, Caller* caller, const Place* lock, bint waits, LockResult* verdict
) noexcept nogil:
    cdef LockWords* words = <LockWords*>lock.address
    cdef Outcome outcome = OK
    cdef uint32_t state
    verdict[0] = MISUSED if load_relaxed64(&words.thread) == thread_id() else BUSY
    while outcome == OK and verdict[0] == BUSY:
        state = load_acquire(&words.state)
        if state in (OUTSIDE, QUEUED) and compare_swap(&words.state, state, ATTENDED) == state:
            store_relaxed64(&words.thread, thread_id())
            return attend(world, caller, lock, state == QUEUED, waits, verdict)
        if not waits:
            return find_busy(world, caller)
        outcome = wait_until(world.engine, caller, is_unattended, explain_lock, words, MEMORY, NULL)
    return outcome


cdef inline Outcome attend(
    World world, Caller* caller, const Place* lock, bint is_queued, bint waits, LockResult* verdict
) noexcept nogil:
    cdef LockWords* words = <LockWords*>lock.address
    cdef Outcome outcome = OK
    if not is_queued:
        outcome = join_queue(world, caller, lock, waits)
        is_queued = outcome == OK and (waits or not words.predecessor)
    cdef Turn turn = Turn(&words.is_granted, <int>words.predecessor - 1)
    if is_queued and words.predecessor:
        outcome = update(
            world, caller, words.predecessor - 1, SWAP, lock, &words.successor, world.my_pe + 1, 0, NULL
        )
        if outcome == OK:
            words.predecessor = 0
    if outcome == OK and waits:
        outcome = wait_until(world.engine, caller, has_come, explain_turn, &turn, MEMORY, NULL)
    if outcome == OK and is_set(&words.is_granted):
        exchange(&words.state, HOLDING)
        verdict[0] = DONE
        return OK
    step_aside(world, words, QUEUED if is_queued else OUTSIDE)
    return find_busy(world, caller) if outcome == OK else outcome


cdef inline Outcome pass_on(World world, Caller* caller, const Place* lock) noexcept nogil:
    cdef LockWords* words = <LockWords*>lock.address
    cdef uint64_t own = world.my_pe + 1, last = 0
    cdef Outcome outcome = OK
    if not is_set(&words.successor):
        outcome = update(world, caller, home_of(world, lock), COMPARE_SWAP, lock, &words.last, 0, own, &last)
        if outcome != OK or last == own:
            return outcome
        outcome = wait_until(world.engine, caller, is_set, explain_lock, &words.successor, MEMORY, NULL)
    if outcome != OK:
        return outcome
    cdef int successor = load_acquire(&words.successor) - 1
    return update(world, caller, successor, SWAP, lock, &words.is_granted, 1, 0, NULL)


cdef inline Outcome release(
    World world, Caller* caller, const Place* lock, LockResult* verdict
) noexcept nogil:
    """Completes this PE's operations first. If that or the release fails, the lock is still held."""
    cdef LockWords* words = <LockWords*>lock.address
    verdict[0] = DONE if compare_swap(&words.state, HOLDING, ATTENDED) == HOLDING else MISUSED
    if verdict[0] == MISUSED:
        return OK
    cdef Outcome outcome = quiet(world, caller)
    if outcome == OK:
        outcome = pass_on(world, caller, lock)
    if outcome == OK:
        step_aside(world, words, OUTSIDE)
    else:
        exchange(&words.state, HOLDING)
    return outcome
