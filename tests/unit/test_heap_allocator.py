"""The symmetric heap's allocator against a map with a byte for each grain."""

import random

import pytest

from oshmem_py.memheap.allocator import GRAIN, Allocator

START, END = 4096, 4096 + 300 * GRAIN


def grains(size):
    return max(1, -(-size // GRAIN))


class Model:
    def __init__(self):
        self.taken = bytearray(b"\1" * (START // GRAIN)).ljust(END // GRAIN, b"\0")

    def first_fit(self, size, alignment):
        for offset in range(0, END, max(alignment, GRAIN)):
            if self.taken.startswith(bytes(grains(size)), offset // GRAIN):
                return offset
        return None

    def mark(self, offset, size, taken):
        self.taken[offset // GRAIN : offset // GRAIN + grains(size)] = [taken] * grains(size)


@pytest.mark.parametrize("seed", range(5))
def test_random_allocations_take_the_first_fit_and_frees_merge(seed):
    rng, allocator, model = random.Random(seed), Allocator(START, END), Model()
    blocks, refusals = [], 0
    for _ in range(2000):
        size = rng.choice([0, 1, GRAIN, GRAIN + 1, rng.randrange(500), rng.randrange(5000)])
        limit = rng.randrange(0, END + GRAIN, GRAIN)
        if size:
            assert allocator.fits(size, limit) == (bytes(grains(size)) in model.taken[: limit // GRAIN])
        if blocks and rng.random() < 0.45:
            block = blocks.pop(rng.randrange(len(blocks)))
            allocator.free(*block)
            model.mark(*block, False)
            continue
        alignment = rng.choice([1, 1, 8, GRAIN, 256, 4096])
        offset = allocator.allocate(size, alignment)
        assert offset == model.first_fit(size, alignment)
        if offset is None:
            refusals += 1
        else:
            blocks.append((offset, size))
            model.mark(offset, size, True)
    assert refusals, "the segment never filled"
    for block in blocks:
        allocator.free(*block)
    assert allocator.allocate(END - START + 1, 1) is None
    assert allocator.allocate(END - START, 1) == START
    assert allocator.allocate(0, 1) is None
