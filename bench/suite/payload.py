"""The data that benchmarks move, and the checks that it arrived."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bytes = NDArray[np.uint8]
Doubles = NDArray[np.float64]
Words = NDArray[np.int64]

PERIOD = 2_000_003  # Random bytes are slow to make. This is prime, so a misplaced block still shows.
WINDOW, WINDOW_BYTES = 64, 64 << 20


class WrongDataError(Exception):
    """The implementation did not do what was timed, so the time means nothing."""


def pattern(size: int, seed: int = 0) -> Bytes:
    """Return bytes that every rank can reproduce. None is zero, so a cleared buffer never passes for them."""
    period = np.random.default_rng([size, seed]).integers(1, 256, min(size, PERIOD), dtype=np.uint8)
    return period if size <= PERIOD else np.resize(period, size)


def parts(size: int, seeds: range) -> Bytes:
    """Return a pattern for each seed, end to end."""
    return np.concatenate([pattern(size, seed) for seed in seeds])


def window_of(size: int, seed: int, slots: int | None) -> list[Bytes]:
    """Return overlapping views, a cache line apart: each message differs, so the check sees their order."""
    slots = slots or max(1, min(WINDOW, WINDOW_BYTES // size))
    source = pattern(size + 64 * slots, seed)
    return [source[64 * slot : 64 * slot + size] for slot in range(slots)]


def addend(size: int, rank: int) -> Doubles:
    """Return a rank's part of a sum of `size` bytes: whole numbers, so any order of adding is exact."""
    return pattern(size // 8) * np.float64(rank + 1)


def total(size: int, ranks: int) -> Doubles:
    """Return the sum of every rank's addend."""
    return pattern(size // 8) * np.float64(ranks * (ranks + 1) // 2)


def expect(what: str, actual: ArrayLike, wanted: ArrayLike) -> None:
    """Raise, naming the first wrong element, unless the two are equal."""
    got, want = np.ravel(actual), np.ravel(wanted)
    wrong = np.flatnonzero(got != want)
    if wrong.size:
        first = wrong[0]
        raise WrongDataError(
            f"{what}: {wrong.size} of {want.size} elements are wrong; "
            f"element {first} is {got[first]}, not {want[first]}"
        )


def expect_window(inbox: Bytes, sent: list[Bytes]) -> None:
    for slot, (arrived, wanted) in enumerate(zip(inbox, sent, strict=True)):
        expect(f"message {slot} of the window", arrived, wanted)
