"""The calls inside Numba's functions. Each function also runs uncompiled, and the two must agree."""

import os
import re
import signal as signals
import sys
import threading
import traceback
import weakref

import numba
import numpy as np
import pytest
from harness import Layout
from harness.data import assert_same, neighbours, noise
from harness.observing import sent
from numba.core.unsafe.refcount import get_refcount

from oshmem_py import shmem
from oshmem_py.compiled import replay

LAYOUTS = (Layout(2), Layout(3, ranks_per_node=2))
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)


@pytest.fixture
def replayed(monkeypatch):
    """The calls that compiled code left to Python, which is right but slow."""
    names, in_python = [], replay.replay
    monkeypatch.setattr(replay, "replay", lambda name, values: names.append(name) or in_python(name, values))
    return names


@pytest.fixture(params=["compiled", "python"])
def form(request, replayed):
    """Picks a function's form. Compiled, it must need no help from Python."""
    yield lambda function: function if request.param == "compiled" else function.py_func
    assert replayed == []


@numba.njit
def transfer(inbox, mine, fetched, signal, size):
    pe = (shmem.my_pe() + 1) % shmem.n_pes()
    shmem.put(inbox[0], mine, pe, size)
    shmem.put_nbi(source=mine[1:], target=inbox[1, 1:], pe=pe, ctx=shmem.CTX_DEFAULT)
    shmem.p(inbox[1, :1], mine[0], pe)
    shmem.fence()
    shmem.put_signal(inbox[2], mine, pe, signal, 5, shmem.SIGNAL_SET)
    shmem.fence()
    shmem.put_signal_nbi(inbox[2, inbox.shape[1] :], mine, pe, signal, 2, "add")
    seen = shmem.signal_wait_until(signal, ">", 5)
    shmem.quiet()
    shmem.get(fetched[0], inbox[0], pe)
    shmem.get_nbi(fetched[1], inbox[1], pe)
    last = shmem.g(inbox[2, -1:], pe)
    shmem.barrier_all()
    return seen, last


@pytest.mark.parametrize("count", [3, 100_000])
def test_transfers(form, symmetric, count):
    mine, theirs = (noise(count * 2, pe).view(np.int16) for pe in (ME, LEFT))
    inbox, fetched = symmetric(np.zeros((3, count), np.int16)), np.ones((2, count), np.int16)
    assert form(transfer)(inbox, mine, fetched, shmem.new_signal(), count - 1) == (7, mine[-1])
    assert_same(inbox, [np.append(theirs[:-1], 0), theirs, theirs])
    assert_same(fetched, [np.append(mine[:-1], 0), mine])


@numba.njit(nogil=True)
def update(word, old, pe, op):
    shmem.atomic_set(word, -12, pe)
    shmem.atomic_add(word, 23, pe)
    shmem.atomic_inc(word, pe)
    shmem.atomic_or(word, 0x105, pe)
    shmem.atomic_and(word, 0x1FE, pe)
    shmem.atomic_xor(word, 0x11, pe)
    shmem.atomic_op(word, None, shmem.AMO_INC, pe)
    old[0] = shmem.atomic_fetch(word, pe)
    old[1] = shmem.atomic_swap(word, -(2**31), pe)
    old[2] = shmem.atomic_compare_swap(word, 1, 2, pe)
    old[3] = shmem.atomic_compare_swap(word, -(2**31), 3, pe)
    old[4] = shmem.atomic_fetch_add(word, 2, pe)
    old[5] = shmem.atomic_fetch_inc(word, pe)
    old[6] = shmem.atomic_fetch_or(word, 12, pe)
    old[7] = shmem.atomic_fetch_and(word, 11, pe)
    old[8] = shmem.atomic_fetch_xor(word, 3, pe)
    old[9] = shmem.atomic_fetch_op(word, 1, op, pe)
    shmem.atomic_fetch_add_nbi(old[10:11], word, 5, pe)
    shmem.atomic_compare_swap_nbi(old[11:12], word, 13, 2**31 - 1, pe)
    shmem.atomic_fetch_nbi(old[12:], word, pe)
    shmem.barrier_all()


