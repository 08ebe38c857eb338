"""Running the engine from start to finish: its helper, its shutdown, and what a forked child may not touch.

Shutdown is the first thing that MPI_Finalize does, whoever calls it, so the engine serves the program's exit
handlers and finalizers to the last. It needs no interpreter.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport atexit
from libc.string cimport memcmp, memcpy
from posix.types cimport pid_t
from posix.unistd cimport getpid

from ompi_py.btl.mpi cimport close_mpi
from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.engine cimport Engine, fail, leave
from ompi_py.pml.progress cimport ANY_PEER, look_around, wait_until
from ompi_py.pml.receiving cimport discard_unexpected
from ompi_py.runtime.helper cimport start_helper, stop_helper
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED, OK, STOPPED, Caller, drop_gil, lock, native_caller, retake_gil
from ompi_py.system.libmpi cimport Handle, MpiRequest, call_when_freed, handle_of, mpi_close_session
from ompi_py.system.libmpi cimport mpi_finalize_if_running, mpi_is_finalized, mpi_isum, mpi_test
from ompi_py.system.links cimport is_empty
from ompi_py.system.linux cimport sched_yield

import os


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    bint PyGILState_Check()
    int Py_AtExit(void (*function)() noexcept nogil)


cdef extern from "<pthread.h>" nogil:
    int pthread_atfork(void* before, void* in_parent, void (*in_child)() noexcept nogil)


cdef enum Tally:
    FRAMES_SENT
    FRAMES_RECEIVED
    RANKS_AT_WORK
    RANKS_FAILED
    TALLIES


cdef struct Census:
    MpiRequest request
    bint is_done
    int error
    int64_t own[<int>TALLIES]
    int64_t sums[<int>TALLIES]


cdef Engine* engine = NULL
cdef pid_t finalizing_process = 0
cdef bint holds_session = False
cdef Handle session


cdef bint census_is_done(void* subject) noexcept nogil:
    cdef Census* census = <Census*>subject
    if not census.is_done and not census.error:
        census.error = mpi_test(&census.request, &census.is_done)
    return census.is_done or census.error


cdef void take_census(Caller* caller, Census* census) noexcept nogil:
    """Add up every rank's tallies, serving the peers meanwhile. A rank that has failed still takes part."""
    lock(&engine.sink.lock, caller)
    discard_unexpected(engine)
    census.own[<int>FRAMES_SENT] = engine.counters.frames_sent
    census.own[<int>FRAMES_RECEIVED] = engine.counters.frames_received
    census.own[<int>RANKS_AT_WORK] = (
        engine.directs_in_flight != 0 or not is_empty(&engine.stalled) or not is_empty(&engine.pulls)
    )
    leave(engine, caller)
    census.own[<int>RANKS_FAILED] = look_around(engine, caller) != OK
    census.is_done = False
    census.error = mpi_isum(census.own, census.sums, <int>TALLIES, engine.idle_comm, &census.request)
    wait_until(engine, caller, census_is_done, census, ANY_PEER, NULL)
    while not census_is_done(census):
        sched_yield()


cdef bint drain(Caller* caller) noexcept nogil:
    """Wait until no rank has a frame in flight or left to send. False if a failure rules that out.

    One census could miss a frame that is sent after its sender has counted, so two in a row must agree.
    """
    cdef Census census
    cdef int64_t previous[<int>TALLIES]
    previous[<int>RANKS_AT_WORK] = -1
    while True:
        take_census(caller, &census)
        if census.error or census.sums[<int>RANKS_FAILED]:
            return False
        if (
            census.sums[<int>FRAMES_SENT] == census.sums[<int>FRAMES_RECEIVED]
            and census.sums[<int>RANKS_AT_WORK] == 0
            and memcmp(previous, census.sums, sizeof(previous)) == 0
        ):
            return True
        memcpy(previous, census.sums, sizeof(previous))


cdef void shut_down() noexcept nogil:
    cdef Caller caller = native_caller(True)
    if load_relaxed(&engine.failure) in (FORKED, STOPPED):
        return
    # MPI.Finalize keeps the GIL, which a peer that aborts the job needs in order to flush our output.
    cdef Caller finalizer = native_caller(True)
    finalizer.holds_gil = Py_IsInitialized() and PyGILState_Check()
    drop_gil(&finalizer)
    stop_helper()
    if drain(&caller) and engine.remote != NULL:
        close_mpi(engine.remote, &caller)
    fail(engine, STOPPED)
    retake_gil(&finalizer)


cdef void before_finalize() noexcept nogil:
    """Stop the helper, and then let MPI take itself apart."""
    global holds_session
    if load_relaxed(&engine.failure) == FORKED:
        return
    stop_helper()
    if holds_session:
        holds_session = False
        mpi_close_session(session)


cdef void after_foreign_finalize() noexcept nogil:
    if holds_session and mpi_is_finalized():
        before_finalize()


cdef hold_mpich_open(MPI):
    """Guard against compiled code that calls MPI_Finalize, which gives us no signal in time.

    MPICH takes itself apart when the last of its world and its sessions is finalized. With a session of ours
    open, such a call leaves that to the end of the process.
    """
    global holds_session, session
    vendor, version = MPI.get_vendor()
    if vendor == "MPICH" and version >= (4,) and atexit(after_foreign_finalize) == 0:
        session = handle_of(MPI.Session.Init())
        holds_session = True


cdef void disown_in_child() noexcept nogil:
    store_relaxed(&engine.failure, FORKED)


def run_until_finalize(Pml pml not None, bint helper_may_call_mpi) -> None:
    """Start the helper, and have the engine shut down when MPI is finalized."""
    from mpi4py import MPI

    global engine
    engine = pml.engine
    cdef int failure = pthread_atfork(NULL, NULL, disown_in_child)
    failure = failure or start_helper(engine, helper_may_call_mpi)
    if failure:
        raise OSError(failure, f"cannot start the helper thread: {os.strerror(failure)}")
    # MPI_Finalize frees COMM_SELF first. By then MPICH has already turned its locks off, and a call that the
    # helper is in would leave one held. So the helper stops earlier, on the one signal that mpi4py gives on
    # every way to MPI_Finalize: it frees its hidden duplicate of COMM_SELF.
    call_when_freed(MPI._commctx_intra(MPI.COMM_SELF)[0], before_finalize)
    call_when_freed(MPI.COMM_SELF, shut_down)
    if helper_may_call_mpi and engine.remote != NULL:
        hold_mpich_open(MPI)


def abandon_start() -> None:
    """Start-up has failed on some rank, so there is nobody to drain with."""
    if engine != NULL:
        stop_helper()
        fail(engine, STOPPED)


cdef void finalize_if_ours() noexcept nogil:
    if getpid() == finalizing_process:
        if engine != NULL:
            before_finalize()
        mpi_finalize_if_running()


def hook_exit() -> None:
    """Prepare for `finalize_mpi_at_exit`, best before mpi4py.MPI is imported.

    Exit functions run in reverse, and mpi4py's, which may have to abort the job instead, should come first.
    """
    if Py_AtExit(finalize_if_ours) != 0:
        raise OSError("Python has no room for another exit function")


def finalize_mpi_at_exit() -> None:
    """Finalize MPI after the interpreter has gone, in this process but not in a forked child."""
    global finalizing_process
    finalizing_process = getpid()
