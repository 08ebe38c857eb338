"""The form of a target: what is measured, against whom, and what must hold."""

from dataclasses import dataclass
from enum import Enum

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Figure:
    """One number from one benchmark."""

    benchmark: str
    case: int | str  # a size, or the name of a case
    metric: str = "us"
    ranks: int = 2
    tcp: bool = False  # on pretend nodes, with TCP on loopback between them
    per_node: int = 1  # ranks on each of those
    parameter: str = ""  # one of ours, as NAME=VALUE; FILE stands for a temporary one
    # The best of many short runs, in place of the median of a few. A busy host only ever adds time, so this
    # can tell apart two sides that differ by a few per cent.
    best: bool = False


@dataclass(frozen=True)
class Peer:
    """What our figure is set against. Of the MPIs that can run it, the fastest counts."""

    impl: str
    figure: Figure | None = None  # where it is not the row's own
    same_mpi: bool = False  # count only the MPI that ours ran on
    label: str = ""


class Goal(Enum):
    """How a row's bound is read."""

    SPEEDUP = "speedup"  # the peer's figure over ours is at least the bound
    WITHIN = "within"  # our figure over the peer's is at most the bound
    UNDER = "under"  # our figure itself is below the bound
    EXTRA = "extra"  # our figure less the peer's, for each of the row's calls, is at most the bound


@dataclass(frozen=True)
class Row:
    """One target. With no bound, the row is shown only for reference."""

    name: str
    figure: Figure
    peer: Peer | None
    bound: float | None
    goal: Goal = Goal.SPEEDUP
    calls: int = 1  # how many the figure holds
    further: bool = False  # it would add much to every run, so only --all or --rows brings it in
    on_request: bool = False  # always printed, but so long that it is measured only when asked for
