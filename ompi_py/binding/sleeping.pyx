"""Sleeping between polls until there may be news, for a loop that would otherwise sleep for a fixed time."""

from libc.stdint cimport int64_t, uint32_t
cimport cython

from ompi_py.channel.waiting cimport wake
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.progress cimport ANY_WORK, wait_until
from ompi_py.runtime.error_text cimport end_failed_call
from ompi_py.system.atomics cimport fetch_add, full_fence, load_acquire
from ompi_py.system.caller cimport PYTHON_RAISED, Caller, Outcome, drop_gil, python_caller, retake_gil
from ompi_py.system.linux cimport MILLISECOND, now_ns

from ompi_py.runtime.startup import running


cdef enum:
    LONGEST_SLEEP = 2000 * MILLISECOND  # The loop's next poll raises if a peer has failed.


cdef Engine* engine = (<Pml>running().pml).engine
cdef bint is_thread_multiple = running().is_thread_multiple
cdef uint32_t wake_ups = 0


cdef struct Sleep:
    uint32_t news
    int64_t until


cdef inline uint32_t news() noexcept nogil:
    cdef uint32_t from_peers = load_acquire(&engine.arrivals) + load_acquire(&engine.departures)
    return from_peers + load_acquire(&engine.completions) + load_acquire(&wake_ups)


cdef bint is_over(void* sleep) noexcept nogil:
    return news() != (<Sleep*>sleep).news or now_ns() >= (<Sleep*>sleep).until


@cython.final
cdef class Sleeper:
    """A sleep ends once a message has come, a request is done, or `wake_sleepers` has been called.

    What has happened since the last sleep counts too, so nothing is missed between a poll and its sleep.
    """

    cdef uint32_t news
    cdef bint is_busy

    def __cinit__(self):
        self.news = news()

    def reset(self) -> None:
        """The loop has found work, and may find more without any news."""
        self.is_busy = True

    def sleep(self) -> None:
        cdef Sleep sleep = Sleep(self.news, now_ns() + LONGEST_SLEEP)
        cdef Caller caller = python_caller()
        cdef Outcome outcome
        if not self.is_busy:
            caller.may_call_mpi = is_thread_multiple  # Or else that takes a lock of the loop's.
            drop_gil(&caller)  # The news may have to come from another thread.
            outcome = wait_until(engine, &caller, is_over, NULL, &sleep, ANY_WORK, NULL)
            retake_gil(&caller)
            if outcome == PYTHON_RAISED:  # Any other failure is for the next poll to raise.
                end_failed_call(running().pml, outcome, None)
        self.news, self.is_busy = news(), False


def wake_sleepers() -> None:
    fetch_add(&wake_ups, 1)
    full_fence()
    wake(&engine.mailbox.sleepers)
