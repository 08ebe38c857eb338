"""The copy kernels against NumPy, and the choice between them."""

import numpy as np
import pytest

SHORT = range(70)
LONG = (127, 128, 129, 2047, 2048, 2049, 2175, 2176, 2177, 8192, 16384 + 33)


def check(copying, kernel, target, source, size):
    memory = np.random.default_rng(size).integers(256, size=max(target, source) + size + 256, dtype=np.uint8)
    expected = memory.copy()
    expected[target : target + size] = memory[source : source + size]
    copying.copy(kernel, memory.ctypes.data + target, memory.ctypes.data + source, size)
    assert np.array_equal(memory, expected), (target, source, size)


@pytest.mark.parametrize("kernel", ["plain", "moving", "bypassing"])
def test_a_copy_moves_exactly_its_bytes_at_every_alignment(copying, kernel):
    for size in (64, 65, *LONG) if kernel == "bypassing" else (*SHORT, *LONG):
        for target in range(64, 128):
            for skew in (0, 1, 16):
                check(copying, kernel, target, 200 + size + skew, size)


def test_a_move_may_overlap_either_way(copying):
    for size in (*SHORT, *LONG):
        for distance in {0, 1, 7, size // 2, max(size - 1, 0), size}:
            check(copying, "moving", 64, 64 + distance, size)
            check(copying, "moving", 64 + distance, 64, size)


def test_caches_are_bypassed_only_while_that_is_much_faster(copying):
    near, far, bypassing, preempted = (False, 2600), (False, 11000), (True, 3700), (False, 10**7)
    assert not any(copying.choices([near, near, bypassing, preempted, near, bypassing]))
    assert copying.choices([far, far, bypassing]) == [False, False, True]
    assert copying.choices([near, bypassing, *[far] * 4])[-1]
    assert not copying.choices([far, bypassing, near, near])[-1]