def test_atomics(form, symmetric):
    words, old = symmetric([7, 7, 7], np.int32), np.zeros(13, np.int32)
    form(update)(words[1:2], old, RIGHT, "xor")
    assert old.tolist() == [0x11E, 0x11E, -(2**31), -(2**31), 3, 5, 6, 14, 10, 9, 8, 13, 2**31 - 1]
    assert words.tolist() == [7, 2**31 - 1, 7]


@numba.njit
def by_value(narrow, wide, truth, pair, records, pe):
    shmem.atomic_set(narrow, 0.1, pe)
    shmem.p(wide, np.uint64(2**64 - 1), pe)
    shmem.p(truth, True, pe)
    shmem.p(pair, 1 + 2j, pe)
    shmem.p(records[:1], records[1], pe)
    shmem.barrier_all()
    return shmem.atomic_swap(narrow, -3, pe), shmem.g(wide, pe), shmem.g(truth, pe), shmem.g(pair, pe)


def test_other_dtypes(form, symmetric):
    words = [symmetric([0], dtype) for dtype in "fd?D"]
    records = symmetric([(0, 0), (ME, ME / 2)], [("a", "i1"), ("b", "f8")])
    assert form(by_value)(*words, records, RIGHT) == (np.float32(0.1), 2.0**64, True, 1 + 2j)
    shmem.barrier_all()
    assert (words[0][0], records[0].item()) == (-3, (LEFT, LEFT / 2))


@numba.njit
def combine(results, values, team, ctx, signal):
    shmem.sum_reduce(results[0], values)
    shmem.prod_reduce(results[1], values, team=shmem.TEAM_WORLD)
    shmem.max_reduce(results[2], values, 1)
    shmem.min_reduce(results[3], values)
    shmem.and_reduce(results[4], values)
    shmem.or_reduce(results[5], values)
    shmem.xor_reduce(results[6], values)
    shmem.reduce(results[7], values)
    shmem.reduce(results[8], values, shmem.OP_MAX, team=shmem.TEAM_SHARED)
    shmem.broadcast(results[9], values, 0, team=team)
    shmem.signal_set(signal, 10, shmem.n_pes() - 1 - shmem.my_pe(), ctx)
    shmem.quiet(ctx)
    shmem.sync(team)
    shmem.signal_add(signal, 1, 0, ctx)
    shmem.quiet()
    shmem.sync_all()
    return shmem.signal_fetch(signal), team


def test_collectives_teams_and_contexts(form, symmetric, layout):
    values = np.array([[pe + 3, 6 - pe] for pe in range(PES)])
    results, mine = symmetric(np.zeros((10, 2), int)), symmetric(values[ME])
    with shmem.TEAM_WORLD.split_strided(PES - 1, -1) as backwards, backwards.create_ctx() as ctx:
        seen, team = form(combine)(results, mine, backwards, ctx, shmem.new_signal())
    assert team is backwards and seen == 10 + PES * (ME == PES - 1)
    ufuncs = (
        np.add,
        np.multiply,
        np.maximum,
        np.minimum,
        np.bitwise_and,
        np.bitwise_or,
        np.bitwise_xor,
        np.add,
    )
    node = values[[layout.node_of(pe) == layout.node_of(ME) for pe in range(PES)]]
    expected = np.array([*(ufunc.reduce(values) for ufunc in ufuncs), node.max(0), values[-1]])
    expected[2, 1] = 0
    assert_same(results, expected)


@numba.njit
def compare(flag, cmp, value):
    return shmem.test(flag, cmp, value), shmem.test(flag, shmem.CMP_LT, value)


def test_comparisons(form, symmetric):
    flag = symmetric([-2], np.int16)
    for cmp in "==", "!=", "<", "<=", ">", ">=":
        for value in -3, -2, 1:
            assert form(compare)(flag, cmp, value) == (eval(f"-2 {cmp} {value}"), value > -2)


@numba.njit
def wait(flag, entered):
    entered[0] = 1
    shmem.wait_until(flag, "==", 1)


wait_without_gil = numba.njit(nogil=True)(wait.py_func)


def once_inside(entered, action):
    def run():
        shmem.wait_until(entered, "==", 1)
        action()

    thread = threading.Thread(target=run)
    thread.start()
    return thread


