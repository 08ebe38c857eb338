"""Put and get, their order and completion, and waiting for what they bring."""

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, EVERY_LAYOUT
from harness.data import MIB, SHORT_AND_LONG, SIZES, assert_same, neighbours, noise

from oshmem_py import shmem

LAYOUTS = (*EVERY_LAYOUT, ACTIVE_MESSAGES)
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)


def test_put_of_every_size_changes_nothing_around_it(symmetric):
    room = symmetric(np.zeros(max(SIZES) + 64, np.uint8))
    for size in SIZES:
        source = noise(size, ME)
        shmem.put(room[3 : 3 + size], source, RIGHT)
        source[:] = 0  # it is ours again as soon as put returns
        shmem.barrier_all()
        assert_same(room[: size + 64], np.pad(noise(size, LEFT), (3, 61)))
        room[: size + 64] = 0
        shmem.barrier_all()


def test_get_of_every_size_changes_nothing_around_it(symmetric):
    source, theirs = symmetric(noise(max(SIZES) + 5, ME)), noise(max(SIZES) + 5, RIGHT)
    for size in SIZES:
        room = np.zeros(size + 64, np.uint8)
        shmem.get(room[3 : 3 + size], source[5:], RIGHT)
        assert_same(room, np.pad(theirs[5 : 5 + size], (3, 61)))


def test_every_dtype(symmetric):
    for dtype in "bhilqBHILQfdgFDG":
        target, back = symmetric(np.zeros(5, dtype)), np.zeros(5, dtype)
        shmem.put(target, (np.arange(5) + ME).astype(dtype), RIGHT)
        shmem.barrier_all()
        shmem.get(back, target, RIGHT)
        assert_same(target, np.arange(5) + LEFT)
        assert_same(back, np.arange(5) + ME)


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_everyone_reaches_everyone_and_itself(symmetric, size):
    rows, back = symmetric(np.zeros((PES, size), np.uint8)), np.zeros((PES, size), np.uint8)
    for pe in range(PES):
        shmem.put(rows[ME], noise(size, ME, pe), pe)
    shmem.quiet()
    shmem.sync_all()
    assert_same(rows, [noise(size, pe, ME) for pe in range(PES)])
    for pe in range(PES):
        shmem.get(back[pe], rows[ME], pe)
    assert_same(back, [noise(size, ME, pe) for pe in range(PES)])


def test_size_counts_elements_and_defaults_to_the_shorter_array(symmetric):
    target = symmetric(np.zeros((3, 4), int))
    shmem.put(target[0], np.arange(1, 3), RIGHT)
    shmem.put(target[1], np.arange(1, 9), RIGHT)
    shmem.put(target=target[2], source=np.arange(1, 9), pe=np.intc(RIGHT), size=np.int64(3), ctx=None)
    shmem.barrier_all()
    assert target.tolist() == [[1, 2, 0, 0], [1, 2, 3, 4], [1, 2, 3, 0]]
    back = np.zeros(4, int)
    shmem.get(target=back, source=target, pe=LEFT, size=1)
    assert back.tolist() == [1, 0, 0, 0]


def test_arrays_are_taken_in_memory_order(symmetric):
    target, scalar = symmetric(np.zeros(6, int)), symmetric(0.0)
    source = np.asfortranarray(np.arange(6).reshape(2, 3))
    source.flags.writeable = False
    shmem.put(target, source, RIGHT)
    shmem.put(scalar, np.array(ME + 0.5), RIGHT)
    shmem.barrier_all()
    assert (target.tolist(), scalar) == ([0, 3, 1, 4, 2, 5], LEFT + 0.5)


def test_the_later_of_two_puts_wins(symmetric):
    target = symmetric(np.zeros(MIB, np.uint8))
    shmem.put(target, np.full(MIB, 1, np.uint8), RIGHT)
    for value in range(2000):
        shmem.put(target[-1:], np.array([value % 251], np.uint8), RIGHT)
    shmem.barrier_all()
    assert (target[:-1] == 1).all()
    assert target[-1] == 1999 % 251


@pytest.mark.parametrize("size", SHORT_AND_LONG)
@pytest.mark.parametrize("flag_by", ["put", "atomic_set"])
def test_data_arrives_before_a_flag_sent_after_a_fence(symmetric, size, flag_by):
    rounds = 5
    data, flag = symmetric(np.zeros((rounds, size), np.uint8)), symmetric([0])
    for number in range(rounds):
        expected = noise(size, LEFT, number)
        shmem.put(data[number], noise(size, ME, number), RIGHT)
        shmem.fence()
        getattr(shmem, flag_by)(flag, np.array([number + 1]), RIGHT)
        shmem.wait_until(flag, shmem.CMP_GT, number)
        assert_same(data[number], expected)


@pytest.mark.min_ranks(3)
@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_after_quiet_a_third_pe_sees_the_data(symmetric, size):
    data, flag, owner = symmetric(np.zeros(size, np.uint8)), symmetric([0]), PES - 1
    if ME == 0:
        shmem.put(data, noise(size), owner)
        shmem.quiet()
        shmem.atomic_set(flag, 1, 1)
    elif ME == 1:
        seen = np.zeros(size, np.uint8)
        shmem.wait_until(flag, "==", 1)
        shmem.get(seen, data, owner)
        assert_same(seen, noise(size))


COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
HOLDS = {"EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal}
HOLDS |= {"GT": np.greater, "GE": np.greater_equal}


@pytest.mark.parametrize("dtype", "ilqILQ")
def test_every_comparison_in_every_spelling(symmetric, dtype):
    word, limits = symmetric([0], dtype), np.iinfo(dtype)
    values = np.array([limits.min, 1, limits.max], dtype)
    for name, symbol in COMPARISONS.items():
        member = getattr(shmem, f"CMP_{name}")
        assert member is shmem.CMP[name]
        for word[0] in values:
            for value in values:
                holds = bool(HOLDS[name](word[0], value))
                for spelling in (member, int(member), symbol, name.lower()):
                    assert shmem.test(word, spelling, int(value)) is holds
                if holds:
                    shmem.wait_until(ivar=word, cmp=member, value=value)


@pytest.mark.min_ranks(2)
@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_put_and_get_reach_an_absent_pe(symmetric, absence, size):
    data, owner = symmetric(noise(2 * size, ME).reshape(2, size)), PES - 1
    if owner == ME:
        absence.stay_away()
        assert_same(data[0], noise(size))
    elif ME == 0:
        seen = np.zeros(size, np.uint8)
        with absence.while_away():
            shmem.put(data[0], noise(size), owner)
            shmem.quiet()
            shmem.get(seen, data[1], owner)
        assert_same(seen, noise(2 * size, owner)[size:])
