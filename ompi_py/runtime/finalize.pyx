"""The one state machine that ends a rank. Every hook on the way out is set here, and moves it on.

    FAILED     by `fail`, as Python begins to shut down after a failure. The coordinator is told, and the
               rank's threads and exit handlers go on communicating. Any other rank stays RUNNING.
    LEAVING    by `shut_down`, as MPI_Finalize begins, whoever calls it. The peers are told, and served until
               all have come this far.
    QUIET      once nothing is in flight, and the engine has stopped.
    FINALIZED  by `finalize`, when MPI_Finalize has returned and the interpreter is gone.

A failed job ends by the same steps as any other, so no rank is cut off. From LEAVING on, none needs Python.
"""

from libc.signal cimport SIGINT
from libc.stdint cimport int64_t, uint32_t
from libc.stdio cimport fflush, fprintf, snprintf, stderr
from libc.stdlib cimport atexit, exit
from posix.types cimport pid_t
from posix.unistd cimport _exit, getpid, usleep
cimport cython

from ompi_py.btl.mpi cimport await_turn, close_mpi
from ompi_py.channel.life_lock cimport has_lost_a_neighbour, hold_life_lock, outlive_neighbours
from ompi_py.compat.cpython_gil cimport Py_IsInitialized, has_gil, own_thread_state
from ompi_py.compat.free_threading cimport destroy_promptly
from ompi_py.compat.open_mpi cimport keep_helper_to_transports
from ompi_py.instrument.record cimport disown_record
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport HAS_EXITED, HAS_FAILED, Engine, fail as stop_engine, leave
from ompi_py.pml.receiving cimport take_leave
from ompi_py.runtime.abort cimport note_python_is_gone, open_abort, yield_to_abort
from ompi_py.runtime.collector cimport output_records, send_record
from ompi_py.runtime.coordinator cimport print_first_cause
from ompi_py.runtime.helper cimport ban_from_polling, is_helper_thread, start_helper, stop_helper
from ompi_py.runtime.orphans cimport release_at_shutdown
from ompi_py.runtime.quiesce cimport drain
from ompi_py.runtime.reports cimport first_status, has_raised_deadlock, has_reported_failure, open_reports
from ompi_py.runtime.reports cimport report_failure
from ompi_py.system.atomics cimport load_acquire, load_relaxed, store_relaxed, store_release
from ompi_py.system.caller cimport CHECKSUM_FAILED, FORKED, STOPPED, Caller, drop_gil, lock, native_caller
from ompi_py.system.caller cimport python_caller, retake_gil
from ompi_py.system.interpreter cimport Py_AtExit, close_python
from ompi_py.system.libmpi cimport Handle, call_when_freed, handle_of, mpi_close_session
from ompi_py.system.libmpi cimport mpi_finalize_if_running, mpi_is_finalized, mpi_is_running, reserve_mpi
from ompi_py.system.threads cimport start_thread

import atexit as python_atexit
import os
import sys
import warnings

from ompi_py.compat.mpi4py_abi import load_library, private_duplicate
from ompi_py.compat.mpich import session_defers_teardown
from ompi_py.runtime.uncaught import counts_failures, failure_under_way


cdef extern from "<stdlib.h>" nogil:
    """
    #ifndef __GLIBC__
    #define on_exit(function, argument) -1
    #endif
    """
    int on_exit(void (*function)(int, void*) noexcept nogil, void* argument)


cdef extern from "<pthread.h>" nogil:
    int pthread_atfork(void* before, void* in_parent, void (*in_child)() noexcept nogil)


cdef enum State:
    RUNNING
    FAILED
    LEAVING
    QUIET
    FINALIZED


cdef enum:
    TICKS_PER_SECOND = 10
    WARN_AFTER_TICKS = 5 * TICKS_PER_SECOND


cdef str UNKNOWN_OPEN_MPI = (
    "ompi-py: the helper thread may not be safe in this version of Open MPI, so transfers between nodes "
    "advance only while their ranks are in calls of ours or of MPI's"
)

