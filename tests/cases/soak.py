"""Seeded traffic from several threads, through both packages, with pauses that let ranks fall asleep."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import THREE_LAYOUTS, Layout
from harness.data import assert_same, noise

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

LAYOUTS = (*THREE_LAYOUTS, Layout(3, btl_shm_cells=1, spml="am"))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
THREADS, ROUNDS = 3, 150
SIZES = (0, 8, 33, 225, 600, 5000, 20_000, 65_536, 65_537, 300_000, 1_500_000)


def play(world, thread, inbox, counter):
    plan, whim = random.Random(thread), random.Random(1000 * RANK + thread)  # the same on all ranks, and not
    for turn in range(ROUNDS):
        size, distance = plan.choice(SIZES), plan.randrange(SIZE)
        dest, source = (RANK + distance) % SIZE, (RANK - distance) % SIZE
        outgoing, incoming = noise(size, RANK, thread, turn), np.zeros(size, np.uint8)
        if whim.random() < 0.5:
            world.Sendrecv(outgoing, dest, thread, incoming, source, thread)
        else:
            requests = [world.Isend(outgoing, dest, thread), world.Irecv(incoming, source, thread)]
            time.sleep(whim.choice([0, 0, 0, 0.003]))
            while whim.random() < 0.5:
                whim.choice(requests).Test()
            MPI.Request.Waitall(requests)
        assert_same(incoming, noise(size, source, thread, turn))

        shmem.put(inbox[RANK, thread], outgoing, dest)
        shmem.atomic_inc(counter, 0)
        shmem.quiet()
        shmem.get(incoming, inbox[RANK, thread], dest)
        assert_same(incoming, outgoing)


def test_threads_lose_nothing_and_return_every_request(world, native):
    inbox, counter = shmem.zeros((SIZE, THREADS, max(SIZES)), np.uint8), shmem.zeros(1, int)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda thread: play(world, thread, inbox, counter), range(THREADS)))
    shmem.barrier_all()
    assert counter[0] == (SIZE * THREADS * ROUNDS if RANK == 0 else 0)
    native.Barrier()
    while ompi_py.stats()["engine"]["requests_in_use"]:  # MPI may not have told us yet of the last reply
        time.sleep(0.01)
    assert ompi_py.stats()["engine"]["unexpected_in_use"] == 0
