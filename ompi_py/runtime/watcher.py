"""The watcher of long waits. Each calls it every 50 ms, and it raises if the wait cannot or may not go on.

Once a rank has failed, calls that poll in vain consult it too.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
import threading
from collections.abc import Mapping, Sequence

from ..errors import PeerError, WaitTimeout
from ..mca.settings import Settings
from ..pml.assembly import Pml
from ..pml.inquiry import EXITED, FAILED, KILLED, UNWINDING, Inquiry, LongWait
from ..system.signals import wrap_handlers
from . import reports
from .deadlock import Detector
from .failures import failure_under_way
from .needs import SERVED_AFTER_EXIT, Kind, Need, abridged, describe_wait, read_needs
from .state_signal import report_state_on_signal

# The engine is driven between looks. After these, all that a rank sent before it was killed has been seen.
_LOOKS_AFTER_KILL = 3
_QUIET_LOOKS = 3  # A compiled thread may be between two tasks at any one.
_SETTLED_SECONDS = 0.5  # Shorter waits send no knock and put up no poster.
_LONGEST_PAUSE = 0.2  # Between looks, which cost more than the rest of an idle wait.
_SHORT_TIMEOUT = 5  # It explains a wait as soon as the table would, and the program may go on after it.
_FATES = {EXITED: "has exited", KILLED: "was killed", UNWINDING: "has an exception under way"}


def _has_only_daemons() -> bool:
    """Beside this thread, which is the main one."""
    others = set(threading.enumerate()) - {threading.main_thread()}
    return threading.get_ident() == threading.main_thread().ident and all(thread.daemon for thread in others)


def _is_alone() -> bool:
    """No other Python thread exists, and no compiled one, such as a `prange` worker, is running."""
    if threading.active_count() > 1 or _thread._count():
        return False
    with contextlib.suppress(OSError):  # Without /proc, or as a thread ends.
        for task in set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}:
            with open(f"/proc/self/task/{task}/stat", "rb", buffering=0) as stat:
                name, _, rest = stat.read(100).rpartition(b") ")
            if rest.startswith(b"R") and b"(ompi-py-" not in name:
                return False
    return True


class Vigil:
    """What is known of one wait."""

    def __init__(self, since: int) -> None:
        self.since = since
        self.next_look = 0.0
        self.departures = 0
        self.needs: list[Need] | None = None
        """As they were once, since asking costs as much as the wait has requests."""
        self.is_unwinding: bool | None = None
        self.is_alone = False
        self.activity: int | None = None
        self.quiet_looks = 0
        self.killed: set[int] = set()
        self.looks_since_kill = 0

    def note(self, activity: int | None, absences: dict[int, int]) -> None:
        self.is_alone = _is_alone()
        is_quiet = activity is not None and activity == self.activity and self.is_alone
        self.quiet_looks = self.quiet_looks + 1 if is_quiet else 0
        killed = {rank for rank, fate in absences.items() if fate == KILLED}
        self.looks_since_kill = self.looks_since_kill + 1 if killed == self.killed else 0
        self.activity, self.killed = activity, killed


def _to_blame(need: Need, others: Sequence[int], gone: Mapping[int, int], is_quiet: bool) -> list[int]:
    """The ranks for want of which the need can never be met, or, after a failure, may never be."""
    sources = [need.peer] if need.peer >= 0 else others
    if need.kind in SERVED_AFTER_EXIT:
        return [rank for rank in sources if gone.get(rank) == KILLED]
    if need.kind in (Kind.NATIVE_REQUEST, Kind.NOTHING):
        return []
    lost = [rank for rank in sources if gone.get(rank, EXITED) != EXITED]
    if lost or need.may_be_met_from_outside():
        return lost
    # With no peer named, another thread of this rank could still meet it.
    return list(sources) if (need.peer >= 0 or is_quiet) and all(rank in gone for rank in sources) else []


class Watcher:
    def __init__(
        self, inquiry: Inquiry, timeout: float, finds_stalls: bool, detector: Detector | None
    ) -> None:
        self._inquiry = inquiry
        self._timeout = timeout
        self._finds_stalls = finds_stalls
        self._detector = detector
        self._threads = threading.local()

    def __call__(self, wait: LongWait) -> None:
        if wait.is_poll:
            self._look_at_poll(wait)
            return
        vigil = getattr(self._threads, "vigil", None)
        if vigil is None or vigil.since != wait.since:
            vigil = self._threads.vigil = Vigil(wait.since)
        if 0 < self._timeout <= wait.seconds:
            self._time_out(wait)
        if wait.seconds < vigil.next_look and wait.departures == vigil.departures:
            return
        vigil.next_look = wait.seconds + min(wait.seconds / 16, _LONGEST_PAUSE)
        vigil.departures = wait.departures
        absences, is_settled = self._inquiry.absences(False), wait.seconds >= _SETTLED_SECONDS
        if absences or is_settled:
            vigil.note(self._inquiry.activity(), absences)
        if absences and (not vigil.killed or vigil.looks_since_kill >= _LOOKS_AFTER_KILL):
            self._raise_if_hopeless(wait, absences, vigil.quiet_looks >= _QUIET_LOOKS)
        if vigil.needs is None and (is_settled or self._inquiry.knows_of_failure):
            vigil.needs = self._needs_of(wait)
            for need in vigil.needs:
                self._inquiry.knock_on_other_node(need.peer)
        if is_settled:
            self._look_at_settled(wait, vigil)

    def _look_at_settled(self, wait: LongWait, vigil: Vigil) -> None:
        if vigil.is_unwinding is None:
            is_finalizing = any(need.kind is Kind.ROLL_CALL for need in vigil.needs or ())
            vigil.is_unwinding = bool(sys.exc_info()[0] if is_finalizing else failure_under_way())
            self._inquiry.spread_unwinding()
        stall = reports.describe_stall(wait.since)
        if stall and (needs := self._unmet_needs_of(wait)):
            raise PeerError(f"{stall}, while {describe_wait(self._inquiry, needs)}")
        needs_peers = self._finds_stalls and not any(map(Need.may_be_met_from_outside, vigil.needs or ()))
        is_alone = needs_peers and vigil.is_alone
        reports.describe_own_wait(
            is_alone, is_alone or (needs_peers and _has_only_daemons()), vigil.is_unwinding
        )
        if self._detector is not None:
            self._detector.look(wait, vigil.quiet_looks)

    def _look_at_poll(self, poll: LongWait) -> None:
        """A rank that has merely exited is no reason to raise: the program may only be looking."""
        absences = self._inquiry.absences(True)
        self._raise_if_hopeless(poll, {r: fate for r, fate in absences.items() if fate != EXITED}, False)
        for need in self._needs_of(poll):
            for rank in [need.peer] if need.peer >= 0 else need.members or ():
                self._inquiry.knock_on_other_node(rank)

    def _needs_of(self, wait: LongWait) -> list[Need]:
        return read_needs(self._inquiry, wait.explain()[1])

    def _unmet_needs_of(self, wait: LongWait) -> list[Need]:
        """None, if it is about to end."""
        needs = self._needs_of(wait)
        return [] if any(need.kind is Kind.NOTHING for need in needs) else needs

    def _time_out(self, wait: LongWait) -> None:
        if needs := self._unmet_needs_of(wait):
            raise WaitTimeout(f"{describe_wait(self._inquiry, needs)} (wait_timeout={self._timeout:g} s)")

    def _raise_if_hopeless(self, wait: LongWait, gone: Mapping[int, int], is_quiet: bool) -> None:
        if wait.departures != self._inquiry.departures:
            return  # A rank's last message may have come since the wait last looked.
        needs_all, rows = wait.explain()
        needs, blamed, has_hope = read_needs(self._inquiry, rows), set(), False
        for need in needs:
            members = (need.members or range(self._inquiry.size)) if need.peer < 0 else ()
            others = [rank for rank in members if rank != self._inquiry.rank]
            ranks = _to_blame(need, others, gone, is_quiet)
            if need.kind is Kind.REFUSED_SEND and not wait.is_poll:
                ranks = [need.peer]
            if need.kind is Kind.NOTHING and not needs_all:
                return
            has_hope |= not ranks and not needs_all
            blamed.update(ranks)
        if blamed and not (has_hope and all(gone.get(rank, EXITED) == EXITED for rank in blamed)):
            fates = [self._fate_of(rank, gone.get(rank, EXITED)) for rank in sorted(blamed)]
            raise PeerError(f"{abridged(fates, ', ')}, while {describe_wait(self._inquiry, needs)}")

    def _fate_of(self, rank: int, fate: int) -> str:
        return reports.describe_failure(rank) if fate == FAILED else f"rank {rank} {_FATES[fate]}"


def watch_waits(pml: Pml, settings: Settings) -> None:
    inquiry = Inquiry(pml)
    timeout, on_deadlock = settings.fraction("wait_timeout"), settings.word("on_deadlock")
    finds_stalls = on_deadlock != "ignore" and not 0 < timeout <= _SHORT_TIMEOUT
    detector = Detector(inquiry, on_deadlock == "abort") if finds_stalls and inquiry.is_one_node else None
    inquiry.watch(Watcher(inquiry, timeout, finds_stalls, detector), min(timeout or 1, 1))
    wrap_handlers()
    report_state_on_signal(inquiry)
