"""Compares the convertor with MPI's Pack and Unpack, and with NumPy, cutting the data at every byte."""

import random
import sys

import numpy as np
from harness.data import assert_same, noise
from harness.typemaps import order_of, random_datatype, random_view, room_for, spec_in

from ompi_py import MPI

sys.path.insert(0, sys.argv[1])
from convertor_probe import move


def ways_to_cut(draw, size):
    yield range(1, size)
    yield sorted(draw.choices(range(size), k=5))
    yield from ([cut] for cut in (range(size) if size < 200 else draw.sample(range(size), 20)))


def compare(draw, spec_of, source, packed, unpacked):
    for cuts in ways_to_cut(draw, len(packed)):
        ours, target = np.zeros_like(packed), np.zeros_like(source)
        move(spec_of(source), ours, cuts, True)
        move(spec_of(target), packed, cuts, False)
        assert_same(ours, packed)
        assert target.tobytes() == unpacked.tobytes()


def check_datatype(draw):
    made, count = [], draw.randint(1, 3)
    datatype = random_datatype(draw, draw.randint(1, 4), made)
    whole = datatype.Commit().Create_contiguous(count).Commit()
    one = whole.Create_resized(0, 1).Commit()  # Pack takes its count from the buffer's length.
    source = noise(room_for(count, datatype))
    packed, unpacked = np.zeros(count * datatype.size, np.uint8), np.zeros_like(source)
    one.Pack(spec_in(source, count, datatype)[0][:1], packed, 0, MPI.COMM_SELF)
    one.Unpack(packed, 0, spec_in(unpacked, count, datatype)[0][:1], MPI.COMM_SELF)
    compare(draw, lambda memory: spec_in(memory, count, datatype), source, packed, unpacked)
    for each in (*made, whole, one):
        each.Free()


def check_view(draw):
    (shape, view_of), dtype = random_view(draw, 5), np.dtype(draw.choice(["i1", "i2", "i4", "i8", "c16"]))
    source = (np.arange(np.prod(shape)) * 77 + 1).astype(dtype).reshape(shape)
    view, unpacked = view_of(source), np.zeros_like(source)
    view_of(unpacked)[...] = view
    compare(draw, view_of, source, np.frombuffer(view.tobytes(order_of(view)), np.uint8).copy(), unpacked)


for seed in range(int(sys.argv[2])):
    for check in (check_datatype, check_view):
        try:
            check(random.Random(seed))
        except AssertionError as error:
            raise AssertionError(f"{check.__name__}, seed {seed}") from error
print("done")
