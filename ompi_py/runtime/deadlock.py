"""Finding that all ranks of a one-node job wait for each other.

A *spell* is a time in which a rank stays in one wait, has no other thread, and neither sends nor receives.
The rank shows it on its poster, and counts each look that finds it unbroken. Suppose that every rank is seen
in a spell, and later in the same spell with two more looks. Then each has polled and tested its condition
after the last rank fell still, so none can ever move. A slow rank is in no spell, or does not count.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection

from ..pml.inquiry import Inquiry, LongWait
from .aborting import abort_now
from .needs import SERVED_AFTER_EXIT, Need, describe_needs, describe_unreceived, place_in_program, read_needs

_LOOKS_TO_CONFIRM = 10  # Two are proof. The rest give a PeerError the time to come first.


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _may_move_unseen(need: Need, gone: Collection[int]) -> bool:
    """A rank that has exited shows no poster, though its engine may be at work."""
    involves_gone = need.peer in gone if need.peer >= 0 else bool(gone)
    return need.may_be_met_from_outside() or (need.kind in SERVED_AFTER_EXIT and involves_gone)


class Detector:
    def __init__(self, inquiry: Inquiry, aborts: bool) -> None:
        self._inquiry = inquiry
        self._aborts = aborts
        self._spells = itertools.count(1)
        self._latest_look = (0, 0, 0)
        self._is_in_spell = False
        self._first_seen: dict[int, tuple[int, int]] = {}
        self._has_reported = False

    def look(self, wait: LongWait, quiet_looks: int, gone: Collection[int]) -> None:
        if not quiet_looks:
            return
        if self._latest_look != (wait.since, quiet_looks - 1, len(gone)):
            self._begin_spell(wait, gone)
        self._latest_look = wait.since, quiet_looks, len(gone)
        if not self._is_in_spell:
            return
        self._inquiry.count_look()
        present = (rank for rank in range(self._inquiry.size) if rank not in gone)
        if next(present) == self._inquiry.rank:
            self._survey([self._inquiry.rank, *present])

    def _begin_spell(self, wait: LongWait, gone: Collection[int]) -> None:
        needs = read_needs(self._inquiry, wait.explain()[1])
        self._is_in_spell = not any(_may_move_unseen(need, gone) for need in needs)
        if self._is_in_spell:
            cells = (
                describe_needs(needs),
                place_in_program()[-400:],
                describe_unreceived(self._inquiry, needs),
            )
            self._inquiry.begin_spell(next(self._spells), "\n".join(cells))

    def _survey(self, ranks: list[int]) -> None:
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
            rows.append([str(rank), *texts.get(rank, "(has gone)").split("\n"), "", ""][:4])
        ending = "Ending the job." if self._aborts else "Set on_deadlock=abort to end such a job."
        text = (
            f"ompi-py: deadlock: every rank is waiting, and nothing is in flight.\n{_table(rows)}{ending}\n"
        )
        os.write(2, text.encode(errors="replace"))
        if self._aborts:
            abort_now("on_deadlock", 1)
