"""Finding that all ranks of a one-node job wait for each other. Once one has left, `coordinator` does that.

A *stall* is a time in which a rank stays in one wait, has no other thread, and neither sends nor receives.
The rank shows it in its wait record, and counts each look that finds it unbroken. Suppose that every rank is
seen in a stall, and later in the same stall with two more looks. Then each has polled and tested its
condition after the last rank fell still, so none can ever move. A slow rank is in no stall, or does not
count.
"""

from __future__ import annotations

import itertools
import os

from ..runtime.abort import abort_now
from .introspect import EngineView, LongWait
from .text import align
from .wait_reasons import describe_reasons, describe_unreceived, place_in_program, read_reasons

_LOOKS_TO_CONFIRM = 10  # Two are proof. The rest give a PeerError the time to come first.


def _table(rows: list[list[str]]) -> str:
    return "".join(f"  {line}\n" for line in align(rows, "<" * len(rows[0])))


class Detector:
    def __init__(self, view: EngineView, aborts: bool) -> None:
        self._view = view
        self._aborts = aborts
        self._stalls = itertools.count(1)
        self._latest_look = (0, 0)
        self._is_stalled = False
        self._first_seen: dict[int, tuple[int, int]] = {}
        self._has_reported = False

    def look(self, wait: LongWait, quiet_looks: int) -> None:
        if not quiet_looks:
            return
        if self._latest_look != (wait.since, quiet_looks - 1):
            self._begin_stall(wait)
        self._latest_look = wait.since, quiet_looks
        if not self._is_stalled:
            return
        self._view.count_look()
        if self._view.rank == 0:
            self._survey()

    def _begin_stall(self, wait: LongWait) -> None:
        reasons = read_reasons(self._view, wait.explain()[1])
        self._is_stalled = not any(reason.may_be_met_from_outside() for reason in reasons)
        if self._is_stalled:
            cells = (
                describe_reasons(reasons),
                place_in_program()[-400:],
                describe_unreceived(self._view, reasons),
            )
            self._view.begin_stall(next(self._stalls), "\n".join(cells))

    def _survey(self) -> None:
        ranks = range(self._view.size)
        records = {rank: self._view.wait_record_of(rank) for rank in ranks}
        stalls = {rank: stall for rank, (stall, _, _) in records.items()}
        if stalls != {rank: stall for rank, (stall, _) in self._first_seen.items()}:
            # Read again, so that the looks are counted from a time after all of these stalls had begun.
            self._first_seen = {rank: (stalls[rank], self._view.wait_record_of(rank)[1]) for rank in ranks}
            self._has_reported = False
        elif not self._has_reported and all(
            stall and looks >= self._first_seen[rank][1] + _LOOKS_TO_CONFIRM
            for rank, (stall, looks, _) in records.items()
        ):
            self._has_reported = True
            self._report({rank: text for rank, (_, _, text) in records.items()})

    def _report(self, texts: dict[int, str]) -> None:
        rows = [["rank", "waits in", "at", ""]]
        for rank in range(self._view.size):
            rows.append([str(rank), *texts[rank].split("\n"), "", ""][:4])
        ending = "Ending the job." if self._aborts else "Set on_deadlock=abort to end such a job."
        text = (
            f"ompi-py: deadlock: every rank is waiting, and nothing is in flight.\n{_table(rows)}{ending}\n"
        )
        os.write(2, text.encode(errors="replace"))
        if self._aborts:
            abort_now("on_deadlock", 1)
