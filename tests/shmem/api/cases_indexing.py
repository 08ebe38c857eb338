"""`remote` against NumPy's indexing, and `atomic_add_at` against `numpy.add.at`."""

import copy
import operator
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, Layout
from harness.data import assert_same, neighbours, noise
from harness.layouts import CHECKED

import ompi_py
from oshmem_py import shmem

LAYOUTS = (Layout(1), Layout(2), Layout(3, ranks_per_node=2), ACTIVE_MESSAGES, CHECKED)
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)
DTYPES = ("u1", "i2", "f4", "i8", "c16", "S3", ">i4", [("a", "i1"), ("b", "f8")])


def filled(shape, dtype, order, pe):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape) * PES + pe
    return np.array(values % 199, order=order).astype(dtype)


def random_key(random, shape):
    def for_axis(length):
        if length and random.random() < 0.25:
            return random.choice([int, np.int16, np.array])(random.integers(-length, length))
        start, stop = (
            random.integers(-length - 1, length + 2) if random.random() < 0.3 else None for _ in "ab"
        )
        return slice(start, stop, random.choice([None, 1, -1, 2, -2, 3, -5]))

    key = [for_axis(length) for length in shape]
    first, last = sorted(random.integers(0, len(key) + 1, 2))
    key = [key, key, key[:last], [*key[:first], ..., *key[last:]]][random.integers(4)]
    if random.random() < 0.25:
        key.insert(random.integers(len(key) + 1), None)
    return key[0] if len(key) == 1 and random.random() < 0.5 else tuple(key)


def random_value(random, shape, dtype):
    """Something that broadcasts to the shape."""
    kept = [length if random.random() < 0.7 else 1 for length in shape[random.integers(len(shape) + 1) :]]
    value = random.integers(0, 99, shape if random.random() < 0.5 else kept)
    forms = (value, value.astype(dtype), value.T.astype(dtype, order="C").T, value.astype(dtype).tolist())
    return forms[random.integers(4)] if value.size else value


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: np.dtype(dtype).name)
def test_reads_and_writes_match_numpy(dtype):
    random, memory = np.random.default_rng(DTYPES.index(dtype)), shmem.empty(7**4, dtype)
    for _ in range(15):
        shape, order = tuple(random.integers(1, 8, random.integers(5))), random.choice(["C", "F"])
        ours = memory[: np.prod(shape, dtype=int)].reshape(shape, order=order)
        ours[...] = filled(shape, dtype, order, ME)
        models = {pe: filled(shape, dtype, order, pe) for pe in (ME, RIGHT)}
        part = (*(slice(None, None, random.choice([1, 1, -1, 2])) for _ in shape), ...)
        theirs = shmem.remote(ours[part], RIGHT)
        shmem.barrier_all()
        for _ in range(8):
            key = random_key(random, theirs.shape)
            got, expected = theirs[key], models[RIGHT][part][key]
            assert (type(got), got.dtype) == (type(expected), expected.dtype), key
            assert_same(got, expected)
            assert not np.shares_memory(got, memory)
            key = random_key(random, theirs.shape)
            theirs[key] = value = random_value(random, np.shape(ours[part][key]), dtype)
            for model in models.values():
                model[part][key] = value
            shmem.quiet()
        assert_same(np.asarray(theirs), models[RIGHT][part])
        shmem.barrier_all()
        assert_same(ours, models[ME])
        shmem.barrier_all()


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1, 1:], np.s_[:, 1::3], np.s_[::2, ::-2]], ids=str)
def test_long_transfers(symmetric, key):
    def grid(seed):
        return noise(301 * 401 * 4, seed).view(np.uint32).reshape(301, 401)

    ours, expected = symmetric(grid(ME)), grid(ME)
    assert_same(shmem.remote(ours, RIGHT)[key], grid(RIGHT)[key])
    shmem.remote(ours, RIGHT)[key] = grid(PES + ME)[key]
    shmem.barrier_all()
    expected[key] = grid(PES + LEFT)[key]
    assert_same(ours, expected)


def messages_to(pe):
    return ompi_py.stats()["peers"].get(pe, {}).get("messages_sent", 0)


