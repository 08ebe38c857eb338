"""Judging each row on each MPI, and laying the verdicts out as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .environments import Environment
from .rounds import Measurements
from .rows import Goal, Row

UNITS = {
    "us": "us",
    "ms": "ms",
    "median_ms": "ms",
    "worst_ms": "ms",
    "cpu_percent": "%",
    "wait_percent": "%",
    "mib": "MiB",
    "s": "s",
}


@dataclass
class Verdict:
    """One row, with ours on one MPI."""

    row: str
    mpi: str
    unit: str
    goal: str
    bound: float | None
    ours: float | None
    ours_samples: list[float]
    peer: float | None = None
    peer_name: str = ""
    peer_samples: dict[str, list[float]] = field(default_factory=dict)  # on every MPI that counted
    ratio: float | None = None
    extra: float | None = None  # for each call
    outcome: str = ""


def judge(row: Row, environment: Environment, measured: Measurements) -> Verdict:
    """Set ours in `environment` against the row's peer and bound."""
    verdict = Verdict(
        row.name,
        environment.name,
        UNITS[row.figure.metric],
        row.goal.value,
        row.bound,
        measured.value(environment, "ours", row.figure),
        measured.samples(environment, "ours", row.figure),
    )
    peer_failed = False
    if row.peer:
        impl, figure = row.peer.impl, row.peer.figure or row.figure
        verdict.peer_name = label = row.peer.label or impl
        for home in [environment] if row.peer.same_mpi else measured.homes(impl, figure.benchmark):
            peer_failed |= measured.failed(home, impl, figure)
            verdict.peer_samples[home.name] = measured.samples(home, impl, figure)
            value = measured.value(home, impl, figure)
            if value is not None and (verdict.peer is None or value < verdict.peer):
                verdict.peer, verdict.peer_name = value, f"{label}, {home.vendor}"

    ours, peer = verdict.ours, verdict.peer
    if measured.failed(environment, "ours", row.figure):
        verdict.outcome = "FAILED"
    elif ours is None:
        verdict.outcome = f"on request: --rows {row.name.split()[0]}" if row.on_request else "ours missing"
    elif row.goal is Goal.UNDER:
        verdict.outcome = _outcome(row, ours)
    elif peer_failed:  # the MPI that failed may be the faster one, so the other cannot stand in
        verdict.outcome = "peer FAILED"
    elif peer is None:
        verdict.outcome = "peer missing"
    elif row.goal is Goal.EXTRA:
        verdict.extra = (ours - peer) / row.calls
        verdict.outcome = _outcome(row, verdict.extra)
    else:
        verdict.ratio = peer / ours if row.goal is Goal.SPEEDUP else ours / peer
        verdict.outcome = _outcome(row, verdict.ratio)
    return verdict


def format_table(verdicts: Sequence[Verdict]) -> str:
    """Return aligned columns, naming each row once."""
    lines = [("Row", "Ours on", "Ours", "Peer", "Peer is", "Ratio", "Target", "")]
    previous = None
    for verdict in verdicts:
        lines.append(
            (
                "" if verdict.row == previous else verdict.row,
                verdict.mpi,
                _number(verdict.ours, f" {verdict.unit}"),
                _number(verdict.peer, f" {verdict.unit}"),
                verdict.peer_name,
                _number(verdict.ratio, "x")
                if verdict.extra is None
                else f"{verdict.extra:+.3f} {verdict.unit}",
                _target(verdict),
                verdict.outcome,
            )
        )
        previous = verdict.row
    return align(lines, "<<>><><<")


def align(lines: Sequence[Sequence[str]], sides: str) -> str:
    """Return the cells in columns; `sides` has a < or a > for each."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "\n".join(layout.format(*line).rstrip() for line in lines)


def _outcome(row: Row, value: float) -> str:
    if row.bound is None:
        return "for reference"
    holds = {
        Goal.SPEEDUP: value >= row.bound,
        Goal.WITHIN: value <= row.bound,
        Goal.UNDER: value < row.bound,
        Goal.EXTRA: value <= row.bound,
    }
    return "met" if holds[row.goal] else "missed"


def _target(verdict: Verdict) -> str:
    if verdict.bound is None:
        return "-"
    forms = {
        Goal.SPEEDUP: ">= {:g}x",
        Goal.WITHIN: "<= {:g}x",
        Goal.UNDER: "< {:g} {}",
        Goal.EXTRA: "<= +{:g} {}",
    }
    return forms[Goal(verdict.goal)].format(verdict.bound, verdict.unit)


def _number(value: float | None, suffix: str) -> str:
    if value is None:
        return "-"
    decimals = 3 if value < 1 else 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:.{decimals}f}{suffix}"
