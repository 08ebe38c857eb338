"""Finding that all ranks of a one-node job wait for each other. Once one has left, `coordinator` does that.

A *spell* is a time in which a rank stays in one wait, has no other thread, and neither sends nor receives.
The rank shows it on its poster, and counts each look that finds it unbroken. Suppose that every rank is seen
in a spell, and later in the same spell with two more looks. Then each has polled and tested its condition
after the last rank fell still, so none can ever move. A slow rank is in no spell, or does not count.
"""

from __future__ import annotations

import itertools
import os

from ..pml.inquiry import Inquiry, LongWait
from .aborting import abort_now
from .needs import describe_needs, describe_unreceived, place_in_program, read_needs

_LOOKS_TO_CONFIRM = 10  # Two are proof. The rest give a PeerError the time to come first.


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


class Detector:
    def __init__(self, inquiry: Inquiry, aborts: bool) -> None:
        self._inquiry = inquiry
        self._aborts = aborts
        self._spells = itertools.count(1)
        self._latest_look = (0, 0)
        self._is_in_spell = False
        self._first_seen: dict[int, tuple[int, int]] = {}
        self._has_reported = False

    def look(self, wait: LongWait, quiet_looks: int) -> None:
        if not quiet_looks:
            return
        if self._latest_look != (wait.since, quiet_looks - 1):
            self._begin_spell(wait)
        self._latest_look = wait.since, quiet_looks
        if not self._is_in_spell:
            return
        self._inquiry.count_look()
        if self._inquiry.rank == 0:
            self._survey()

    def _begin_spell(self, wait: LongWait) -> None:
        needs = read_needs(self._inquiry, wait.explain()[1])
        self._is_in_spell = not any(need.may_be_met_from_outside() for need in needs)
        if self._is_in_spell:
            cells = (
                describe_needs(needs),
                place_in_program()[-400:],
                describe_unreceived(self._inquiry, needs),
            )
            self._inquiry.begin_spell(next(self._spells), "\n".join(cells))

    def _survey(self) -> None:
        ranks = range(self._inquiry.size)
        posters = {rank: self._inquiry.poster_of(rank) for rank in ranks}
        spells = {rank: spell for rank, (spell, _, _) in posters.items()}
        if spells != {rank: spell for rank, (spell, _) in self._first_seen.items()}:
            # Read again, so that the looks are counted from a time after all of these spells had begun.
            self._first_seen = {rank: (spells[rank], self._inquiry.poster_of(rank)[1]) for rank in ranks}
            self._has_reported = False
        elif not self._has_reported and all(
            spell and looks >= self._first_seen[rank][1] + _LOOKS_TO_CONFIRM
            for rank, (spell, looks, _) in posters.items()
        ):
            self._has_reported = True
            self._report({rank: text for rank, (_, _, text) in posters.items()})

    def _report(self, texts: dict[int, str]) -> None:
        rows = [["rank", "waits in", "at", ""]]
        for rank in range(self._inquiry.size):
            rows.append([str(rank), *texts[rank].split("\n"), "", ""][:4])
        ending = "Ending the job." if self._aborts else "Set on_deadlock=abort to end such a job."
        text = (
            f"ompi-py: deadlock: every rank is waiting, and nothing is in flight.\n{_table(rows)}{ending}\n"
        )
        os.write(2, text.encode(errors="replace"))
        if self._aborts:
            abort_now("on_deadlock", 1)
