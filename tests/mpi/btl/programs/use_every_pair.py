"""Uses both packages between all ranks, and prints the host's name and the transport to each."""

import json
import socket

import numpy as np
from harness.absence import Absence
from harness.data import SIZES, assert_same, noise

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

world = MPI.COMM_WORLD
rank, ranks = world.rank, range(world.size)
for size in SIZES:
    incoming = np.zeros((world.size, size), np.uint8)
    requests = [world.Isend(noise(size, rank, peer), peer) for peer in ranks]
    requests += [world.Irecv(incoming[peer], peer) for peer in ranks]
    MPI.Request.Waitall(requests)
    assert_same(incoming, [noise(size, peer, rank) for peer in ranks])
total = np.array([rank + 1])
world.Allreduce(MPI.IN_PLACE, total)
assert total[0] == sum(ranks) + world.size

rows, counter = shmem.zeros((world.size, max(SIZES)), np.uint8), shmem.zeros(1, int)
for pe in ranks:
    shmem.put(rows[rank], noise(max(SIZES), rank), pe)
    shmem.atomic_add(counter, rank + 1, pe)
shmem.barrier_all()
assert_same(rows, [noise(max(SIZES), pe) for pe in ranks])
assert counter[0] == total[0]

absence = Absence("absence", hold_gil=True)
if rank == 1:
    absence.stay_away()
elif rank == ranks[-1]:
    fetched = np.zeros_like(rows)
    with absence.while_away():
        shmem.get(fetched, rows, 1)
    assert_same(fetched, rows)
shmem.barrier_all()
shmem.sum_reduce(counter, counter)
assert counter[0] == total[0] * world.size

peers = ompi_py.stats()["peers"]
print(json.dumps([socket.gethostname(), [peers[peer]["transport"] for peer in ranks]]))
