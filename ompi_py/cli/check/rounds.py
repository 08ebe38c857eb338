"""Testing every pair of ranks, in rounds in which each rank has one partner.

The engine is what is being tested, and may fail for good. So the ranks confer on a native communicator, and
a rank that waits in the engine is called back when its partner gives up or nothing moves.
"""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from mpi4py import MPI

from ...diagnose.statistics import stats
from .schedule import partners
from .traffic import Tally, Traffic

_FINE, _FAILED = 0, 1  # Tags.
_WATCH_SECONDS = 0.25
_NAP_SECONDS = 0.0005


@dataclass
class End:
    """One rank's account of a link."""

    tally: Tally = field(default_factory=Tally)
    transport: str = ""
    damaged_frames: int = 0
    resent_frames: int = 0
    failure: str = ""
    is_cut_short: bool = False


class _PartnerGaveUpError(Exception):
    pass


class _StalledError(Exception):
    pass


def _await(request: MPI.Request, status: MPI.Status | None = None) -> None:
    """Without spinning, which would slow the pairs that are still at work."""
    while not request.Test(status):
        time.sleep(_NAP_SECONDS)


class Tester:
    def __init__(self, comm: MPI.Intracomm, native: MPI.Intracomm, timeout: float) -> None:
        self._comm = comm
        self._native = native
        self._timeout = timeout
        self._traffic = Traffic(comm)

    def _tell(self, peer: int, is_fine: bool) -> bool:
        """Each says once how it stands. True if both are fine."""
        status = MPI.Status()
        sending = self._native.Isend(b"", peer, _FINE if is_fine else _FAILED)
        _await(self._native.Irecv(bytearray(), peer), status)
        _await(sending)
        return is_fine and status.tag == _FINE

    @contextlib.contextmanager
    def _watching(self, peer: int, tally: Tally) -> Iterator[None]:
        seen, since, is_on = tally.exchanges, time.monotonic(), True

        def look(*_: object) -> None:
            nonlocal seen, since
            if not is_on:
                return
            if self._native.Iprobe(peer, _FAILED):
                raise _PartnerGaveUpError
            if tally.exchanges != seen:
                seen, since = tally.exchanges, time.monotonic()
            if time.monotonic() - since > self._timeout:
                raise _StalledError(f"no exchange was completed for {self._timeout:g} s")
            signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS)

        signal.signal(signal.SIGALRM, look)
        signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS)
        try:
            yield
        finally:
            is_on = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _engine_works(self) -> bool:
        try:
            self._comm.Iprobe(self._comm.rank)
        except MPI.Exception:
            return False
        return True

    def _test(self, peer: int, end: End) -> None:
        if not self._tell(peer, not end.is_cut_short and self._engine_works()):
            end.is_cut_short = True
            return
        try:
            with self._watching(peer, end.tally):
                self._traffic.run(peer, end.tally)
        except _PartnerGaveUpError:
            end.is_cut_short = True
        except (MPI.Exception, _StalledError) as error:
            end.is_cut_short, end.failure = True, str(error)
        self._tell(peer, not end.is_cut_short)

    def run(self, repeats: int, on_round: Callable[[int, int], None]) -> dict[int, End]:
        """Collective. Our end of each link, by peer."""
        rounds = partners(self._comm.rank, self._comm.size)
        ends = {peer: End() for peer in rounds if peer is not None}
        total = repeats * len(rounds)
        on_round(0, total)
        for number in range(total):
            if (peer := rounds[number % len(rounds)]) is not None:
                self._test(peer, ends[peer])
            _await(self._native.Ibarrier())
            on_round(number + 1, total)
        for peer, counts in stats()["peers"].items():
            if peer in ends:
                ends[peer].transport = counts["transport"]
                ends[peer].damaged_frames = counts.get("csum_errors", 0)
                ends[peer].resent_frames = counts.get("csum_resent", 0)
        return ends
