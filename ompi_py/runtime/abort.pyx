"""Ending the whole job at once, for `Abort`, `global_exit` and ranks that are stuck after a failure.

MPI_Abort alone would kill the ranks with their output still in buffers. So each gets an order first. It
starts a thread that flushes, answers, and keeps the GIL so that the program stops. The job is aborted once
all have answered. Any flush can block for ever, so the thread that aborts does none, needs no GIL, and waits
only until its time limit.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdio cimport fflush
from libc.stdlib cimport calloc
from posix.ioctl cimport ioctl
from posix.unistd cimport _exit, pause, usleep

from ompi_py.compat.free_threading cimport stop_other_threads
from ompi_py.instrument.record cimport is_recording
from ompi_py.pml.engine cimport leave, leave_work_behind
from ompi_py.pml.progress cimport poll_once
from ompi_py.runtime.collector cimport output_records, send_record, time_to_output
from ompi_py.runtime.control cimport ABORT, COORDINATOR, READY_TO_ABORT, STILL_WRITING, control, tell
from ompi_py.system.atomics cimport exchange, fetch_add, load_acquire, load_relaxed, store_release
from ompi_py.system.caller cimport FORKED, Caller, lock, native_caller
from ompi_py.system.interpreter cimport Py_AtExit, enter_python
from ompi_py.system.libmpi cimport mpi_abort_if_running
from ompi_py.system.linux cimport MILLISECOND, now_ns
from ompi_py.system.threads cimport start_thread

import contextlib
import gc
import io
import os
import select
import stat
import sys

from ompi_py.compat.mpi4py_abi import load_library
from ompi_py.runtime.fork import FORKED_CHILD

TIME_LIMIT_SECONDS = 5  # For a stuck flush, or a rank that holds the GIL or cannot be reached.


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


cdef Engine* engine = NULL
cdef uint8_t* is_owed_an_answer = NULL  # By rank, under the engine's lock.
cdef int64_t time_limit = TIME_LIMIT_SECONDS * 1000 * MILLISECOND
cdef int own_status = 0, status_at_exit = 0
cdef Control first_order  # Of those that peers gave. Its `balance` is the peer's time limit.

# Each of these is set once, with a release or an exchange, and read with an acquire.
cdef uint32_t was_ordered = False
cdef uint32_t is_winding_down = False
cdef uint32_t program_has_stopped = False  # Its thread flushes for itself, and will not enter MPI again.
cdef uint32_t is_gil_claimed = False  # By the one thread that will keep it, so that the program stops.
cdef uint32_t python_has_flushed = False
cdef uint32_t is_record_out = False
cdef uint32_t is_ready = False
cdef uint32_t is_aborting = False
cdef uint32_t answers = 0
cdef uint32_t extensions = 0  # With each, every time limit starts again.


cdef struct Timer:
    int64_t limit
    int64_t until
    uint32_t extensions


cdef Timer start_timer(int64_t limit) noexcept nogil:
    return Timer(limit, now_ns() + limit, load_acquire(&extensions))


cdef bint has_run_out(Timer* timer) noexcept nogil:
    if load_acquire(&extensions) != timer.extensions:
        timer[0] = start_timer(timer.limit)
    return now_ns() >= timer.until


cdef void await_end() noexcept nogil:
    while True:
        pause()


cdef void exit_after(int64_t ns, int status) noexcept nogil:
    cdef Timer timer = start_timer(ns)
    while not has_run_out(&timer):
        usleep(10000)
    _exit(status)


cdef void answer(int rank) noexcept nogil:
    """Under the engine's lock. One that cannot be sent costs only time."""
    tell(engine, rank, READY_TO_ABORT, control(engine.rank, 0, 0), NULL, 0)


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
    flush_each([stream for stream in (sys.stdout, sys.stderr) if has_room(stream)])  # The search may be long.
    gc.unfreeze()  # OpenSHMEM has `global_exit` flush every open file, and only the collector knows them all.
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


cdef void* wind_down(void* unused) noexcept nogil:
    """Flush, stop the program, and answer the orders."""
    cdef Caller caller = native_caller(False)  # MPI may have no locks. Whoever brought the order sends on.
    cdef int rank, state
    if not exchange(&is_gil_claimed, True) and enter_python(&state):
        flush_python()
        stop_other_threads()
    while not load_acquire(&python_has_flushed) or (is_recording and not load_acquire(&is_record_out)):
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
        exit_after(3 * first_order.balance + 1000 * MILLISECOND, first_order.status)
    await_end()
    return NULL


cdef void* hand_in_record(void* unused) noexcept nogil:
    """On a thread of its own, since the flush may never get the GIL."""
    cdef Caller caller = native_caller(False)
    send_record(&caller)
    cdef Timer timer = start_timer(1000 * MILLISECOND)
    while not load_acquire(&python_has_flushed) and not has_run_out(&timer):  # Then the program stands still.
        usleep(1000)
    output_records(&caller, False)
    store_release(&is_record_out, True)
    return NULL