def test_few_messages_carry_a_view_or_a_batch(symmetric):
    grid, last = symmetric(np.zeros((5, 41, 21), int)), PES - 1
    theirs = shmem.remote(grid, last)
    for key, most in (
        (np.s_[::-1, :, ::-1], 1),
        (np.s_[..., -1], 1),
        (np.s_[:, 2], 1),
        (np.s_[0, 1:, ::2], 11),
    ):
        if ME == 0:
            before = messages_to(last)
            theirs[key] = theirs[key] + 1
            assert messages_to(last) - before <= 2 * most
    if ME == 0:
        before = messages_to(last)
        shmem.atomic_add_at(grid, np.arange(4000), 1, np.arange(4000) % PES)
        assert messages_to(last) - before <= 1


def test_a_value_may_overlap_what_it_is_written_to(symmetric):
    ours, expected = symmetric(np.arange(100_000)), np.arange(100_000)
    for into, out_of in (np.s_[1:], np.s_[:-1]), (np.s_[::2], np.s_[:50_000]), (np.s_[::-1], np.s_[:]):
        shmem.remote(ours, ME)[into] = ours[out_of]
        shmem.quiet()
        expected[into] = expected[out_of].copy()
        assert_same(ours, expected)


def test_a_remote_array_describes_itself_and_has_fields(symmetric):
    ours = symmetric(filled((2, 3), DTYPES[-1], "C", ME))
    with shmem.TEAM_WORLD.split_strided(PES - 1, -1) as backwards, backwards.create_ctx() as ctx:
        theirs = shmem.remote(ours, PES - 1 - RIGHT, ctx)
        assert (theirs.shape, theirs.dtype, theirs.ndim, theirs.size, len(theirs)) == (
            (2, 3),
            ours.dtype,
            2,
            6,
            2,
        )
        assert_same(list(theirs), filled((2, 3), ours.dtype, "C", RIGHT))
        theirs["a"] = -ME
        shmem.barrier_all()
    assert_same(ours["a"], np.full((2, 3), -LEFT))
    assert_same(ours["b"], filled((2, 3), float, "C", ME))
    repeated = np.broadcast_to(ours["b"][0], (4, 3))
    assert_same(shmem.remote(repeated, RIGHT), [filled(3, float, "C", RIGHT)] * 4)


def outcome(habit, array):
    try:
        result = habit(array)
    except (TypeError, ValueError) as error:
        return type(error)
    return type(result), repr(result)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("values", [0, [0], [5, 5], [[5], [6]], [[1.5, 5], [5, 0]], []], ids=str)
def test_operators_give_numpys_answer(symmetric, values):
    model = np.array(np.multiply(values, RIGHT + 1))
    theirs = shmem.remote(symmetric(np.multiply(values, ME + 1)), RIGHT)
    five = 5 * (RIGHT + 1)
    habits = [bool, int, float, complex, bytes, hash, abs, operator.neg, operator.invert, list, copy.copy]
    habits += [lambda x: five in x, lambda x: divmod(x, 2), lambda x: pickle.loads(pickle.dumps(x))]
    names = "eq ne lt le gt ge add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor"
    for name in names.split():
        function = getattr(operator, name)
        habits += [lambda x, f=function: f(x, five), lambda x, f=function: f(five, x)]
        habits += [lambda x, f=function: f(x, x), lambda x, f=function: f(model, x)]
    for index, habit in enumerate(habits):
        assert outcome(habit, theirs) == outcome(habit, model), index


def test_updates_in_place_reach_the_other_pe(symmetric):
    def update(grid, records):
        alias = grid
        alias += 3
        alias *= grid
        for _ in range(100):  # Until Python has specialized the instructions.
            grid[0] += 1
            grid[1:, ::2] -= 2
            grid[1, 1] ^= 1
        records["b"] /= 2
        for index, row in enumerate(grid):
            grid[(index + 1) % 3] += row

    models = filled((3, 4), int, "C", ME), filled(2, DTYPES[-1], "C", ME)
    arrays = [symmetric(model) for model in models]
    update(*(shmem.remote(array, RIGHT) for array in arrays))
    update(*models)
    shmem.barrier_all()
    for array, model in zip(arrays, models, strict=True):
        assert_same(array, model)


