"""Put and get in every form, their order and completion, and waiting for what they bring."""

import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, CHECKED, EVERY_LAYOUT
from harness.data import KIB, MIB, SHORT_AND_LONG, SIZES, assert_same, neighbours, noise

import ompi_py
from oshmem_py import shmem

LAYOUTS = (*EVERY_LAYOUT, ACTIVE_MESSAGES, CHECKED)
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


DTYPES = (*"cbhilqBHILQefdgFDG?", "M8[ns]", "m8[D]", "U3", "V5", ">i4", [("a", "u1"), ("b", "f8", 2)])


def bytes_of(array):
    return array.view(np.uint8)


def test_every_dtype_moves_in_every_way(symmetric):
    memory, flag = symmetric(np.zeros((len(DTYPES), 3, 5 * 32), np.uint8)), shmem.new_signal()
    for dtype, rows in zip(map(np.dtype, DTYPES), memory, strict=True):
        plain, deferred, signalled = (row[: 5 * dtype.itemsize].view(dtype) for row in rows)
        ours, back = noise(plain.nbytes, ME).view(dtype), np.zeros((2, 5), dtype)
        shmem.put(plain, ours, RIGHT)
        shmem.put_nbi(deferred, ours, RIGHT)
        shmem.put_signal(signalled, ours, RIGHT, flag, 1, shmem.SIGNAL_ADD)
        shmem.barrier_all()
        shmem.get(back[0], deferred, RIGHT)
        shmem.get_nbi(back[1], plain, RIGHT)
        shmem.quiet()
        assert_same(rows[:, : plain.nbytes], [noise(plain.nbytes, LEFT)] * 3)
        assert_same(bytes_of(back), [bytes_of(ours)] * 2)
    assert flag[0] == len(DTYPES)
    shmem.del_signal(flag)


def test_one_element_moves_by_value(symmetric):
    values = [
        *(
            (dtype, int(extreme))
            for dtype in "bhiqBHIQ"
            for extreme in (np.iinfo(dtype).min, np.iinfo(dtype).max)
        ),
        *(("f", 0.5), ("d", -0.1), ("e", np.float16(1.5)), ("g", np.longdouble(1) / 3), ("?", np.True_)),
        *(("D", np.complex128(1 - 2j)), ("M8[ns]", np.datetime64(7, "ns")), (">i4", np.int32(258))),
    ]
    values += [("U3", np.str_("ab")), ("c", np.bytes_(b"x"))]
    memory = symmetric(np.full((len(values), 48), 9, np.uint8))
    for (dtype, value), row in zip(values, memory, strict=True):
        word = row[16 : 16 + np.dtype(dtype).itemsize].view(dtype)
        shmem.p(word, value, RIGHT)
        shmem.barrier_all()
        fetched = shmem.g(word, LEFT)
        assert (word[0], fetched, type(fetched)) == (value, value, type(value))
        assert (row[:16] == 9).all()
        assert (row[16 + word.nbytes :] == 9).all()


def runs(stride, run, count):
    return (stride * np.arange(count)[:, None] + np.arange(run)).ravel()


def strided_cases(seed):
    """The dtype, the run, the count and both strides. Some need several frames, or one for each run."""
    generator = np.random.default_rng(seed)
    sizes = [(1, 0), (1, 1), (1, 70_001), (3, 9001), (5000, 3), (20_000, 2), (70_001, 2)]
    sizes += [(generator.choice([1, 1, 2, 7, 64]), generator.integers(1, 300)) for _ in range(24)]
    for run, count in sizes:
        dtype = generator.choice(["u1", "u2", "u4", "u8", "V16", "V3"][: 4 if run * count > 10_000 else 6])
        yield np.dtype(dtype), run, count, *(run + generator.choice([0, 1, 2, 5], 2))


@pytest.mark.parametrize("is_put", [True, False], ids=["put", "get"])
def test_strided_transfers_match_numpy(symmetric, is_put):
    memory = symmetric(np.zeros(4 * MIB, np.uint8))
    for number, (dtype, run, count, tst, sst) in enumerate(strided_cases(int(is_put))):
        lengths = [max((count - 1) * stride + run, 0) + number % 2 * stride for stride in (tst, sst)]
        target, source = (
            noise(length * dtype.itemsize, side, ME).view(dtype) for side, length in enumerate(lengths)
        )
        theirs = noise(source.nbytes, 1, LEFT if is_put else RIGHT).view(dtype)
        expected = target.copy()
        expected[runs(tst, run, count)] = theirs[runs(sst, run, count)]
        given = count if number % 2 else None  # By default, all that fits: with no spare room, the same.

        local = target if is_put else source
        shared = memory[: local.nbytes].view(dtype)
        shared[:] = local
        target, source = (shared, source) if is_put else (target, shared)
        shmem.barrier_all()
        if run == 1:
            (shmem.iput if is_put else shmem.iget)(target, source, RIGHT, tst, sst, given)
        else:
            (shmem.ibput if is_put else shmem.ibget)(target, source, RIGHT, tst, sst, run, given)
        if is_put:
            bytes_of(source)[:] = 0  # It is ours again.
            shmem.barrier_all()
        assert_same(bytes_of(target), bytes_of(expected))
        shmem.barrier_all()