@pytest.mark.parametrize("waiter", [wait, wait_without_gil], ids=["gil", "nogil"])
def test_a_wait_lets_other_threads_and_signal_handlers_run(symmetric, waiter):
    flag, entered = symmetric([0]), symmetric([0])

    def interrupt(number, frame):
        raise LookupError("from the handler")

    previous = signals.signal(signals.SIGUSR2, interrupt)
    thread = once_inside(entered, lambda: os.kill(os.getpid(), signals.SIGUSR2))
    with pytest.raises(LookupError, match="from the handler"):
        waiter(flag, entered)
    thread.join()
    signals.signal(signals.SIGUSR2, previous)

    entered[0] = 0
    thread = once_inside(entered, lambda: shmem.atomic_set(flag, 1, ME))
    waiter(flag, entered)
    thread.join()


@numba.njit(parallel=True)
def count_in_parallel(counter, tickets, pes):
    for index in numba.prange(len(tickets)):
        tickets[index] = shmem.atomic_fetch_inc(counter, pes[index])


def test_parallel_loops(symmetric, replayed):
    counter, tickets, pes = symmetric([0]), np.zeros(500, int), np.full(500, RIGHT)
    count_in_parallel(counter, tickets, pes)
    assert_same(np.sort(tickets), np.arange(500))
    assert replayed == []
    for wrong in [0], [-1], [0, -1]:  # In the calling thread if it takes part, in another, and in both.
        pes[:], pes[wrong] = RIGHT, PES
        with pytest.raises((ValueError, SystemError)) as raised:
            count_in_parallel(counter, tickets, pes)
        assert f"pe {PES} is out of range" in "".join(traceback.format_exception(raised.value))


@numba.njit(nogil=True)
def misuse(case, words, grid, freed, frozen, signal, team, ctx):
    word, private = words[:1], np.ones(4, np.int32)
    if case == 0:
        shmem.put(private, words, 0)
    elif case == 1:
        shmem.put(freed, private, 0)
    elif case == 2:
        shmem.put(grid[:, 0], private, 0)
    elif case == 3:
        shmem.get(frozen, words, 0)
    elif case == 4:
        shmem.put(words, private.view(np.float32), 0)
    elif case == 5:
        shmem.put(words, private, -1)
    elif case == 6:
        shmem.put(words, private, 2**32)
    elif case == 7:
        shmem.put(words, private, 0, 5)
    elif case == 8:
        shmem.put(words, 1, 0)
    elif case == 9:
        shmem.atomic_add(words, 1, 0)
    elif case == 10:
        shmem.atomic_add(word, 2**31, 0)
    elif case == 11:
        shmem.atomic_add(word, 0.5, 0)
    elif case == 12:
        shmem.atomic_add(word.view(np.float32), 1, 0)
    elif case == 13:
        shmem.atomic_set(words.view(np.uint8)[1:5].view(np.int32), 1, 0)
    elif case == 14:
        shmem.p(word.view(np.uint32), -1, 0)
    elif case == 15:
        shmem.wait_until(word, "=>", 1)
    elif case == 16:
        shmem.put_signal(words, private, 0, signal, 1, "set")
    elif case == 17:
        shmem.signal_add(word, 1, 0)
    elif case == 18:
        shmem.atomic_inc(word, 0, ctx)
    elif case == 19:
        shmem.sum_reduce(words, words, team=team)
    elif case == 20:
        shmem.sum_reduce(words[1:], words)
    elif case == 21:
        shmem.xor_reduce(words.view(np.float32), words.view(np.float32))
    elif case == 22:
        shmem.broadcast(words, words, shmem.n_pes())
    elif case == 23:
        shmem.atomic_inc(word, 0, shmem.TEAM_WORLD)
    elif case == 24:
        shmem.atomic_fetch_inc_nbi(None, word, 0)
    else:
        shmem.atomic_inc(word, 0.0)


def test_mistakes_raise_what_they_do_in_python(symmetric):
    words, grid = symmetric([0, 0, 0, 0], np.int32), symmetric(np.zeros((4, 2), np.int32))
    freed, signal, column = shmem.zeros(4, np.int32), shmem.new_signal(), shmem.TEAM_WORLD.split_strided()
    arguments = words, grid, freed, np.broadcast_to(words, 4), signal, shmem.Team(column), column.create_ctx()
    shmem.free(freed)
    shmem.del_signal(signal)
    column.destroy()
    for case in range(26):
        with pytest.raises(Exception, match=f" on PE {ME}: ") as expected:
            misuse.py_func(case, *arguments)
        with pytest.raises(expected.type) as raised:
            misuse(case, *arguments)
        assert str(raised.value) == str(expected.value)
    shmem.barrier_all()
    assert not words.any() and not grid.any()


