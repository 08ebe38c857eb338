"""The watcher of long waits. Each calls it every 50 ms, and it raises if the wait cannot or may not go on.

Once a rank has failed, calls that poll in vain consult it too.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Mapping, Sequence

from ..compat.asyncio_loop import has_only_the_await_left
from ..compat.cpython import may_have_other_threads
from ..compat.cpython_signal import wrap_handlers
from ..errors import MIXING_REMEDY, MixedTrafficError, PeerError, WaitTimeout
from ..mca.settings import Settings
from ..pml.create import Pml
from ..pml.wait_reasons import ReasonKind
from ..runtime import reports
from ..runtime.uncaught import failure_under_way
from .deadlock import Detector
from .introspect import EXITED, FAILED, KILLED, UNWINDING, EngineView, LongWait
from .mixed_traffic import LASTING_SECONDS, find_native_message, mixed_traffic_error
from .state_signal import report_state_on_signal
from .wait_reasons import SERVED_AFTER_EXIT, WaitReason, abridged, describe_wait, read_reasons

# The engine is driven between looks. After these, all that a rank sent before it was killed has been seen.
_LOOKS_AFTER_KILL = 3
_QUIET_LOOKS = 3  # A compiled thread may be between two tasks at any one.
_SETTLED_SECONDS = 0.5  # Shorter waits subscribe to no peer, and are in no deadlock.
_LONGEST_PAUSE = 0.2  # Between looks, which cost more than the rest of an idle wait.
_SHORT_TIMEOUT = 5  # It explains a wait as soon as the table would, and the program may go on after it.
_FATES = {EXITED: "has exited", KILLED: "was killed", UNWINDING: "has an exception under way"}


def _has_only_daemons() -> bool:
    """Beside this thread, which is the main one."""
    others = set(threading.enumerate()) - {threading.main_thread()}
    return threading.get_ident() == threading.main_thread().ident and all(thread.daemon for thread in others)


def _is_alone() -> bool:
    """No other Python thread exists, and no compiled one, such as a `prange` worker, is running."""
    if may_have_other_threads():
        return False
    with contextlib.suppress(OSError):  # Without /proc, or as a thread ends.
        for task in set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}:
            with open(f"/proc/self/task/{task}/stat", "rb", buffering=0) as stat:
                name, _, rest = stat.read(100).rpartition(b") ")
            if rest.startswith(b"R") and b"(ompi-py-" not in name:
                return False
    return True


class WaitHistory:
    """What is known of one wait."""

    def __init__(self, since: int) -> None:
        self.since = since
        self.next_look = 0.0
        self.departures = 0
        self.reasons: list[WaitReason] | None = None
        """As they were once, since asking costs as much as the wait has requests."""
        self.posted: list[WaitReason] | None = None
        """Those of all requests, likewise."""
        self.is_unwinding: bool | None = None
        self.is_alone = False
        self.activity: int | None = None
        self.quiet_looks = 0
        self.killed: set[int] = set()
        self.looks_since_kill = 0
        self.native_message_since: float | None = None

    def note(self, activity: int | None, absences: dict[int, int]) -> None:
        self.is_alone = _is_alone()
        is_quiet = activity is not None and activity == self.activity and self.is_alone
        self.quiet_looks = self.quiet_looks + 1 if is_quiet else 0
        killed = {rank for rank, fate in absences.items() if fate == KILLED}
        self.looks_since_kill = self.looks_since_kill + 1 if killed == self.killed else 0
        self.activity, self.killed = activity, killed


def _to_blame(
    reason: WaitReason, others: Sequence[int], gone: Mapping[int, int], is_quiet: bool
) -> list[int]:
    """The ranks for want of which the need can never be met, or, after a failure, may never be."""
    sources = [reason.peer] if reason.peer >= 0 else others
    if reason.kind in SERVED_AFTER_EXIT:
        return [rank for rank in sources if gone.get(rank) == KILLED]
    if reason.kind in (ReasonKind.A_NATIVE_REQUEST, ReasonKind.NOTHING):
        return []
    lost = [rank for rank in sources if gone.get(rank, EXITED) != EXITED]
    if lost or reason.may_be_met_from_outside():
        return lost
    # With no peer named, another thread of this rank could still meet it.
    return list(sources) if (reason.peer >= 0 or is_quiet) and all(rank in gone for rank in sources) else []


class Watcher:
    def __init__(
        self, view: EngineView, timeout: float, finds_stalls: bool, detector: Detector | None
    ) -> None:
        self._view = view
        self._timeout = timeout
        self._finds_stalls = finds_stalls
        self._detector = detector
        self._threads = threading.local()

    def __call__(self, wait: LongWait) -> None:
        if wait.is_poll:
            self._look_at_poll(wait)
            return
        history = getattr(self._threads, "history", None)
        if history is None or history.since != wait.since:
            history = self._threads.history = WaitHistory(wait.since)
        if 0 < self._timeout <= wait.seconds:
            self._time_out(wait)
        if wait.seconds < history.next_look and wait.departures == history.departures:
            return
        history.next_look = wait.seconds + min(wait.seconds / 16, _LONGEST_PAUSE)
        history.departures = wait.departures
        absences, is_settled = self._view.absences(False), wait.seconds >= _SETTLED_SECONDS
        if absences or is_settled:
            history.note(self._view.activity(), absences)
        if absences and (not history.killed or history.looks_since_kill >= _LOOKS_AFTER_KILL):
            self._raise_if_hopeless(wait, absences, history.quiet_looks >= _QUIET_LOOKS)
        if history.reasons is None and (is_settled or self._view.knows_of_failure):
            history.reasons = self._reasons_of(wait)
            for reason in history.reasons:
                self._view.subscribe_on_other_node(reason.peer)
        if is_settled:
            self._look_at_settled(wait, history)

    def _look_at_settled(self, wait: LongWait, history: WaitHistory) -> None:
        if history.is_unwinding is None:
            is_finalizing = any(reason.kind is ReasonKind.EXIT_BARRIER for reason in history.reasons or ())
            history.is_unwinding = bool(sys.exc_info()[0] if is_finalizing else failure_under_way())
            self._view.spread_unwinding()
        self._look_for_native_message(wait, history)
        stall = reports.describe_stall(wait.since)
        if stall and (reasons := self._unmet_reasons_of(wait)):
            remedy = f". {MIXING_REMEDY}" * (stall[0] is MixedTrafficError)
            raise stall[0](f"{stall[1]}, while {describe_wait(self._view, reasons)}{remedy}")
        needs_peers = self._finds_stalls and not any(
            map(WaitReason.may_be_met_from_outside, history.reasons or ())
        )
        is_alone = needs_peers and history.is_alone
        has_only_daemons = is_alone or (needs_peers and _has_only_daemons())
        is_collective = any(map(WaitReason.is_of_collective, history.reasons or ()))
        reports.describe_own_wait(is_alone, has_only_daemons, history.is_unwinding, is_collective)
        if self._detector is not None:
            self._detector.look(wait)

    def _look_for_native_message(self, wait: LongWait, history: WaitHistory) -> None:
        """A native sender may be stuck for want of any posted receive, not just those that we wait for."""
        if history.posted is None:
            history.posted = read_reasons(self._view, self._view.requests())
        if not find_native_message([*(history.reasons or ()), *history.posted]):
            history.native_message_since = None
        elif history.native_message_since is None:
            history.native_message_since = wait.seconds
        elif wait.seconds - history.native_message_since >= LASTING_SECONDS:
            history.posted = read_reasons(self._view, self._view.requests())
            if reasons := self._unmet_reasons_of(wait):
                self._raise_if_mixed([*reasons, *history.posted])

    def _raise_if_mixed(self, reasons: Sequence[WaitReason]) -> None:
        if finding := find_native_message(reasons):
            raise mixed_traffic_error(self._view.rank, finding)

    def _look_at_poll(self, poll: LongWait) -> None:
        """A rank that has merely exited is a reason to raise only from an `await`: a poll may only look."""
        absences = self._view.absences(not poll.is_await)
        gone = {rank: fate for rank, fate in absences.items() if fate != EXITED or poll.is_await}
        is_quiet = poll.is_await and bool(gone) and has_only_the_await_left() and _is_alone()
        self._raise_if_hopeless(poll, gone, is_quiet)
        for reason in self._reasons_of(poll):
            for rank in [reason.peer] if reason.peer >= 0 else reason.members or ():
                self._view.subscribe_on_other_node(rank)

    def _reasons_of(self, wait: LongWait) -> list[WaitReason]:
        return read_reasons(self._view, wait.explain()[1])

    def _unmet_reasons_of(self, wait: LongWait) -> list[WaitReason]:
        """None, if it is about to end."""
        reasons = self._reasons_of(wait)
        return [] if any(reason.kind is ReasonKind.NOTHING for reason in reasons) else reasons

    def _time_out(self, wait: LongWait) -> None:
        if reasons := self._unmet_reasons_of(wait):
            raise WaitTimeout(f"{describe_wait(self._view, reasons)} (wait_timeout={self._timeout:g} s)")

    def _raise_if_hopeless(self, wait: LongWait, gone: Mapping[int, int], is_quiet: bool) -> None:
        if wait.departures != self._view.departures:
            return  # A rank's last message may have come since the wait last looked.
        needs_all, rows = wait.explain()
        reasons, blamed, has_hope = read_reasons(self._view, rows), set(), False
        for reason in reasons:
            members = (reason.members or range(self._view.size)) if reason.peer < 0 else ()
            others = [rank for rank in members if rank != self._view.rank]
            ranks = _to_blame(reason, others, gone, is_quiet)
            if reason.kind is ReasonKind.A_REFUSED_SEND and (wait.is_await or not wait.is_poll):
                ranks = [reason.peer]
            if reason.kind is ReasonKind.NOTHING and not needs_all:
                return
            has_hope |= not ranks and not needs_all
            blamed.update(ranks)
        if blamed and not (has_hope and all(gone.get(rank, EXITED) == EXITED for rank in blamed)):
            if all(gone.get(rank, EXITED) == EXITED for rank in blamed):
                self._raise_if_mixed(reasons)
            fates = [self._fate_of(rank, gone.get(rank, EXITED)) for rank in sorted(blamed)]
            raise PeerError(f"{abridged(fates, ', ')}, while {describe_wait(self._view, reasons)}")

    def _fate_of(self, rank: int, fate: int) -> str:
        return reports.describe_failure(rank) if fate == FAILED else f"rank {rank} {_FATES[fate]}"


def watch_waits(pml: Pml, settings: Settings) -> None:
    view = EngineView(pml)
    timeout, on_deadlock = settings.fraction("wait_timeout"), settings.word("on_deadlock")
    finds_stalls = on_deadlock != "ignore" and not 0 < timeout <= _SHORT_TIMEOUT
    detector = Detector(view, on_deadlock) if finds_stalls else None
    view.watch(Watcher(view, timeout, finds_stalls, detector), min(timeout or 1, 1))
    if wrap_handlers():
        report_state_on_signal(view)
