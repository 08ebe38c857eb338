"""Running the engine from start to finish: its helper, its shutdown, and what a forked child may not touch.

Shutdown is the first thing that MPI_Finalize does, whoever calls it, so the engine serves the program's exit
handlers and finalizers to the last. It needs no interpreter.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport atexit
from posix.types cimport pid_t
from posix.unistd cimport getpid

from ompi_py.btl.mpi cimport close_mpi
from ompi_py.channel.layout cimport KILLED
from ompi_py.channel.lifeline cimport hold_lifeline, presence_of, release_lifeline
from ompi_py.channel.node cimport mailbox_of
from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.engine cimport Engine, fail
from ompi_py.runtime.draining cimport drain
from ompi_py.runtime.helper cimport start_helper, stop_helper
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED, STOPPED, Caller, drop_gil, native_caller, retake_gil
from ompi_py.system.libmpi cimport Handle, call_when_freed, handle_of, mpi_close_session
from ompi_py.system.libmpi cimport mpi_finalize_if_running, mpi_is_finalized

import os

from ompi_py.runtime.open_mpi import keep_helper_to_transports


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    bint PyGILState_Check()
    int Py_AtExit(void (*function)() noexcept nogil)


cdef extern from "<pthread.h>" nogil:
    int pthread_atfork(void* before, void* in_parent, void (*in_child)() noexcept nogil)


cdef Engine* engine = NULL
cdef pid_t finalizing_process = 0
cdef bint holds_session = False
cdef Handle session


cdef bint has_lost_a_neighbour() noexcept nogil:
    cdef uint32_t neighbour
    for neighbour in range(engine.node.size):
        if presence_of(mailbox_of(&engine.node, neighbour)) == KILLED:
            return True
    return False


cdef void shut_down() noexcept nogil:
    cdef Caller caller = native_caller(True)
    if load_relaxed(&engine.failure) in (FORKED, STOPPED):
        return
    # MPI.Finalize keeps the GIL, which a peer that aborts the job needs in order to flush our output.
    cdef Caller finalizer = native_caller(True)
    finalizer.holds_gil = Py_IsInitialized() and PyGILState_Check()
    drop_gil(&finalizer)
    stop_helper()
    hold_lifeline(engine.mailbox)
    if not has_lost_a_neighbour() and drain(engine, &caller) and engine.remote != NULL:
        close_mpi(engine.remote, &caller)
    release_lifeline(engine.mailbox)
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
    if helper_may_call_mpi and engine.remote != NULL:
        keep_helper_to_transports(MPI)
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
