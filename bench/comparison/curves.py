"""Latency and bandwidth against size: the figures behind the plot."""

from collections.abc import Iterator
from dataclasses import dataclass

from .environments import Environment, best_when_crowded
from .rounds import Measurements
from .rows import KIB, MIB, Figure

SIZES = (1, 8, 64, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB)


@dataclass(frozen=True)
class Curve:
    """One line, or one for each MPI if its label has a place for the name."""

    label: str
    impl: str
    benchmark: str
    metric: str
    case: str = ""  # for a figure that has no size, drawn as a level line

    def figure(self, size: int) -> Figure:
        return Figure(self.benchmark, self.case or size, self.metric)


CURVES = (
    Curve("ompi-py", "ours", "latency", "us"),
    Curve("mpi4py on {}", "mpi4py", "latency", "us"),
    Curve("C on {}", "bare", "latency_in_c", "us"),
    Curve("memcpy", "bare", "memcpy", "us"),
    Curve("a cache line's trip", "bare", "cache_line", "us", "line"),
    Curve("ompi-py", "ours", "bw", "mb_per_s"),
    Curve("mpi4py on {}", "mpi4py", "bw", "mb_per_s"),
    Curve("memcpy", "bare", "memcpy_bw", "mb_per_s"),
)


def _lines(measured: Measurements) -> Iterator[tuple[Curve, Environment]]:
    for curve in CURVES:
        each = "{}" in curve.label
        for home in measured.environments if each else [best_when_crowded(measured.environments)]:
            yield curve, home


def plan_curves(measured: Measurements) -> None:
    for curve, home in _lines(measured):
        for size in SIZES:
            measured.plan(curve.impl, curve.figure(size), [home])


def read_curves(measured: Measurements) -> list[dict[str, object]]:
    """Return the medians of each line that was measured."""
    lines: list[dict[str, object]] = []
    for curve, home in _lines(measured):
        values = [measured.value(home, curve.impl, curve.figure(size)) for size in SIZES]
        if None not in values:
            label = curve.label.format(home.vendor)
            lines.append({"label": label, "metric": curve.metric, "sizes": SIZES, "values": values})
    return lines