cdef uint32_t state = RUNNING
cdef Engine* engine = NULL
cdef pid_t finalizing_process = 0  # The one that is to call MPI_Finalize, if no other code will.
cdef int status = 0  # With which the program has failed.
cdef double grace = 0
cdef bint counts_exit_status = False
cdef bint is_hooked = False
cdef bint is_out_of_touch = False  # Ranks that are in native MPI do not hear the coordinator.
cdef bint has_mpi_to_itself = False
cdef bint has_drained = False
cdef bint holds_session = False
cdef Handle session
cdef Hook on_leaving = NULL
cdef list on_end_of_python = []


cdef void become_failed(int code, const char* cause, bint is_consequence, Caller* caller) noexcept nogil:
    global finalizing_process, status
    finalizing_process, status = getpid(), code
    if load_acquire(&state) == RUNNING:
        store_release(&state, FAILED)
        report_failure(caller, status, cause, is_consequence)


def fail(mpi, failure, double grace_seconds) -> None:
    global grace
    cdef Caller caller = python_caller()
    cdef bytes cause = failure.cause.encode(errors="replace")
    load_library(mpi)
    hook_exit()
    grace = grace_seconds
    become_failed(failure.status, cause, failure.is_consequence, &caller)
    retake_gil(&caller)


cdef void report_failure_under_way() noexcept with gil:
    """For `finally: MPI.Finalize()`."""
    cdef Caller caller = python_caller()
    failure = failure_under_way()
    if failure is not None:
        cause = failure.cause.encode(errors="replace")
        report_failure(&caller, failure.status, cause, failure.is_consequence)
        retake_gil(&caller)


cdef void clear_mpi_of_other_threads() noexcept nogil:
    """The helper, and any daemon thread that is in a call of ours. Only once: btl mpi keeps its last turn."""
    global has_mpi_to_itself
    cdef Caller caller = native_caller(True)
    if has_mpi_to_itself:
        return
    has_mpi_to_itself, caller.holds_gil = True, has_gil(own_thread_state())
    drop_gil(&caller)  # One of them may be running a Python operator there.
    if engine.remote != NULL:
        stop_helper()
    reserve_mpi()
    if engine.remote != NULL:
        await_turn(engine.remote, &caller)
    retake_gil(&caller)


cdef void shut_down() noexcept nogil:
    global has_drained
    cdef Caller caller = native_caller(True), finalizer = native_caller(True)
    if load_relaxed(&engine.failure) == FORKED or load_acquire(&state) >= LEAVING:
        return
    if not Py_IsInitialized():
        note_python_is_gone()
    finalizer.holds_gil = has_gil(own_thread_state())
    if finalizer.holds_gil:
        report_failure_under_way()
    drop_gil(&finalizer)  # MPI.Finalize keeps it, and the program's other threads may need it.
    clear_mpi_of_other_threads()
    stop_helper()
    hold_life_lock(engine.mailbox)  # For good, so the neighbours see when the process ends.
    store_release(&state, LEAVING)
    if on_leaving != NULL:
        on_leaving()
    lock(&engine.sink.lock, &caller)
    take_leave(engine, HAS_EXITED | (HAS_FAILED if has_reported_failure() else 0))
    leave(engine, &caller)
    send_record(&caller)
    cdef bint has_dead_neighbour = has_lost_a_neighbour(&engine.node)
    has_drained = not has_dead_neighbour and drain(engine, &caller)
    output_records(&caller, has_drained)
    yield_to_abort()
    if not Py_IsInitialized():  # Once MPI_Finalize returns, another node's exit may have the launcher end us.
        print_first_cause()
    if has_dead_neighbour and status and not Py_IsInitialized():  # MPI would wait for the dead rank.
        fflush(NULL)
        _exit(status)
    if has_drained and engine.remote != NULL:
        close_mpi(engine.remote, &caller)
    if has_drained:
        release_at_shutdown()
    stop_engine(engine, STOPPED)
    store_release(&state, QUIET)
    retake_gil(&finalizer)


