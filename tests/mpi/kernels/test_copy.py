"""The copy kernels against NumPy, and the choice between them."""

from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.unit

SHORT = range(70)
LONG = (127, 128, 129, 2047, 2048, 2049, 2175, 2176, 2177, 8192, 16384 + 33)


@pytest.fixture
def copying(load_probe):
    return load_probe(Path(__file__).with_name("copy_probe.pyx"))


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


FRAGMENT, LAP = 16 << 10, 96
NEAR, FAR, BYPASSING = 2600, 11000, 3700


def cost_with(ordinary):
    def cost_of(ways):
        if ways[-1]:
            return BYPASSING
        lies_in_memory = len(ways) > LAP and ways[-1 - LAP]
        return FAR if lies_in_memory else ordinary(len(ways))

    return cost_of


@pytest.mark.parametrize(
    ("ordinary", "bypasses"),
    [
        pytest.param(lambda copy: NEAR, False, id="near"),
        pytest.param(lambda copy: 2 * NEAR, False, id="a little slower"),
        pytest.param(lambda copy: FAR, True, id="far"),
        pytest.param(lambda copy: NEAR if copy % 41 else 10**7, False, id="near, but preempted"),
        pytest.param(lambda copy: NEAR if copy < 1000 else FAR, True, id="moved apart"),
        pytest.param(lambda copy: FAR if copy < 1000 else NEAR, False, id="moved together"),
    ],
)
def test_caches_are_bypassed_only_while_that_is_much_faster(copying, ordinary, bypasses):
    ways = copying.judge(cost_with(ordinary), 50_000, FRAGMENT)
    later = ways[5000:]
    assert 0.95 < later.count(bypasses) / len(later) < 1  # The rest are trials.
