"""Timing a loop on several ranks at once, and the form in which benchmarks report."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

GOAL_SECONDS = 0.15

Largest = Callable[[float], float]
"""Gives every rank taking part the largest of their values, and so also lines them up."""


@dataclass(frozen=True)
class Options:
    """What the user asked for. With `iterations` None, each benchmark chooses."""

    sizes: tuple[int, ...]
    iterations: int | None
    warmup: int
    seconds: float = GOAL_SECONDS  # how long a run of chosen length should take
    window: int | None = None
    slices: int = 1  # the run that counts is made in so many parts, and the fastest is reported
    cases: tuple[str, ...] = ()  # of a benchmark that has Cases; by default, all


@dataclass(frozen=True)
class Result:
    """One line of output: a size or a named case, and its figures by metric."""

    case: int | str
    metrics: dict[str, float]


Results = Iterator[Result]


@dataclass(frozen=True)
class Timing:
    """The slowest rank's time for the run that counts."""

    iterations: int
    seconds: float

    def result(self, case: int | str, operations: int = 1) -> Result:
        """Report the time of one operation, of which an iteration holds `operations`."""
        microseconds = self.seconds * 1e6 / (self.iterations * operations)
        return Result(case, {"us": microseconds, "iterations": self.iterations})

    def rate(self, size: int, messages: int) -> Result:
        """Report bandwidth and message rate too, for an iteration that moves so many messages."""
        metrics = self.result(size, messages).metrics
        rates = {"mb_per_s": size / metrics["us"], "messages_per_s": 1e6 / metrics["us"]}
        return Result(size, rates | metrics)


def stand_by(iterations: int) -> None:
    """The loop of a rank that is only a target, or a bystander."""


def bare_calls(call: Callable[[], object], iterations: int) -> None:
    """The loop of a call without arguments."""
    for _ in repeat(None, iterations):
        call()


def calls(call: Callable[..., object], first: object, second: object, iterations: int) -> None:
    """The loop of a blocking call."""
    for _ in repeat(None, iterations):
        call(first, second)


def started_calls(start: Callable[..., Any], first: object, second: object, iterations: int) -> None:
    """The loop of a nonblocking call, which is waited for at once."""
    for _ in repeat(None, iterations):
        start(first, second).Wait()


def measure(
    loop: Callable[[int], None],
    largest: Largest,
    options: Options,
    reset: Callable[[], None] = lambda: None,
) -> Timing:
    """Time `loop(iterations)`, collectively.

    `reset` clears the destination before each run, so that a check afterwards sees only the work of the
    run that counts. Every decision rests on the agreed time, so all ranks make the same number of runs.
    """

    def run(iterations: int) -> Timing:
        reset()
        largest(0.0)
        start = time.perf_counter()
        loop(iterations)
        return Timing(iterations, largest(time.perf_counter() - start))

    def fastest(first: Timing, slices: int) -> Timing:
        timings = [first, *(run(first.iterations) for _ in range(slices - 1))]
        return min(timings, key=lambda timing: timing.seconds)

    if options.warmup:
        run(options.warmup)
    if options.iterations:
        return fastest(run(options.iterations), options.slices)

    # Grow from 1, since an oversubscribed peer can take many milliseconds an iteration. Only a run that
    # was planned from an earlier one counts: stopping at the first long run would pick out the stalls.
    iterations, planned, goal = 1, False, options.seconds / options.slices
    while True:
        timing = run(iterations)
        if planned and timing.seconds >= goal / 2:
            timing = fastest(timing, min(options.slices, round(options.seconds / timing.seconds)))
            if timing.seconds >= goal / 4:  # or else the plan rested on stalls
                return timing
        planned = timing.seconds >= goal / 10
        iterations = max(1, round(iterations * goal / timing.seconds)) if planned else 4 * iterations
