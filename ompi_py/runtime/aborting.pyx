"""Ending the whole job from one rank, for `Abort`, `global_exit` and uncaught exceptions.

MPI_Abort alone would kill the ranks with their output still in buffers. So each gets an order first. It
starts a thread that flushes, answers, and keeps the GIL so that the program stops. The job is aborted once
all have answered. Any flush can block for ever, so the thread that aborts does none, needs no GIL, and waits
only as long as its patience lasts.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdio cimport fflush
from libc.stdlib cimport calloc
from libc.string cimport memcpy
from posix.ioctl cimport ioctl
from posix.types cimport pid_t
from posix.unistd cimport _exit, getpid, pause, usleep
cimport cython

from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.engine cimport Engine, Request, connection, free_request, leave, new_request
from ompi_py.pml.progress cimport look_around
from ompi_py.pml.sending cimport begin_active
from ompi_py.system.atomics cimport exchange, fetch_add, load_acquire, load_relaxed, store_release
from ompi_py.system.caller cimport FORKED, Caller, lock, native_caller
from ompi_py.system.libmpi cimport mpi_abort_if_running
from ompi_py.system.linux cimport MILLISECOND, now_ns

import atexit
import contextlib
import gc
import io
import os
import select
import stat
import sys

from ompi_py.runtime import failures
from ompi_py.system import libmpi

PATIENCE_SECONDS = 5  # Of `abort_now`: for a stuck flush, or a rank that holds the GIL or cannot be reached.


cdef extern from "Python.h" nogil:
    int Py_AtExit(void (*function)() noexcept nogil)
    int PyGILState_Ensure()


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(
        pthread_t* thread, const void* attributes, void* (*run)(void*) noexcept nogil, void* argument
    )


cdef extern from "<sys/ioctl.h>":
    enum: FIONREAD


cdef extern from "<sys/stat.h>" nogil:
    """
    static inline int ompi_py_is_pipe(int descriptor)
    {
        struct stat state;
        return fstat(descriptor, &state) == 0 && S_ISFIFO(state.st_mode);
    }
    """
    bint is_pipe "ompi_py_is_pipe"(int descriptor)


cdef struct Notice:
    # The header of an active message.
    int64_t is_answer
    int64_t status
    int64_t patience_ns
    int64_t padding


cdef Engine* engine = NULL
cdef uint8_t* is_owed_an_answer = NULL  # By rank, under the engine's lock.
cdef bint has_exit_hooks = False

cdef pid_t aborting_process = 0  # Set once this rank means to end the job.
cdef Notice own_order
cdef int64_t grace_ends = 0  # Until then Python may shut down in its own way.
cdef Notice first_order  # Of those that peers gave.

# Each of these is set once, with a release or an exchange, and read with an acquire.
cdef uint32_t was_ordered = False
cdef uint32_t is_winding_down = False
cdef uint32_t python_is_claimed = False  # By the thread that flushes its streams, or by its own finalization.
cdef uint32_t python_has_flushed = False
cdef uint32_t program_has_stopped = False  # Its thread will not enter MPI again.
cdef uint32_t is_ready = False
cdef uint32_t is_aborting = False
cdef uint32_t answers = 0


cdef bint start_thread(void* (*run)(void*) noexcept nogil) noexcept nogil:
    cdef pthread_t thread
    return pthread_create(&thread, NULL, run, NULL) == 0


cdef void await_end() noexcept nogil:
    while True:
        pause()


cdef void exit_after(int64_t ns, int status) noexcept nogil:
    cdef int64_t until = now_ns() + ns
    while now_ns() < until:
        usleep(10000)
    _exit(status)


cdef void tell(int rank, const Notice* notice) noexcept nogil:
    """Under the engine's lock. A notice that cannot be sent costs only patience."""
    cdef VC* vc = connection(engine, rank)
    cdef Request* request = new_request(engine) if vc != NULL else NULL
    if request != NULL:
        request.on_done = free_request
        begin_active(engine, request, vc, ABORT_VERB, notice, NULL, 0)