cdef inline bint awaits_exit_status() noexcept nogil:
    """Python does not tell of `sys.exit`. If finalizing is ours to do, that can wait for the C library."""
    return counts_exit_status and getpid() == finalizing_process and load_acquire(&state) == RUNNING


cdef void before_finalize() noexcept nogil:
    """Take the helper out of MPI, and then let that take itself apart.

    Without Python nothing more will be sent, so we shut down at once: what else MPI_Finalize runs, such as a
    profiler's report, may wait for peers that wait for us.
    """
    global holds_session
    if load_relaxed(&engine.failure) == FORKED:
        return
    if not (Py_IsInitialized() or mpi_is_finalized() or awaits_exit_status()):
        shut_down()
    clear_mpi_of_other_threads()
    if holds_session:
        holds_session = False
        mpi_close_session(session)


cdef void* limit_finalize(void* unused) noexcept nogil:
    """MPI_Finalize may wait for processes that we cannot reach: spawned ones, or any without helpers."""
    cdef int64_t ticks = 0, most = <int64_t>(grace * TICKS_PER_SECOND) + 1
    while load_acquire(&state) != FINALIZED and ticks < most:
        usleep(1000000 // TICKS_PER_SECOND)
        if engine == NULL or is_out_of_touch or load_acquire(&state) == QUIET:
            ticks += 1
            if ticks == min(<int64_t>WARN_AFTER_TICKS, most):
                fprintf(
                    stderr, b"ompi-py: this process has failed, and MPI_Finalize waits for others. "
                    b"The job ends after exit_grace=%g s.\n", grace
                )
    if ticks == most:
        fflush(NULL)
        _exit(status)
    return NULL


cdef void start_grace() noexcept nogil:
    if status and grace and getpid() == finalizing_process:
        start_thread(b"ompi-py-grace", limit_finalize)


@cython.internal
cdef class LastExitHandler:
    """`atexit` drops its handlers once all have run. Next, the interpreter takes itself apart."""

    def __cinit__(self):
        destroy_promptly(self)

    def __call__(self):
        pass

    def __dealloc__(self):
        if engine == NULL or load_relaxed(&engine.failure) != FORKED:
            close_python()
        start_grace()
        for function in on_end_of_python:
            function()


cdef void finalize() noexcept nogil:
    cdef bint is_refused = False  # By MPICH, if a message is unreceived. The peers then await our exit.
    if getpid() == finalizing_process:
        if engine != NULL:
            before_finalize()
        is_refused = mpi_finalize_if_running() != 0
    after_foreign_finalize()
    if engine != NULL and load_acquire(&state) < QUIET:
        return  # This is a forked child, or compiled code has yet to finalize.
    store_release(&state, FINALIZED)
    if engine == NULL or load_relaxed(&engine.failure) == FORKED:
        return
    print_first_cause()
    if status and has_drained and not is_refused:
        outlive_neighbours(&engine.node)  # Launchers end a job at its first failing status.
    # They also mix the ranks' statuses, and Python would end itself by the signal after Ctrl-C.
    if status and first_status() and (first_status() != status or status == 128 + SIGINT):
        exit(first_status())
    if not status and load_relaxed(&engine.failure) == CHECKSUM_FAILED and not engine.has_raised_failure:
        exit(1)
    if not status and has_raised_deadlock():  # The program has caught it, but its work is not done.
        if not is_refused:
            outlive_neighbours(&engine.node)
        exit(first_status() or 1)


cdef void finalize_with_status(int code, void* unused) noexcept nogil:
    global counts_exit_status
    cdef Caller caller = native_caller(True)
    cdef char cause[32]
    counts_exit_status = False
    if code % 256:
        snprintf(cause, sizeof(cause), b"exit status %d", code & 255)
        become_failed(code & 255, cause, False, &caller)
        start_grace()
    finalize()


cdef void after_python() noexcept nogil:
    """A handler that is set this late runs first, before any library has taken itself apart."""
    global counts_exit_status
    note_python_is_gone()
    if awaits_exit_status() and on_exit(finalize_with_status, NULL) == 0:
        return
    counts_exit_status = False
    if getpid() != finalizing_process and mpi_is_running():
        atexit(finalize)  # mpi4py has started MPI, and its exit function is yet to run.
    else:
        finalize()


cdef void after_foreign_finalize() noexcept nogil:
    if holds_session and mpi_is_finalized():
        before_finalize()


cdef hold_mpich_open(MPI):
    """Guard against compiled code that calls MPI_Finalize, which gives us no signal in time.

    With a session of ours open, such a call leaves MPICH's teardown to the end of the process.
    """
    global holds_session, session
    if session_defers_teardown(MPI) and atexit(after_foreign_finalize) == 0:
        session = handle_of(MPI.Session.Init())
        holds_session = True


cdef void disown_in_child() noexcept nogil:
    """Unlike Python's hooks, this also runs when compiled code forks."""
    store_relaxed(&engine.failure, FORKED)
    disown_record()


def hook_exit() -> None:
    """Best before mpi4py.MPI is imported: exit functions run in reverse, and mpi4py's may abort the job."""
    global is_hooked
    if not is_hooked:
        if Py_AtExit(after_python) != 0:
            raise OSError("Python has no room for another exit function")
        python_atexit.register(LastExitHandler())
        is_hooked = True


def finalize_mpi_at_exit() -> None:
    """Finalize MPI after the interpreter has gone, in this process but not in a forked child."""
    global finalizing_process
    finalizing_process = getpid()


def call_when_python_ends(function) -> None:
    """After the program's exit handlers."""
    on_end_of_python.append(function)


cdef void call_on_leaving(Hook hook) noexcept nogil:
    """Just before the peers are told."""
    global on_leaving
    on_leaving = hook


def run_until_finalize(
    Pml pml not None, bint helper_may_call_mpi, bint lacks_helper, double grace_seconds
) -> None:
    """Start the helper, and have the engine shut down when MPI is finalized. No thread drives it yet."""
    from mpi4py import MPI

    global counts_exit_status, engine, grace, is_out_of_touch
    engine, grace, is_out_of_touch = pml.engine, grace_seconds, lacks_helper
    counts_exit_status = engine.size > 1 and bool(sys.orig_argv) and counts_failures()  # Unless embedded.
    open_abort(engine)
    open_reports(engine, <int64_t>(grace_seconds * 1e9))
    if helper_may_call_mpi and engine.remote != NULL and not keep_helper_to_transports(MPI, is_helper_thread):
        ban_from_polling()
        is_out_of_touch = True
        if engine.rank == 0:
            warnings.warn(UNKNOWN_OPEN_MPI, RuntimeWarning, stacklevel=1)
    cdef int failure = pthread_atfork(NULL, NULL, disown_in_child)
    failure = failure or start_helper(engine, helper_may_call_mpi)
    if failure:
        raise OSError(failure, f"cannot start the helper thread: {os.strerror(failure)}")
    # MPI_Finalize frees COMM_SELF first. By then MPICH has already turned its locks off, and a call that the
    # helper is in would leave one held. So the helper stops earlier, on the one signal that mpi4py gives on
    # every way to MPI_Finalize: it frees its hidden duplicate of COMM_SELF.
    call_when_freed(private_duplicate(MPI, MPI.COMM_SELF), before_finalize)
    call_when_freed(MPI.COMM_SELF, shut_down)
    if helper_may_call_mpi and engine.remote != NULL:
        hold_mpich_open(MPI)


def abandon_start() -> None:
    """Start-up has failed on some rank, so there is nobody to drain with."""
    if engine != NULL:
        stop_helper()
        stop_engine(engine, STOPPED)
        store_release(&state, QUIET)
