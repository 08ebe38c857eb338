"""The batched calls, indexing by arrays, and the collectives on plain values, each against NumPy."""

import re

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, Layout
from harness.data import assert_same, neighbours, noise

from oshmem_py import shmem

FAULTY = Layout(3, pml="csum", ranks_per_node=2, btl_fault_rate=0.02)
LAYOUTS = (Layout(1), Layout(2), Layout(5, ranks_per_node=2), ACTIVE_MESSAGES, FAULTY, Layout(2, scoll="mpi"))
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)
RECORD = np.dtype([("key", "i4"), ("position", "f4", 3), ("tag", "u1")])
MANY = 40_000  # Several messages for each PE.


def refused(error, call):
    return pytest.raises(error, match="^" + re.escape(f"{call}() on PE {ME}: "))


def items_of(seed, count, dtype):
    return noise(count * np.dtype(dtype).itemsize, seed).view(dtype)


def places_of(pe, count, length):
    random = np.random.default_rng([pe, count])
    return random.integers(-length, length, count), random.integers(0, PES, count)


def test_gets_and_puts_move_any_dtype(symmetric):
    for dtype, counts in (
        ("i8", (0, 1, MANY)),
        ("u1", (999,)),
        ("c16", (999,)),
        (RECORD, (MANY,)),
        ("V70000", (3,)),
    ):
        tables = np.array([items_of(pe, 10 * PES, dtype) for pe in range(PES)])
        table = symmetric(tables[ME])
        for count in counts:
            indices, pes = places_of(ME, count, table.size)
            assert shmem.get_at(table, indices, pes).tobytes() == tables[pes, indices].tobytes()
            shmem.barrier_all()
            for pe in range(PES):  # Each has its own places, of which the last write wins.
                indices, pes = places_of(pe, count, 10)
                indices, values = indices % 10 + 10 * pe, items_of(100 + pe, count, dtype)
                tables[pes, indices] = values
                if pe == ME:
                    shmem.put_at(table, indices, values, pes)
            shmem.barrier_all()
            assert table.tobytes() == tables[ME].tobytes()


def test_results_have_the_arguments_shape(symmetric):
    table = symmetric(np.arange(6).reshape(2, 3) + 10 * ME)
    assert_same(shmem.get_at(table, [0, -1], np.arange(PES)[:, None]), 10 * np.arange(PES)[:, None] + [0, 5])
    assert shmem.get_at(table, 4, RIGHT) == 4 + 10 * RIGHT
    assert shmem.get_at(table, np.zeros((0, 2), int), 0).shape == (0, 2)
    with shmem.TEAM_WORLD.split(0, -ME) as backwards, backwards.create_ctx() as ctx:
        assert shmem.get_at(table, [1], 0, ctx).tolist() == [1 + 10 * (PES - 1)]


@pytest.mark.parametrize("dtype", "iIqQfd")
def test_sums_and_extremes(symmetric, dtype):
    def values_of(pe):
        values = np.random.default_rng(pe).integers(-50, 50, 5000).astype(dtype)  # Unsigned ones wrap.
        values[0] = np.nan if dtype in "fd" and pe == 0 else 1
        return values

    for call, ufunc in (
        (shmem.atomic_add_at, np.add),
        (shmem.atomic_min_at, np.minimum),
        (shmem.atomic_max_at, np.maximum),
    ):
        expected = np.full((PES, 500), 9, dtype)
        table = symmetric(expected[ME])
        for pe in range(PES):
            indices, pes = places_of(pe, 5000, 500)
            with np.errstate(invalid="ignore"):
                ufunc.at(expected, (pes, indices), values_of(pe))
            if pe == ME:
                call(table, indices, values_of(pe), pes)
        shmem.barrier_all()
        np.testing.assert_array_equal(table, expected[ME])


@pytest.mark.parametrize("dtype", "iQd")
def test_fetch_add_gives_each_ticket_once_and_in_order(symmetric, dtype):
    counters, owners = symmetric([0], dtype), places_of(ME, MANY, 1)[1]
    tickets = shmem.atomic_fetch_add_at(counters, 0, 1, owners)
    assert tickets.dtype == dtype
    assert all((np.diff(tickets[owners == pe].astype(int)) > 0).all() for pe in range(PES))
    assert_same(np.sort(shmem.exchange(tickets, owners)), np.arange(counters[0]).astype(dtype))


@pytest.mark.parametrize("dtype", "iq")
def test_compare_swap_lets_one_claim_win(symmetric, dtype):
    slots = symmetric(np.full(5000, -1, dtype))
    indices, pes = np.arange(slots.size), np.arange(PES)[:, None]
    found = shmem.atomic_compare_swap_at(slots, indices, -1, ME, pes)
    shmem.barrier_all()
    winners = shmem.get_at(slots, indices, pes)
    assert winners.min() >= 0
    assert_same(found, np.where(winners == ME, -1, winners))