@numba.njit
def improvise(grid, truths, limit):
    pe = np.array([shmem.my_pe()])
    size = limit if limit > 0 else None
    shmem.put(grid[:1, 1:], np.array([7, 8]), pe[0], size)
    try:
        shmem.atomic_inc(grid, 0)
    except Exception:
        shmem.atomic_add(grid[1, :1], pe + 1, pe)
    shmem.or_reduce(truths, truths)
    shmem.quiet()
    return shmem.test(grid[0, 2:], " EQ ", 8)


def test_rare_arguments_and_a_caught_mistake(symmetric, replayed):
    grid, truths = symmetric(np.zeros((2, 3), int)), symmetric([ME == 1, False])
    assert [improvise(grid, truths, limit) for limit in (1, 0)] == [False, True]
    assert (grid.tolist(), truths.tolist()) == ([[0, 7, 8], [2 * ME + 2, 0, 0]], [True, False])
    assert replayed == ["atomic_inc", "atomic_add", "or_reduce", "test"] * 2


@numba.njit
def catch(grid):
    try:
        shmem.atomic_inc(grid, 0)
    except Exception:
        shmem.atomic_inc(grid[1, :1], 0)
    shmem.quiet()


@numba.njit
def references_gained(grid):
    holders = [grid, grid, grid]
    before = get_refcount(grid)
    catch(grid)
    return get_refcount(grid) - before, len(holders)


def test_a_caught_mistake_frees_no_array_early(symmetric):
    assert references_gained(symmetric(np.zeros((2, 2), int))) == (0, 3)


def test_compiled_code_holds_no_references_afterwards(symmetric):
    inbox, signal = symmetric(np.zeros((3, 2), np.int16)), shmem.new_signal()
    before = sys.getrefcount(inbox), sys.getrefcount(signal)
    transfer(inbox, np.ones(2, np.int16), np.ones((2, 2), np.int16), signal, 1)
    assert (sys.getrefcount(inbox), sys.getrefcount(signal)) == before


@numba.njit
def across_orders(inbox, mine, back, total, signal, pe):
    shmem.put_signal(inbox, mine[:, :], pe, signal, 1, "add")
    shmem.barrier_all()
    shmem.get_nbi(back, inbox, pe)
    shmem.sum_reduce(total, inbox)
    shmem.barrier_all()
    shmem.put(inbox[:1], mine[1:].copy().T, pe)  # In both orders at once.
    shmem.barrier_all()


def test_arrays_of_one_shape_are_copied_by_index(symmetric, replayed):
    grids = np.arange(PES * 6).reshape(PES, 2, 3)
    inbox, total = symmetric(np.zeros((2, 3), int)), symmetric(np.zeros((2, 3), int, "F"))
    back = np.zeros((2, 3), int, "F")
    across_orders(inbox, np.asfortranarray(grids[ME]), back, total, shmem.new_signal(), RIGHT)
    assert_same([inbox, back, total], [grids[LEFT, [1, 1]], grids[ME], grids.sum(0)])
    assert replayed == ["put_signal", "get_nbi", "sum_reduce"]


@numba.njit
def move(is_put, target, source):
    if is_put:
        shmem.put(target, source, shmem.my_pe())
    else:
        shmem.get(target, source, shmem.my_pe())
    shmem.quiet()


def test_fields_that_a_view_leaves_out_are_not_overwritten(symmetric, replayed):
    whole = np.dtype([("x", "f8"), ("k", "i4"), ("id", "i4")], align=True)
    records, local = symmetric([(1, 2, 3)] * 2, whole), np.array([(4, 5, 6)] * 2, whole)
    some, local_some = records[["x", "k"]], local[["x", "k"]]
    padded = symmetric(np.zeros(2, some.dtype))
    move(True, padded, local_some)
    assert (padded.tolist(), replayed) == ([(4, 5)] * 2, [])
    for arguments in (True, some, local_some), (False, local_some, some):
        with pytest.raises(ValueError, match="only some fields"):
            move(*arguments)
    assert (records.tolist(), local.tolist()) == ([(1, 2, 3)] * 2, [(4, 5, 6)] * 2)


