"""SIGUSR1 makes a rank print what it is doing."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import threading
import weakref
from types import FrameType

from ..compat import mpich
from ..compat.cpython_signal import has_hidden_handler, set_hidden_handler
from ..pml.wait_reasons import ReasonKind
from ..runtime.finalize import call_when_python_ends
from ..runtime.fork import call_in_child
from ..system.interpreter import frames_by_thread
from .introspect import EngineView, current_wait
from .wait_reasons import (
    abridged,
    describe_unreceived,
    describe_wait,
    place_in_program,
    read_reasons,
)


class _StandardError:
    """faulthandler alone holds this, so it lives until the program registers or unregisters the signal."""

    def fileno(self) -> int:
        return 2


def _is_taken() -> bool:
    """Python does not know of handlers that compiled code has set."""
    if signal.getsignal(signal.SIGUSR1) != signal.SIG_DFL:
        return True
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        for line in status:
            if line.startswith(b"SigCgt:") and int(line.split()[1], 16) >> signal.SIGUSR1 - 1 & 1:
                return not mpich.handles_signal(signal.SIGUSR1)
    return False


def _describe_state(view: EngineView, frame: FrameType | None) -> str:
    wait = current_wait()
    if wait is not None:
        doing = describe_wait(view, read_reasons(view, wait.explain()[1]))
        lines = [f"{doing}; for {wait.seconds:.1f} s, at {place_in_program(frame)}"]
    else:
        lines = [f"rank {view.rank} is running, at {place_in_program(frame)}"]
        lines.append(describe_unreceived(view, []))
    pending = [
        reason for reason in read_reasons(view, view.requests()) if reason.kind is not ReasonKind.NOTHING
    ]
    lines.append(f"pending: {abridged(pending, '; ')}" if pending else "")
    lines += [
        f"another thread is at {place_in_program(other)}"
        for thread, other in frames_by_thread().items()
        if thread != threading.get_ident()
    ]
    return "ompi-py: " + "\n  ".join(filter(None, lines)) + "\n"


def report_state_on_signal(view: EngineView) -> None:
    if threading.current_thread() is not threading.main_thread() or _is_taken():
        return

    def report(number: int, frame: FrameType | None) -> None:
        if view.is_running:
            with contextlib.suppress(OSError):
                os.write(2, _describe_state(view, frame).encode(errors="replace"))

    def stop_reporting(afterwards: signal.Handlers) -> None:
        handler, is_ours = signal.getsignal(signal.SIGUSR1), has_hidden_handler(signal.SIGUSR1)
        faulthandler.unregister(signal.SIGUSR1)  # This brings back the handlers of the time before.
        signal.signal(signal.SIGUSR1, afterwards if is_ours else handler)
        if is_ours and afterwards == signal.SIG_IGN:
            mpich.return_signal(signal.SIGUSR1)

    def leave_child_alone() -> None:
        if has_hidden_handler(signal.SIGUSR1):
            ours = with_stack if our_file() is not None else without_stack
            if mpich.handler_address(signal.SIGUSR1) != ours:
                return  # The program has set a handler since, through faulthandler or compiled code.
        stop_reporting(signal.SIG_DFL)

    mpich.share_signal(signal.SIGUSR1, lambda: set_hidden_handler(signal.SIGUSR1, report))
    without_stack = mpich.handler_address(signal.SIGUSR1)
    file = _StandardError()
    our_file = weakref.ref(file)
    # Python's handler cannot run while the rank is inside native MPI or compiled code. This one can.
    faulthandler.register(signal.SIGUSR1, file=file, all_threads=False, chain=True)
    with_stack = mpich.handler_address(signal.SIGUSR1)
    call_in_child(leave_child_alone)
    # The rank outlives its interpreter while it waits for the others to exit.
    call_when_python_ends(lambda: stop_reporting(signal.SIG_IGN))
