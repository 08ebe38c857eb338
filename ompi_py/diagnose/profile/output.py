"""What rank 0 runs when the job ends: the spool is its standard input, and the trace its descriptor 3."""

import contextlib
import sys

from ...instrument.record import Part
from .report import format_report, name_ranks
from .spool import Spool
from .summary import summarize
from .trace import write_trace


def _say(text: str) -> None:
    with contextlib.suppress(OSError, AttributeError):  # The trace is wanted even if nobody listens.
        sys.stderr.write(text)
        sys.stderr.flush()


def _write_trace(spool: Spool) -> str:
    try:
        with open(3, "w", encoding="ascii") as file:
            written = write_trace(spool, file)
    except OSError as error:
        return f"the trace {spool.job['trace']} is incomplete: {error.strerror}"
    outcome = f"the trace is in {spool.job['trace']}"
    if written["dropped_events"]:
        outcome += f"; its {written['dropped_events']:,} oldest events were dropped (see trace_buffer)"
    if written["missing_ranks"]:
        outcome += f"; nothing came from {name_ranks(written['missing_ranks'])}"
    return outcome


def main() -> None:
    spool = Spool(sys.stdin.buffer)
    if spool.job["profile"]:
        parts = Part.TEXT, Part.SITES, Part.TOTALS
        profiles = {rank: summarize({part: spool.read(rank, part) for part in parts}) for rank in spool.ranks}
        _say(format_report(profiles, spool.size, spool.job["folders"]))
    if spool.job["trace"]:
        _say(f"ompi-py: {_write_trace(spool)}\n")
