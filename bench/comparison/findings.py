"""Where a sweep of sizes shows us slower than the peer, or shows a cliff in our own times."""

from collections.abc import Mapping
from itertools import pairwise

SLOWER = 1.05
CLIFF = 1.4
TINY = 256  # bytes that cost next to nothing, so that their time is the fixed cost of a message

Times = Mapping[int, float]
"""By size."""


def slower_sizes(ours: Times, peer: Times) -> list[int]:
    """Return the sizes at which we are slower by more than the noise of a good run."""
    return [size for size in sorted(ours.keys() & peer.keys()) if ours[size] > SLOWER * peer[size]]


def cliffs(ours: Times) -> list[tuple[int, int]]:
    """Return the neighbouring sizes between which the time falls, or rises more than the bytes explain."""
    fixed = min((time for size, time in ours.items() if size <= TINY), default=0.0)
    found = []
    for small, large in pairwise(sorted(ours)):
        explained = fixed + (ours[small] - fixed) * large / small
        if ours[large] > CLIFF * explained or ours[large] < ours[small] / CLIFF:
            found.append((small, large))
    return found