def test_one_bad_entry_changes_nothing(symmetric):
    table, reals = symmetric(np.zeros(4, np.int32)), symmetric(np.zeros(4, np.float32))
    good, pes = np.zeros(MANY, int), np.arange(MANY) % PES
    for name, operands in {
        "get_at": (),
        "atomic_compare_swap_at": (0, 1),
        **dict.fromkeys(("put_at", "atomic_fetch_add_at", "atomic_max_at"), (1,)),
        "atomic_min_at": (-1,),
    }.items():
        for error, array, indices, owners in (
            (IndexError, table, np.append(good[1:], 4), pes),
            (IndexError, table, np.append(good[1:], -5), pes),
            (ValueError, table, good, np.append(pes[1:], PES)),
            (ValueError, table, good[1:], pes),
            (ValueError, table.copy(), good, pes),
            (TypeError, table, good / 1, pes),
        ):
            with refused(error, name):
                getattr(shmem, name)(array, indices, *operands, owners)
    for error, array, values in (
        (OverflowError, table, [1, 2**31]),
        (TypeError, table, [1, 0.5]),
        (OverflowError, reals, [1, 1e300]),
        (TypeError, reals, [1, 1j]),
        (TypeError, reals, ["1", "2"]),
    ):
        for call in shmem.put_at, shmem.atomic_add_at:
            with refused(error, call.__name__):
                call(array, [0, 1], values, RIGHT)
    with refused(TypeError, "atomic_compare_swap_at"):
        shmem.atomic_compare_swap_at(reals, 0, 0, 1, RIGHT)
    shmem.barrier_all()
    assert not table.any() and not reals.any()


def test_remote_takes_arrays_as_numpy_does(symmetric):
    model = np.arange(60).reshape(3, 4, 5)
    whole = symmetric(model)
    for view, key in (
        (np.ravel, np.array([59, 0, -2], np.int8)),
        (np.ravel, [[1, 2], [4, 3]]),
        (np.ravel, []),
        (np.ravel, np.arange(60) % 7 == 0),
        (lambda a: a[1, ::-1, 2], range(3)),
        (np.transpose, ([4, 0], slice(None, None, -2), [0, -1])),
        (lambda a: a[::-1, 1:, ::2], (..., None, (2, 0))),
        (lambda a: a, model[..., 0] % 3 == 0),
    ):
        theirs = shmem.remote(view(whole), RIGHT)
        assert theirs[key].shape == view(model)[key].shape
        assert_same(theirs[key], view(model)[key])
        theirs[key] += 100
        view(model)[key] += 100
        shmem.barrier_all()
        assert_same(whole, model)
        shmem.barrier_all()
    for key in [3], ([0], [0, -5]), [0.5], np.ones(2, bool):
        with refused(IndexError, "remote"):
            shmem.remote(whole, RIGHT)[key] = 0


def test_remote_writes_only_the_fields_of_its_view(symmetric):
    model, names = np.zeros(5, RECORD), ["position", "tag"]
    model["key"] = 7
    records = symmetric(model)
    shmem.remote(records[names], RIGHT)[[3, 1]] = model[names][[3, 1]] = ([1, 2, 3], 4)
    shmem.barrier_all()
    assert records.tobytes() == model.tobytes()


