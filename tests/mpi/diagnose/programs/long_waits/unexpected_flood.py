"""Rank 0 sends the last rank far more than it may hold unreceived."""

import numpy as np
from harness.data import KIB, MIB, assert_same, noise
from start import native, rank, room, world

import ompi_py
from ompi_py import MPI

last, count, block = world.size - 1, 2000, noise(MIB)


def message(number):
    return block[number : number + 60 * KIB]


if rank == 0:
    sends = [world.Isend(message(number), last, 0) for number in range(count)]
    world.Send(b"later", last, 1)
    assert not MPI.Request.Testall(sends)
elif rank == last:
    world.Recv(room, 0, 1)
    assert ompi_py.stats()["engine"]["most_unexpected_bytes"] < 30 * MIB  # Of 120.
native.Barrier()
if rank == 0:
    MPI.Request.Waitall(sends)
    world.Recv(room, last)
    world.Send(message(0), last)  # It is released, and completes without a receive again.
elif rank == last:
    incoming = np.empty(60 * KIB, np.uint8)
    for number in range(count):
        world.Recv(incoming, 0, 0)
        assert_same(incoming, message(number))
    assert ompi_py.stats()["engine"]["unexpected_bytes"] == 0
    world.Send(b"", 0)
native.Barrier()
