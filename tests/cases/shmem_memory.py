"""Symmetric allocation."""

import numpy as np
import pytest
from harness import FOUR_LAYOUTS
from harness.data import MIB, assert_same, neighbours

from oshmem_py import shmem

LAYOUTS = FOUR_LAYOUTS
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)


def fetched(source, pe):
    copy = np.empty_like(source)
    shmem.get(copy, source, pe)
    return copy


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


@pytest.mark.parametrize("align", [None, 8, 64, 4096])
def test_alignment(symmetric, align):
    symmetric([1], "u1")
    array = shmem.empty(3, np.longdouble if align is None else "u1", align=align)
    assert array.ctypes.data % (align or array.dtype.alignment) == 0
    shmem.free(array)


@pytest.mark.parametrize("size", [100, MIB])
def test_zeros_clears_memory_that_was_used_before(size):
    shmem.free(shmem.full(size, 0xEE, "u1"))
    array = shmem.zeros(size, "u1")
    assert not array.any()
    shmem.free(array)


def test_live_arrays_never_overlap():
    generator, live = np.random.default_rng(7), {}
    for number in range(60):
        live[number] = shmem.full(int(generator.integers(1, 5000)), 100 * number + ME)
        if generator.random() < 0.4:
            shmem.free(live.pop(generator.choice(list(live))))
    for number, array in live.items():
        assert (fetched(array, RIGHT) == 100 * number + RIGHT).all()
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


def test_an_absurd_allocation_fails_on_every_pe_and_the_job_goes_on(symmetric):
    with pytest.raises(MemoryError):
        shmem.empty(1 << 50, "u1")
    assert fetched(symmetric([ME]), RIGHT)[0] == RIGHT


@pytest.mark.min_ranks(2)
def test_sizes_that_differ_fail_on_every_pe_and_the_job_goes_on(symmetric):
    with pytest.raises(ValueError, match=f"on PE {ME}: "):
        shmem.zeros(1001 if ME == PES - 1 else 1000, "u1")
    assert fetched(symmetric([ME]), RIGHT)[0] == RIGHT