def test_exchange_orders_by_sender_and_then_as_sent():
    for dtype, row, most in (
        ("i8", (), MANY),
        ("u1", (), 9),
        (RECORD, (), 999),
        ("f4", (2, 3), 99),
        ("i2", (0,), 5),
    ):
        counts = [most * (pe != 1) + pe // 2 for pe in range(PES)]  # PE 1 sends nothing.
        items = [
            items_of(pe, count * int(np.prod(row)), dtype).reshape(count, *row)
            for pe, count in enumerate(counts)
        ]
        pes = [places_of(pe, count, 1)[1] for pe, count in enumerate(counts)]
        expected = np.concatenate([sent[owners == ME] for sent, owners in zip(items, pes, strict=True)])
        arrived = shmem.exchange(items[ME], pes[ME])
        assert (arrived.dtype, arrived.shape, arrived.tobytes()) == (
            dtype,
            expected.shape,
            expected.tobytes(),
        )
    assert shmem.exchange(np.arange(4)[::-2] + ME, RIGHT).tolist() == [3 + LEFT, 1 + LEFT]
    assert shmem.exchange([ME], 0).tolist() == ([] if ME else [*range(PES)])


def test_a_bad_exchange_raises_and_the_team_goes_on():
    for error, items, pes in (
        (ValueError, [1, 2], [0, PES]),
        (ValueError, [1, 2], -1),
        (ValueError, [1, 2], [0]),
        (ValueError, 1, 0),
        (TypeError, [1], [0.0]),
        (TypeError, [None], 0),
        *[(TypeError, np.zeros(1, "i8" if ME else "f8"), 0)] * (PES > 1),
    ):
        with refused(error, "exchange"):
            shmem.exchange(items, pes)
    assert shmem.exchange([ME], RIGHT).tolist() == [LEFT]


def test_allreduce_returns_what_it_was_given():
    total = PES * (PES - 1) // 2
    for value, op, expected in (
        (ME, "sum", total),
        (ME / 2, " MAX", (PES - 1) / 2),
        (1j, shmem.OP_PROD, 1j**PES),
        (True, "sum", PES),
        (ME == 0, "or", True),
        (np.float32(ME), "sum", np.float32(total)),
    ):
        result = shmem.allreduce(value, op)
        assert (type(result), result) == (type(expected), expected)
    grid = np.arange(60_000).reshape(200, 300)
    assert_same(shmem.allreduce((grid + ME).astype(">i4").T[::2]), (PES * grid + total).T[::2])
    assert shmem.allreduce([ME, -ME], "min").tolist() == [0, 1 - PES]
    for error, value, op in (TypeError, "1", "sum"), (TypeError, 0.5, "xor"), (ValueError, 1, "mean"):
        with refused(error, "allreduce"):
            shmem.allreduce(value, op)


def test_a_split_by_color_and_its_barrier(symmetric):
    inbox, members = symmetric([-1]), [pe for pe in reversed(range(PES)) if pe % 2 == ME % 2]
    with shmem.TEAM_WORLD.split(ME % 2, key=-ME) as team:
        assert [team.translate_pe(pe) for pe in range(team.n_pes())] == members
        assert shmem.allreduce(ME, team=team) == sum(members)
        assert shmem.exchange([ME], 0, team).tolist() == (members if members[0] == ME else [])
        for barrier in team.barrier, lambda: shmem.barrier(team):
            shmem.atomic_inc(inbox, members[team.my_pe() - 1])
            barrier()
        assert inbox[0] == 1
    with shmem.TEAM_WORLD.split(7 if ME else None) as rest:
        assert rest.my_pe() == ME - 1 if ME else not rest
    with refused(RuntimeError if ME else TypeError, "Team.split"):
        shmem.TEAM_WORLD.split(0 if ME else "red")


def test_arrays_like_another():
    model = np.zeros((2, 3), np.int16, "F")
    for ours, numpys in (
        (shmem.zeros_like(model), np.zeros_like(model)),
        (shmem.ones_like(model, float, "C"), np.ones_like(model, float, "C")),
        (shmem.full_like([1, 2], 2.5, shape=3), np.full_like([1, 2], 2.5, shape=3)),
        (shmem.empty_like(model[:0]), np.empty_like(model[:0])),
    ):
        assert shmem.addr_accessible(ours, RIGHT)
        assert (ours.dtype, ours.flags.fnc, ours.tolist()) == (
            numpys.dtype,
            numpys.flags.fnc,
            numpys.tolist(),
        )


def test_elements_of_an_array_are_signals(symmetric):
    inbox, arrived = symmetric(np.full(PES, -1)), symmetric(np.zeros(PES, np.uint64))
    ours, seen = arrived[ME : ME + 1], np.zeros(PES, bool)
    for pe in range(PES):
        shmem.put_signal(inbox[ME : ME + 1], np.array([ME]), pe, ours, 1, "set")
    while (pe := shmem.wait_until_any(arrived, ">=", 1, seen)) is not None:
        seen[pe] = True
        assert inbox[pe] == pe
    shmem.signal_add(ours, 2, RIGHT)
    theirs = arrived[LEFT : LEFT + 1]
    assert shmem.signal_wait_until(theirs, ">", 1) == shmem.signal_fetch(theirs) == 3
    for error, signal in (TypeError, inbox[:1]), (ValueError, arrived[:0]), (ValueError, ours.copy()):
        with refused(error, "signal_set"):
            shmem.signal_set(signal, 1, RIGHT)


def test_records_go_by_their_fields_not_their_positions():
    items = np.array([(ME, (1, 2, 3), 7)], RECORD)[["tag", "key"]]
    assert shmem.exchange(items, RIGHT).tolist() == [(7, LEFT)]
    target = shmem.zeros(1, [("key", "i4"), ("tag", "u1")])
    with refused(TypeError, "put_at"):
        shmem.put_at(target, [0], items, RIGHT)
    shmem.free(target)


def test_a_bad_pe_is_refused_even_with_nothing_to_send():
    source = shmem.zeros(1)
    with refused(ValueError, "get_at"):
        shmem.get_at(source, [], PES)
    with refused(ValueError, "exchange"):
        shmem.exchange(np.zeros(0), PES)
    shmem.free(source)
