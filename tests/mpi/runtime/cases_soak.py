"""Seeded traffic from several threads, through both packages, with pauses that let ranks fall asleep.

OMPI_PY_TEST_SOAK gives the number of epochs. What may be gained over them is the same for any number.
"""

import ctypes
import gc
import os
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Oversubscribed, on any machine.

import numpy as np
import pytest
from harness import CHECKED, THREE_LAYOUTS, Layout
from harness.data import MIB, assert_same, noise

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

LAYOUTS = (*THREE_LAYOUTS, Layout(3, btl_shm_cells=1, spml="am"), Layout(5), CHECKED)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
THREADS, ROUNDS = 3, 40
EPOCHS = int(os.environ.get("OMPI_PY_TEST_SOAK", "6"))
EPOCHS_PER_CASE = 20  # Each case has the time limit to itself.
SIZES = (0, 8, 33, 225, 600, 5000, 20_000, 65_536, 65_537, 300_000, 1_500_000)
# Pools, ours and MPI's, keep what their busiest moment took. An epoch moves some 60 MiB in 1000 calls.
MOST_GAINED = {"bytes": 24 * MIB, "shared": 24 * MIB, "objects": 500, "descriptors": 0, "segments": 0}


def trade(comm, whim, outgoing, dest, source, tag):
    incoming = np.zeros_like(outgoing)
    if whim.random() < 0.5:
        comm.Sendrecv(outgoing, dest, tag, incoming, source, tag)
        return incoming
    requests = [comm.Isend(outgoing, dest, tag), comm.Irecv(incoming, source, tag)]
    time.sleep(whim.choice([0, 0, 0, 0.003]))
    while whim.random() < 0.5:
        whim.choice(requests).Test()
    MPI.Request.Waitall(requests)
    return incoming


def play(world, own_comm, seed, thread, inbox, counter):
    plan = random.Random(f"{seed} {thread}")  # the same on all ranks,
    whim = random.Random(f"{seed} {thread} {RANK}")  # and not
    for turn in range(ROUNDS):
        size, distance, extra = plan.choice(SIZES), plan.randrange(SIZE), plan.random()
        dest, source = (RANK + distance) % SIZE, (RANK - distance) % SIZE
        outgoing, expected = noise(size, RANK, thread, turn), noise(size, source, thread, turn)
        incoming = trade(world, whim, outgoing, dest, source, thread)
        assert_same(incoming, expected)
        if extra < 0.2:
            assert_same(own_comm.sendrecv({"data": outgoing}, dest, source=source)["data"], expected)
        elif extra < 0.4:
            sums = np.full(size // 8, RANK + turn)
            own_comm.Allreduce(MPI.IN_PLACE, sums)
            assert (sums == sum(range(turn, turn + SIZE))).all()

        shmem.put(inbox[RANK, thread], outgoing, dest)
        shmem.atomic_inc(counter, 0)
        shmem.quiet()
        shmem.get(incoming, inbox[RANK, thread], dest)
        assert_same(incoming, outgoing)


def soak(world, native, seeds):
    for seed in seeds:
        inbox, counter = shmem.zeros((SIZE, THREADS, max(SIZES)), np.uint8), shmem.zeros(1, int)
        comms = [world.Dup() for _ in range(THREADS)]
        with ThreadPoolExecutor(THREADS) as pool:
            games = [pool.submit(play, world, comms[n], seed, n, inbox, counter) for n in range(THREADS)]
        for game, comm in zip(games, comms, strict=True):
            game.result()
            comm.Free()
        shmem.barrier_all()
        with shmem.TEAM_WORLD.split_strided() as team:
            shmem.sum_reduce(counter, counter, team=team)
        assert counter[0] == SIZE * THREADS * ROUNDS
        shmem.free(inbox)
        shmem.free(counter)
        del inbox, counter
    native.Barrier()
    while any(ompi_py.stats()["engine"][name] for name in ("requests_in_use", "cells_in_use")):
        time.sleep(0.01)  # The last reply may still be on its way.
    assert ompi_py.stats()["engine"]["unexpected_in_use"] == 0
    native.Barrier()


def holdings():
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    kilobytes = dict(re.findall(r"Rss(\w+):\s*(\d+)", Path("/proc/self/status").read_text()))
    return {
        "bytes": 1024 * int(kilobytes["Anon"]),
        "shared": 1024 * int(kilobytes["Shmem"]),
        "objects": sys.getallocatedblocks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "segments": Path("/proc/self/maps").read_text().count("ompi-py-"),
    }


@pytest.fixture(scope="module")
def when_warm(world, native):
    soak(world, native, [0])
    return holdings()


@pytest.mark.parametrize("first", range(1, EPOCHS + 1, EPOCHS_PER_CASE))
def test_threads_lose_nothing_and_give_everything_back(world, native, when_warm, first):
    objects = holdings()["objects"]  # pytest keeps some for each case
    soak(world, native, range(first, min(first + EPOCHS_PER_CASE, EPOCHS + 1)))
    before = when_warm | {"objects": objects}
    gained = {name: amount - before[name] for name, amount in holdings().items()}
    assert all(gained[name] <= most for name, most in MOST_GAINED.items()), gained