@numba.njit
def count_up(signal, table):
    seen, unsigned = 0, np.uint64(0)
    while seen < 2:
        shmem.signal_add(signal, 1, shmem.my_pe())
        seen = shmem.signal_wait_until(signal, ">", seen)
        unsigned = shmem.signal_wait_until(signal, ">", unsigned)
        seen = max(seen, shmem.signal_fetch(signal))
    return table[seen], table[unsigned]


@numba.njit
def read_signal(signal, how):
    if how == 0:
        return shmem.signal_wait_until(signal, ">", np.uint64(0))
    return np.uint64(shmem.signal_fetch(signal) if how == 1 else shmem.signal_wait_until(signal, ">", 0))


def test_a_signals_value_is_an_integer_like_its_counter(form):
    signal = shmem.new_signal()
    assert form(count_up)(signal, np.arange(10, 13)) == (12, 12)
    signal[0] = 2**64 - 1
    assert form(read_signal)(signal, 0) == 2**64 - 1
    for how in 1, 2:
        with pytest.raises(OverflowError, match=f"on PE {ME}: the signal is {2**64 - 1}"):
            read_signal(signal, how)


@numba.njit
def start_gets(values, table, pe):
    """The temporaries are dropped at once, and arrays of their size would take their memory."""
    for index in range(values.size):
        shmem.get_nbi(values[index : index + 1], table[index : index + 1], pe)
        shmem.get_nbi(np.empty(8, np.int64), table, pe)
        shmem.atomic_fetch_nbi(np.empty(8, np.int64)[:1], table[:1], pe)
    bystanders = [np.zeros(8, np.int64) for _ in range(64)]
    shmem.quiet()
    return sum([bystander.sum() for bystander in bystanders])


@numba.njit
def start_transfers(target, source, fetched, pe):
    shmem.put_nbi(target, source + 1, pe)
    np.full(source.size, -1)
    shmem.get_nbi(fetched, target, pe)


def test_nonblocking_calls_do_not_wait_and_keep_their_arrays(symmetric, replayed, layout):
    table, values = symmetric(np.arange(5000) + 1 + ME), np.zeros(5000, np.int64)
    start_gets(values[:0], table, RIGHT)
    before = sent()
    assert start_gets(values, table, RIGHT) == 0
    assert sent() - before < 3 * values.size  # One for each, if they blocked.
    assert_same(values, np.arange(5000) + 1 + RIGHT)
    target, fetched = symmetric(np.zeros(100_000, np.int64)), np.zeros(100_000, np.int64)
    start_transfers(target, np.arange(target.size), fetched, RIGHT)
    watcher, memory = weakref.ref(fetched), fetched[:]
    del fetched
    shmem.barrier_all()
    assert_same(target, 1 + np.arange(target.size))
    assert_same(memory, target)
    del memory
    assert watcher() is None and replayed == []


@numba.njit
def the_rest(grid, gathered, arrived, lock, team):
    me, pes = team.my_pe(), team.n_pes()
    right, mine, back = (shmem.my_pe() + 1) % pes, np.arange(6.0), np.zeros(12)
    shmem.iput(grid[0], mine, right, 3, 2)
    shmem.ibput(grid[1], mine, right, 4, 2, 2, nblocks=2)
    shmem.fence()
    shmem.signal_add(arrived[1:2], 1, right)
    none = shmem.test_any(arrived, ">", 1)
    first = shmem.wait_until_any(arrived, "==", 1)
    shmem.wait_until_all(arrived, "==", 1, np.array([1, 0, 1], np.int32))
    shmem.wait_until_all_vector(arrived, "==", np.array([0, 1, 0], np.uint64))
    shmem.iget(back, grid[0], right, sst=3)
    shmem.ibget(back[4:], grid[1], right, 2, 4, 2)
    shmem.set_lock(lock)
    shmem.p(grid[2, :1], shmem.g(grid[2, :1], 0) + 1, 0)
    shmem.clear_lock(lock)
    while shmem.test_lock(lock):
        pass
    shmem.clear_lock(lock)
    team.barrier()
    shmem.fcollect(gathered[:pes], gathered[pes:], team=team)
    total = shmem.allreduce(np.float32(me), team=team)
    return me, none, first, shmem.test_all(arrived, "==", 0), total, back