cdef void answer(int rank) noexcept nogil:
    cdef Notice notice = Notice(True, 0, 0, 0)
    tell(rank, &notice)


cdef flush_each(streams):
    for stream in streams:
        with contextlib.suppress(Exception):  # It may be closed.
            stream.flush()


cdef bint is_regular_file(stream):
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except Exception:  # It is closed, or has no descriptor.
        return False


cdef bint has_room(stream):
    try:
        return type(stream) is io.TextIOWrapper and bool(select.select([], [stream], [], 0)[1])
    except Exception:
        return False


cdef void flush_python() noexcept with gil:
    """A stream that blocks costs all that follow it, so those that depend on a reader come last."""
    if engine != NULL and engine.has_exited and not aborting_process:
        failures.report_exception_under_way(engine.rank)
    flush_each([stream for stream in (sys.stdout, sys.stderr) if has_room(stream)])  # The search may be long.
    gc.unfreeze()
    buffered = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
    streams = [item for item in gc.get_objects() if type(item) in buffered]
    files = [stream for stream in streams if is_regular_file(stream)]
    flush_each([*files, sys.stdout, sys.stderr, *files])  # A stand-in for stdout may write to a file.
    with nogil:
        fflush(NULL)
    flush_each(streams)
    store_release(&python_has_flushed, True)


cdef void wait_for_launcher(int descriptor) noexcept nogil:
    """A launcher that is told to abort may not read the rest of a pipe."""
    cdef int unread = 0
    while is_pipe(descriptor) and ioctl(descriptor, FIONREAD, &unread) == 0 and unread:
        usleep(1000)


cdef void wait_out_grace() noexcept nogil:
    while now_ns() < grace_ends and not load_acquire(&python_has_flushed):
        usleep(1000)


cdef void* wind_down(void* unused) noexcept nogil:
    """Flush, stop the program, and answer the orders."""
    cdef Caller caller = native_caller(False)  # MPI may have no locks. Whoever brought the order sends on.
    cdef int rank
    wait_out_grace()
    if not exchange(&python_is_claimed, True):
        PyGILState_Ensure()
        flush_python()
    while not load_acquire(&python_has_flushed):
        usleep(1000)
    fflush(NULL)
    wait_for_launcher(1)
    wait_for_launcher(2)
    if engine == NULL:
        store_release(&is_ready, True)
    else:
        lock(&engine.sink.lock, &caller)
        store_release(&is_ready, True)
        for rank in range(engine.size):
            if is_owed_an_answer[rank]:
                answer(rank)
        leave(engine, &caller)
    if load_acquire(&was_ordered):  # In case the rank that gave the order dies before it aborts.
        exit_after(3 * first_order.patience_ns + 1000 * MILLISECOND, first_order.status)
    await_end()
    return NULL


cdef void start_winding_down() noexcept nogil:
    if not exchange(&is_winding_down, True):
        start_thread(wind_down)


cdef bint take_abort_notice(
    void* state, VC* vc, int verb, const char* header, uint64_t offset, const char* data, size_t size
) noexcept nogil:
    """Runs under the engine's lock."""
    global first_order
    cdef Notice notice
    memcpy(&notice, header, sizeof(notice))
    if notice.is_answer:
        fetch_add(&answers, 1)
        return True
    if not load_acquire(&was_ordered):
        first_order = notice
        store_release(&was_ordered, True)
    if load_acquire(&is_ready):
        answer(vc.rank)
    else:
        is_owed_an_answer[vc.rank] = True
        start_winding_down()
    return True


cdef uint32_t give_orders(Caller* caller) noexcept nogil:
    """Returns the number of answers to wait for."""
    cdef int rank
    if engine == NULL or load_relaxed(&engine.failure):
        return 0
    lock(&engine.sink.lock, caller)
    # When all ranks fail at once, most find that a peer has told everybody, and leave the aborting to it.
    for rank in range(0 if load_acquire(&was_ordered) else engine.size):
        if rank != engine.rank:
            tell(rank, &own_order)
    leave(engine, caller)
    return engine.size - 1


