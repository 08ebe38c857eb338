"""Atomics: what each does, that they exclude each other from anywhere, and that the owner need not help."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, EVERY_LAYOUT
from harness.data import neighbours
from mpi4py import MPI

from oshmem_py import shmem

LAYOUTS = (*EVERY_LAYOUT, ACTIVE_MESSAGES)
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)


@pytest.fixture
def guarded(symmetric):
    """Makes a word between two others, which must still be as they were after the case."""
    made = []

    def make(value, dtype):
        made.append(symmetric([77, value, 77], dtype))
        return made[-1][1:2]

    yield make
    shmem.barrier_all()
    assert all(words[0] == words[2] == 77 for words in made)


@pytest.mark.parametrize("dtype", "ilqILQfd")
def test_set_fetch_and_swap(guarded, dtype):
    word = guarded(ME, dtype)
    limits, kind = (np.finfo(dtype), float) if dtype in "fd" else (np.iinfo(dtype), int)
    lowest, highest = kind(limits.min), kind(limits.max)
    assert shmem.atomic_swap(word, highest, RIGHT) == RIGHT
    old = shmem.atomic_swap(word, lowest, RIGHT)
    assert (old, type(old)) == (highest, kind)
    assert shmem.atomic_fetch(word, RIGHT) == lowest
    assert shmem.atomic_set(word, ME + 10, RIGHT) is None
    shmem.barrier_all()
    assert word[0] == LEFT + 10


@pytest.mark.parametrize("dtype", "ilqILQ")
def test_add_and_increment(guarded, dtype):
    word, limits = guarded(5, dtype), np.iinfo(dtype)
    assert shmem.atomic_fetch_add(word, 10, RIGHT) == 5
    assert shmem.atomic_add(word, 100, RIGHT) is None
    assert shmem.atomic_fetch_inc(word, RIGHT) == 115
    assert shmem.atomic_inc(word, RIGHT) is None
    assert shmem.atomic_swap(word, limits.max, RIGHT) == 117
    shmem.atomic_inc(word, RIGHT)
    assert shmem.atomic_fetch(word, RIGHT) == limits.min


@pytest.mark.parametrize("dtype", "ilq")
def test_negative_numbers(guarded, dtype):
    word = guarded(1, dtype)
    shmem.atomic_add(word, -4, RIGHT)
    assert shmem.atomic_compare_swap(word, -3, -9, RIGHT) == -3
    assert shmem.atomic_fetch(word, RIGHT) == -9


@pytest.mark.parametrize("dtype", "ilqILQ")
def test_compare_swap_stores_only_on_a_match(guarded, dtype):
    word = guarded(5, dtype)
    assert shmem.atomic_compare_swap(word, 4, 8, RIGHT) == 5
    assert shmem.atomic_compare_swap(target=word, cond=5, value=9, pe=RIGHT) == 5
    assert shmem.atomic_fetch(source=word, pe=RIGHT) == 9


def test_every_form_of_every_operation_matches_numpy(guarded):
    generator = np.random.default_rng(ME)
    results = {"add": np.add, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    results |= {"set": lambda word, value: value, "inc": lambda word, value: word + 1}
    for dtype in "ilqILQfd":
        word, model = guarded(0, dtype), np.zeros(1, dtype)
        fetched, expected = np.full((99, 3), 7, dtype), []

        def next_slot(fetched=fetched, expected=expected, model=model):
            expected.append(model[0])
            return fetched[len(expected) - 1, 1:2]

        for op in ("set",) if dtype in "fd" else results:
            start = getattr(shmem, "atomic_swap_nbi" if op == "set" else f"atomic_fetch_{op}_nbi")
            for form in range(4):
                value = generator.integers(0, 100, model.nbytes, np.uint8).view(dtype)
                value = -value if form % 2 else value
                operand = None if op == "inc" else value
                if form == 0:
                    assert shmem.atomic_op(word, operand, op.upper(), RIGHT) is None
                elif form == 1:
                    assert shmem.atomic_fetch_op(word, operand, shmem.AMO(op), RIGHT) == model[0]
                elif form == 2:
                    shmem.atomic_fetch_op_nbi(next_slot(), word, operand, op, RIGHT)
                else:
                    start(next_slot(), word, *[value][: op != "inc"], RIGHT)
                model[:] = results[op](model, value)
        if dtype not in "fd":
            shmem.atomic_compare_swap_nbi(next_slot(), word, model + 1, 5, RIGHT)
            shmem.atomic_compare_swap_nbi(next_slot(), word, model, 6, RIGHT)
            model[:] = 6
        shmem.atomic_fetch_nbi(next_slot(), word, RIGHT)
        shmem.quiet()
        assert fetched[: len(expected)].tolist() == [[7, old, 7] for old in expected]


@pytest.mark.parametrize("dtype", "ILQ")
@pytest.mark.parametrize("name", ["and", "or", "xor"])
def test_bitwise(guarded, name, dtype):
    top = 1 << (8 * np.dtype(dtype).itemsize - 1)
    start, first, second = top | 0b11001100, top | 0b10101010, top | 0b11110000
    word, combine = guarded(start, dtype), getattr(int, f"__{name}__")
    assert getattr(shmem, f"atomic_fetch_{name}")(word, first, RIGHT) == start
    assert getattr(shmem, f"atomic_{name}")(word, second, RIGHT) is None
    assert shmem.atomic_fetch(word, RIGHT) == combine(combine(start, first), second)


def test_operands_may_be_numpy_scalars_or_one_element_arrays(guarded):
    word = guarded(0, "q")
    for operand in (np.int16(1), np.array(10), np.array([100])):
        shmem.atomic_add(word, operand, np.int64(RIGHT))
    assert shmem.atomic_fetch(word, RIGHT) == 111


def test_each_ticket_is_drawn_once_by_threads_of_all_pes(symmetric):
    counter = symmetric([0])
    with ThreadPoolExecutor(3) as threads:
        mine = list(threads.map(lambda _: shmem.atomic_fetch_inc(counter, 0), range(150)))
    shmem.barrier_all()
    assert sorted(ticket for tickets in MPI.COMM_WORLD.allgather(mine) for ticket in tickets) == list(
        range(150 * PES)
    )


def test_mixed_operators_from_on_and_off_the_node_lose_nothing(symmetric):
    # The low half counts. In the high half each PE flips a bit of its own, and knows what it must find.
    word, finished = symmetric([0], np.uint64), symmetric([0])
    bit, everything = 1 << (32 + ME), (1 << 64) - 1
    rounds = 0
    # PE 0 is the fastest, so it goes on until the others are done: the operations really do overlap.
    while rounds < 60 or (ME == 0 and shmem.test(finished, "<", PES - 1)):
        shmem.atomic_add(word, 2, 0)
        assert not shmem.atomic_fetch_or(word, bit, 0) & bit
        shmem.atomic_inc(word, 0)
        assert shmem.atomic_fetch_and(word, everything ^ bit, 0) & bit
        shmem.atomic_xor(word, bit, 0)
        seen = shmem.atomic_fetch_add(word, 1, 0) + 1
        if shmem.atomic_compare_swap(word, seen, seen + 1, 0) != seen:
            shmem.atomic_inc(word, 0)
        assert shmem.atomic_fetch_xor(word, bit, 0) & bit
        rounds += 1
    shmem.atomic_inc(finished, 0)
    shmem.barrier_all()
    assert shmem.atomic_fetch(word, 0) == 5 * MPI.COMM_WORLD.allreduce(rounds)


@pytest.mark.parametrize("polling", ["plain_loads", "test", "atomic_fetch", "wait_until"])
def test_increments_reach_a_pe_that_polls_its_own_word(symmetric, polling):
    word = symmetric([0])
    done = {
        "plain_loads": lambda: word[0] == PES,
        "test": lambda: shmem.test(word, shmem.CMP_EQ, PES),
        "atomic_fetch": lambda: shmem.atomic_fetch(word, ME) == PES,
        "wait_until": lambda: shmem.wait_until(word, shmem.CMP_EQ, PES) is None,
    }[polling]
    shmem.atomic_inc(word, 0)
    while ME == 0 and not done():
        pass
    assert word[0] == (PES if ME == 0 else 0)


@pytest.mark.min_ranks(2)
def test_atomics_reach_an_absent_pe(symmetric, absence):
    word, owner = symmetric([40]), PES - 1
    if owner == ME:
        absence.stay_away()
        assert word[0] == 43
    elif ME == 0:
        with absence.while_away():
            assert shmem.atomic_fetch_add(word, 2, owner) == 40
            shmem.atomic_inc(word, owner)
            shmem.quiet()


@pytest.mark.min_ranks(2)
def test_atomics_reach_a_pe_inside_native_mpi(symmetric):
    word = symmetric([40])
    if ME == 0:
        assert shmem.atomic_fetch_inc(word, PES - 1) == 40
    MPI.COMM_WORLD.Barrier()
    assert word[0] == (41 if ME == PES - 1 else 40)
