"""Two ranks that exchange long messages find the cheaper way to copy them, and both take it."""

from pathlib import Path

import pytest
from harness.data import KIB, MIB

pytestmark = pytest.mark.unit

# Nanoseconds for 64 KiB. A stream has two copies.
OUT_OF_A_STREAM, QUICK_PULL, SLOW_PULL = 3000, 5500, 11_000


@pytest.fixture
def judge(load_probe):
    return load_probe(Path(__file__).with_name("exchange_probe.pyx")).judge


def costs_with(pull):
    return lambda rank, exchange, size, pulls: pull(rank, exchange, size) if pulls else OUT_OF_A_STREAM


def share_pulled(ways):
    assert all(first == second for first, second in ways)
    return sum(first for first, _ in ways) / len(ways)


@pytest.mark.parametrize(
    ("pull", "pulls"),
    [
        pytest.param(lambda rank, turn, size: QUICK_PULL, True, id="quick"),
        pytest.param(lambda rank, turn, size: SLOW_PULL, False, id="slow"),
        pytest.param(lambda rank, turn, size: QUICK_PULL if turn % 41 else 10**7, True, id="preempted"),
        pytest.param(
            lambda rank, turn, size: 2 * SLOW_PULL if rank else QUICK_PULL, False, id="slow for one"
        ),
        pytest.param(lambda rank, turn, size: QUICK_PULL if turn < 300 else SLOW_PULL, False, id="slower"),
        pytest.param(lambda rank, turn, size: SLOW_PULL if turn < 300 else QUICK_PULL, True, id="quicker"),
    ],
)
@pytest.mark.parametrize("size", [100 * KIB, MIB, 16 * MIB - 1])
def test_the_cheaper_way_is_taken_but_for_trials(judge, pull, pulls, size):
    share = share_pulled(judge(costs_with(pull), [size] * 3000)[600:])
    assert 0 < abs(share - pulls) < 0.07


def test_sizes_far_apart_are_judged_apart(judge):
    ways = judge(
        costs_with(lambda rank, turn, size: SLOW_PULL if size < MIB else QUICK_PULL),
        [200 * KIB, 8 * MIB] * 999,
    )
    assert share_pulled(ways[200::2]) < 0.05 < 0.95 < share_pulled(ways[201::2])


def test_the_first_pulls_being_slow_does_not_mislead(judge):
    ways = judge(costs_with(lambda rank, turn, size: 3 * SLOW_PULL if turn < 4 else QUICK_PULL), [MIB] * 100)
    assert share_pulled(ways) > 0.95