def test_a_strided_transfer_takes_what_fits_the_smaller_side(symmetric):
    target = symmetric(np.zeros((4, 7), int))
    shmem.iput(target[0], np.arange(1, 9), RIGHT, tst=3)
    shmem.iput(target[1], np.arange(1, 6), RIGHT, sst=2)
    shmem.ibput(target[2], np.arange(1, 99), RIGHT, tst=4, sst=2, bsize=2)
    shmem.ibput(target[3], np.arange(1, 99), RIGHT, tst=9, sst=9, bsize=8)
    shmem.iput(target[3], np.arange(5, 9), RIGHT, tst=2**70)
    shmem.barrier_all()
    assert_same(
        target, [[1, 0, 0, 2, 0, 0, 3], [1, 3, 5, 0, 0, 0, 0], [1, 2, 0, 0, 3, 4, 0], [5, 0, 0, 0, 0, 0, 0]]
    )


def test_a_strided_transfer_to_oneself_reads_its_source_before_it_writes(symmetric):
    rows = symmetric([range(8)] * 2)
    shmem.iput(rows[0], rows[0], ME, 2, 1)
    shmem.iget(rows[1], rows[1], ME, 2, 1)
    shmem.quiet()
    assert rows.tolist() == [[0, 1, 1, 3, 2, 5, 3, 7]] * 2


@pytest.mark.parametrize("name", ["put", "get", "put_nbi", "get_nbi"])
def test_a_long_transfer_to_oneself_reads_its_source_before_it_writes(symmetric, name):
    numbers = symmetric(np.arange(100_000))
    getattr(shmem, name)(numbers[1:], numbers[:-1], ME)
    shmem.quiet()
    assert_same(numbers[1:], np.arange(99_999))


def test_strided_elements_travel_together(symmetric):
    count = 20_000
    target, local = symmetric(np.zeros(2 * count, int)), np.arange(3 * count)
    before = ompi_py.stats()["engine"]["frames_sent"]
    shmem.iput(target, local, RIGHT, 2, 3)
    shmem.iget(local, target, RIGHT, 3, 2)
    assert ompi_py.stats()["engine"]["frames_sent"] - before < count / 10


def test_many_nonblocking_transfers_of_every_size_are_complete_after_quiet(symmetric):
    sizes = [*SIZES, *[8] * 300]
    ends = np.cumsum(sizes)
    source, target = symmetric(noise(ends[-1], ME)), symmetric(np.zeros(ends[-1], np.uint8))
    back = np.zeros(ends[-1], np.uint8)
    for start, end in zip(ends - sizes, ends, strict=True):
        shmem.put_nbi(target[start:end], source[start:end].copy(), RIGHT)  # A temporary.
        shmem.get_nbi(back[start:end], source[start:], RIGHT)
    shmem.quiet()
    assert_same(back, noise(ends[-1], RIGHT))
    shmem.sync_all()
    assert_same(target, noise(ends[-1], LEFT))


@pytest.mark.min_ranks(2)
@pytest.mark.parametrize("signals", [False, True], ids=["put", "put_signal"])
def test_nonblocking_calls_return_while_their_pe_is_stopped(symmetric, layout, signals):
    data, word, pid, owner = symmetric(noise(2 * MIB, ME)), symmetric([40]), symmetric([os.getpid()]), PES - 1
    pid, flag, may_stop = shmem.g(pid, owner), shmem.new_signal(), symmetric([0])
    shmem.barrier_all()
    if owner == ME:
        # Our part of the barrier may still be with the helper thread, which would stop with us.
        shmem.wait_until(may_stop, shmem.CMP_EQ, 1)
        os.kill(pid, signal.SIGSTOP)
    elif ME == 0:
        shmem.atomic_set(may_stop, 1, owner)
        while Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "T":
            os.sched_yield()
        seen, old, temporary = np.zeros(MIB, np.uint8), np.zeros(1, int), noise(MIB)
        shmem.get_nbi(seen, data, owner)
        shmem.atomic_fetch_add_nbi(old, word, 2, owner)
        if signals:
            shmem.put_signal_nbi(data[MIB:], temporary, owner, flag, 1, shmem.SIGNAL_ADD)
        else:
            shmem.put_nbi(data[MIB:], temporary, owner)
        temporary = weakref.ref(temporary)
        is_kept = temporary() is not None
        os.kill(pid, signal.SIGCONT)
        shmem.pe_quiet([owner])
        assert is_kept == (layout.node_of(owner) != 0 or "spml" in layout.mca)
        assert temporary() is None
        assert_same(seen, noise(2 * MIB, owner)[:MIB])
        assert old[0] == 40
    shmem.sync_all()
    if owner == ME:
        assert flag[0] == signals
        assert_same(data[MIB:], noise(MIB))
    shmem.del_signal(flag)


