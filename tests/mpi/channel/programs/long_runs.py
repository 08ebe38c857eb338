"""Exchanges messages that lie in long runs. Prints the least and the most that the kernel copied of one."""

import pickle
import random

import numpy as np
import pytest
from harness.data import KIB, assert_same, noise
from harness.observing import engine
from harness.started import left, rank, right, world

from ompi_py import MPI

GAP = 0xEE


def in_runs(draw, size):
    """A view of that size, or of up to a run more."""
    run, gap, step = draw.randrange(16 * KIB, 90 * KIB), draw.choice([0, 1, 5000]), draw.choice([1, -1, 2])
    rows = np.full((abs(step) * -(-size // run), 3 + run + gap), GAP, np.uint8)
    return rows[::step, 3 : 3 + run]


def fill(view, data):
    view[...] = np.resize(data, view.shape)
    return view


def share_pulled(size, call, *arguments):
    before = engine()["single_copy_bytes"]
    call(*arguments)
    return (engine()["single_copy_bytes"] - before) / size


def exchange_whole(source, target, expected):
    world.Sendrecv(source, right, 0, target, left)
    assert_same(target.ravel()[: expected.size], expected)
    assert (target.ravel()[expected.size :] == GAP).all()
    target[...] = GAP
    assert target.base is None or (target.base == GAP).all()


def exchange_truncated(source, target, expected):
    with pytest.raises(MPI.Exception, match="truncated"):
        world.Sendrecv(source, right, 0, target, left)
    assert_same(target.ravel(), expected[: target.size])


def exchange_as_object(draw):
    pickled = pickle.dumps([noise(700 * KIB, rank), "end"], 5)
    sending = world.Isend(
        [fill(in_runs(draw, len(pickled)), np.frombuffer(pickled, np.uint8)), MPI.BYTE], right
    )
    array, end = world.recv(source=left)
    sending.Wait()
    assert_same(array, noise(700 * KIB, left))
    assert end == "end"


shares = []
for seed in range(24):
    draw = random.Random(seed)
    size = draw.choice([300 * KIB, 1500 * KIB, 5000 * KIB])
    source = np.empty(size, np.uint8) if seed % 4 == 0 else in_runs(draw, size)
    fill(source, noise(source.size, rank))
    expected = noise(source.size, left)
    target = np.full(source.size + 9, GAP, np.uint8) if seed % 4 == 1 else in_runs(draw, source.size)
    shares.append(share_pulled(source.size, exchange_whole, source, target, expected))
    short = in_runs(draw, size // 2)
    shares.append(share_pulled(short.size, exchange_truncated, source, short, expected))
row = noise(20 * KIB, 0)
repeated = np.broadcast_to(row, (70, row.size))
shares.append(
    share_pulled(repeated.size, exchange_whole, repeated, in_runs(draw, repeated.size), repeated.ravel())
)
shares.append(share_pulled(700 * KIB, exchange_as_object, draw))
print([min(shares), max(shares)])
