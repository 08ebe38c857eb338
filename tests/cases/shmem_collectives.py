"""OpenSHMEM's collectives, against NumPy, by each component."""

import functools
import time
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
    "and": (np.bitwise_and, "BHILQ"),
    "or": (np.bitwise_or, "BHILQ"),
    "xor": (np.bitwise_xor, "BHILQ"),
    "max": (np.maximum, "bhilqBHILQfdg"),
    "min": (np.minimum, "bhilqBHILQfdg"),
    "sum": (np.add, "bhilqBHILQfdgFD"),
    "prod": (np.multiply, "bhilqBHILQfdgFD"),
}


@pytest.mark.parametrize("name", ["barrier_all", "sync_all"])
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
    memory = symmetric(np.zeros((len(dtypes), 2, count * 16), np.uint8))
    for dtype, rows in zip(dtypes, memory, strict=True):
        source, target = (row.view(dtype)[:count] for row in rows)
        if name in ("and", "or", "xor"):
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
