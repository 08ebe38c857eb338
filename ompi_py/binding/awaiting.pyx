"""`await request` under asyncio.

Each event loop reads one descriptor, which the engine makes readable when an awaited request is done. While
any is pending, a timer lets the watcher see whether it needs a rank that has gone.

A cancelled `await` takes its receive back. Left posted, a request that the program has dropped would swallow
a message.
"""

from libc.stdint cimport uintptr_t
from posix.unistd cimport close, read
cimport cython

from ompi_py.binding.communicator cimport Communicator
from ompi_py.binding.pt2pt_args cimport COLLECTIVE
from ompi_py.binding.request cimport Request, awaited_part, claim, test
from ompi_py.pml.engine cimport Engine, Notifier, Request as Part
from ompi_py.pml.notifying cimport begin_notifying, end_notifying, next_done, take_back
from ompi_py.pml.ob1 cimport SENDS, explain_request, is_done, request_is_done
from ompi_py.pml.progress cimport check_await
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from ompi_py.system.lists cimport make_empty

import asyncio
import os
import weakref

from ompi_py.diagnose.introspect import EngineView


cdef enum:
    MOST_ALWAYS_SEEN = 16


cdef double FIRST_LOOK = 0.05, LONGEST_PAUSE = 1
cdef object running_loop = asyncio.get_running_loop
cdef object listeners = weakref.WeakKeyDictionary()  # By loop, a weak reference.


cdef int look_at(Request request) except -1:
    """Raise what a long wait for it would."""
    cdef Communicator comm = request.comm
    cdef Caller caller = python_caller()
    cdef Outcome outcome = OK
    cdef Part* part = NULL if test(request, "await") else awaited_part(request)
    if part != NULL:
        outcome = check_await(comm.engine, &caller, request_is_done, explain_request, part)
    retake_gil(&caller)
    return 0 if outcome == OK else comm.raise_outcome("await", outcome, None)


@cython.final
@cython.internal
cdef class Listener:
    """That of one loop. The loop keeps it alive until it is closed."""

    cdef Engine* engine
    cdef Notifier notifier
    cdef object view
    cdef dict pending  # By the address of a part: its request, and the future that its task waits for.
    cdef set unseen  # Those that the watcher has yet to see.
    cdef double pause  # Before the next look. 0 if none is due.
    cdef object __weakref__

    def __cinit__(self, Communicator comm, loop):
        self.notifier.eventfd = -1
        self.engine, self.view, self.pending, self.unseen = comm.engine, EngineView(comm.pml), {}, set()
        make_empty(&self.notifier.done)
        self.notifier.eventfd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        loop.add_reader(self.notifier.eventfd, self.take_news)

    def __dealloc__(self):
        close(self.notifier.eventfd)

    cdef object listen(self, loop, Request request, Part* part):
        """A future, and then `forget` follows. None if the part is done."""
        cdef Caller caller = python_caller()
        future = loop.create_future()
        if self.pause == 0:
            self.pause = FIRST_LOOK
            loop.call_later(self.pause, self.look)
        cdef bint is_pending = begin_notifying(self.engine, &caller, part, &self.notifier)
        retake_gil(&caller)
        if not is_pending:
            return None
        self.pending[<uintptr_t>part] = request, future
        self.unseen.add(<uintptr_t>part)
        return future

    cdef int forget(self, Part* part) except -1:
        cdef Caller caller = python_caller()
        end_notifying(self.engine, &caller, part)
        retake_gil(&caller)
        del self.pending[<uintptr_t>part]
        self.unseen.discard(<uintptr_t>part)
        return 0

    def take_news(self) -> None:
        cdef Caller caller = python_caller()
        cdef unsigned long long count
        cdef Part* part
        read(self.notifier.eventfd, &count, sizeof(count))
        while True:
            part = next_done(self.engine, &caller, &self.notifier)
            retake_gil(&caller)
            if part == NULL:
                return
            future = self.pending[<uintptr_t>part][1]
            if not future.done():
                future.set_result(None)

    def look(self) -> None:
        """Of many requests, each is looked at only once while no rank has gone."""
        sees_all = len(self.pending) <= MOST_ALWAYS_SEEN or load_relaxed(&self.engine.failure)
        parts = self.pending if sees_all or self.view.absences(False) else self.unseen
        chosen, self.unseen = [self.pending[part] for part in parts], set()
        self.pause = min(2 * self.pause, LONGEST_PAUSE) if self.pending else 0
        if self.pause:
            running_loop().call_later(self.pause, self.look)
        for request, future in chosen:
            try:
                if not future.done():
                    look_at(request)
            except Exception as error:
                future.set_exception(error)


cdef Listener listener_for(loop, Communicator comm):
    reference = listeners.get(loop)
    listener = None if reference is None else reference()
    if listener is None:
        listener = Listener(comm, loop)
        listeners[loop] = weakref.ref(listener)
    return listener


cdef bint is_receive(Request request) noexcept:
    return request.operation.request != NULL and not request.operation.mode & (SENDS | COLLECTIVE)


cdef bint give_way(Request request) noexcept:
    """Take it back, if it is a receive. False if its message is still arriving."""
    cdef Caller caller = python_caller()
    cdef Part* part = request.operation.request
    if not is_receive(request) or request.is_inspected or request.is_taken_back:
        return True
    cdef bint was_done = is_done(part)
    request.is_taken_back = take_back(request.comm.engine, &caller, part)
    retake_gil(&caller)
    return request.is_taken_back or was_done or load_relaxed(&request.comm.engine.failure)


def await_request(Request request):
    cdef Listener listener
    cdef Part* part
    if request.is_native:
        raise TypeError("a request that has been given an MPI handle is MPI's, and cannot be awaited")
    if not test(request, "await"):
        loop, cancellation = running_loop(), None
        listener = listener_for(loop, request.comm)
        claim(request, "await")
        try:
            while cancellation is None or not give_way(request):
                part = awaited_part(request)
                if part == NULL and cancellation is None:
                    break
                future = None if part == NULL else listener.listen(loop, request, part)
                if future is not None:
                    try:
                        yield from future.__await__()
                    except asyncio.CancelledError as error:
                        cancellation = error
                    finally:
                        listener.forget(part)
            if cancellation is not None:
                raise cancellation
        except GeneratorExit:  # The task has been dropped with its loop.
            give_way(request)
            raise
        finally:
            request.is_claimed, cancellation = False, None
    return request.conclude("await", None, True)
