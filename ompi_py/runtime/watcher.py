"""The watcher of long waits. Each calls it every 50 ms, and it raises if the wait cannot or may not go on."""

from __future__ import annotations

import _thread
import contextlib
import os
import threading
from collections.abc import Mapping, Sequence

from ..errors import PeerError, WaitTimeout
from ..mca.settings import Settings
from ..pml.assembly import Pml
from ..pml.inquiry import Inquiry, LongWait
from .deadlock import Detector
from .needs import SERVED_AFTER_EXIT, Kind, Need, abridged, describe_wait, read_needs
from .state_signal import report_state_on_signal

KILLED = 2  # As in channel/layout.pxd.
# The engine is driven between looks. After these, all that a rank sent before it went has been seen.
_LOOKS_AFTER_ABSENCE = 3
_SETTLED_SECONDS = 0.5  # Shorter waits send no knock and put up no poster.
_LONGEST_PAUSE = 0.2  # Between looks, which cost more than the rest of an idle wait.
_SHORT_TIMEOUT = 5  # It explains a wait as soon as the table would, and the program may go on after it.


def _is_alone() -> bool:
    """No other Python thread exists, and no compiled one, such as a `prange` worker, is running."""
    if threading.active_count() > 1 or _thread._count():
        return False
    with contextlib.suppress(OSError):  # Without /proc, or as a thread ends.
        for task in set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}:
            with open(f"/proc/self/task/{task}/stat", "rb", buffering=0) as stat:
                name, _, rest = stat.read(100).rpartition(b") ")
            if rest.startswith(b"R") and not name.endswith(b"ompi-py-helper"):
                return False
    return True


class Vigil:
    """What is known of one wait."""

    def __init__(self, since: int) -> None:
        self.since = since
        self.next_look = 0.0
        self.has_knocked = False
        self.activity: int | None = None
        self.quiet_looks = 0
        self.absences: dict[int, int] = {}
        self.looks_since_absence = 0

    def note(self, activity: int | None, absences: dict[int, int]) -> None:
        is_quiet = activity is not None and activity == self.activity and _is_alone()
        self.quiet_looks = self.quiet_looks + 1 if is_quiet else 0
        self.looks_since_absence = self.looks_since_absence + 1 if absences == self.absences else 0
        self.activity, self.absences = activity, absences


def _to_blame(need: Need, others: Sequence[int], gone: Mapping[int, int], is_quiet: bool) -> list[int]:
    """The ranks for want of which the need can never be met."""
    if need.may_be_met_from_outside():
        return []
    if need.kind is Kind.REFUSED_SEND:
        return [need.peer]
    sources = [need.peer] if need.peer >= 0 else others
    killed = [rank for rank in sources if gone.get(rank) == KILLED]
    if killed or need.kind in SERVED_AFTER_EXIT:
        return killed
    # With no peer named, another thread of this rank could still meet it.
    return list(sources) if (need.peer >= 0 or is_quiet) and all(rank in gone for rank in sources) else []


class Watcher:
    def __init__(self, inquiry: Inquiry, timeout: float, detector: Detector | None) -> None:
        self._inquiry = inquiry
        self._timeout = timeout
        self._detector = detector
        self._threads = threading.local()

    def __call__(self, wait: LongWait) -> None:
        vigil = getattr(self._threads, "vigil", None)
        if vigil is None or vigil.since != wait.since:
            vigil = self._threads.vigil = Vigil(wait.since)
        if 0 < self._timeout <= wait.seconds:
            self._time_out(wait)
        if wait.seconds < vigil.next_look:
            return
        vigil.next_look = wait.seconds + min(wait.seconds / 16, _LONGEST_PAUSE)
        absences = self._inquiry.absences()
        if absences or (self._detector is not None and wait.seconds >= _SETTLED_SECONDS):
            vigil.note(self._inquiry.activity(), absences)
        if vigil.absences and vigil.looks_since_absence >= _LOOKS_AFTER_ABSENCE:
            self._raise_if_hopeless(wait, vigil)
        if wait.seconds < _SETTLED_SECONDS:
            return
        if not vigil.has_knocked:
            vigil.has_knocked = True
            for need in self._needs_of(wait):
                if not self._inquiry.is_neighbour(need.peer):
                    self._inquiry.knock(need.peer)
        if self._detector is not None:
            self._detector.look(wait, vigil.quiet_looks, vigil.absences)

    def _needs_of(self, wait: LongWait) -> list[Need]:
        return read_needs(self._inquiry, wait.explain()[1])

    def _time_out(self, wait: LongWait) -> None:
        needs = self._needs_of(wait)
        if needs and all(need.kind is not Kind.NOTHING for need in needs):
            raise WaitTimeout(f"{describe_wait(self._inquiry, needs)} (wait_timeout={self._timeout:g} s)")

    def _raise_if_hopeless(self, wait: LongWait, vigil: Vigil) -> None:
        needs_all, rows = wait.explain()
        needs, blamed = read_needs(self._inquiry, rows), set()
        for need in needs:
            members = (need.members or range(self._inquiry.size)) if need.peer < 0 else ()
            others = [rank for rank in members if rank != self._inquiry.rank]
            ranks = _to_blame(need, others, vigil.absences, vigil.quiet_looks >= _LOOKS_AFTER_ABSENCE)
            if not ranks and not needs_all:
                return
            blamed.update(ranks)
        if blamed:
            fates = [
                f"rank {rank} {'was killed' if vigil.absences.get(rank) == KILLED else 'has exited'}"
                for rank in sorted(blamed)
            ]
            raise PeerError(f"{abridged(fates, ', ')}, while {describe_wait(self._inquiry, needs)}")


def watch_waits(pml: Pml, settings: Settings) -> None:
    inquiry = Inquiry(pml)
    timeout, on_deadlock = settings.fraction("wait_timeout"), settings.word("on_deadlock")
    can_detect = inquiry.is_one_node and on_deadlock != "ignore" and not 0 < timeout <= _SHORT_TIMEOUT
    detector = Detector(inquiry, aborts=on_deadlock == "abort") if can_detect else None
    inquiry.watch(Watcher(inquiry, timeout, detector), min(timeout or 1, 1))
    report_state_on_signal(inquiry)