def test_locks_strides_sets_of_flags_and_teams(form, symmetric):
    grid, arrived = symmetric(np.zeros((3, 8))), symmetric(np.zeros(3, np.uint64))
    gathered = symmetric(np.full(PES + 1, ME))
    with shmem.TEAM_WORLD.split(0, -ME) as team:
        *results, back = form(the_rest)(grid, gathered, arrived, shmem.new_lock(), team)
    assert results == [PES - 1 - ME, None, 1, False, sum(range(PES))]
    assert_same(grid, [[0, 0, 0, 2, 0, 0, 4, 0], [0, 1, 0, 0, 2, 3, 0, 0], [PES * (ME == 0), *[0] * 7]])
    assert back.tolist() == [0, 2, 4, 0, 0, 1, 2, 3, 0, 0, 0, 0]
    assert gathered.tolist() == [*reversed(range(PES)), ME]


@numba.njit(nogil=True)
def batches(table, indices, pe, lock):
    shmem.put_at(table, indices, 10 * indices, pe)
    shmem.atomic_add_at(table, indices, 1, pe)
    shmem.atomic_min_at(table, indices, 15, pe)
    shmem.atomic_max_at(table, indices, 5, pe)
    lock.acquire()
    added = shmem.atomic_fetch_add_at(table, indices, 1, pe)
    lock.release()
    swapped = shmem.atomic_compare_swap_at(table, indices, 12, -1, pe)
    got = shmem.get_at(table, indices.reshape(-1, 1), pe)
    return (
        added,
        swapped,
        got,
        shmem.get_at(table, 0, pe),
        shmem.exchange(added, pe),
        shmem.allreduce(indices),
    )


@numba.njit
def go_wrong(table, lock, which):
    if which == 0:
        shmem.get_at(table, np.array([table.size]), 0)
    elif which == 1:
        shmem.clear_lock(lock)
    else:
        shmem.global_exit(which / 2)


def test_batched_calls(symmetric):
    table = symmetric(np.zeros(3, np.int32))
    results = batches(table, np.arange(3), RIGHT, shmem.Lock())
    expected = [5, 11, 15], [6, 12, 16], [[6], [-1], [16]], 6, [5, 11, 15], [0, PES, 2 * PES]
    assert tuple(np.asarray(result).tolist() for result in results) == expected
    for which, error in enumerate([IndexError, RuntimeError, TypeError]):
        with pytest.raises(error, match=r"^(get_at|clear_lock|global_exit)\(\)"):
            go_wrong(table, shmem.new_lock(), which)


def test_an_allreduce_of_a_mask_is_refused_rather_than_made_numbers():
    with pytest.raises(numba.TypingError, match="astype"):
        numba.njit(lambda mask: shmem.allreduce(mask, "or"))(np.ones(2, bool))


def test_a_call_that_does_not_compile_says_so():
    for name, function in {
        "zeros()": lambda team: shmem.zeros(3),
        "Lock()": lambda team: shmem.Lock(),
        "Team.split": lambda team: team.split(0),
    }.items():
        with pytest.raises(numba.TypingError, match=re.escape(f"shmem.{name} cannot be compiled")):
            numba.njit(function)(shmem.TEAM_WORLD)


@numba.njit(parallel=True)
def scatter_in_parallel(counts, table, gathered, plain, pe):
    for index in numba.prange(gathered.size):
        shmem.atomic_inc(counts[index % 7 : index % 7 + 1], pe)
        shmem.get_nbi(gathered[index : index + 1], table[index : index + 1], pe)
        if index % 500 == 0:
            shmem.get_nbi(plain[index : index + 1], table[index : index + 1], pe)
    shmem.barrier_all()


def test_the_threads_of_a_parallel_loop_share_aggregates(symmetric):
    table, plain = symmetric(np.arange(7000) + ME), np.zeros(7000, np.int64)
    counts, gathered = symmetric(np.zeros(7, np.int64)), symmetric(plain)
    scatter_in_parallel(counts, table, gathered, plain, RIGHT)
    assert counts.tolist() == [1000] * 7
    assert_same(gathered, np.arange(7000) + RIGHT)
    assert_same(plain[::500], gathered[::500])
