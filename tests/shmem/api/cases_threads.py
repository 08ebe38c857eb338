"""Threads that use one heap, and all that the calls share, at once."""

import ctypes

import numpy as np
from harness import Layout
from harness.data import assert_same, neighbours
from harness.threads import IS_FREE_THREADED, together

from oshmem_py import shmem

LAYOUTS = (Layout(2), Layout(2, profile="on"), Layout(2, ranks_per_node=1))
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)
THREADS = 4
ROUNDS = 300 if IS_FREE_THREADED else 30


def test_puts_gets_atomics_and_batches(symmetric):
    rows, counts = symmetric(np.zeros((THREADS, 12), int)), symmetric(np.zeros(8, int))

    def work(thread):
        fetched = np.empty(12, int)
        for turn in range(ROUNDS):
            values = np.arange(12) + 100 * turn + thread
            shmem.put_nbi(rows[thread], values.copy(), RIGHT)
            shmem.quiet()
            shmem.get(fetched, rows[thread], RIGHT)
            assert_same(fetched, values)
            remote = shmem.remote(rows, RIGHT)
            remote[thread, ::3] = -values[:4]
            shmem.quiet()
            assert_same(remote[thread, [0, 3, 6, 9]], -values[:4])
            shmem.atomic_add(counts[turn % 4 : turn % 4 + 1], 1, RIGHT)

    together(work)
    shmem.barrier_all()
    assert counts.sum() == THREADS * ROUNDS


def test_a_view_is_found_by_its_address_while_blocks_come_and_go(symmetric):
    words = symmetric(np.zeros(THREADS, int))
    hidden = np.ctypeslib.as_array((ctypes.c_int64 * THREADS).from_address(words.ctypes.data))
    stale, is_over = [None] * THREADS, []

    def allocate():
        for turn in range(ROUNDS // 3):
            block = shmem.full(1 + turn % 9, turn)
            assert shmem.g(block[:1], RIGHT) == turn
            shmem.free(block)
            stale[1 + turn % 3] = block
        is_over.append(True)

    def work(thread):
        turns = 0
        while not is_over:
            shmem.atomic_add(hidden[thread : thread + 1], 1, ME)
            turns += 1
            stale[thread] = None
        return turns

    turns = together(lambda thread: work(thread) if thread else allocate() or 0)
    shmem.barrier_all()
    assert_same(words, turns)
