"""SIGUSR1 makes a rank print what it is doing."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import threading
import weakref
from types import FrameType

from ..pml.inquiry import Inquiry, current_wait
from ..system import libmpi
from ..system.interpreter import frames_by_thread
from ..system.signals import has_hidden_handler, set_hidden_handler
from .fork import call_in_child
from .lifetime import call_when_python_ends
from .needs import Kind, abridged, describe_unreceived, describe_wait, place_in_program, read_needs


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
                return not libmpi.handles_signal(signal.SIGUSR1)
    return False


def _describe_state(inquiry: Inquiry, frame: FrameType | None) -> str:
    wait = current_wait()
    if wait is not None:
        doing = describe_wait(inquiry, read_needs(inquiry, wait.explain()[1]))
        lines = [f"{doing}; for {wait.seconds:.1f} s, at {place_in_program(frame)}"]
    else:
        lines = [f"rank {inquiry.rank} is running, at {place_in_program(frame)}"]
        lines.append(describe_unreceived(inquiry, []))
    pending = [need for need in read_needs(inquiry, inquiry.requests()) if need.kind is not Kind.NOTHING]
    lines.append(f"pending: {abridged(pending, '; ')}" if pending else "")
    lines += [
        f"another thread is at {place_in_program(other)}"
        for thread, other in frames_by_thread().items()
        if thread != threading.get_ident()
    ]
    return "ompi-py: " + "\n  ".join(filter(None, lines)) + "\n"


def report_state_on_signal(inquiry: Inquiry) -> None:
    if threading.current_thread() is not threading.main_thread() or _is_taken():
        return

    def report(number: int, frame: FrameType | None) -> None:
        if inquiry.is_running:
            with contextlib.suppress(OSError):
                os.write(2, _describe_state(inquiry, frame).encode(errors="replace"))

    def stop_reporting(afterwards: signal.Handlers) -> None:
        handler, is_ours = signal.getsignal(signal.SIGUSR1), has_hidden_handler(signal.SIGUSR1)
        faulthandler.unregister(signal.SIGUSR1)  # This brings back the handlers of the time before.
        signal.signal(signal.SIGUSR1, afterwards if is_ours else handler)
        if is_ours and afterwards == signal.SIG_IGN:
            libmpi.return_signal(signal.SIGUSR1)

    def leave_child_alone() -> None:
        if has_hidden_handler(signal.SIGUSR1):
            ours = with_stack if our_file() is not None else without_stack
            if libmpi.handler_address(signal.SIGUSR1) != ours:
                return  # The program has set a handler since, through faulthandler or compiled code.
        stop_reporting(signal.SIG_DFL)

    libmpi.share_signal(signal.SIGUSR1, lambda: set_hidden_handler(signal.SIGUSR1, report))
    without_stack = libmpi.handler_address(signal.SIGUSR1)
    file = _StandardError()
    our_file = weakref.ref(file)
    # Python's handler cannot run while the rank is inside native MPI or compiled code. This one can.
    faulthandler.register(signal.SIGUSR1, file=file, all_threads=False, chain=True)
    with_stack = libmpi.handler_address(signal.SIGUSR1)
    call_in_child(leave_child_alone)
    # The rank outlives its interpreter while it waits for the others to exit.
    call_when_python_ends(lambda: stop_reporting(signal.SIG_IGN))
