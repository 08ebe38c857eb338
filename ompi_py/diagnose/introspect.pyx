"""Looking into the engine from Python, for the watcher of long waits and for reports. Nothing here is hot."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
cimport cython

from ompi_py.channel cimport layout
from ompi_py.channel.layout cimport Presence
from ompi_py.channel.life_lock cimport presence_of
from ompi_py.channel.node cimport mailbox_of
from ompi_py.compat.cpython_signal cimport defer_handlers, resume_handlers
from ompi_py.compat.cpython_trace cimport count_lines
from ompi_py.compat.free_threading cimport check_signals_unlocked
from ompi_py.pml.create cimport Pml
from ompi_py.pml.departures cimport polls_beside_unwinding_peer, subscribe
from ompi_py.pml.engine cimport HAS_EXITED, HAS_FAILED, IS_UNWINDING, Engine, Request, Unexpected
from ompi_py.pml.engine cimport has_transfers, leave, length_of, program_frames, unexpected_of
from ompi_py.pml.matching cimport Entry
from ompi_py.pml.progress cimport Wait
from ompi_py.pml.wait_reasons cimport A_SEND, WaitReason, WaitReasons, add_reason, add_request
from ompi_py.system.atomics cimport load_acquire, load_relaxed
from ompi_py.system.caller cimport Caller, lock, python_caller, retake_gil, unlock
from ompi_py.system.linux cimport now_ns
from ompi_py.system.lists cimport ListItem
from ompi_py.system.memory cimport find_item

import sys
from threading import get_ident

EXITED, FAILED, KILLED, UNWINDING = range(1, 5)  # What has become of a rank.

cdef object watcher = None
cdef object is_finalizing = sys.is_finalizing
cdef dict waits = {}  # By thread.


cdef list listed(WaitReasons* reasons):
    """As tuples for `ompi_py.diagnose.wait_reasons.WaitReason`."""
    cdef WaitReason one
    try:
        if reasons.is_cut_short:
            raise MemoryError
        return [
            (<int>one.kind, one.peer, one.key.context, one.key.source, one.key.tag, one.size)
            for one in reasons.items[:reasons.count]
        ]
    finally:
        free(reasons.items)


@cython.final
cdef class LongWait:
    """A wait, for the length of one call of the watcher."""

    cdef Wait* wait
    cdef readonly int64_t since
    cdef readonly double seconds
    cdef readonly uint32_t departures
    cdef readonly bint is_poll
    cdef readonly bint is_await
    cdef readonly bint defers_handlers

    def explain(self) -> tuple[bool, list]:
        """Whether it has all of its needs, rather than any one; and those."""
        cdef Wait* wait = self.wait
        if wait == NULL:
            raise ValueError("the wait has gone on")
        cdef WaitReasons reasons = WaitReasons(False, False, NULL, 0, 0)
        cdef Caller caller = python_caller()
        lock(&wait.engine.sink.lock, &caller)
        wait.explain(wait.subject, &reasons)
        unlock(&wait.engine.sink.lock)
        retake_gil(&caller)
        return reasons.needs_all, listed(&reasons)


cdef int check_long_wait(void* subject) except -1:
    cdef bint defers = (<Wait*>subject).caller.is_in_collective
    if defers:
        defer_handlers()
    count_lines(False)
    try:
        return consult_watcher(<Wait*>subject)
    finally:
        count_lines(True)
        if defers:
            resume_handlers()


cdef int consult_watcher(Wait* wait) except -1:
    if wait.explain == NULL or wait.engine.failure or is_finalizing():
        return check_signals_unlocked()
    cdef LongWait long_wait = LongWait.__new__(LongWait)
    long_wait.wait = wait
    long_wait.since = wait.since
    long_wait.seconds = (now_ns() - wait.since) / 1e9
    long_wait.departures, long_wait.is_poll = wait.departures, wait.is_poll
    long_wait.is_await = wait.is_await
    long_wait.defers_handlers = wait.caller.is_in_collective
    thread = get_ident()
    outer = waits.get(thread)  # A signal handler may wait too.
    waits[thread] = long_wait
    try:
        check_signals_unlocked()
        watcher(long_wait)
    finally:
        long_wait.wait = NULL
        if outer is None:
            del waits[thread]
        else:
            waits[thread] = outer
    return 0


def current_wait() -> LongWait | None:
    """The wait that a signal handler has interrupted, if any."""
    return waits.get(get_ident())


@cython.final
cdef class EngineView:
    cdef Engine* engine
    cdef readonly int rank
    cdef readonly int size

    def __cinit__(self, Pml pml not None):
        self.engine = pml.engine
        self.rank = pml.engine.rank
        self.size = pml.engine.size

    def watch(self, function, double first_look) -> None:
        """Have each wait call `function` with a LongWait, from `first_look` seconds on. It may raise."""
        global watcher
        watcher = function
        self.engine.first_look_ns = <int64_t>(first_look * 1e9)
        (<void**>&self.engine.check_long_wait)[0] = <void*>check_long_wait

    @property
    def is_running(self) -> bool:
        return not self.engine.failure

    @property
    def active_context(self) -> int:
        return self.engine.active_context

    @property
    def departures(self) -> int:
        return load_acquire(&self.engine.departures)

    @property
    def knows_of_failure(self) -> bool:
        return load_relaxed(&self.engine.failed_peers) != 0

    def activity(self) -> int | None:
        """A number that changes with every frame. None while a transfer is under way."""
        cdef Engine* engine = self.engine
        cdef Caller caller = python_caller()
        lock(&engine.sink.lock, &caller)
        cdef uint64_t frames = program_frames(engine)
        cdef bint is_busy = has_transfers(engine)
        unlock(&engine.sink.lock)
        retake_gil(&caller)
        return None if is_busy else frames

    def absences(self, bint with_unwinding) -> dict[int, int]:
        """What has become of each rank that is known to have gone, or perhaps to be long about to.

        A rank counts as exited only once it has said so itself, behind its last message. A neighbour that
        has never heard from us is asked to.
        """
        cdef Engine* engine = self.engine
        cdef Presence presence
        cdef int rank, neighbour, heard
        with_unwinding = with_unwinding and polls_beside_unwinding_peer(engine)
        gone = {}
        for rank in range(engine.size):
            neighbour = engine.node.node_ranks[rank]
            presence = layout.PRESENT if neighbour < 0 else presence_of(mailbox_of(&engine.node, neighbour))
            heard = heard_from(engine, rank)
            if presence == layout.KILLED:
                gone[rank] = KILLED
            elif heard & HAS_EXITED:
                gone[rank] = FAILED if heard & HAS_FAILED else EXITED
            elif presence == layout.EXITED:
                subscribe_from_python(engine, rank)
            elif heard & IS_UNWINDING and with_unwinding:
                gone[rank] = UNWINDING
        return gone

    def subscribe_on_other_node(self, int rank) -> None:
        if 0 <= rank < self.size and self.engine.node.node_ranks[rank] < 0:
            subscribe_from_python(self.engine, rank)

    def spread_unwinding(self) -> None:
        """If this rank has told those that it knows that it is unwinding, tell the rest too."""
        for rank in range(self.size if self.engine.state_bits & IS_UNWINDING else 0):
            subscribe_from_python(self.engine, rank)

    def requests(self) -> list:
        """The need of each request that exists."""
        cdef Engine* engine = self.engine
        cdef WaitReasons reasons = WaitReasons(False, False, NULL, 0, 0)
        cdef Caller caller = python_caller()
        cdef uint32_t number
        lock(&engine.sink.lock, &caller)
        for number in range(engine.requests.size):
            if find_item(&engine.requests, number) != NULL:
                add_request(&reasons, <Request*>find_item(&engine.requests, number))
        unlock(&engine.sink.lock)
        retake_gil(&caller)
        return listed(&reasons)

    def unreceived(self, size_t most) -> list:
        """The oldest messages that wait for a receive, each as the need of its sender."""
        cdef Engine* engine = self.engine
        cdef WaitReasons reasons = WaitReasons(False, False, NULL, 0, 0)
        cdef Caller caller = python_caller()
        cdef Unexpected* early
        lock(&engine.sink.lock, &caller)
        cdef ListItem* list_item = engine.unexpected.entries.next
        while list_item != &engine.unexpected.entries and reasons.count < most:
            early = unexpected_of(<Entry*>list_item)
            add_reason(&reasons, WaitReason(A_SEND, early.vc.rank, early.entry.key, length_of(early)))
            list_item = list_item.next
        unlock(&engine.sink.lock)
        retake_gil(&caller)
        return listed(&reasons)


cdef int heard_from(Engine* engine, int rank) noexcept:
    if engine.connections[rank] == NULL:
        return 0
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    cdef int heard = engine.connections[rank].heard
    unlock(&engine.sink.lock)
    retake_gil(&caller)
    return heard


cdef void subscribe_from_python(Engine* engine, int rank) noexcept:
    cdef Caller caller = python_caller()
    if engine.connections[rank] == NULL:
        lock(&engine.sink.lock, &caller)
        subscribe(engine, rank)
        leave(engine, &caller)
        retake_gil(&caller)
