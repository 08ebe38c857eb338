"""Benchmarks made of many named cases, which share one launch because a launch costs more than a case.

A case is written NAME, or NAME:SIZE if it has a message size.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from .impls import MpiJob, ShmemJob
from .sizes import parse_size
from .timing import Options, Result, Results

Job = TypeVar("Job", MpiJob, ShmemJob)

ELEMENT = 8  # sizes are whole numbers of float64


@dataclass(frozen=True)
class Cases(Generic[Job]):
    """Functions by name. Every rank calls them, and one that takes no part returns None."""

    plain: Mapping[str, Callable[[Job, Options], Result | None]] = field(default_factory=dict)
    sized: Mapping[str, Callable[[Job, Options, int], Result | None]] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.plain, *self.sized)

    def check(self, case: str) -> None:
        """Raise ValueError unless `measure` would understand the case."""
        name, colon, size = case.partition(":")
        if name not in self.names:
            raise ValueError(f"there is no case {name!r}; choose from {', '.join(self.names)}")
        if colon and name in self.plain:
            raise ValueError(f"{name} has no message size; leave out :{size}")
        if colon and (parse_size(size) == 0 or parse_size(size) % ELEMENT):
            raise ValueError(f"{name} needs a positive multiple of {ELEMENT} B, not {size}")

    def measure(self, job: Job, options: Options) -> Results:
        """Measure the chosen cases, or all. One that names no size is measured at each size."""
        for case in options.cases or self.names:
            sweep = [f"{case}:{size}" for size in options.sizes] if case in self.sized else [case]
            for label in sweep:
                name, _, size = label.partition(":")
                if size:
                    result = self.sized[name](job, options, parse_size(size))
                else:
                    result = self.plain[name](job, options)
                if result is not None:
                    yield replace(result, case=label)
