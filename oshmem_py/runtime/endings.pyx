"""The notices that PEs exchange as they end: the roll call of `finalize`, and the orders of `global_exit`.

A PE may exit without finalizing while others finalize, so their barrier cannot be a collective. Each PE tells
PE 0 that it has arrived, or has left for good, and PE 0 releases those that wait once nobody is missing.

MPI_Abort alone would kill the other PEs with their output still in buffers. So each gets an order first. It
starts a thread that flushes, answers, and then keeps the GIL so that the program stops. The caller aborts
once all have answered. Any flush can block for ever, its own too, so a thread aborts when patience ends.
"""

from libc.stdint cimport uint32_t
from libc.stdio cimport fflush
from libc.stdlib cimport calloc
from posix.ioctl cimport ioctl
from posix.unistd cimport _exit, pause, usleep

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport Engine, Request, free_request, new_request
from ompi_py.pml.progress cimport ANY_PEER, look_around, wait_until
from ompi_py.pml.sending cimport begin_active
from ompi_py.system.atomics cimport exchange, fetch_add, load_acquire, store_release
from ompi_py.system.caller cimport OK, Caller, Outcome, native_caller, python_caller, retake_gil
from ompi_py.system.libmpi cimport call_when_freed
from ompi_py.system.linux cimport MILLISECOND, now_ns
from oshmem_py.runtime.world cimport World
from oshmem_py.spml cimport am
from oshmem_py.spml.am_protocol cimport EXIT, Header, Messenger

import contextlib
import gc
import io
import os
import stat
import sys


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)
    int PyGILState_Ensure()


cdef extern from "<sys/ioctl.h>":
    enum: FIONREAD


cdef extern from "<sys/stat.h>" nogil:
    """
    static inline int oshmem_py_is_pipe(int descriptor)
    {
        struct stat state;
        return fstat(descriptor, &state) == 0 && S_ISFIFO(state.st_mode);
    }
    """
    bint is_pipe "oshmem_py_is_pipe"(int descriptor)


cdef enum Notice:
    NONE = 0
    ARRIVED
    LEFT
    ALL_ARE_HERE
    SOME_HAVE_LEFT
    ORDER
    ANSWER


cdef struct Roll:
    Notice* notices  # By PE, since the last release.
    int missing
    bint has_losses


cdef enum:
    PATIENCE_SECONDS = 5  # For a stuck flush, or a PE that holds the GIL or cannot be reached.


cdef Messenger* messenger = NULL
cdef bint is_running = False
cdef Roll roll
cdef uint32_t verdict = NONE
cdef uint32_t has_begun = False  # A thread has taken on the flushing.
cdef uint32_t has_flushed = False
cdef uint32_t answers = 0
cdef uint32_t is_aborting = False


cdef inline Header header_of(Notice notice) noexcept nogil:
    return Header(0, 0, 0, notice, 0)


cdef Outcome send(Caller* caller, int pe, Notice notice) noexcept nogil:
    cdef Header header = header_of(notice)
    return am.tell(messenger, caller, pe, EXIT, &header, NULL, 0)


cdef void reply(VC* vc, Notice notice) noexcept nogil:
    """As `send`, under the engine's lock."""
    cdef Header header = header_of(notice)
    cdef Request* request = new_request(messenger.engine)
    if request != NULL:
        request.on_done = free_request
        begin_active(messenger.engine, request, vc, EXIT, &header, NULL, 0)


cdef void wait_for_launcher(int descriptor) noexcept nogil:
    """A launcher that is told to abort may not read the rest of a pipe."""
    cdef int unread = 0
    cdef long long until = now_ns() + 1000 * MILLISECOND
    while is_pipe(descriptor) and ioctl(descriptor, FIONREAD, &unread) == 0 and unread and now_ns() < until:
        usleep(1000)


cdef flush_each(streams):
    for stream in streams:
        with contextlib.suppress(Exception):  # It may be closed.
            stream.flush()


cdef bint is_regular_file(stream):
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except Exception:  # It is closed, or has no descriptor.
        return False


cdef void flush_output() noexcept with gil:
    """A stream that blocks costs all that follow it, so those that depend on a reader come last."""
    buffered = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
    streams = [item for item in gc.get_objects() if type(item) in buffered]
    files = [stream for stream in streams if is_regular_file(stream)]
    flush_each([*files, sys.stdout, sys.stderr, *files])  # A stand-in for stdout may write to a file.
    with nogil:
        fflush(NULL)
    flush_each(streams)
    wait_for_launcher(1)
    wait_for_launcher(2)
    store_release(&has_flushed, True)  # Pairs with the loads before each answer.


cdef void obey(void* pe) noexcept nogil:
    cdef Caller caller = native_caller(True)
    if not exchange(&has_begun, True):
        PyGILState_Ensure()
        flush_output()
    while not load_acquire(&has_flushed):  # Several PEs are ending the job at once.
        usleep(1000)
    send(&caller, <size_t>pe, ANSWER)
    while True:
        pause()


