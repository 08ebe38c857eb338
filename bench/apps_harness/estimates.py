"""The statistics: a speed-up with its interval, and the ceiling that a share of communication sets."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Student's t for a two-sided 95% interval, by degrees of freedom. Between entries the wider one serves.
STUDENT = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262}
STUDENT |= {11: 2.201, 14: 2.145, 19: 2.093, 29: 2.045, 59: 2.001}
STRETCHES = 5

Pair = Sequence[tuple[float, float]]
"""What one pair of jobs measured: for each turn, the seconds without the runner and with it."""


@dataclass(frozen=True)
class Speedup:
    """An estimate, and its 95% interval."""

    value: float
    low: float
    high: float


def estimate_speedup(pairs: Sequence[Pair]) -> Speedup:
    """A pair of jobs is one sample, however many turns it took: each job keeps its own luck throughout.

    A lone pair is cut into stretches, whose interval knows nothing of that luck.
    """
    if len(pairs) == 1:
        length = max(2, len(pairs[0]) // STRETCHES)
        pairs = [pairs[0][start : start + length] for start in range(0, len(pairs[0]), length)]
    logs = [statistics.median(math.log(plain / ours) for plain, ours in pair) for pair in pairs]
    mean = statistics.fmean(logs)
    if len(logs) == 1:
        return Speedup(math.exp(mean), 0, math.inf)
    t = STUDENT[max(degrees for degrees in STUDENT if degrees < len(logs))]
    margin = t * statistics.stdev(logs) / math.sqrt(len(logs))
    return Speedup(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def busiest_share(runs: Sequence[Sequence[Mapping[str, float]]]) -> float:
    """Return the share of a run that the rank with the most other work spends in communication.

    Free communication would leave that rank's work. The others' shares include waiting for it.
    """
    return statistics.median(
        1
        - max(rank["wall_seconds"] - rank["communication_seconds"] for rank in ranks)
        / max(rank["wall_seconds"] for rank in ranks)
        for ranks in runs
    )


def ceiling(speedup: float, share: float) -> float:
    """Return the speed-up over mpi4py that free communication would give.

    Amdahl's 1 / (1 - s) needs the share s of the run without the runner, which has no profile. The other
    work is the same in both runs, so 1 - s is (1 - share) / speedup, where `share` is with the runner.
    """
    return speedup / (1 - share) if share < 1 else math.inf
