"""Turning rows into jobs, running those in interleaved rounds, and keeping what they measured."""

import statistics
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from .environments import Environment
from .jobs import Job, JobError, Readings
from .targets import Figure, Row

# These take seconds by design and average over them, so they sit out two rounds in three.
LONG_BENCHMARKS = {"oshm_response_asleep", "oshm_response_busy", "wait_cpu", "idle_cpu"}


class Measurements:
    """The jobs that some rows need, and their readings so far.

    `others` has the environments of the peers that bring their own library; None for one that is missing.
    """

    def __init__(
        self,
        rows: Iterable[Row],
        environments: Sequence[Environment],
        others: Mapping[str, Environment | None],
    ) -> None:
        self.environments = environments
        self.failures: dict[Job, str] = {}
        self.missing: set[str] = set()
        self._others = others
        self._sizes: dict[Job, set[int]] = {}
        self._readings: dict[Job, list[Readings]] = {}
        for row in rows:
            self._plan("ours", row.figure)
            if row.peer:
                self._plan(row.peer.impl, row.peer.figure or row.figure)

    def homes(self, impl: str) -> Sequence[Environment]:
        """Return the environments in which `impl` is expected to run."""
        if impl in self._others:
            return [home] if (home := self._others[impl]) else []
        return self.environments

    def run(self, rounds: int) -> None:
        """Run every job. One that fails is reported at once, and not tried again."""
        schedule = list(self._schedule(rounds))
        for done, job in enumerate(schedule):
            if job in self.failures:
                continue
            _show_progress(f"[{done + 1}/{len(schedule)}] {job}")
            try:
                self._readings.setdefault(job, []).append(job.run(self._sizes[job]))
            except JobError as error:
                self.failures[job] = str(error)
                _show_progress("")
                print(f"FAILED {job}: {error}", file=sys.stderr)
        _show_progress("")

    def failed(self, environment: Environment, impl: str, figure: Figure) -> bool:
        """Tell whether the job behind a figure failed in any round."""
        return _job(environment, impl, figure) in self.failures

    def samples(self, environment: Environment, impl: str, figure: Figure) -> list[float]:
        """Return a figure from each round; none if its job ever failed."""
        if self.failed(environment, impl, figure):
            return []
        rounds = self._readings.get(_job(environment, impl, figure), [])
        return [readings[figure.case, figure.metric] for readings in rounds]

    def value(self, environment: Environment, impl: str, figure: Figure) -> float | None:
        """Return the median over the rounds or, for a worst case, the worst."""
        samples = self.samples(environment, impl, figure)
        if not samples:
            return None
        return max(samples) if figure.metric.startswith("worst") else statistics.median(samples)

    def _plan(self, impl: str, figure: Figure) -> None:
        for environment in self.homes(impl):
            if lacking := environment.lacks(impl, figure.benchmark):
                self.missing.add(
                    f"{impl} on {environment.name}: {environment.path} lacks {', '.join(lacking)}"
                )
                continue
            sizes = self._sizes.setdefault(_job(environment, impl, figure), set())
            if isinstance(figure.case, int):
                sizes.add(figure.case)

    def _schedule(self, rounds: int) -> Iterator[Job]:
        """Run rivals back to back, so that they see the same machine, and rotate who goes first."""
        contests = [list(jobs) for _, jobs in groupby(sorted(self._sizes, key=_contest), key=_contest)]
        for number in range(rounds):
            for rivals in contests:
                if number % 3 == 0 or rivals[0].benchmark not in LONG_BENCHMARKS:
                    first = number % len(rivals)
                    yield from rivals[first:] + rivals[:first]


def _job(environment: Environment, impl: str, figure: Figure) -> Job:
    return Job(environment, impl, figure.benchmark, figure.ranks, figure.tcp, figure.checked)


def _contest(job: Job) -> tuple[str, int, bool]:
    return job.benchmark.removeprefix("oshm_"), job.ranks, job.tcp


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