cdef void* ask_for_time(void* unused) noexcept nogil:
    """On the coordinator, for as long as a sound file system could need."""
    cdef Caller caller = native_caller(False)
    cdef int64_t until = now_ns() + time_to_output()
    cdef int rank
    while now_ns() < until:
        usleep(1000000)
        if load_acquire(&is_record_out) or load_relaxed(&engine.failure):
            break
        fetch_add(&extensions, 1)
        lock(&engine.sink.lock, &caller)
        for rank in range(1, engine.size):
            tell(engine, rank, STILL_WRITING, control(engine.rank, 0, 0), NULL, 0)
        leave_work_behind(engine)
        leave(engine, &caller)
    return NULL


cdef void start_winding_down() noexcept nogil:
    if not exchange(&is_winding_down, True):
        if is_recording:
            start_thread(b"ompi-py-record", hand_in_record)
        if is_recording and engine != NULL and engine.rank == COORDINATOR:
            start_thread(b"ompi-py-record", ask_for_time)
        start_thread(b"ompi-py-flush", wind_down)


cdef void take_abort_message(int sender, int verb, const Control* header) noexcept nogil:
    """Runs under the engine's lock."""
    global first_order
    if verb != ABORT:
        fetch_add(&answers if verb == READY_TO_ABORT else &extensions, 1)
        return
    if not load_acquire(&was_ordered):
        first_order = header[0]
        store_release(&was_ordered, True)
    if load_acquire(&is_ready):
        answer(sender)
    else:
        is_owed_an_answer[sender] = True
        start_winding_down()


cdef uint32_t give_orders(Caller* caller) noexcept nogil:
    """Returns the number of answers to wait for."""
    cdef int rank
    if engine == NULL or load_relaxed(&engine.failure):
        return 0
    cdef Control order = control(engine.rank, own_status, 0)
    order.balance = time_limit
    lock(&engine.sink.lock, caller)
    # When all ranks abort at once, most find that a peer has told everybody, and leave the aborting to it.
    for rank in range(0 if load_acquire(&was_ordered) else engine.size):
        if rank != engine.rank:
            tell(engine, rank, ABORT, order, NULL, 0)
    leave(engine, caller)
    return engine.size - 1


cdef void* exit_as_last_resort(void* unused) noexcept nogil:
    """Any MPI call may block, and MPI_Abort may flush C's streams."""
    exit_after(2 * time_limit, own_status)
    return NULL


cdef void* end_job(void* unused) noexcept nogil:
    if exchange(&is_aborting, True):
        await_end()
    cdef Caller caller = native_caller(load_acquire(&program_has_stopped))
    cdef Timer timer = start_timer(time_limit)
    start_thread(b"ompi-py-abort", exit_as_last_resort)
    start_winding_down()
    cdef uint32_t awaited = give_orders(&caller)
    while (load_acquire(&answers) < awaited or not load_acquire(&is_ready)) and not has_run_out(&timer):
        if awaited and caller.may_call_mpi:  # Else the helper would take us to be doing its work.
            poll_once(engine, &caller)
        usleep(200)
    mpi_abort_if_running(own_status)
    _exit(own_status)
    return NULL


cdef int open_abort(Engine* opened) except -1:
    global engine, is_owed_an_answer
    is_owed_an_answer = <uint8_t*>calloc(opened.size, 1)
    if is_owed_an_answer == NULL:
        raise MemoryError
    engine = opened
    return 0


cdef void note_python_is_gone() noexcept nogil:
    store_release(&python_has_flushed, True)


cdef void abort_job(int status) noexcept nogil:
    """From a thread of ours. It does not return."""
    global own_status
    if not load_acquire(&is_aborting):
        own_status = status
    end_job(NULL)


cdef void yield_to_abort() noexcept nogil:
    """So that this rank does not finalize and exit while another of its threads aborts."""
    if load_acquire(&is_aborting):
        await_end()


cdef void abort_after_python() noexcept nogil:
    if engine != NULL and not load_relaxed(&engine.failure):
        note_python_is_gone()
        store_release(&program_has_stopped, True)
        abort_job(status_at_exit)


def abort_at_exit(int status) -> None:
    """Ahead of mpi4py, which is going to. Exit functions run in reverse."""
    global status_at_exit
    if not status_at_exit:
        Py_AtExit(abort_after_python)
    status_at_exit = status


def abort_now(str call, int status):
    """End the job, and run no more of the program."""
    global own_status, time_limit
    if engine != NULL and load_relaxed(&engine.failure) == FORKED:
        raise RuntimeError(f"{call}() on rank {engine.rank}: {FORKED_CHILD}")
    if engine == NULL and "mpi4py.MPI" in sys.modules:
        load_library(sys.modules["mpi4py.MPI"])
    if not load_acquire(&is_aborting):
        own_status, time_limit = status, <int64_t>(TIME_LIMIT_SECONDS * 1e9)
    cdef bint keeps_gil = not exchange(&is_gil_claimed, True)
    store_release(&program_has_stopped, True)
    start_thread(b"ompi-py-abort", end_job)
    flush_python()
    if keeps_gil:
        stop_other_threads()
        end_job(NULL)
    with nogil:
        end_job(NULL)
