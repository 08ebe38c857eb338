from libc.stdint cimport int64_t, uint32_t

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.wait_reasons cimport Explain
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport Caller, Outcome

ctypedef bint (*Condition)(void* subject) noexcept nogil


cdef enum Awaiting:
    NODE_PEER  # What ends the wait comes from this node,
    ANY_PEER  # or may come from another,
    MEMORY  # or is a store into our symmetric memory.
    ANY_WORK  # Like ANY_PEER, for a thread that is idle rather than held up.


cdef struct Wait:
    Engine* engine
    Caller* caller
    Condition condition
    Explain explain
    void* subject
    Awaiting awaiting
    int64_t since
    int64_t idle_since
    int64_t stay_up_until
    uint32_t departures  # The engine's, before the condition was last found false.
    bint is_poll
    bint is_await  # A poll that stands for a wait of an event loop.


cdef void run_timers(Engine* engine, Caller* caller) noexcept nogil
cdef int progress(Engine* engine, Caller* caller) noexcept nogil
cdef int progress_watchfully(Engine* engine, Caller* caller) noexcept nogil
cdef int progress_thoroughly(Engine* engine, Caller* caller) noexcept nogil
cdef Outcome poll_once(Engine* engine, Caller* caller) noexcept nogil
cdef void poke_if_due(Engine* engine, Caller* caller) noexcept nogil
cdef Outcome check_poll(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject
) noexcept nogil
cdef Outcome check_await(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject
) noexcept nogil
cdef Outcome wait_until(
    Engine* engine, Caller* caller, Condition condition, Explain explain, void* subject, Awaiting awaiting,
    VC* peer
) noexcept nogil


cdef inline void count_call(Engine* engine, Caller* caller) noexcept nogil:
    """For calls that may not have to wait: a program that makes only those keeps native MPI moving too."""
    cdef uint32_t left = load_relaxed(&engine.calls_until_poke)
    if left:
        store_relaxed(&engine.calls_until_poke, left - 1)
    else:
        poke_if_due(engine, caller)