def test_a_write_to_what_was_read_raises(symmetric):
    nested = [("x", "f8"), ("inner", [("k", "i4"), ("pair", "i2", 2)])]
    arrays = symmetric(np.zeros((2, 3))), symmetric(np.zeros(3, nested))
    names = dict(zip(("grid", "records"), (shmem.remote(array, RIGHT) for array in arrays), strict=True))
    for statement in (
        "grid[0][1] = 4",
        "grid[0][1] += 4",
        "grid[:].T[1] = 4",
        "grid[0].fill(4)",
        "row = grid[0]; row += 4",
        "for row in grid: row[0] = 4",
        "np.asarray(grid)[0] = 4",
        "np.add(grid, 4, out=grid[...])",
        "records['x'][1] = 4",
        "records[1]['x'] = 4",
        "records['inner']['k'] = 4",
        "records[1]['inner']['k'] += 4",
        "records[1]['inner']['pair'][0] = 4",
        "for record in records: record['x'] = 4",
    ):
        with pytest.raises(ValueError, match="read-only"):
            exec(statement, {"np": np, **names})
    for own in np.array(names["grid"]), names["grid"][0].copy(), names["grid"] + 0:
        own[0] = 4
    shmem.barrier_all()
    assert not any(array.view("u1").any() for array in arrays)


def test_a_write_wakes_a_wait(symmetric):
    flags = symmetric([0, 0, 0])
    shmem.remote(flags, RIGHT)[::2] = 1
    shmem.wait_until_all_vector(flags, "==", [1, 0, 1])
    assert flags.tolist() == [1, 0, 1]


def refused(error, call):
    return pytest.raises(error, match="^" + re.escape(f"{call}() on PE {ME}: "))


def test_bad_indexing_raises_and_writes_nothing(symmetric):
    ours, freed = symmetric(np.zeros((3, 4), np.int8)), shmem.zeros(4)
    theirs, stale = shmem.remote(ours, RIGHT), shmem.remote(freed, RIGHT)
    shmem.free(freed)
    beyond = np.lib.stride_tricks.as_strided
    for array in np.zeros(3), freed, beyond(ours, (2,), (-1,)), beyond(ours, (5,), (2**62,)):
        with refused(ValueError, "remote"):
            shmem.remote(array, RIGHT)
    for array, pe, error in (ours, PES, ValueError), (ours, -1, ValueError), (ours, 0.0, TypeError):
        with refused(error, "remote"):
            shmem.remote(array, pe)
    with refused(TypeError, "remote"):
        shmem.remote([1], RIGHT)
    for key in (
        3,
        (0, -5),
        (0, 0, 0),
        (..., ...),
        1.0,
        True,
        [0, 3],
        ours[0] == 0,
        np.arange(2.0),
        np.array(1.0),
        "a",
    ):
        with refused(IndexError, "remote"):
            theirs[key]
        with refused(IndexError, "remote"):
            theirs[key] = 1
    for value, error in ([1, 2], ValueError), (["1", "2", "3", "x"], ValueError), (None, TypeError):
        with refused(error, "remote"):
            theirs[0] = value
    for unwritable in stale, shmem.remote(np.broadcast_to(ours, ours.shape), RIGHT):
        with refused(ValueError, "remote"):
            unwritable[0] = 1
    with refused(ValueError, "remote"):
        theirs.__array__(copy=False)
    shmem.barrier_all()
    assert not ours.any()


def updates_of(pe, count, length, dtype):
    random, limits = np.random.default_rng([pe, count]), np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, count, dtype, endpoint=True)
    return random.integers(-length, length, count), values, random.integers(0, PES, count, np.int8)


@pytest.mark.parametrize("dtype", "iIqQ")
def test_scattered_additions_match_numpy(symmetric, dtype):
    guarded, expected = symmetric(np.zeros(102, dtype)), np.zeros((PES, 102), dtype)
    for count in 0, 1, 17, 30_001:
        shmem.atomic_add_at(guarded[1:-1], *updates_of(ME, count, 100, dtype))
        for indices, values, pes in (updates_of(pe, count, 100, dtype) for pe in range(PES)):
            np.add.at(expected[:, 1:-1], (pes, indices), values)
    shmem.barrier_all()
    assert_same(guarded, expected[ME])


