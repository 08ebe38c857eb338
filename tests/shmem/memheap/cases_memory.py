"""Symmetric allocation."""

import ctypes
import gc
import itertools
import mmap
import random
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from harness import FOUR_LAYOUTS
from harness.data import MIB, assert_same, neighbours, noise

from oshmem_py import shmem
from oshmem_py.memheap import heap

LAYOUTS = FOUR_LAYOUTS
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)


def fetched(source, pe):
    copy = np.empty_like(source)
    shmem.get(copy, source, pe)
    return copy


def address_of(memory):
    return np.asarray(memory).ctypes.data


def unowned_view(array):
    """It does not keep the block from being reclaimed."""
    return np.asarray((ctypes.c_uint8 * array.nbytes).from_address(array.ctypes.data))


def resident(memory):
    """The bytes of memory behind the pages that lie wholly inside."""
    start, page = address_of(memory), mmap.PAGESIZE
    first, last = start // page, -(-(start + memory.nbytes) // page)
    flags = (ctypes.c_ubyte * (last - first))()
    size = ctypes.c_size_t(len(flags) * page)
    assert ctypes.CDLL(None).mincore(ctypes.c_void_p(first * page), size, flags) == 0
    return page * sum(flag & 1 for flag in flags[start % page > 0 : (start + memory.nbytes) // page - first])


def resident_shared_memory():
    return 1024 * int(re.search(r"RssShmem:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_pes_are_numbered_like_the_world(layout):
    from mpi4py import MPI

    assert (MPI.COMM_WORLD.rank, layout.ranks) == (ME, PES)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), 0, 5, (3, 4), [2, 0, 3]], ids=str)
def test_arrays_are_like_numpys(shape, order):
    for name, value in (("empty", None), ("new_array", 0), ("zeros", 0), ("ones", 1)):
        array, model = getattr(shmem, name)(shape, "i2", order), np.empty(shape, "i2", order)
        assert type(array) is np.ndarray
        assert (array.shape, array.dtype) == (model.shape, model.dtype)
        assert (array.flags.c_contiguous, array.flags.fnc) == (model.flags.c_contiguous, model.flags.fnc)
        assert array.flags.writeable
        assert not array.flags.owndata
        assert value is None or (array == value).all()
        shmem.del_array(array)


def test_dtypes_default_as_in_numpy():
    arrays = [shmem.zeros(1), shmem.full(1, 2), shmem.full(1, 1j), shmem.array([1.5]), shmem.array(3, "u1")]
    assert [array.dtype for array in arrays] == [float, int, complex, float, np.uint8]
    for array in arrays:
        shmem.free(array)


def test_a_peers_first_values_can_be_read_at_once():
    filled = shmem.full((2, 3), np.arange(3) + ME)
    assert_same(fetched(filled, RIGHT), [np.arange(3) + RIGHT] * 2)
    copied = shmem.array(np.asfortranarray(np.arange(6).reshape(2, 3) * ME))
    assert copied.flags.fnc
    assert_same(fetched(copied, RIGHT), np.arange(6).reshape(2, 3) * RIGHT)
    shmem.free(filled)
    shmem.free(copied)


def test_array_compacts_a_strided_source(symmetric):
    source = np.arange(24).reshape(4, 6)[::2, ::3]
    assert_same(fetched(symmetric(source), RIGHT), source)


def test_alloc_gives_bytes_that_arrays_can_share():
    memory = shmem.alloc(6, 8)
    assert (memory.format, memory.nbytes, memory.readonly, any(memory)) == ("B", 48, False, False)
    whole, tail = shmem.fromalloc(memory), shmem.fromalloc(memory[16:], (2, 2), np.float64)
    assert (whole.shape, whole.dtype) == ((6,), np.float64)
    shmem.barrier_all()
    shmem.put(tail, np.full(4, ME + 1.0), RIGHT)
    shmem.barrier_all()
    assert whole.tolist() == [0, 0] + [LEFT + 1] * 4
    shmem.free(memory)


@pytest.mark.parametrize("align", [None, 8, 64, 4096, 1 << 21, 1 << 30])
def test_alignment(symmetric, align):
    symmetric([1], "u1")
    array = shmem.empty(3, np.longdouble if align is None else "u1", align=align)
    assert array.ctypes.data % (align or array.dtype.alignment) == 0
    shmem.put(array, np.full(3, ME, array.dtype), RIGHT)
    shmem.barrier_all()
    assert array.tolist() == [LEFT] * 3
    shmem.free(array)


@pytest.mark.parametrize("size", [100, MIB, 5 * MIB + 100])
def test_zeros_clears_memory_that_was_used_before(size):
    shmem.free(shmem.full(size, 0xEE, "u1"))
    array = shmem.zeros(size, "u1")
    assert not array.any()
    shmem.free(array)


def test_the_heap_grows_and_every_segment_is_reachable():
    arrays = [shmem.empty(size * MIB // 8, np.int64) for size in (40, 70)]
    for number, array in enumerate(arrays):
        shmem.put(array[:1], np.array([10 * number + ME], np.int64), RIGHT)
        shmem.atomic_set(array[-1:], -10 * number - ME, RIGHT)
    shmem.barrier_all()
    for number, array in enumerate(arrays):
        assert (array[0], array[-1]) == (10 * number + LEFT, -10 * number - LEFT)
        assert fetched(array[-1:], RIGHT)[0] == -10 * number - ME
        shmem.free(array)


@pytest.mark.parametrize("dtype", ["?", "e", "M8[s]", "S3", "U2", ">i4", "i1,f8", "(2,3)f4"])
def test_any_plain_dtype(dtype):
    model = np.full(4, ME + 1).astype(dtype)
    for array in (shmem.array(model), shmem.full(model.shape, model)):
        assert_same(fetched(array, RIGHT), np.full(4, RIGHT + 1).astype(dtype))
    assert_same(shmem.zeros(4, dtype), np.zeros(4, dtype))
    assert_same(shmem.ones(4, dtype), np.ones(4, dtype))


def test_full_casts_without_complaint():
    assert shmem.full(2, -1, np.uint8).tolist() == [255, 255]
    assert shmem.full(2, 2.9, int).tolist() == [2, 2]
    assert shmem.full(2, (1, 2.5), "i1,f8").tolist() == [(1, 2.5)] * 2


@pytest.mark.parametrize("order", "KACF")
def test_array_is_laid_out_as_by_numpy(order):
    cube = np.arange(24).reshape(2, 3, 4)
    thin = cube[:, :1].transpose(2, 0, 1), cube.T[:1], np.broadcast_to(cube[0, 0], (3, 4)), cube.tolist()
    for source in (cube, cube.T, cube.transpose(1, 0, 2), cube.T[::-2], cube[:, :0], cube[0, 0, 0], *thin):
        array, model = shmem.array(source, order=order), np.array(source, order=order)
        assert_same(array, model)
        assert array.strides == model.strides


def test_array_casts_as_numpy_does():
    numbers, days = np.arange(6).reshape(2, 3).T * 50, np.array(["2001-02-03"])
    pairs = [(numbers, dtype) for dtype in ("i1", ">f4", "S", "U2", "2i4", "i1,f8")]
    for source, dtype in (*pairs, (days, "M8"), (days, "M8[s]"), (numbers.astype(object), float)):
        assert_same(shmem.array(source, dtype), np.array(source, dtype))


def test_array_makes_no_private_copy():
    source = np.ones((MIB // 8, 8), "u1").T
    tracemalloc.start()
    try:
        for dtype in (None, "i2"):
            shmem.array(source, dtype, order="C")
            with pytest.raises(MemoryError, match="has free"):
                shmem.array(np.broadcast_to(source, (1 << 30, *source.shape)), dtype)
        assert tracemalloc.get_traced_memory()[1] < MIB // 2
    finally:
        tracemalloc.stop()


def test_fromalloc_infers_one_length():
    memory = shmem.alloc(12, 8)
    for shape in (-1, (-1, 3), [2, np.int8(-1), 2]):
        assert shmem.fromalloc(memory, shape).shape == np.empty(12).reshape(shape).shape
    assert shmem.fromalloc(memory, (-1, 2), "3f4").shape == (4, 2, 3)


def test_hints_go_with_an_alignment():
    memory = shmem.alloc(
        count=3, size=8, align=256, hints=shmem.MALLOC_ATOMICS_REMOTE | shmem.MALLOC_SIGNAL_REMOTE
    )
    assert (address_of(memory) % 256, len(memory)) == (0, 24)


def test_empty_blocks_are_distinct_and_can_be_freed():
    first, second = shmem.alloc(0), shmem.zeros(0)
    assert address_of(first) != second.ctypes.data
    shmem.free(first)
    assert shmem.addr_accessible(second, RIGHT)
    shmem.free(second)


def test_random_calls_keep_every_block_apart_aligned_and_whole():
    """The PEs make the same calls, but each drops its references when it likes."""
    common, own = random.Random(5), random.Random(ME)
    live, lingering = {}, []

    def contents(size, seed, pe):
        return np.resize(noise(251, seed, pe), size)

    for step in range(80):
        size = common.choice([1, 64, 65, common.randrange(1, 9000), common.randrange(1, 6 * MIB)])
        action = common.choice(["alloc", "alloc", "realloc", "free", "drop"]) if live else "alloc"
        if action == "alloc":
            align = common.choice([1, 8, 128, 4096, 1 << 16])
            memory = shmem.alloc(size, align=align)
            assert address_of(memory) % align == 0
            assert not np.asarray(memory).any()
        else:
            seed = common.choice(list(live))
            old = live.pop(seed)
            assert_same(fetched(np.asarray(old), RIGHT), contents(len(old), seed, RIGHT))
            if action == "realloc":
                memory, kept = shmem.realloc(old, size), min(size, len(old))
                assert_same(memory[:kept], contents(kept, seed, ME))
            elif action == "free":
                shmem.free(old)
                np.asarray(old)[:] = 0xEE
            if action != "realloc":
                lingering.append(old)
            del old
        if action.endswith("alloc"):
            live[step] = memory
            np.asarray(memory)[:] = contents(size, step, ME)
            del memory
        lingering = [memory for memory in lingering if own.random() < 0.7]
        spans = sorted((address_of(memory), len(memory)) for memory in (*live.values(), *lingering))
        assert all(start + length <= after for (start, length), (after, _) in itertools.pairwise(spans))
        shmem.barrier_all()
    for seed, memory in live.items():
        assert_same(memory, contents(len(memory), seed, ME))


def test_realloc_allocates_from_none_and_frees_to_nothing():
    assert shmem.realloc(None, 0) is None
    memory = shmem.realloc(None, 3, 8)
    assert (memory.format, len(memory)) == ("B", 24)
    assert shmem.realloc(memory, 0) is None
    with pytest.raises(KeyError, match="has been freed"):
        shmem.realloc(memory, 8)


def test_a_large_block_shrinks_and_grows_where_it_is():
    first = shmem.alloc(24, MIB)
    first[:2] = bytes([ME, 7])
    smaller = shmem.realloc(first, 8, MIB)
    assert resident(first[9 * MIB :]) == 0
    larger = shmem.realloc(smaller, 20, MIB)
    assert address_of(first) == address_of(smaller) == address_of(larger)
    assert resident(larger) >= 20 * MIB - mmap.PAGESIZE
    assert fetched(np.asarray(larger)[:2], RIGHT).tolist() == [RIGHT, 7]
    assert [shmem.addr_accessible(np.asarray(view), ME) for view in (first, smaller, larger)] == [0, 0, 1]
    shmem.barrier_all()
    first[1] = 8
    assert larger[1] == 8


@pytest.mark.parametrize("frees", [True, False], ids=["freed", "dropped"])
def test_a_loop_of_allocations_reuses_memory(frees):
    addresses = set()
    for _ in range(20):
        array = shmem.empty(100_000)
        addresses.add(array.ctypes.data)
        if frees:
            shmem.free(array)
    assert len(addresses) <= 3


def test_a_large_block_goes_back_to_the_system_when_freed():
    array = shmem.ones(16 * MIB, "u1", align=4096)
    assert resident(array) == 16 * MIB
    shmem.free(array)
    assert resident(array) == 0


def test_many_small_blocks_go_back_together():
    arrays = [shmem.ones(MIB, "u1", align=1 << 17) for _ in range(12)]
    views = [unowned_view(array) for array in arrays]
    del arrays
    shmem.realloc(None, 0)
    assert sum(map(resident, views)) < 6 * MIB


def test_a_block_is_reclaimed_once_the_last_pe_has_dropped_it():
    array = shmem.full(8 * MIB, ME + 1, "u1", align=4096)
    view = unowned_view(array)
    last_view = array[-1:] if ME == PES - 1 else None
    del array
    shmem.free(shmem.zeros(8 * MIB, "u1"))
    if ME == PES - 1:
        assert [fetched(last_view, pe)[0] for pe in range(PES)] == list(range(1, PES + 1))
    del last_view
    shmem.realloc(None, 0)
    assert resident(view) == 0


@pytest.mark.min_ranks(2)
def test_blocks_that_a_pe_holds_are_not_offered_again_and_again(monkeypatch):
    offered, offer = [], heap.Heap.offer
    gc.collect()
    shmem.realloc(None, 0)
    monkeypatch.setattr(heap.Heap, "offer", lambda self, named: offered.extend(named) or offer(self, named))
    held, addresses = [], []
    for number in range(12):
        held.append(shmem.zeros(1))
        addresses.append(address_of(held[-1]))
        if number % PES != ME:
            held.pop()
    shmem.realloc(None, 0)
    assert len(offered) == len(set(offered)) >= 12
    held.clear()  # Each PE lets go of different ones, and one call reclaims them all.
    assert [address_of(array) for array in [shmem.zeros(1) for _ in range(12)]] == addresses


VIEWS = {
    "slice": lambda array: array[:][::1].reshape(2, 2).T.T.ravel(),
    "memoryview": lambda array: np.asarray(memoryview(array)),
    "frombuffer": lambda array: np.frombuffer(array.data, array.dtype),
    "subclass": lambda array: array.view(np.recarray)[:],
    "as_strided": np.lib.stride_tricks.as_strided,
    "dlpack": np.from_dlpack,
    "ctypes_buffer": lambda array: np.ctypeslib.as_array((ctypes.c_int64 * 4).from_buffer(array)),
    "ctypes_pointer": lambda array: np.ctypeslib.as_array(np.ctypeslib.as_ctypes(array)),
    "address": lambda array: unowned_view(array).view(array.dtype),
}


@pytest.mark.parametrize("kind", VIEWS)
def test_any_view_is_symmetric_until_it_is_freed(kind):
    array = shmem.full(4, ME, np.int64)
    view = VIEWS[kind](array)
    assert shmem.addr_accessible(view, RIGHT)
    assert fetched(view[1:], RIGHT).tolist() == [RIGHT] * 3
    shmem.free(array)
    successors = [shmem.zeros(4, np.int64) for _ in range(3)]
    assert not shmem.addr_accessible(view, RIGHT)
    with pytest.raises(ValueError, match="has been freed"):
        shmem.get(np.empty(4, np.int64), view, RIGHT)
    array[:] = 9
    assert not np.any(successors)


def test_a_view_from_ptr_stays_inside_its_block_and_keeps_it():
    for size in (0, 8):
        with pytest.raises(ValueError, match=rf"ptr\(\) on PE {ME}: "):
            shmem.ptr(np.lib.stride_tricks.as_strided(shmem.zeros(size, "u1"), [9], [1]), ME)
    neighbour = shmem.TEAM_SHARED.translate_pe(0)
    theirs = shmem.ptr(shmem.full(4, ME + 1), neighbour)
    _ = [shmem.zeros(4, int) for _ in range(3)]
    assert theirs.tolist() == [neighbour + 1] * 4


def test_what_is_accessible():
    array = shmem.zeros(2)
    assert [shmem.pe_accessible(pe) for pe in (-1, 0, np.int8(PES - 1), PES)] == [False, True, True, False]
    assert [shmem.addr_accessible(array[1:], pe) for pe in (-1, RIGHT, PES)] == [False, True, False]
    assert shmem.addr_accessible(array.copy(), ME) is False
    for call, arguments in (("pe_accessible", [0.0]), ("addr_accessible", [[0], 0])):
        with pytest.raises(TypeError, match=rf"{call}\(\) on PE {ME}: "):
            getattr(shmem, call)(*arguments)


def released(memory):
    view = memory[:]
    view.release()
    return view


# The error, what it says, and from a block of 32 bytes the call's name and arguments.
BAD_CALLS = {
    "objects": (TypeError, "object dtype", lambda _: ("empty", 1, "i4,O")),
    "object_values": (TypeError, "object dtype", lambda _: ("array", [None])),
    "no_dtype": (TypeError, "not understood", lambda _: ("zeros", 1, "nonsense")),
    "negative_length": (ValueError, "negative", lambda _: ("zeros", (2, -1))),
    "negative_count": (ValueError, "count must not be negative", lambda _: ("alloc", -1, -1)),
    "too_many_axes": (ValueError, "dimension", lambda _: ("zeros", (1,) * 100)),
    "order": (ValueError, "order", lambda _: ("zeros", 1, float, "K")),
    "alignment": (ValueError, "power of two", lambda _: ("alloc", 8, 1, 24)),
    "hints": (ValueError, "MALLOC", lambda _: ("alloc", 8, 1, None, 64)),
    "fill_shape": (ValueError, "broadcast", lambda _: ("full", 3, [1, 2])),
    "fill_text": (ValueError, "convert", lambda _: ("full", 3, "x", float)),
    "absurd_size": (MemoryError, "has free", lambda _: ("empty", 1 << 50, "u1")),
    "size_beyond_64_bits": (MemoryError, "has free", lambda _: ("alloc", 1 << 70)),
    "absurd_alignment": (MemoryError, "cannot map", lambda _: ("alloc", 8, 1, 1 << 70)),
    "absurd_realloc": (MemoryError, "has free", lambda memory: ("realloc", memory, 1 << 50)),
    "realloc_negative": (ValueError, "negative", lambda memory: ("realloc", memory, -1)),
    "free_none": (TypeError, "NoneType", lambda _: ("free", None)),
    "free_private": (ValueError, "not symmetric", lambda _: ("free", np.zeros(1))),
    "free_view": (ValueError, "is a view", lambda memory: ("free", shmem.fromalloc(memory)[1:])),
    "free_released": (ValueError, "released", lambda memory: ("free", released(memory))),
    "del_memoryview": (TypeError, "ndarray", lambda memory: ("del_array", memory)),
    "fromalloc_private": (ValueError, "not symmetric", lambda _: ("fromalloc", memoryview(bytes(8)))),
    "fromalloc_short": (ValueError, "24 bytes, not 32", lambda memory: ("fromalloc", memory, 3)),
    "fromalloc_unknowns": (ValueError, "only one", lambda memory: ("fromalloc", memory, (-1, -1))),
    "fromalloc_uneven": (ValueError, "not 32", lambda memory: ("fromalloc", memory, (-1, 3))),
    "fromalloc_ragged": (ValueError, "not 31", lambda memory: ("fromalloc", memory[1:])),
    "fromalloc_strided": (ValueError, "contiguous", lambda memory: ("fromalloc", memory[::2])),
}


def test_bad_calls_raise_and_leave_the_heap_as_it_was():
    memory = shmem.full(32, ME, "u1").base
    for error, complaint, make_call in BAD_CALLS.values():
        name, *arguments = make_call(memory)
        with pytest.raises(error, match=rf"^{name}\(\) on PE {ME}: .*{complaint}"):
            getattr(shmem, name)(*arguments)
        assert fetched(np.asarray(memory), RIGHT).tolist() == [RIGHT] * 32
    shmem.free(memory[8:16])
    with pytest.raises(KeyError, match=rf"free\(\) on PE {ME}: .*has been freed"):
        shmem.free(memory)


@pytest.mark.min_ranks(2)
def test_what_one_pe_does_differently_raises_on_all():
    odd, blocks = ME == PES - 1, [shmem.full(1, ME), shmem.full(1, ME)]
    others = "0" if PES == 2 else "0, .*"
    for complaint, call in [
        (f"1000 bytes on PE {others}; 1001 bytes on PE {PES - 1}$", lambda: shmem.zeros(1000 + odd, "u1")),
        ("different sizes: 8 bytes .*; none on", lambda: shmem.realloc(blocks[0], 0 if odd else 8)),
        ("alignments: 64 bytes .*; 128 bytes", lambda: shmem.zeros(1, align=64 << odd)),
        ("dtypes: int64 on .*; float64 on", lambda: shmem.array([0.5 if odd else 0])),
        ("different dtypes", lambda: shmem.zeros(1, ">i4" if odd else "<i4")),
        ("different dtypes", lambda: shmem.zeros(1, "M8[s]" if odd else "M8[ms]")),
        ("different dtypes", lambda: shmem.zeros(1, [("a", [("x" if odd else "y", "i4")], 2)])),
        ("different dtypes", lambda: shmem.zeros(1) if odd else shmem.new_signal()),
        ("memory orders: C on .*; axes", lambda: shmem.zeros((2, 3), order="CF"[odd])),
        ("same block", lambda: shmem.free(blocks[odd])),
        ("same block", lambda: shmem.free(blocks[0]) if odd else shmem.zeros(1)),
        ("negative" if odd else f"PE {PES - 1} passed bad", lambda: shmem.zeros(-1 if odd else 1)),
        ("convert" if odd else f"PE {PES - 1} passed bad", lambda: shmem.full(1, "x" if odd else 1, float)),
    ]:
        with pytest.raises(ValueError, match=f"on PE {ME}: .*{complaint}"):
            call()
        assert [fetched(block, RIGHT)[0] for block in blocks] == [RIGHT] * 2


@pytest.mark.min_ranks(2)
def test_pes_agree_on_the_order_of_a_copy():
    odd, cube = ME == PES - 1, np.arange(24).reshape(2, 3, 4)
    for other in np.asfortranarray(cube), cube.transpose(1, 0, 2).copy().transpose(1, 0, 2):
        array = shmem.array(other if odd else cube)
        assert array.flags.c_contiguous and (fetched(array, RIGHT) == cube).all()
    assert shmem.array(np.asfortranarray(cube)).flags.f_contiguous
    assert shmem.zeros((1, 3), "lq"[odd], order="CF"[odd]).shape == (1, 3)


def test_a_shortage_on_one_machine_raises_on_all_before_a_page_is_touched(monkeypatch):
    if ME == PES - 1:
        monkeypatch.setattr(heap, "available_memory", lambda: PES * 20 * MIB)
    before = resident_shared_memory()
    with pytest.raises(MemoryError, match=f"on PE {ME}: {30 * MIB} bytes .* machine of PE {PES - 1}"):
        shmem.ones(30 * MIB, "u1")
    assert resident_shared_memory() < before + MIB
    assert fetched(shmem.full(10 * MIB, ME, "u1")[-1:], RIGHT)[0] == RIGHT


def test_small_allocations_are_checked_too(monkeypatch):
    monkeypatch.setattr(heap, "available_memory", lambda: 0)
    with pytest.raises(MemoryError):
        _ = [shmem.empty(50_000, "u1") for _ in range(25)]


def test_a_shortage_collects_arrays_that_only_garbage_holds(monkeypatch):
    array = shmem.empty(8 * MIB, "u1", align=4096)
    view, cycle = unowned_view(array), [array]
    cycle.append(cycle)
    monkeypatch.setattr(heap, "available_memory", lambda: 0 if resident(view) else 1 << 40)
    del array, cycle
    assert shmem.ones(8 * MIB, "u1").all()