cdef void call_roll(int pe, Notice notice) noexcept nogil:
    """On PE 0, under the engine's lock."""
    cdef Engine* engine = messenger.engine
    cdef int member
    roll.missing -= roll.notices[pe] == NONE
    roll.notices[pe] = notice
    roll.has_losses |= notice == LEFT
    for member in range(engine.size if roll.missing == 0 else 0):
        if roll.notices[member] == ARRIVED:
            roll.notices[member] = NONE
            roll.missing += 1
            reply(engine.connections[member], SOME_HAVE_LEFT if roll.has_losses else ALL_ARE_HERE)


cdef void take_notice(VC* vc, const Header* header) noexcept nogil:
    """Runs under the engine's lock."""
    cdef Notice notice = <Notice>header.operand
    if notice in (ARRIVED, LEFT):
        call_roll(vc.rank, notice)
    elif notice in (ALL_ARE_HERE, SOME_HAVE_LEFT):
        store_release(&verdict, notice)  # Pairs with `has_verdict`.
        wake(&messenger.engine.mailbox.sleepers)
    elif notice == ANSWER:
        fetch_add(&answers, 1)
    elif not load_acquire(&has_flushed) and Py_IsInitialized():
        PyThread_start_new_thread(obey, <void*><size_t>vc.rank)
    else:  # Python flushes by itself on its way out.
        reply(vc, ANSWER)


cdef bint has_verdict(void* unused) noexcept nogil:
    return load_acquire(&verdict) != NONE


cdef Outcome report(Caller* caller, Notice notice) noexcept nogil:
    """Complete this PE's operations, and then answer the roll call."""
    cdef Outcome outcome = am.quiet(messenger, caller)
    return send(caller, 0, notice) if outcome == OK or notice == LEFT else outcome


cdef void leave_for_good() noexcept nogil:
    cdef Caller caller = native_caller(True)
    if is_running:
        report(&caller, LEFT)


def begin(World world not None) -> None:
    """Take the peers' notices from now on, and tell PE 0 if MPI is finalized before `end`."""
    from mpi4py import MPI

    global messenger, is_running
    if roll.notices == NULL:
        roll.notices = <Notice*>calloc(world.n_pes, sizeof(Notice))
        if roll.notices == NULL:
            raise MemoryError
        roll.missing = world.n_pes
        call_when_freed(MPI.COMM_SELF, leave_for_good)  # Later than the engine's hook, so it runs earlier.
    messenger = world.messenger
    messenger.take_exit_notice = take_notice
    is_running = True


def meet_to_finalize(World world not None) -> bool:
    """A barrier_all in which a PE that has exited counts as present. True if none has."""
    cdef Caller caller = python_caller()
    store_release(&verdict, NONE)
    cdef Outcome outcome = report(&caller, ARRIVED)
    if outcome == OK:
        outcome = wait_until(messenger.engine, &caller, has_verdict, NULL, ANY_PEER, NULL)
    retake_gil(&caller)
    world.check("finalize", outcome, None)
    return load_acquire(&verdict) == ALL_ARE_HERE


def end() -> None:
    global is_running
    is_running = False


cdef void give_orders(void* unused) noexcept nogil:
    cdef Caller caller = native_caller(True)
    cdef int pe
    for pe in range(messenger.engine.size):
        if pe != messenger.engine.rank:
            send(&caller, pe, ORDER)
    while load_acquire(&answers) < <uint32_t>messenger.engine.size - 1:
        look_around(messenger.engine, &caller)
        usleep(200)
    fetch_add(&answers, 1)  # Our own, which tells that this thread has left MPI.


cdef void abort_job(int status) noexcept with gil:
    if exchange(&is_aborting, True):
        return
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized():
        mpi.COMM_WORLD.Abort(status)
    _exit(status)


cdef void sleep_through_signals(unsigned seconds) noexcept nogil:
    cdef long long until = now_ns() + <long long>seconds * 1000 * MILLISECOND
    while now_ns() < until:
        usleep(10000)


cdef void abort_when_patience_ends(void* status) noexcept nogil:
    sleep_through_signals(PATIENCE_SECONDS)
    abort_job(<size_t>status)


cdef void exit_as_last_resort(void* status) noexcept nogil:
    """Aborting needs the GIL, and the MPI library may flush C's streams."""
    sleep_through_signals(2 * PATIENCE_SECONDS)
    _exit(<size_t>status)


def end_job(size_t status, World world):
    """`world` is None if OpenSHMEM is not running, so that no peer can be told."""
    cdef uint32_t awaited = 0 if world is None else messenger.engine.size
    cdef long long until = now_ns() + <long long>PATIENCE_SECONDS * 1000 * MILLISECOND
    exchange(&has_begun, True)
    PyThread_start_new_thread(abort_when_patience_ends, <void*>status)
    PyThread_start_new_thread(exit_as_last_resort, <void*>status)
    if awaited:
        PyThread_start_new_thread(give_orders, NULL)  # Sending can block too.
    flush_output()
    with nogil:
        while load_acquire(&answers) < awaited and now_ns() < until:
            usleep(1000)
        abort_job(status)
        exit_as_last_resort(<void*>status)