def test_the_arguments_broadcast_and_come_in_any_form(symmetric):
    target, everyone = symmetric(np.zeros((2, 3), np.uint64)), np.arange(PES)
    shmem.atomic_add_at(target, 0, 1, RIGHT)
    shmem.atomic_add_at(target, [], [], [])
    shmem.atomic_add_at(target, [1, 1, -1], [2**64 - 1, 3, True], RIGHT)
    shmem.atomic_add_at(target, np.arange(2, 6, dtype=">u2")[::2], [[10, 20]], everyone[:, None])
    with shmem.TEAM_WORLD.split_strided(PES - 1, -1) as backwards, backwards.create_ctx() as ctx:
        shmem.atomic_add_at(target=target, indices=range(3, 4), values=ME, pes=PES - 1 - RIGHT, ctx=ctx)
    shmem.barrier_all()
    assert target.tolist() == [[1, 2, 10 * PES], [LEFT, 20 * PES, 1]]


def test_the_indices_may_be_the_target_itself(symmetric):
    target = symmetric([1, 2, 3, 0])
    shmem.atomic_add_at(target, target, 100, ME)
    shmem.quiet()
    assert target.tolist() == [101, 102, 103, 100]


def test_batches_exclude_other_atomics_and_a_quiet_completes_them(symmetric):
    counter, zeros = symmetric([0]), np.zeros(1000, int)

    def in_batches():
        for _ in range(20):
            shmem.atomic_add_at(counter, zeros, 1, 0)

    with ThreadPoolExecutor() as pool:
        batches = pool.submit(in_batches)
        for _ in range(200):
            shmem.atomic_fetch_inc(counter, 0)
        batches.result()
    shmem.quiet()
    shmem.sync_all()
    assert counter[0] == (20_200 * PES if ME == 0 else 0)


def test_one_bad_update_stops_them_all(symmetric):
    target, count = symmetric(np.zeros(4, np.int32)), 10_000
    good = {"target": target, "indices": 1, "values": 1, "pes": np.arange(count) % PES}

    def ending_in(bad, dtype=None):
        return np.array([0] * (count - 1) + [bad], dtype)

    mistakes = {
        IndexError: [{"indices": ending_in(bad)} for bad in (4, -5, 2**61, -(2**63), 2**70)]
        + [{"indices": ending_in(2**64 - 1, np.uint64)}, {"target": target[:0]}],
        OverflowError: [{"values": ending_in(bad)} for bad in (2**31, -(2**31) - 1, 2**64)]
        + [{"values": -1, "target": target.view(np.uint32)}, {"values": 2**63, "target": target.view(int)}],
        ValueError: [{"pes": ending_in(bad)} for bad in (PES, -1, 2**32)]
        + [
            {"indices": [0, 1]},
            {"indices": [[0], [0, 1]]},
            {"target": target.copy()},
            {"target": target[::2]},
        ],
        TypeError: [{"indices": bad} for bad in (1.0, [1.5], True, "1", None, np.zeros(count))]
        + [
            {"values": 0.5},
            {"target": target.view("i2")},
            {"target": target.reshape(2, 2), "indices": (0, 1)},
        ],
        RuntimeError: [{"ctx": shmem.CTX_INVALID}],
    }
    for error, changes in mistakes.items():
        for change in changes:
            with refused(error, "atomic_add_at"):
                shmem.atomic_add_at(**good | change)
    shmem.barrier_all()
    assert not target.any()


@pytest.mark.parametrize("names", [["x", "z"], ["z"], ["y", "none"], "none"], ids=str)
def test_a_view_of_some_fields_leaves_the_others_alone(symmetric, names):
    dtype = [("x", "i8"), ("y", "i2", 3), ("none", []), ("z", [("a", "i1"), ("b", "f4")])]
    expected, value = (noise(4 * np.dtype(dtype).itemsize, seed).view(dtype) for seed in (1, 2))
    expected["z"]["b"], value["z"]["b"] = 0.5, 1.5
    records = symmetric(expected.copy(), dtype)
    shmem.remote(records[names], RIGHT)[::2] = value[names][::2]
    expected[names][::2] = value[names][::2]
    shmem.barrier_all()
    assert records.tobytes() == expected.tobytes()
    assert (shmem.remote(records[names], RIGHT)[...] == expected[names]).all()
