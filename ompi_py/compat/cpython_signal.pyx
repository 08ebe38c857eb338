"""Keeping the program's signal handlers out of collectives, where they would see half-finished buffers.

Python runs a handler between any two bytecodes of the main thread, and a long wait runs Python. So each
handler is put in a wrapper, which the `signal` module hides. While handlers are deferred, the wrapper only
notes the signal. Python's own handler of Ctrl-C is left as it is.

Checked on CPython 3.10 to 3.14, where `signal` calls the private `_signal`. On another, handlers run at once.
"""

from cpython.pythread cimport PyThread_get_thread_ident
from posix.signal cimport sigaction, sigaction_t
cimport cython

from ompi_py.compat.free_threading cimport apply_unlocked, call_unlocked_on_two

import _signal
import functools
import signal as public
import threading

ctypedef int (*PendingCall)(void* argument) except -1


cdef extern from "Python.h":
    int Py_AddPendingCall(PendingCall function, void* argument)
    void* PyEval_GetFrame()


cdef object set_handler = _signal.signal, get_handler = _signal.getsignal
cdef int deferrals = 0
cdef bint is_scheduled = False
cdef dict deferred = {}  # The handlers that are due, by signal.
cdef long main_thread = <long><unsigned long>threading.main_thread().ident


@cython.final
@cython.internal
cdef class Wrapper:
    cdef object handler
    cdef bint is_ours  # It runs at once, and the signal looks free.

    def __call__(self, number, frame):
        if deferrals and not self.is_ours:
            deferred[number] = self.handler
        else:
            call_unlocked_on_two(self.handler, number, frame)


cdef object wrapped(handler, bint is_ours=False):
    if not callable(handler) or handler is _signal.default_int_handler:
        return handler
    cdef Wrapper wrapper = Wrapper()
    wrapper.handler, wrapper.is_ours = handler, is_ours
    return wrapper


cdef object unwrapped(handler):
    if type(handler) is not Wrapper:
        return handler
    return _signal.SIG_DFL if (<Wrapper>handler).is_ours else (<Wrapper>handler).handler


cdef void schedule() noexcept:
    global is_scheduled
    if deferred and not deferrals and not is_scheduled:
        is_scheduled = Py_AddPendingCall(run_deferred, NULL) == 0


cdef int run_deferred(void* unused) except -1:
    """The interpreter calls this before its next bytecode, which may be in the collective's next wait."""
    global is_scheduled
    is_scheduled = False
    cdef void* frame = PyEval_GetFrame()
    try:
        while deferred and not deferrals:
            number = min(deferred)
            call_unlocked_on_two(deferred.pop(number), number, None if frame == NULL else <object>frame)
    finally:
        schedule()
    return 0


cdef void defer_handlers() noexcept:
    global deferrals
    deferrals += PyThread_get_thread_ident() == main_thread


cdef void resume_handlers() noexcept:
    global deferrals
    deferrals -= PyThread_get_thread_ident() == main_thread
    schedule()


def uninterrupted(collective):
    """Decorates a collective that is written in Python."""

    def call(*args, **kwargs):
        defer_handlers()
        try:
            return apply_unlocked(collective, args, kwargs)
        finally:
            resume_handlers()

    return functools.update_wrapper(call, collective)


def signal(signalnum, handler, /):
    return unwrapped(set_handler(signalnum, wrapped(handler)))


def getsignal(signalnum, /):
    return unwrapped(get_handler(signalnum))


cdef int wrap_those_set(void* unused) except -1:
    cdef sigaction_t action
    for number in _signal.valid_signals():
        handler = get_handler(number)
        if type(handler) is not Wrapper and wrapped(handler) is not handler:
            sigaction(number, NULL, &action)  # Its flags, and any handler of compiled code's in front.
            set_handler(number, wrapped(handler))
            sigaction(number, &action, NULL)
    return 0


def wrap_handlers() -> bool:
    """Those that the program has set, and those that it will. False if `signal` would show the wrappers."""
    asked = []
    _signal.getsignal = lambda number: asked.append(number) or getsignal(number)
    public.getsignal(public.SIGUSR1)
    _signal.signal, _signal.getsignal = (signal, getsignal) if asked else (set_handler, get_handler)
    if not asked:
        return False
    if PyThread_get_thread_ident() == main_thread:
        wrap_those_set(NULL)
    else:
        Py_AddPendingCall(wrap_those_set, NULL)
    return True


def set_hidden_handler(int number, handler) -> None:
    """Set a handler of ours, which the program takes for SIG_DFL."""
    set_handler(number, wrapped(handler, True))


def has_hidden_handler(int number) -> bool:
    handler = get_handler(number)
    return type(handler) is Wrapper and (<Wrapper>handler).is_ours
