"""Small operations to another node travel together, and still keep their order and get there."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, Layout
from harness.data import assert_same, neighbours
from harness.observing import sent

from ompi_py import MPI
from oshmem_py import shmem

FAULTY = Layout(3, pml="csum", ranks_per_node=1, btl_fault_rate=0.02)
LAYOUTS = (Layout(2, ranks_per_node=1), Layout(3, ranks_per_node=2), ACTIVE_MESSAGES, FAULTY)
ME, PES = shmem.my_pe(), shmem.n_pes()
LEFT, RIGHT = neighbours(ME, PES)
LAST = PES - 1
BURST = 300
WORDS = 12_000  # Enough for a put that is too long to be sent eagerly.


def burst(cells, pe, value=1):
    """The views are made first, so that the operations follow each other closely."""
    for cell in [cells[index : index + 1] for index in range(cells.size)]:
        shmem.atomic_add(cell, value, pe)


class Program:
    """Random operations on words that only this PE touches, beside a model of them in NumPy."""

    def __init__(self, memory, signal, seed):
        self.ours, self.signal = memory[ME], signal[ME : ME + 1]
        self.random = np.random.default_rng([seed, ME])
        self.model, self.signals = np.zeros((PES, WORDS), np.int64), np.zeros(PES, np.uint64)
        self.promised = []

    def span(self):
        length = self.random.choice(
            [1, 1, 1, 2, 5, 100, 1024, 1025, 9000], p=[*[0.19] * 5, 0.03, 0.008, 0.007, 0.005]
        )
        start = self.random.integers(40 if length < 100 else WORDS - length)  # Short ones often collide.
        return slice(start, start + length)

    def plan(self):
        """One operation, as a call to make later. The model takes it at once."""
        pe, span, value = int(self.random.integers(PES)), self.span(), int(self.random.integers(1, 4))
        part, model, word = self.ours[span], self.model[pe], self.ours[span][:1]
        data, fetched = self.random.integers(0, 4, part.size), np.full(part.size, -1)
        indices = self.random.integers(0, 40, 5)
        kind = self.random.choice(
            ["put", "put_nbi", "get_nbi", "add", "set", "fetch_add", "swap_if", "rare"],
            p=[*[0.14] * 7, 0.02],
        )
        if kind == "rare":
            kind = self.random.choice(["get", "iput", "signal", "add_at", "fence", "quiet", "test"])
        if kind == "get_nbi" and part.size > 1024:
            kind = "get"  # The target reads a long one while later operations go on.
        if kind in ("put", "put_nbi"):
            model[span] = data
            return getattr(shmem, kind), part, data, pe
        if kind in ("get", "get_nbi"):
            self.promised.append((fetched, model[span].copy()))
            return getattr(shmem, kind), fetched, part, pe
        if kind in ("add", "set"):
            model[span.start] = value + (model[span.start] if kind == "add" else 0)
            return getattr(shmem, f"atomic_{kind}"), word, value, pe
        if kind == "fetch_add":
            self.promised.append((fetched[:1], [model[span.start]]))
            model[span.start] += value
            return shmem.atomic_fetch_add_nbi, fetched[:1], word, value, pe
        if kind == "swap_if":
            self.promised.append((fetched[:1], [model[span.start]]))
            model[span.start] = 7 if model[span.start] == value else model[span.start]
            return shmem.atomic_compare_swap_nbi, fetched[:1], word, value, 7, pe
        if kind == "iput":
            model[:10:2] = indices
            return shmem.iput, self.ours, indices, pe, 2
        if kind == "signal":
            model[span] = data
            self.signals[pe] += value
            return shmem.put_signal_nbi, part, data, pe, self.signal, value, "add"
        if kind == "add_at":
            np.add.at(model, indices, value)
            return shmem.atomic_add_at, self.ours, indices, value, pe
        return (shmem.test, word, "==", 0) if kind == "test" else (getattr(shmem, kind),)


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_on_a_pe_take_effect_in_order(symmetric, seed):
    """Our one stream to each PE promises more than the standard, and a fence relies on that."""
    memory, signal = symmetric(np.zeros((PES, WORDS), np.int64)), symmetric(np.zeros(PES, np.uint64))
    program = Program(memory, signal, seed)
    for call, *arguments in [program.plan() for _ in range(3000)]:
        call(*arguments)
    shmem.quiet()
    assert_same(*map(np.concatenate, zip(*program.promised, strict=True)))
    for pe in range(PES):
        assert_same(shmem.remote(memory, pe)[ME], program.model[pe])
        assert shmem.g(program.signal, pe) == program.signals[pe]


def test_a_burst_takes_few_messages_and_a_lone_operation_leaves_in_its_call(symmetric, layout):
    cells = symmetric(np.zeros(20_000, np.int64))
    if ME == 0 and layout.node_of(LAST) != 0:
        before = sent()
        burst(cells, LAST)
        shmem.quiet()
        assert sent() - before < cells.size / 2  # About a hundredth, unless the machine is busy.
        for lone in (
            lambda: shmem.p(cells[:1], 5, LAST),
            lambda: shmem.atomic_inc(cells[:1], LAST),
            lambda: shmem.put_signal(cells[:2], cells[2:4], LAST, cells[4:5].view(np.uint64), 1, "add"),
        ):
            before = sent()
            lone()
            assert sent() - before == 1
            shmem.quiet()
    shmem.barrier_all()


def sleep_with_the_gil():
    ctypes.PyDLL(None).usleep(1000)


@pytest.mark.parametrize(
    "pause", [lambda: time.sleep(0.001), sleep_with_the_gil], ids=["asleep", "with_the_gil"]
)
def test_the_end_of_a_burst_arrives_though_its_pe_makes_no_further_call(symmetric, pause):
    cells, answer = symmetric(np.zeros(BURST, np.int64)), symmetric([0])
    if ME == 0:
        burst(cells, LAST)
        while not answer[0]:
            pause()
    elif ME == LAST:
        shmem.wait_until_all(cells, "==", 1)
        shmem.p(answer, 1, 0)
    shmem.barrier_all()
    assert (cells == (ME == LAST)).all()


@pytest.mark.parametrize("is_native", [False, True])
def test_it_arrives_while_its_pe_waits_in_mpi_and_that_is_no_deadlock(symmetric, is_native):
    cells, comm = symmetric(np.zeros(BURST, np.int64)), shmem.TEAM_WORLD.comm if is_native else MPI.COMM_WORLD
    if ME == 0:
        burst(cells, LAST)
        assert comm.recv(source=LAST) == BURST
    elif ME == LAST:
        shmem.wait_until_all(cells, "==", 1)
        comm.send(cells.sum(), 0)
    shmem.barrier_all()


@pytest.mark.parametrize("way", ["fence", "signal", "put_signal", "lock"])
def test_whoever_learns_of_the_end_of_a_burst_sees_all_of_it(symmetric, way):
    cells, flag, lock = symmetric(np.zeros(BURST, np.int64)), symmetric([0, 0], np.uint64), shmem.Lock()
    for lap in range(1, 6):
        if way == "lock":
            with lock:
                assert np.ptp(shmem.remote(cells, 0)[...]) == 0
                burst(cells, 0)
            continue
        burst(cells, RIGHT)
        shmem.fence()
        if way == "put_signal":
            shmem.put_signal(flag[1:], np.ones(1, np.uint64), RIGHT, flag[:1], lap, "set")
        else:
            (shmem.atomic_set if way == "fence" else shmem.signal_set)(flag[:1], lap, RIGHT)
        shmem.wait_until(flag[:1], ">=", lap)
        assert cells.min() >= lap
    shmem.barrier_all()
    assert (cells == (5 * PES * (ME == 0) if way == "lock" else 5)).all()


def test_each_threads_quiet_completes_its_own_operations_on_any_context(symmetric):
    counters = symmetric(np.zeros((3, 1), np.int64))

    def count(counter):
        with shmem.Ctx.create() as ctx:
            for lap in range(10):
                tickets = np.full((BURST, 1), -1)
                for ticket in tickets:
                    shmem.atomic_fetch_inc_nbi(ticket, counter, RIGHT, ctx)
                ctx.quiet()
                assert_same(tickets.ravel(), lap * BURST + np.arange(BURST))

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, counters))
    shmem.barrier_all()
    assert (counters == 10 * BURST).all()
