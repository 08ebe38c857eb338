"""A sum of floats has the same bits on every rank, whatever the form, the length, the root or the path."""

import numpy as np
import pytest
from harness import Layout
from harness.collectives.forms import FORMS, carry_out
from harness.data import MIB, assert_same

from ompi_py import MPI

LAYOUTS = (Layout(3), Layout(4), Layout(6), Layout(5, ranks_per_node=2))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
PERIOD = 61
# Of a block; the whole vector has one for each rank. They lie on both sides of every change of algorithm.
COUNTS = (1, 40, 300, 1100, 2500, 9000, 45_000)


def terms(count):
    """Every result is thus a repetition of one short one."""
    return np.resize(np.random.default_rng(RANK).lognormal(0, 8, PERIOD), count)


@pytest.fixture(scope="module")
def shared(world):
    """On one node, its blocking calls use a collective segment. The other forms use messages."""
    comm = world.Dup()
    comm.Allreduce(MPI.IN_PLACE, np.zeros(5 * MIB, np.int8))
    yield comm
    comm.Free()


def short_result(world, name):
    young, result = world.Dup(), np.zeros(PERIOD)
    getattr(young, name)(terms(PERIOD), result)
    young.Free()
    return result


def test_the_terms_show_the_order_of_a_sum_and_all_ranks_agree(world, native):
    parts, total = native.allgather(terms(PERIOD)), short_result(world, "Allreduce")
    assert (sum(parts) != sum(parts[::-1])).any()
    np.testing.assert_allclose(total, sum(parts), rtol=1e-14)
    assert len(set(native.allgather(total.tobytes()))) == 1


@pytest.mark.parametrize("name", ["Allreduce", "Scan", "Exscan"])
def test_those_that_give_every_rank_a_vector(world, shared, name):
    expected = short_result(world, name)
    for count in COUNTS:
        for form in FORMS:
            carry_out(shared, name, form, terms(count * SIZE), result := np.zeros(count * SIZE))
            assert_same(result, np.resize(expected, count * SIZE))
        carry_out(shared, name, "blocking", MPI.IN_PLACE, result := terms(count * SIZE))
        if name != "Exscan" or RANK:
            assert_same(result, np.resize(expected, count * SIZE))


def test_reduce_at_any_root(world, shared):
    expected = short_result(world, "Allreduce")
    for count in COUNTS:
        for form in FORMS:
            result = np.zeros(count * SIZE)
            for root in range(SIZE):
                carry_out(shared, "Reduce", form, terms(count * SIZE), result, MPI.SUM, root)
            assert_same(result, np.resize(expected, count * SIZE))


def test_reduce_scatters(world, shared):
    expected = short_result(world, "Allreduce")
    for count in COUNTS:
        whole, cuts = np.resize(expected, count * SIZE), np.arange(SIZE + 1) ** 2 * count // SIZE
        for form in FORMS:
            carry_out(shared, "Reduce_scatter_block", form, terms(whole.size), result := np.zeros(count))
            assert_same(result, whole[RANK * count :][:count])
            result = np.zeros(cuts[RANK + 1] - cuts[RANK])
            carry_out(shared, "Reduce_scatter", form, terms(whole.size), result, np.diff(cuts))
            assert_same(result, whole[cuts[RANK] : cuts[RANK + 1]])
