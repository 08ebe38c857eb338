"""The thread that calls the engine, and whether it holds the GIL.

Engine functions are `nogil` and take a Caller, so one body serves Python, compiled loops and the helper
thread. A short operation never pays for dropping the GIL: the engine calls `drop_gil` only when it is
about to block, copy for long, or enter MPI. Whoever made a `python_caller` calls `retake_gil` before it
touches a Python object again.
"""

from libc.stdint cimport int64_t, uint32_t

from ompi_py.system.atomics cimport cpu_relax, exchange, fetch_add, load_relaxed, store_release
from ompi_py.system.linux cimport MICROSECOND, futex_wait, now_ns, sched_yield


cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)


cdef enum Outcome:
    # How an engine call ended. `ompi_py.runtime.error_text` words them.
    OK = 0
    TRUNCATED
    MISMATCHED  # In contents. Like TRUNCATED, it ends a transfer that has run its course.
    NO_MEMORY
    POOL_EXHAUSTED
    TRANSPORT_FAILED
    CHECKSUM_FAILED
    REFUSED_BY_TARGET
    STOPPED
    FORKED
    OUT_OF_STEP
    MEMBER_GAVE_UP  # Its part of a collective.
    PART_TRUNCATED
    PART_MISMATCHED
    COLLECTIVE_IN_PROGRESS
    COLLECTIVE_BROKEN
    PEER_FAILED
    PYTHON_RAISED  # An exception is set, by a signal handler or by the watcher of long waits.


cdef inline bint has_run_its_course(Outcome outcome) noexcept nogil:
    """Of a collective, whose other members then need not hear of this outcome."""
    return outcome == OK or outcome == PART_TRUNCATED or outcome == PART_MISMATCHED


cdef struct Caller:
    bint holds_gil
    bint may_call_mpi
    bint leaves_progress  # It may start and collect MPI's operations, but must not make MPI poll.
    bint is_in_collective  # So the program's signal handlers wait until the call is over.
    PyThreadState* saved  # Set while the engine has dropped this thread's GIL.


cdef inline Caller python_caller() noexcept nogil:
    return Caller(True, True, False, False, NULL)


cdef inline Caller collective_caller() noexcept nogil:
    return Caller(True, True, False, True, NULL)


cdef inline Caller native_caller(bint may_call_mpi) noexcept nogil:
    return Caller(False, may_call_mpi, False, False, NULL)


cdef inline void drop_gil(Caller* caller) noexcept nogil:
    if caller.holds_gil:
        caller.saved = PyEval_SaveThread()
        caller.holds_gil = False


cdef inline void retake_gil(Caller* caller) noexcept nogil:
    if caller.saved != NULL:
        PyEval_RestoreThread(caller.saved)
        caller.saved = NULL
        caller.holds_gil = True


cdef struct Lock:
    # Never held across a wait or an attempt to take the GIL; the engine's, not across an MPI call either.
    uint32_t taken
    uint32_t contenders


cdef inline bint try_lock(Lock* mutex) noexcept nogil:
    return exchange(&mutex.taken, 1) == 0  # Pairs with the release in unlock.


cdef inline void unlock(Lock* mutex) noexcept nogil:
    store_release(&mutex.taken, 0)


cdef inline void lock(Lock* mutex, Caller* caller) noexcept nogil:
    if not try_lock(mutex):
        lock_slowly(mutex, caller)


cdef inline void lock_slowly(Lock* mutex, Caller* caller) noexcept nogil:
    cdef unsigned attempts = 0
    drop_gil(caller)
    fetch_add(&mutex.contenders, 1)
    while load_relaxed(&mutex.taken) or not try_lock(mutex):
        attempts += 1
        if attempts < 64:
            cpu_relax()
        elif attempts < 256:
            sched_yield()
        else:
            # A nap, since unlock wakes nobody: the holder has lost its CPU and yielding did not return it.
            futex_wait(&mutex.taken, 1, 50 * MICROSECOND)
    fetch_add(&mutex.contenders, <uint32_t>-1)


cdef inline void lock_politely(Lock* mutex, Caller* caller) noexcept nogil:
    """For a loop that takes the lock again and again, and would never let a napping contender in."""
    cdef int64_t until
    if load_relaxed(&mutex.contenders):
        drop_gil(caller)
        until = now_ns() + 200 * MICROSECOND
        while load_relaxed(&mutex.contenders) and now_ns() < until:
            sched_yield()
    lock(mutex, caller)
