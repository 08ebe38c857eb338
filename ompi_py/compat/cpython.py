"""CPython's private functions, and its bytecode. Checked on 3.10 to 3.14. This needs nothing compiled."""

import _thread
import atexit
import functools
import sys
import threading
from collections.abc import Callable
from types import FrameType


def call_before_joining_threads(function: Callable[[], None]) -> None:
    """As Python begins to shut down. Without `threading._shutdown`, that is once the threads have ended."""
    join_threads = getattr(threading, "_shutdown", None)
    if join_threads is None:
        atexit.register(function)
        return

    def shut_down() -> None:
        try:
            function()
        finally:
            join_threads()

    vars(threading)["_shutdown"] = shut_down


def may_have_other_threads() -> bool:
    """Of Python's. `threading` does not know those that `_thread` has started."""
    return threading.active_count() > 1 or getattr(_thread, "_count", lambda: 1)() > 0


def run_as_main(module: str, sets_argv: bool) -> None:
    """As the interpreter does for -m. The public way leaves the module `__main__` only while it runs."""
    import runpy

    if hasattr(runpy, "_run_module_as_main"):
        runpy._run_module_as_main(module, sets_argv)
    else:
        runpy.run_module(module, run_name="__main__", alter_sys=True)


def _only_raises(frame: FrameType) -> bool:
    import dis

    steps = list(dis.get_instructions(frame.f_code))
    places = {step.offset: place for place, step in enumerate(steps)}
    here = max(place for offset, place in places.items() if offset <= frame.f_lasti)
    if steps[here].opname == "WITH_EXCEPT_START":  # An `__exit__` seldom swallows the exception.
        return True
    ahead, seen = [here + 1], set()
    while ahead:
        place = ahead.pop()
        name = steps[place].opname
        if name == "POP_EXCEPT" or name.startswith("RETURN_"):
            return False
        if place not in seen and name not in ("RERAISE", "RAISE_VARARGS"):
            seen.add(place)
            if "JUMP" in name or name in ("FOR_ITER", "SEND"):
                ahead.append(places[steps[place].argval])
            if not name.startswith(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")):
                ahead.append(place + 1)
    return True


@functools.cache
def _knows_bytecode() -> bool:
    try:
        try:
            try:
                raise ZeroDivisionError
            finally:
                in_finally = _only_raises(sys._getframe())
        except ZeroDivisionError:
            in_except = _only_raises(sys._getframe())
    except Exception:
        return False
    return in_finally and not in_except


def will_reraise(frame: FrameType) -> bool:
    """Whether every way on raises before the handler ends, as in `finally` but not in `except`.

    False if we cannot tell, and the exception then counts only once it has ended the program.
    """
    return _knows_bytecode() and _only_raises(frame)
