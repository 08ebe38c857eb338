"""Waits and tests, signals, and locks."""

import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import FOUR_LAYOUTS, Layout
from harness.data import SHORT_AND_LONG, assert_same, neighbours, noise

from oshmem_py import shmem

# In the last two, puts and atomics to one PE go different ways.
LAYOUTS = (*FOUR_LAYOUTS, Layout(3, spml="am"), Layout(2, atomic="am"))
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)

COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
HOLDS = {"EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal}
HOLDS |= {"GT": np.greater, "GE": np.greater_equal}


@pytest.mark.parametrize("dtype", "hilqHILQ")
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


def test_every_wait_and_test_matches_numpy(symmetric):
    memory, generator = symmetric(np.zeros(6, np.int64)), np.random.default_rng(0)
    for _ in range(120):
        dtype, name = generator.choice(list("hilqHILQ")), generator.choice(list(COMPARISONS))
        limits, count = np.iinfo(dtype), generator.integers(7)
        choices = np.array([limits.min, 1, limits.max], dtype)
        ivars = memory.view(dtype)[:count]
        ivars[:] = generator.choice(choices, count)
        values = generator.choice(choices, count + 1)
        status = generator.choice([0, 0, 0, 1, -3, 1 << 32], count + 1)
        status = [None, status, status.tolist(), np.sign(status).astype(np.intc)][generator.integers(4)]
        included = np.arange(count) if status is None else np.flatnonzero(np.equal(status[:count], 0))

        for suffix, operand in (("", values[0]), ("_vector", values), ("_vector", values.tolist())):
            holds = HOLDS[name](ivars, values[:count] if suffix else values[0])
            matches = [index for index in included if holds[index]]
            for prefix in ("test", "wait_until"):
                every, one, some = (
                    getattr(shmem, f"{prefix}_{kind}{suffix}") for kind in ("all", "any", "some")
                )
                if prefix == "test":
                    assert every(ivars, name, operand, status) is (len(matches) == len(included))
                elif len(matches) == len(included):
                    assert every(ivars, name, operand, status) is None
                if prefix == "test" or matches or not len(included):
                    assert one(ivars, name, operand, status) in (matches or [None])
                    assert some(ivars, name, operand, status=status) == matches


def test_any_takes_turns_even_when_calls_on_two_arrays_alternate(symmetric):
    first, second = symmetric(np.ones((2, 8), int))
    for call in (shmem.test_any, shmem.wait_until_any):
        pairs = [(call(first, "==", 1), call(second, "==", 1)) for _ in range(40)]
        assert [set(indices) for indices in zip(*pairs, strict=True)] == [set(range(8))] * 2


@pytest.mark.parametrize("kind", ["all", "any", "some"])
def test_each_wait_ends_with_the_words_that_peers_write(symmetric, kind):
    flags, status = symmetric(np.zeros((PES, 1), int)), [0] * PES
    for pe in range(PES):
        shmem.put(flags[ME], np.array([ME + 1]), pe)
    while not all(status):
        result = getattr(shmem, f"wait_until_{kind}_vector")(flags, "==", range(1, PES + 1), status)
        for index in {"all": range(PES), "any": [result], "some": result}[kind]:
            assert (flags[index, 0], status[index]) == (index + 1, 0)
            status[index] = 1


@pytest.fixture
def flag():
    made = shmem.new_signal()
    yield made
    shmem.del_signal(made)


@pytest.mark.parametrize("name", ["put_signal", "put_signal_nbi"])
def test_a_signal_shows_after_its_data(symmetric, flag, name):
    sizes = (0, 3000, *SHORT_AND_LONG) * 2
    data = symmetric(np.zeros((len(sizes), max(sizes)), np.uint8))
    for number, size in enumerate(sizes, 1):
        expected = noise(size, LEFT, number)
        value, sigop = (number, shmem.SIGNAL_SET) if number % 3 else (1, shmem.SIGNAL_ADD)
        getattr(shmem, name)(data[number - 1], noise(size, ME, number), RIGHT, flag, value, sigop)
        assert number <= shmem.signal_wait_until(flag, ">=", number) <= shmem.signal_fetch(flag)
        assert_same(data[number - 1, :size], expected)
    assert flag[0] == len(sizes)


def test_signals_without_data_count_from_every_pe(flag):
    assert shmem.signal_fetch(flag) == 0
    shmem.barrier_all()
    for _ in range(20):
        shmem.signal_add(flag, ME + 1, 0)
    if ME == 0:
        total = 10 * PES * (PES + 1)
        assert shmem.signal_wait_until(flag, shmem.CMP_GE, total) == total
        for pe in range(PES):
            shmem.signal_set(flag, 2**64 - 1, pe)
    assert shmem.signal_wait_until(flag, ">", 2**63) == 2**64 - 1


def test_a_wait_ends_when_another_thread_assigns_the_signal(flag):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(shmem.signal_wait_until, flag, "!=", 0)
        flag[0] = 7
        assert waiting.result() == flag[0] == 7


def test_sources_are_let_go_without_a_quiet(symmetric, flag):
    data, answers, sources = symmetric(np.zeros(100_000, np.uint8)), shmem.new_signal(), []
    for number in range(1, 13):
        source = np.full_like(data, number, subok=False)
        sources.append(weakref.ref(source))
        shmem.put_signal_nbi(data, source, RIGHT, flag, number, shmem.SIGNAL_SET)
        shmem.signal_wait_until(flag, "==", number)
        assert (data == number).all()
        shmem.signal_set(answers, number, LEFT)
        shmem.signal_wait_until(answers, ">=", number)
    assert not any(source() is not None for source in sources[:6])
    shmem.del_signal(answers)


@pytest.fixture
def lock():
    made = shmem.new_lock()
    yield made
    shmem.del_lock(made)


def queue_word(lock, name):
    """Only the lock's own words tell that a PE has joined the queue."""
    index = ("last", "successor", "is_granted", "standing").index(name)
    return lock._array.view(np.uint32)[index : index + 1]


def test_a_lock_excludes_the_threads_of_all_pes(symmetric):
    lock, rounds, threads = shmem.Lock(), 12, 3
    counter, inside = symmetric([0]), symmetric([0])

    def work(thread):
        for number in range(rounds):
            while not lock.acquire(blocking=(number + thread) % 4 != 0):
                pass
            assert shmem.atomic_swap(inside, 1, PES - 1) == 0
            shmem.p(counter, shmem.g(counter, 0) + 1, 0)  # The release has to complete this.
            shmem.atomic_set(inside, 0, PES - 1)
            lock.release()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    shmem.barrier_all()
    with lock as nothing:
        assert (nothing, shmem.g(counter, 0)) == (None, PES * threads * rounds)
    lock.destroy()
    lock.destroy()


@pytest.mark.min_ranks(2)
def test_pes_get_a_lock_in_order_of_arrival(symmetric, lock):
    turns = symmetric([0])
    for number in range(4):
        order = np.random.default_rng(number).permutation(PES).tolist()
        place = order.index(ME)
        if place == 0:
            shmem.set_lock(lock)
        shmem.barrier_all()
        # A PE arrives once the one before it stands in the queue, and the holder leaves once all do.
        while place != 1 and not shmem.atomic_fetch(queue_word(lock, "successor"), order[place - 2]):
            shmem.test(turns, "<", 0)  # Yields the processor.
        if place:
            shmem.set_lock(lock)
        assert shmem.atomic_fetch_inc(turns, 0) == number * PES + place
        shmem.clear_lock(lock)
        shmem.barrier_all()
        queue_word(lock, "successor")[0] = 0
        shmem.barrier_all()


def test_test_lock_is_false_only_for_the_one_that_gets_it(symmetric, lock):
    winners = symmetric([not shmem.test_lock(lock)], int)
    has_won = bool(winners[0])
    shmem.sum_reduce(winners, winners)
    assert winners[0] == 1
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(shmem.test_lock, lock).result() is True
        shmem.barrier_all()
        if has_won:
            pool.submit(shmem.clear_lock, lock).result()  # A lock belongs to the PE.
    shmem.set_lock(lock)
    shmem.clear_lock(lock)


def test_a_new_thread_is_not_taken_for_the_one_that_took_the_lock_and_ended(lock):
    if ME == 0:
        for call, result in ((shmem.set_lock, None), (shmem.test_lock, True), (shmem.clear_lock, None)):
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(call, lock).result() is result


def test_freeing_the_wrong_thing_raises_on_every_pe(lock, flag):
    for free, right, wrong in ((shmem.del_lock, lock, flag), (shmem.del_signal, flag, lock)):
        with pytest.raises(TypeError if ME == 0 else ValueError, match=rf"^del_\w+\(\) on PE {ME}: "):
            free(wrong if ME == 0 else right)


def test_misuse_of_a_lock_raises_and_leaves_it_as_it_was(lock):
    if ME == 0:
        shmem.set_lock(lock)
    shmem.barrier_all()
    for name in ("set_lock", "test_lock") if ME == 0 else ("clear_lock",):
        problem = "not re-entrant" if ME == 0 else "does not hold the lock"
        with pytest.raises(RuntimeError, match=rf"^{name}\(\) on PE {ME}: .*{problem}"):
            getattr(shmem, name)(lock)
    assert ME == 0 or shmem.test_lock(lock)
    shmem.barrier_all()
    if ME == 0:
        shmem.clear_lock(lock)
        with pytest.raises(RuntimeError, match="does not hold the lock"):
            shmem.clear_lock(lock)
    shmem.set_lock(lock)
    shmem.clear_lock(lock)


@pytest.mark.min_ranks(2)
def test_an_interrupted_wait_for_a_lock_keeps_its_place(lock):
    def interrupt(*_):
        if queue_word(lock, "standing")[0] == 1:  # Inside set_lock.
            raise TimeoutError

    if ME == 0:
        shmem.set_lock(lock)
    shmem.barrier_all()
    if ME == PES - 1:
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        with pytest.raises(TimeoutError):
            shmem.set_lock(lock)
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert shmem.test_lock(lock)
    shmem.barrier_all()
    if ME != 0:
        shmem.set_lock(lock)
    shmem.clear_lock(lock)


@pytest.mark.parametrize("order", "CF")
def test_values_and_status_of_the_shape_of_ivars_go_by_index(symmetric, order):
    values = np.arange(6).reshape(2, 3)
    ivars = symmetric(np.array(values, order=order))
    for form in np.ascontiguousarray, np.asfortranarray, np.ndarray.tolist, lambda x: x.astype("i4", "F"):
        assert shmem.test_all_vector(ivars, "==", form(values))
        assert shmem.test_all(ivars, "==", 1, form((values != 1).astype(np.intc)))
