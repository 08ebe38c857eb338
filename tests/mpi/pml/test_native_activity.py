"""A wait stays awake while the MPI library's turns look like a transfer, and only then."""

import pytest

from ompi_py.pml.native_activity import judge

pytestmark = pytest.mark.unit

IDLE, WORKING, NAP, SECOND = 2_000, 40_000, 4_000_000, 10**9


def in_a_row(lengths, gap=1000):
    batches, start = [], NAP
    for length in lengths:
        batches.append((start, length))
        start += length + gap
    return batches


def test_idle_turns_allow_a_nap_though_their_time_varies():
    assert not any(judge(IDLE, in_a_row([IDLE, 2 * IDLE, IDLE // 2, 2 * IDLE])))


def test_a_transfer_is_followed_through_short_pauses_and_not_past_its_end():
    verdicts = judge(IDLE, in_a_row([WORKING, *[IDLE] * 10] * 100 + [IDLE] * 10))
    assert all(verdicts[:1100])
    assert not verdicts[-1]


@pytest.mark.parametrize("gap", [1000, NAP], ids=["alone", "preempted"])
def test_turns_that_have_become_dearer_for_good_come_to_count_as_idle(gap):
    verdicts = judge(IDLE, in_a_row([WORKING] * (3 * SECOND // WORKING), gap))
    assert all(verdicts[: len(verdicts) // 4])
    assert not any(verdicts[len(verdicts) // 2 :])


def test_many_transfers_do_not_add_up_to_a_long_one():
    assert judge(IDLE, in_a_row([SECOND // 100, IDLE] * 300, NAP)) == [True, False] * 300
