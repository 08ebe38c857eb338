"""Plain reads in and after Numba's parallel loops see what a call has brought in.

The memory is changed through a signal, so that Numba sees no array in the call, and no second PE is needed.
"""

import numba
import numpy as np
import pytest
from harness import Layout
from numba.experimental import jitclass
from numba.extending import intrinsic, overload, overload_method

from oshmem_py import shmem

LAYOUTS = (Layout(1),)
LAPS = 64


@pytest.fixture
def counter():
    """A signal, and its word as an array."""
    signal = shmem.new_signal()
    return signal, signal._array.view(np.int64)


@numba.njit
def bump(signal):
    shmem.signal_add(signal, 1, 0)


def overloaded_bump(signal):
    bump(signal)


overload(overloaded_bump)(lambda signal: lambda signal: bump(signal))


@jitclass([])
class Bumper:
    def __init__(self):
        pass

    def bump(self, signal):
        bump(signal)


@numba.njit(parallel=True)
def read_after_calls(signal, word, copy, bumper, seen):
    for lap in numba.prange(LAPS):
        shmem.signal_add(signal, 1, 0)
        seen[0, lap] = word[0]
    for lap in numba.prange(LAPS):
        bump(signal)
        seen[1, lap] = word[0]
    for lap in numba.prange(LAPS):
        overloaded_bump(signal)
        seen[2, lap] = word[0]
    for lap in numba.prange(LAPS):
        bumper.bump(signal)
        seen[3, lap] = word[0]
    for lap in numba.prange(LAPS):
        shmem.get(copy, word, 0)
        seen[4, lap] = copy[0]


def test_a_read_is_not_moved_before_the_loop(counter):
    seen = np.zeros((5, LAPS), int)
    read_after_calls(*counter, np.zeros(1, int), Bumper(), seen)
    assert (seen[:4] > LAPS * np.arange(4)[:, None]).all()
    assert seen[:4].max(1).tolist() == [LAPS * loops for loops in (1, 2, 3, 4)]
    assert (seen[4] == 4 * LAPS).all()


@numba.njit(parallel=True)
def read_after_loops(signal, words, seen):
    laps = len(seen)
    for _ in numba.prange(laps):
        shmem.signal_add(signal, 1, 0)
    for lap in numba.prange(laps):
        seen[lap] = words[lap]
    for _ in numba.prange(laps):
        shmem.signal_add(signal, 1, 0)
    return words[0]


def test_a_later_loop_or_read_stays_behind(counter):
    (signal, word), seen = counter, np.zeros(LAPS, int)
    assert read_after_loops(signal, np.broadcast_to(word, LAPS), seen) == 2 * LAPS
    assert (seen == LAPS).all()


@numba.njit
def first_of(array):
    return array[:1]


@numba.njit(parallel=True)
def read_after_a_store(signal, words, seen):
    word = first_of(words)
    for index in numba.prange(len(word)):
        word[index] = 7
        shmem.signal_add(signal, 1, 0)
        seen[index] = word[index]


def test_a_read_does_not_get_the_value_that_the_loop_stored(counter):
    seen = np.zeros(1, int)
    read_after_a_store(*counter, seen)
    assert seen[0] == 8


@overload_method(numba.types.Array, "bump")
def bump_as_method(array, signal):
    return lambda array, signal: bump(signal)


def test_a_call_inside_a_method_of_the_programs_counts(counter):
    @numba.njit(parallel=True)
    def read(signal, word, seen):
        for lap in numba.prange(LAPS):
            seen.bump(signal)
            seen[lap] = word[0]

    seen = np.zeros(LAPS, int)
    read(*counter, seen)
    assert seen.min() > 0 and seen.max() == LAPS


@intrinsic
def same(context, number):
    return number(number), lambda context, builder, signature, arguments: arguments[0]


def test_loops_with_slices_and_intrinsics_compile():
    @numba.njit(parallel=True)
    def smooth(values, sums):
        for index in numba.prange(len(sums)):
            sums[index] = same(values[index : index + 2].sum())
        sums[1:-1] += values[2:] - values[:-2]

    sums = np.zeros(4)
    smooth(np.arange(4.0), sums)
    assert sums.tolist() == [1, 5, 7, 3]


@numba.njit
def halve(value):
    return value / 2


@numba.njit(parallel=True)
def compute(values, scale):
    for index in numba.prange(len(values)):
        values[index] = halve(values[index]) * scale[0]
    shmem.quiet()


def test_a_loop_that_only_computes_is_still_optimized():
    values = np.ones(LAPS)
    compute(values, np.array([6.0]))
    (loop,) = compute.get_metadata(compute.signatures[0])["parfor_diagnostics"].hoist_info.values()
    assert (values == 3).all() and any("getitem" in str(statement) for statement in loop["hoisted"])
