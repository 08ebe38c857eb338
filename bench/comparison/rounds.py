"""Turning figures into jobs, running those in interleaved rounds, and keeping what they measured."""

import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from tqdm import tqdm

from .environments import Environment, best_when_crowded
from .jobs import Job, Readings
from .processes import JobError
from .rows import Figure

# These take seconds by design, and average over them or hardly vary, so they sit out two rounds in three.
LONG = {
    "oshm_response_asleep",
    "oshm_response_busy",
    "wait_cpu",
    "idle_cpu",
    "oshm_scatter_compiled",
    "datatype_memory",
}
# These take far longer, and hardly vary.
ONCE = {"build", "shared_memory"}
# No MPI library has a part in what these measure.
ON_ONE_MPI = {*ONCE, "cache_line", "memcpy", "memcpy_bw"}


class Measurements:
    """The jobs that some figures need, and their readings so far.

    `others` has the environments of the peers that bring their own library; None for one that is missing.
    """

    def __init__(self, environments: Sequence[Environment], others: Mapping[str, Environment | None]) -> None:
        self.environments = environments
        self.failures: dict[Job, str] = {}
        self.missing: set[str] = set()
        self._others = others
        self._rounds_done = 0
        self._cases: dict[Job, set[int | str]] = {}
        self._readings: dict[Job, list[Readings]] = {}

    def homes(self, impl: str, benchmark: str) -> Sequence[Environment]:
        """Return the environments in which `impl` is expected to run the benchmark."""
        if impl in self._others:
            return [home] if (home := self._others[impl]) else []
        return [best_when_crowded(self.environments)] if benchmark in ON_ONE_MPI else self.environments

    def plan(self, impl: str, figure: Figure, homes: Sequence[Environment] = ()) -> None:
        """Have the next `run` measure a figure; by default in all the homes of `impl`."""
        for home in homes or self.homes(impl, figure.benchmark):
            if lacking := home.lacks(impl, figure.benchmark):
                self.missing.add(f"{impl} on {home.name}: {home.path} lacks {', '.join(lacking)}")
                continue
            self._cases.setdefault(_job(home, impl, figure), set()).add(figure.case)

    def run(self, rounds: int, options: Sequence[str]) -> None:
        """Run what was planned. A job that fails is reported at once, and not tried again."""
        with tqdm(list(self._schedule(rounds)), unit="job", leave=False, disable=None) as progress:
            for job in progress:
                if job in self.failures:
                    continue
                progress.set_postfix_str(str(job))
                try:
                    self._readings.setdefault(job, []).append(job.run(self._cases[job], options))
                except JobError as error:
                    self.failures[job] = str(error)
                    progress.write(f"FAILED {job}: {error}", file=sys.stderr)
        self._cases.clear()
        self._rounds_done += rounds

    def failed(self, environment: Environment, impl: str, figure: Figure) -> bool:
        """Tell whether the job behind a figure failed in any round."""
        return _job(environment, impl, figure) in self.failures

    def samples(self, environment: Environment, impl: str, figure: Figure) -> list[float]:
        """Return a figure from each round that measured it; none if its job ever failed."""
        if self.failed(environment, impl, figure):
            return []
        rounds = self._readings.get(_job(environment, impl, figure), [])
        key = figure.case, figure.metric
        return [readings[key] for readings in rounds if key in readings]

    def value(self, environment: Environment, impl: str, figure: Figure) -> float | None:
        """Return the median over the rounds or, for a worst or a best case, the worst or the best."""
        samples = self.samples(environment, impl, figure)
        if not samples:
            return None
        if figure.best:
            return min(samples)
        return max(samples) if figure.metric.startswith("worst") else statistics.median(samples)

    def _schedule(self, rounds: int) -> Iterator[Job]:
        """Run rivals back to back, so that they see the same machine, and rotate who goes first."""
        contests = [list(jobs) for _, jobs in groupby(sorted(self._cases, key=_contest), key=_contest)]
        for number in range(rounds):
            for rivals in contests:
                benchmark = rivals[0].benchmark
                if number % (rounds if benchmark in ONCE else 3 if benchmark in LONG else 1) == 0:
                    first = (self._rounds_done + number) % len(rivals)
                    yield from rivals[first:] + rivals[:first]


def _job(environment: Environment, impl: str, figure: Figure) -> Job:
    return Job(
        environment,
        impl,
        figure.benchmark,
        figure.ranks,
        figure.tcp,
        figure.per_node,
        figure.parameter,
        figure.best,
    )


def _contest(job: Job) -> tuple[str, int, bool, bool]:
    return job.benchmark.removeprefix("oshm_"), job.ranks, job.tcp, job.best
