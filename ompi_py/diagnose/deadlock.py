"""Describing this rank's part in a suspected deadlock, and on rank 0 reporting and ending a proven one."""

from __future__ import annotations

import contextlib
import os
import signal

from ..pml.wait_reasons import ReasonKind
from ..runtime import suspicion
from ..runtime.abort import abort_now
from .introspect import EngineView, LongWait
from .text import align
from .wait_reasons import describe_reasons, describe_unreceived, place_in_program, read_reasons

# What might yet end a wait, as letters in the first line of a rank's text. runtime/mixing.pyx reads one.
_HAS_HANDLER, _AWAITS_STORE, _HAS_NEW_THREADS = "hst"
_MOST_REPEATS = 5  # A program that catches the error and only tries again must end too.

_TASKS = "/proc/self/task"  # pathlib would add a tenth to our start-up.


def _threads() -> set[str]:
    """Those that are not ours."""
    threads = set()
    for task in os.listdir(_TASKS) if os.path.isdir(_TASKS) else ():
        with contextlib.suppress(OSError), open(f"{_TASKS}/{task}/comm", "rb") as name:  # It may have ended.
            if not name.read().startswith(b"ompi-py-"):
                threads.add(task)
    return threads


def _has_signal_handler() -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    return any(callable(handler) and handler is not signal.default_int_handler for handler in handlers)


def _hope_among(hopes: list[str]) -> str:
    """What could still end the deadlock, if anything."""
    for rank, letters in enumerate(hopes):
        if _HAS_HANDLER in letters:
            return f"a signal handler of rank {rank} could still end its wait"
    for rank, letters in enumerate(hopes if any(_AWAITS_STORE in letters for letters in hopes) else ()):
        if _HAS_NEW_THREADS in letters:
            return f"a sleeping thread of rank {rank} could still store to symmetric memory"
    return ""


class Detector:
    def __init__(self, view: EngineView, on_deadlock: str) -> None:
        self._view = view
        self._on_deadlock = on_deadlock
        self._first_threads = _threads()  # The pools of NumPy and MPI, which never store for the program.
        self._seen = (0, 0)
        self._answered = 0
        self._latest: list[list[str]] = []
        self._repeats = 0

    def look(self, wait: LongWait) -> None:
        """The wait's condition has been tested since the last look."""
        seen = wait.since, suspicion.current_suspicion()
        if seen == self._seen and seen[1] != self._answered:
            self._answered = seen[1]
            suspicion.send_wait_text(self._answered, self._describe(wait))
        self._seen = seen
        if texts := suspicion.take_deadlock():
            self._report([[*text.split("\n"), "", "", ""][:4] for text in texts])

    def _describe(self, wait: LongWait) -> str:
        reasons = read_reasons(self._view, wait.explain()[1])
        hopes = (
            _HAS_HANDLER * (not wait.defers_handlers and _has_signal_handler())
            + _AWAITS_STORE
            * any(reason.kind in (ReasonKind.A_STORE, ReasonKind.A_LOCK) for reason in reasons)
            + _HAS_NEW_THREADS * bool(_threads() - self._first_threads)
        )
        place = place_in_program()[-400:]
        return "\n".join((hopes, describe_reasons(reasons), place, describe_unreceived(self._view, reasons)))

    def _report(self, ranks: list[list[str]]) -> None:
        places = [cells[2:3] for cells in ranks]
        self._latest, self._repeats = places, self._repeats + 1 if places == self._latest else 1
        hope = _hope_among([cells[0] for cells in ranks])
        raises = self._on_deadlock == "raise" and not hope
        aborts = self._on_deadlock == "abort" or (raises and self._repeats >= _MOST_REPEATS)
        if aborts or raises:
            ending = "Ending the job." if aborts else "The waits raise DeadlockError, and the job will fail."
        else:
            ending = f"The job goes on, since {hope}. " * (self._on_deadlock == "raise")
            ending += "Set on_deadlock=abort to end such a job."
        rows = [
            ["rank", "waits in", "at", ""],
            *([str(rank), *cells[1:]] for rank, cells in enumerate(ranks)),
        ]
        table = "".join(f"  {line}\n" for line in align(rows, "<<<<"))
        text = f"ompi-py: deadlock: every rank is waiting, and nothing is in flight.\n{table}{ending}\n"
        os.write(2, text.encode(errors="replace"))
        if aborts:
            abort_now("on_deadlock", 1)
        elif raises:
            suspicion.release_deadlocked()
