"""What was measured of each program on each MPI, and the table that judges it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from comparison.verdicts import align

from .catalog import Program
from .estimates import Pair, Speedup, ceiling, estimate_speedup

LEGEND = """\
Speed-up: mpi4py's time over the runner's, on the same MPI. "?": the target lies inside the interval.
In calls: the busiest rank's share of time in communication, with the runner (profiled) and without (derived).
That includes the time between polls that find nothing. Ceiling: the speed-up if all of it were saved."""


@dataclass
class Row:
    """One program on one MPI."""

    program: Program
    mpi: str
    target: float
    pairs: list[Pair] = field(default_factory=list)
    share: float | None = None
    missing: str = ""  # why it could not be installed
    failure: str = ""


def format_report(rows: Sequence[Row]) -> str:
    """Return the table, the legend, and a line for each row that lacks figures."""
    lines: list[Sequence[str]] = [
        (
            "Program",
            "MPI",
            "mpi4py",
            "Speed-up",
            "95% interval",
            "In calls",
            "without",
            "Ceiling",
            "Target",
            "",
        )
    ]
    for previous, row in zip([None, *rows], rows, strict=False):
        title = "" if previous and previous.program == row.program else row.program.title
        lines.append((title, row.mpi, *_figures(row), f"{row.target:g}x", outcome(row)))

    notes = [LEGEND]
    if any(len(row.pairs) == 1 and not row.failure for row in rows):
        notes.append("*: from one pair of jobs, so without the variation between jobs; --pairs adds more.")
    if unseen := sorted({row.program.unseen for row in rows if row.pairs} - {""}):
        notes.append(
            f"Not seen: the profile cannot see the calls that compiled code makes ({', '.join(unseen)})."
        )
    notes += [f"Missing: {row.program.title}, on {row.mpi}: {row.missing}" for row in rows if row.missing]
    notes += [
        f"FAILED: {row.program.title}, on {row.mpi}, {row.failure.splitlines()[0]}"
        for row in rows
        if row.failure
    ]
    return "\n".join([align(lines, "<<>>>>>>><"), "", *notes])


def outcome(row: Row) -> str:
    """Judge the estimate, with a question mark if the interval allows the opposite."""
    if row.failure or row.missing:
        return "FAILED" if row.failure else "not installed"
    speedup = estimate_speedup(row.pairs)
    doubt = "?" if speedup.low < row.target <= speedup.high else ""
    return ("held" if speedup.value >= row.target else "missed") + doubt


def _figures(row: Row) -> list[str]:
    if row.failure or row.missing:
        return ["-"] * 6
    speedup = estimate_speedup(row.pairs)
    seconds = statistics.median(plain for pair in row.pairs for plain, _ in pair)
    interval = f"{'*' if len(row.pairs) == 1 else ''}{speedup.low:.2f}-{speedup.high:.2f}"
    return [f"{seconds * 1e3:.0f} ms", f"{speedup.value:.2f}x", interval, *_shares(row, speedup)]


def _shares(row: Row, speedup: Speedup) -> list[str]:
    if row.share is None:
        return ["not seen" if row.program.unseen else "-", "-", "-"]
    limit = ceiling(speedup.value, row.share)
    return [f"{row.share:.0%}", f"{max(0, 1 - 1 / limit):.0%}", f"{limit:.2f}x"]
