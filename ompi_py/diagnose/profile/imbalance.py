"""Finding the code that makes some ranks late: stretches between two calls that take them longer."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from .summary import Place, Profile

LEAST_SHARE_OF_WALL = 0.03


class Stretch(NamedTuple):
    after: Place | None
    """None: from the start."""
    before: Place | None
    """None: until the end."""
    slow_ranks: list[int]
    seconds: float
    """Of the slowest."""
    others_seconds: float | None
    """The median of the other ranks that run it, if any do."""

    @property
    def excess(self) -> float:
        return self.seconds - (self.others_seconds or 0)


def computing_seconds(profile: Profile) -> float:
    idle: float = profile["communication_seconds"] + profile["between_polls_seconds"]
    return max(0.0, float(profile["wall_seconds"]) - idle)


def _place(site: dict[str, Any] | None) -> Place | None:
    return Place(site["file"], site["line"], site["call"]) if site else None


def _stretches_of(profile: Profile) -> Iterator[tuple[Place | None, Place | None, float]]:
    for site in profile["sites"]:
        yield _place(site["follows"]), _place(site), site["computing_before_seconds"]
    yield _place(profile["last_call"]), None, profile["since_last_call_seconds"]


def uneven_stretches(profiles: dict[int, Profile]) -> list[Stretch]:
    """The worst first."""
    seconds: defaultdict[Place | None, dict[int, float]] = defaultdict(dict)
    beginnings = {}
    for rank, profile in profiles.items():
        for after, before, length in _stretches_of(profile):
            seconds[before][rank], beginnings[before, rank] = length, after
    computing = {rank: computing_seconds(profile) for rank, profile in profiles.items()}
    least_excess = LEAST_SHARE_OF_WALL * max(profile["wall_seconds"] for profile in profiles.values())
    mean_computing = statistics.fmean(computing.values())

    found = []
    for before, by_rank in seconds.items():
        slowest, quickest = max(by_rank, key=by_rank.__getitem__), min(by_rank.values())
        is_uneven = by_rank[slowest] - quickest >= max(least_excess, quickest / 5)
        if is_uneven:
            slow = [rank for rank, length in by_rank.items() if 2 * length > by_rank[slowest] + quickest]
        elif len(by_rank) < len(profiles) and computing[slowest] - mean_computing >= least_excess:
            slow = list(by_rank)  # The others take another branch, which is no matter if it is as long.
        else:
            continue
        others = [by_rank[rank] for rank in by_rank.keys() - slow]
        median = statistics.median(others) if others else None
        found.append(Stretch(beginnings[before, slowest], before, sorted(slow), by_rank[slowest], median))
    return sorted((each for each in found if each.excess >= least_excess), key=lambda each: -each.excess)