def test_threads_complete_their_own_transfers_on_their_own_contexts(symmetric):
    threads, sizes = 3, (8, 100 * KIB, 300, 8)
    rows = symmetric(np.zeros((threads, max(sizes)), np.uint8))

    def work(thread):
        with shmem.Ctx.create(shmem.CTX_PRIVATE) as ctx:
            for number, size in enumerate(sizes * 3):
                sent, back = noise(size, ME, thread, number), np.zeros((2, size), np.uint8)
                shmem.put_nbi(rows[thread], sent, RIGHT, ctx=ctx)
                ctx.quiet()
                shmem.get_nbi(back[0], rows[thread], RIGHT, ctx=ctx)
                shmem.iget(back[1], rows[thread], RIGHT, 2, 2, ctx=ctx)
                ctx.quiet()
                assert_same(back[0], sent)
                assert_same(back[1, ::2], sent[::2])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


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


def put_signal(target, source, pe):
    shmem.put_signal_nbi(target, source, pe, shmem.new_signal(), 1, "set")


@pytest.mark.parametrize("orders", ["CF", "FC"])
@pytest.mark.parametrize("shape", [(3, 3), (2, 1, 3, 4), (301, 207)], ids=str)
def test_arrays_of_one_shape_are_copied_by_index(symmetric, orders, shape):
    def grid(seed):
        return noise(2 * np.prod(shape), seed).view(np.int16).reshape(shape)

    for put, get in (
        (shmem.put, shmem.get),
        (shmem.put_nbi, shmem.get_nbi),
        (shmem.iput, shmem.iget),
        (put_signal, lambda *arguments: shmem.ibget(*arguments, 3, 3, 3)),
    ):
        inbox, back = symmetric(np.zeros(shape, np.int16, orders[0])), np.zeros(shape, np.int16, orders[1])
        put(inbox, np.array(grid(ME), order=orders[1]), RIGHT)
        shmem.barrier_all()
        get(back, inbox, RIGHT)
        shmem.quiet()
        assert_same(inbox, grid(LEFT))
        assert_same(back, grid(ME))


def test_other_shapes_in_different_orders(symmetric):
    rows, block = symmetric(np.zeros((4, 2), int)), np.asfortranarray(np.arange(1, 7).reshape(3, 2))
    columns, turned, back = symmetric(rows.T.copy("F")), symmetric(np.zeros((2, 3), int)), 0 * block
    for unclear in (
        lambda: shmem.put(rows, block, RIGHT, 4),
        lambda: shmem.get(back, rows, RIGHT, 4),
        lambda: shmem.iput(rows, block, RIGHT, 2, 2),
        lambda: shmem.put(rows, np.ones((5, 2), int, "F"), RIGHT),
        lambda: shmem.put(symmetric(np.zeros((4, 2), int, "F")), block.copy("C"), RIGHT),
    ):
        with pytest.raises(ValueError, match=f"on PE {ME}: target has shape .* give them the same order"):
            unclear()
    shmem.barrier_all()
    assert not (rows.any() or columns.any() or back.any())
    shmem.barrier_all()
    shmem.put(rows, block, RIGHT)
    shmem.put(columns, block.T.copy("C"), RIGHT)
    shmem.put(turned, block, RIGHT)
    shmem.barrier_all()
    shmem.get(back, rows, RIGHT)
    assert_same(rows, [*block, [0, 0]])
    assert_same(columns, rows.T)
    assert_same(back, block)
    assert_same(turned, block.T)  # No index in common, so in memory order.


@pytest.mark.parametrize("first", ["put", "put_nbi"])
def test_the_later_of_two_puts_wins(symmetric, first):
    target = symmetric(np.zeros(MIB, np.uint8))
    getattr(shmem, first)(target, np.full(MIB, 1, np.uint8), RIGHT)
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
        (shmem.put_nbi if number % 2 else shmem.put)(data[number], noise(size, ME, number), RIGHT)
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
