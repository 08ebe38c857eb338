"""The symmetric heap's placement and paging, against maps with a byte for each grain and page."""

import ctypes
import mmap
import random

import numpy as np
import pytest

from ompi_py.channel.segment import map_anonymous
from oshmem_py.memheap import arena as arenas
from oshmem_py.memheap.arena import GRAIN, Arena, footprint
from oshmem_py.memheap.blocks import Region, align_segment
from oshmem_py.memheap.ranges import Ranges

pytestmark = pytest.mark.unit

PAGE = mmap.PAGESIZE
START, END, ALIGNMENT = PAGE, 64 * PAGE, 8 * PAGE


def runs_of(flags, start, end):
    edges = np.flatnonzero(np.diff([0, *flags[start:end], 0])) + start
    return list(zip(edges[::2], edges[1::2], strict=True))


def resident_pages(segment):
    flags = (ctypes.c_ubyte * (END // PAGE))()
    assert ctypes.CDLL(None).mincore(ctypes.c_void_p(segment.address), ctypes.c_size_t(END), flags) == 0
    return np.array(flags) & 1


@pytest.mark.parametrize("seed", range(3))
def test_ranges_are_a_set(seed):
    rng, ranges, flags = random.Random(seed), Ranges(), np.zeros(40, int)
    for _ in range(1500):
        start, is_added = rng.randrange(40), rng.random() < 0.5
        end = min(start + rng.choice([0, 1, 1, 2, 3, 15]), 40)
        (ranges.add if is_added else ranges.remove)(start, end)
        flags[start:end] = is_added
        assert list(ranges) == runs_of(flags, 0, 40)
        start, end = sorted(rng.choices(range(41), k=2))
        assert ranges.present(start, end) == runs_of(flags, start, end)
        assert ranges.absent(start, end) == runs_of(1 - flags, start, end)
        assert ranges.around(start) == next((run for run in ranges if run[0] <= start < run[1]), None)


def test_a_fit_is_found_among_many_ranges():
    ranges = Ranges()
    for number in range(5000):
        ranges.add(number << 13, (number << 13) + number + 1)
    for length in (1, 2048, 2049, 4097, 5000):
        assert ranges.first_fit(length, 1) == (length - 1) << 13
    assert (ranges.first_fit(2048, 1 << 14), ranges.first_fit(5001, 1)) == (2048 << 13, None)


def first_fit(taken, size, alignment):
    offsets = range(0, END, max(alignment, GRAIN)) if alignment <= ALIGNMENT else ()
    room = bytes(footprint(size) // GRAIN)
    return next((offset for offset in offsets if taken.startswith(room, offset // GRAIN)), None)


@pytest.mark.parametrize("has_quota", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_random_blocks_take_the_first_fit_keep_their_bytes_and_give_pages_back(seed, has_quota, monkeypatch):
    monkeypatch.setattr(arenas, "LARGE", 4 * PAGE)
    segment = map_anonymous(END)
    arena, memory = Arena(Region(segment, 0, END, [0]), START, ALIGNMENT, has_quota), np.asarray(segment)
    rng, taken = random.Random(seed), bytearray(b"\1" * (START // GRAIN)).ljust(END // GRAIN, b"\0")
    blocks, refusals = [], 0
    for number in range(1200):
        if blocks and rng.random() < 0.45:
            start, end, mark = blocks.pop(rng.randrange(len(blocks)))
            assert (memory[start:end] == mark).all()
            inside = slice(-(-start // PAGE), end // PAGE)
            arena.retire(start, end)
            if end - start >= arenas.LARGE:
                assert set(resident_pages(segment)[inside]) == {int(has_quota)}
            memory[start:end] = 0xEE  # A stale view.
            arena.vacate(start, end)
            assert end - start < arenas.LARGE or not resident_pages(segment)[inside].any()
            taken[start // GRAIN : end // GRAIN] = bytes((end - start) // GRAIN)
            continue
        size = rng.choice([0, 1, GRAIN, GRAIN + 1, rng.randrange(2 * PAGE), rng.randrange(20 * PAGE)])
        alignment = rng.choice([1, 1, 8, GRAIN, 256, PAGE, ALIGNMENT, 2 * ALIGNMENT])
        start = arena.find_gap(size, alignment)
        assert start == first_fit(taken, size, alignment)
        if start is None:
            refusals += alignment <= ALIGNMENT
            continue
        end = start + footprint(size)
        under = slice(start // PAGE, -(-end // PAGE))
        assert arena.shortfall(start, end) == PAGE * (resident_pages(segment)[under] == 0).sum()
        assert arena.is_vacant(start, end)
        arena.occupy(start, end)
        assert not arena.is_vacant(end - 1, end + GRAIN)
        arena.back(start, end, clear=True)
        assert resident_pages(segment)[under].all()
        assert not memory[start:end].any()
        memory[start:end] = mark = number % 200 + 1
        taken[start // GRAIN : end // GRAIN] = b"\1" * ((end - start) // GRAIN)
        blocks.append((start, end, mark))
    assert refusals, "the segment never filled"
    for start, end, _ in blocks:
        arena.vacate(start, end)
    assert (arena.find_gap(END - START, 1), arena.find_gap(END - START + 1, 1)) == (START, None)
    arena.release_gaps()
    assert not resident_pages(segment).any()


@pytest.mark.parametrize("alignment", [PAGE, 2**21, 2**32])
def test_an_aligned_segment_keeps_its_contents(alignment):
    segment = map_anonymous(PAGE + 5)
    memoryview(segment)[-5:] = b"proof"
    align_segment(segment, alignment)
    assert (segment.address % alignment, memoryview(segment)[-5:]) == (0, b"proof")
