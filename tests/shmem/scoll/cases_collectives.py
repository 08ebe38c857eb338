"""OpenSHMEM's collectives, against NumPy, by each component."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import EVERY_LAYOUT, Layout
from harness.data import assert_same, noise, small_numbers

from oshmem_py import shmem

LAYOUTS = (
    *EVERY_LAYOUT,
    *(Layout(ranks, scoll="basic") for ranks in (1, 2, 3)),
    Layout(5, scoll="basic", ranks_per_node=2),
    Layout(2, scoll="mpi"),
    Layout(3, scoll="mpi", ranks_per_node=2),
)
ME, PES = shmem.my_pe(), shmem.n_pes()
LENGTHS = (0, 1, 33, 513, 8193, 300_001)
OPERATORS = {
    "and": (np.bitwise_and, "bhilqBHILQ?"),
    "or": (np.bitwise_or, "bhilqBHILQ?"),
    "xor": (np.bitwise_xor, "bhilqBHILQ?"),
    "max": (np.maximum, "bhilqBHILQfdg?"),
    "min": (np.minimum, "bhilqBHILQfdg?"),
    "sum": (np.add, "bhilqBHILQfdgFDG?"),
    "prod": (np.multiply, "bhilqBHILQfdgFDG?"),
}


@pytest.mark.parametrize("name", ["barrier_all", "sync_all", "sync"])
def test_nobody_leaves_before_the_last_has_entered(name):
    for late in range(PES):
        entered = Path(f"entered-{name}-{late}")
        if late == ME:
            time.sleep(0.02)  # gives a faulty barrier the time to let the others through
            entered.touch()
        getattr(shmem, name)()
        assert entered.exists()


@pytest.mark.parametrize("length", LENGTHS)
def test_broadcast_from_every_root_writes_on_the_root_too(symmetric, length):
    source, targets = symmetric(noise(length, ME)), symmetric(np.zeros((PES, length + 3), np.uint8))
    for root in range(PES):
        shmem.broadcast(targets[root], source, root)
        assert_same(targets[root], np.pad(noise(length, root), (0, 3)))
    assert_same(source, noise(length, ME))


def test_broadcast_in_place_of_a_given_size(symmetric):
    data = symmetric([ME] * 3)
    shmem.broadcast(target=data, source=data, root=PES - 1, size=2, team=None)
    assert data.tolist() == [PES - 1, PES - 1, ME]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("name", ["fcollect", "collect"])
def test_equal_parts_are_joined_in_order(symmetric, name, length):
    parts = [small_numbers(length, "i", pe) for pe in range(PES)]
    target = symmetric(np.full(PES * length + 1, 9, "i"))
    getattr(shmem, name)(target, symmetric(parts[ME]))
    assert_same(target, np.concatenate([*parts, [9]]))


@pytest.mark.parametrize("lengths", [(0, 3, 1, 0, 2), (100_000, 0, 1, 9000, 70_000)], ids=["short", "mixed"])
def test_collect_packs_parts_of_any_size(symmetric, lengths):
    sources = [small_numbers(max(lengths), "d", pe) for pe in range(PES)]
    target = symmetric(np.full(sum(lengths[:PES]) + 1, 9.0))
    shmem.collect(target, symmetric(sources[ME]), lengths[ME])
    assert_same(target, np.concatenate([*(sources[pe][: lengths[pe]] for pe in range(PES)), [9]]))


@pytest.mark.parametrize("name", OPERATORS)
def test_every_reduction_on_every_type_apart_and_in_place(symmetric, name):
    combine, dtypes = OPERATORS[name]
    reduce, count = getattr(shmem, f"{name}_reduce"), 131
    memory = symmetric(np.zeros((len(dtypes), 2, count * 32), np.uint8))
    for dtype, rows in zip(dtypes, memory, strict=True):
        source, target = (row.view(dtype)[:count] for row in rows)
        if np.dtype(dtype).kind in "iu":  # All their range, so that sums wrap and signs matter.
            parts = [noise(source.nbytes, pe).view(dtype) for pe in range(PES)]
        else:
            parts = [small_numbers(count, dtype, pe) for pe in range(PES)]
        source[:] = parts[ME]
        reduce(target, source)
        assert_same(target, functools.reduce(combine, parts))
        assert_same(source, parts[ME])
        shmem.sync_all()  # a target must be ready on every PE before any enters
        reduce(source, source)
        assert_same(source, target)


@pytest.mark.parametrize("length", LENGTHS)
def test_sum_of_every_length_apart_and_in_place(symmetric, length):
    parts = [small_numbers(length, "d", pe) for pe in range(PES)]
    source, target = symmetric(parts[ME]), symmetric(np.full(length + 1, 9.0))
    shmem.reduce(target, source)
    assert_same(target, np.append(sum(parts), 9))
    shmem.sync_all()
    shmem.sum_reduce(source, source)
    assert_same(source, sum(parts))


def test_reduce_takes_an_operator_in_any_spelling_and_a_size(symmetric):
    source = symmetric([ME + 1] * 2, "L")
    for name, (combine, _) in OPERATORS.items():
        member = getattr(shmem, f"OP_{name.upper()}")
        assert member is shmem.OP(name)
        for spelling, target in zip((member, name, name.upper()), symmetric([[0, 0]] * 3, "L"), strict=True):
            shmem.reduce(target, source, op=spelling, size=1)
            assert target.tolist() == [combine.reduce(np.arange(1, PES + 1)), 0]


@pytest.mark.parametrize("length", [7, 100_003])
def test_every_pe_gets_the_same_bits(symmetric, length):
    parts = [np.random.default_rng(pe).lognormal(0, 8, length) for pe in range(PES)]
    total, theirs = symmetric(np.zeros(length)), np.zeros(length)
    shmem.sum_reduce(total, symmetric(parts[ME]))
    shmem.barrier_all()
    shmem.get(theirs, total, 0)
    assert_same(total, theirs)
    np.testing.assert_allclose(total, sum(parts), rtol=1e-14)


def test_calls_may_follow_each_other_and_reuse_their_source_at_once(symmetric):
    rounds = 60
    source, targets = symmetric([0]), symmetric(np.zeros((rounds, PES + 2), int))
    for number, target in enumerate(targets):
        source[0] = number + ME
        shmem.broadcast(target[:1], source, number % PES)
        source[0] = number * ME
        shmem.max_reduce(target[1:2], source)
        source[0] = number - ME
        shmem.fcollect(target[2:], source)
    assert_same(targets, [[n + n % PES, n * (PES - 1), *range(n, n - PES, -1)] for n in range(rounds)])


def test_a_nan_on_any_pe_wins_a_maximum_and_a_minimum(symmetric):
    source, targets = symmetric(np.arange(PES + 1.0)), symmetric(np.zeros((2, PES + 1)))
    source[ME] = np.nan
    shmem.max_reduce(targets[0], source)
    shmem.min_reduce(targets[1], source)
    np.testing.assert_array_equal(targets, [[*[np.nan] * PES, PES]] * 2)


def test_characters_reduce_as_in_c(symmetric):
    letters = symmetric([chr(ord("a") + ME)], "c")
    shmem.max_reduce(letters, letters)
    assert letters[0].decode() == chr(ord("a") + PES - 1)


def test_scans_of_every_type_apart_and_in_place(symmetric):
    dtypes, count = OPERATORS["sum"][1], 5
    memory = symmetric(np.ones((len(dtypes), 2, 2, count * 32), np.uint8))
    for dtype, pairs in zip(dtypes, memory, strict=True):
        parts = [np.zeros(count, dtype), *(small_numbers(count, dtype, pe) for pe in range(PES))]
        sums = np.add.accumulate(parts, dtype=dtype)
        for scan, expected, rows in zip((shmem.sum_exscan, shmem.sum_inscan), sums[ME:], pairs, strict=False):
            source, target = (row.view(dtype)[:count] for row in rows)
            source[:] = parts[ME + 1]
            scan(target, source)
            scan(source, source)
            assert_same([target, source], [expected] * 2)


def broadcast_case(team, target, source, sources, size, generator):
    root = generator.integers(len(sources))
    shmem.broadcast(target, source, root, size, team)
    return slice(size), sources[root][:size]


def collect_case(team, target, source, sources, size, generator):
    sizes = generator.integers(0, 2, len(sources)) * generator.integers(0, size + 1, len(sources))
    shmem.collect(target, source, sizes[team.my_pe()], team)
    return slice(sum(sizes)), np.concatenate([part[:size] for part, size in zip(sources, sizes, strict=True)])


def fcollect_case(team, target, source, sources, size, generator):
    shmem.fcollect(target, source, size, team)
    return slice(len(sources) * size), np.concatenate([part[:size] for part in sources])


def alltoall_case(team, target, source, sources, size, generator, tst=1, sst=1):
    if tst == sst == 1:
        shmem.alltoall(target, source, size, team)
    else:
        shmem.alltoalls(target, source, tst, sst, size, team)
    own = slice(team.my_pe() * size, (team.my_pe() + 1) * size)
    return slice(0, len(sources) * size * tst, tst), np.concatenate([part[::sst][own] for part in sources])


def alltoalls_case(team, target, source, sources, size, generator):
    return alltoall_case(team, target, source, sources, size, generator, *generator.integers(1, 3, 2))


def reduce_case(team, target, source, sources, size, generator):
    name = generator.choice(list(OPERATORS))
    shmem.reduce(target, source, name, size, team)
    return slice(size), functools.reduce(OPERATORS[name][0], [part[:size] for part in sources])


def scan_case(team, target, source, sources, size, generator):
    is_inclusive = generator.integers(2)
    (shmem.sum_inscan if is_inclusive else shmem.sum_exscan)(target, source, size, team)
    terms = [part[:size] for part in sources[: team.my_pe() + is_inclusive]]
    return slice(size), sum(terms, np.zeros(size, source.dtype))


CASES = (broadcast_case, collect_case, fcollect_case, alltoall_case, alltoalls_case, reduce_case, scan_case)


def run_cases(team, memory, seed, sizes):
    """Each collective at each size, with nothing in between. All members draw the same numbers."""
    generator = np.random.default_rng(seed)
    members = [team.translate_pe(member) for member in range(team.n_pes())]
    everyones = [noise(memory.shape[1], seed, pe) for pe in members]
    for size in sizes:
        for case in CASES:
            dtype = np.dtype(generator.choice(list("bHiQ" if size < 10_000 else "Q")))
            is_spread = case in (collect_case, fcollect_case, alltoall_case, alltoalls_case)
            length = (2 * len(members) * size if is_spread else size) + 3
            sources = [part.view(dtype)[:length] for part in everyones]
            target, source = (row.view(dtype)[:length] for row in memory)
            target[:], source[:] = 9, sources[team.my_pe()]
            expected = target.copy()
            where, result = case(team, target, source, sources, size, generator)
            expected[where] = result
            assert_same(target, expected)
            assert_same(source, sources[team.my_pe()])


@pytest.fixture(scope="module")
def teams():
    """Of each kind, those that this PE is in: reversed, strided, a row, a column, and one inside a team."""
    backwards = shmem.TEAM_WORLD.split_strided(PES - 1, -1)
    made = [backwards, backwards.split_strided(0, 2), *shmem.TEAM_WORLD.split_2d(3)]
    yield [team for team in made if team]
    for team in made:
        team.destroy()


def test_every_collective_on_every_kind_of_team_matches_numpy(symmetric, teams):
    memory = symmetric(np.zeros((2, 16 * PES * 5000 + 32), np.uint8))
    for number, team in enumerate([shmem.TEAM_WORLD, shmem.TEAM_SHARED, *teams]):
        seed = team.translate_pe(0) + 10 * team.n_pes()
        run_cases(team, memory, seed, (0, 1, 67, 5000) if number < 3 else (3,))


def test_long_scans_and_strided_alltoalls_go_in_pieces(symmetric):
    size, generator = 140_001, np.random.default_rng(0)
    sources = [np.arange(2 * size) * (pe + 1) for pe in range(PES)]
    source, target = symmetric(sources[ME]), symmetric(np.zeros(2 * size, int))
    for _ in range(2):
        where, result = scan_case(shmem.TEAM_WORLD, target, source, sources, size, generator)
        assert_same(target[where], result)
    where, result = alltoall_case(shmem.TEAM_WORLD, target, source, sources, size // PES, generator, 2, 2)
    assert_same(target[where], result)


def test_an_alltoall_within_one_array(symmetric):
    def column(sender, receiver):
        return 100 * sender + receiver

    data = symmetric([[column(ME, pe), -1] for pe in range(PES)])
    shmem.alltoalls(data.ravel()[1:], data, 2, 2)
    assert data.tolist() == [[column(ME, pe), column(pe, ME)] for pe in range(PES)]
    shmem.alltoalls(data, data, 2, 2)
    assert data.tolist() == [[column(pe, ME)] * 2 for pe in range(PES)]
    shmem.alltoall(data, data)
    assert data.tolist() == [[column(ME, pe)] * 2 for pe in range(PES)]


def test_teams_run_collectives_at_the_same_time(symmetric, teams):
    memory = symmetric(np.zeros((3, 2, 16 * PES * 40 + 32), np.uint8))
    with ThreadPoolExecutor(3) as pool:
        ours = (shmem.TEAM_WORLD, shmem.TEAM_SHARED, teams[0])
        list(pool.map(run_cases, ours, memory, range(3), [(1, 40)] * 3))


@pytest.mark.parametrize("orders", ["CF", "FC"])
def test_arrays_of_one_shape_go_by_index(symmetric, orders):
    grids = np.arange(PES * 2 * PES * 3).reshape(PES, 2 * PES, 3) ** 2
    source = symmetric(np.array(grids[ME], order=orders[1]))
    dealt = np.concatenate(grids[:, 2 * ME : 2 * ME + 2])
    for collective, expected in (
        (lambda *arrays: shmem.broadcast(*arrays, PES - 1), grids[-1]),
        (shmem.sum_reduce, grids.sum(0)),
        (shmem.sum_inscan, grids[: ME + 1].sum(0)),
        (shmem.alltoall, dealt),
        (shmem.alltoalls, dealt),
    ):
        target = symmetric(np.zeros(source.shape, int, orders[0]))
        collective(target, source)
        assert_same(target, expected)
    for unclear in (
        lambda: shmem.max_reduce(target, source, 2),
        lambda: shmem.alltoalls(target, source, 2, 2),
    ):
        with pytest.raises(ValueError, match="give them the same order"):
            unclear()


@pytest.mark.parametrize("collect", [shmem.collect, shmem.fcollect])
def test_a_collected_part_goes_by_index(symmetric, collect):
    grids = np.arange(PES * 6).reshape(PES, 3, 2)
    in_c, in_fortran = symmetric(grids[ME]), symmetric(np.asfortranarray(grids[ME]))
    for source, expected in (
        (in_fortran, grids),
        (in_fortran, np.vstack(grids)),
        (in_c, np.asfortranarray(np.hstack(grids))),
    ):
        target = symmetric(0 * expected)
        collect(target, source)
        assert_same(target, expected)
    with pytest.raises(ValueError, match="give them the same order"):
        collect(symmetric(np.zeros((3 * PES + 3, 2), int, "F")), in_c)


def test_a_matrix_is_reduced_into_its_transpose(symmetric):
    square = symmetric([[1, 2], [3, 4]])
    shmem.sum_reduce(square.T, square)
    assert_same(square, PES * np.array([[1, 3], [2, 4]]))
