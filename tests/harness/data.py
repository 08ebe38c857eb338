"""Test data that any rank can compute for any other, so that what arrives can be checked in full."""

import numpy as np

KIB = 1 << 10
MIB = 1 << 20
EAGER_LIMIT = 64 * KIB

# Where the protocol changes: the first cache line, data inline in the ring, fragments, cells, eager sends.
LIMITS = (32, 256, 512, 8 * KIB, 16 * KIB, 32 * KIB, EAGER_LIMIT)
SIZES = (0, 1, *(limit + step for limit in LIMITS for step in (-1, 0, 1)), 200_003, 3 * MIB + 5)
SHORT_AND_LONG = (8, MIB + 3)


def noise(size, *seed):
    """Bytes with no period, so that a misplaced fragment shows."""
    return np.random.PCG64([size, *seed]).random_raw(-(-size // 8)).view(np.uint8)[:size].copy()


def small_numbers(count, dtype, *seed):
    """Values whose sums and products over five ranks are exact in any order, in floating point too."""
    generator = np.random.default_rng([count, *seed])
    dtype = np.dtype(dtype)
    values = generator.integers(0 if dtype.kind in "ub" else -2, 2 if dtype.kind == "b" else 3, (2, count))
    return (values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(dtype)


def assert_same(actual, expected):
    __tracebackhide__ = True
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    wrong = np.flatnonzero(actual != expected)
    assert not wrong.size, (
        f"{wrong.size} of {actual.size} {actual.dtype} elements differ, first at {wrong[0]}: "
        f"{actual.flat[wrong[0]]}, expected {expected.flat[wrong[0]]}"
    )


def neighbours(rank, size):
    """The ranks to the left and to the right in a ring."""
    return (rank - 1) % size, (rank + 1) % size