cdef void* exit_as_last_resort(void* unused) noexcept nogil:
    """Any MPI call may block, and MPI_Abort may flush C's streams."""
    exit_after(2 * own_order.patience_ns, own_order.status)
    return NULL


cdef void* end_job(void* unused) noexcept nogil:
    wait_out_grace()
    if exchange(&is_aborting, True):
        await_end()
    cdef Caller caller = native_caller(load_acquire(&program_has_stopped))
    cdef int64_t until = now_ns() + own_order.patience_ns
    start_thread(exit_as_last_resort)
    start_winding_down()
    cdef uint32_t awaited = give_orders(&caller)
    while (load_acquire(&answers) < awaited or not load_acquire(&is_ready)) and now_ns() < until:
        if awaited and caller.may_call_mpi:  # Else the helper would take us to be doing its work.
            look_around(engine, &caller)
        usleep(200)
    mpi_abort_if_running(own_order.status)
    _exit(own_order.status)
    return NULL


cdef void after_python() noexcept nogil:
    """Runs before MPI would be finalized, which waits for the peers."""
    store_release(&program_has_stopped, True)
    store_release(&python_has_flushed, True)
    if aborting_process == getpid():
        end_job(NULL)


@cython.internal
cdef class LastExitHandler:
    """`atexit` drops its handlers once all have run. From then on no new thread may take the GIL."""

    def __call__(self):
        pass

    def __dealloc__(self):
        if exchange(&python_is_claimed, True):
            with nogil:
                await_end()


cdef hook_exit():
    """Exit functions run in reverse, so this has to follow the import of mpi4py.MPI."""
    global has_exit_hooks
    if not has_exit_hooks:
        if Py_AtExit(after_python) != 0:
            raise OSError("Python has no room for another exit function")
        atexit.register(LastExitHandler())
        has_exit_hooks = True


def listen(Pml pml not None) -> None:
    """Take the peers' orders from now on. No other thread drives the engine yet."""
    global engine, is_owed_an_answer
    hook_exit()
    is_owed_an_answer = <uint8_t*>calloc(pml.engine.size, 1)
    if is_owed_an_answer == NULL:
        raise MemoryError
    engine = pml.engine
    engine.active_handler = take_abort_notice


cdef decide(int status, double patience):
    global aborting_process, own_order
    if engine == NULL and "mpi4py.MPI" in sys.modules:
        libmpi.load(sys.modules["mpi4py.MPI"])
    if not load_acquire(&is_aborting):
        own_order = Notice(False, status, <int64_t>(patience * 1e9), 0)
    aborting_process = getpid()
    gc.unfreeze()  # Or Python's own shutdown would leave frozen files unflushed.


def abort_at_exit(int status, grace, double patience) -> None:
    """End the job when Python has shut down, or after `grace` seconds, if given, should that take longer.

    The ranks then have `patience` seconds to flush.
    """
    global grace_ends
    decide(status, patience)
    hook_exit()
    if grace is not None:
        grace_ends = now_ns() + <int64_t>(grace * 1e9)
        if not start_thread(end_job):
            raise OSError("cannot start a thread")


def abort_now(str call, int status):
    """End the job, and run no more of the program."""
    global grace_ends
    if engine != NULL and load_relaxed(&engine.failure) == FORKED:
        raise RuntimeError(f"{call}() on rank {engine.rank}: {failures.FORKED_CHILD}")
    decide(status, PATIENCE_SECONDS)
    grace_ends = 0
    store_release(&program_has_stopped, True)
    exchange(&python_is_claimed, True)
    start_thread(end_job)
    flush_python()
    with nogil:  # `wind_down` may be waiting for the GIL.
        end_job(NULL)
