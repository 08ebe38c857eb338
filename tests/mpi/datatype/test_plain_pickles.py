"""The shortcut for small objects gives pickle's bytes and pickle's objects, or declines."""

import copyreg
import enum
import pickle
import random
import sys
from collections import OrderedDict

import numpy as np
import pytest
from harness import objects

from ompi_py.datatype import plain_dumps, plain_loads

pytestmark = pytest.mark.unit

DECLINED = object()
EDGES = [edge + step for edge in (0, 2**8, 2**16, 2**31, -(2**31), 2**63) for step in (-1, 0, 1)]
LEAVES = [None, True, False, *EDGES, 0.0, -0.0, 3.14, float("inf"), float("nan"), "", "a", b"", b"\0.", ()]
RARE = ["é", "\ud800", "x" * 255, "x" * 256, b"x" * 255, b"x" * 256, 1j, bytearray(1), {1}, OrderedDict()]


def random_object(draw, made, depth):
    """It may share parts, or contain itself."""
    choice = draw.random()
    if choice < 0.1 and made:
        return draw.choice(made)
    if choice < 0.5 or depth == 0:
        return draw.choice(RARE if draw.random() < 0.02 else [*LEAVES, str(draw.random())])
    count = draw.choice([0, 1, 1, 2, 2, 3, 4, 5] * 10 + [64, 65])
    depth = depth - 1 if count < 10 else 0
    if choice < 0.67:
        made.append(tuple(random_object(draw, made, depth) for _ in range(count)))
        return made[-1]
    container = [] if choice < 0.84 else {}
    made.append(container)
    for _ in range(count):
        item = random_object(draw, made, depth)
        if isinstance(container, list):
            container.append(item)
        else:
            container[draw.choice(LEAVES)] = item
    return container


def same(left, right):
    """In value, type and sharing."""
    return pickle.dumps(left, 5) == pickle.dumps(right, 5)


def test_random_objects_give_pickles_bytes_and_come_back():
    draw, taken = random.Random(0), 0
    for _ in range(20_000):
        obj = random_object(draw, [], draw.randrange(8))
        wanted, data = pickle.dumps(obj, 5), plain_dumps.dumps(obj)
        loaded = plain_loads.loads(wanted, DECLINED)
        assert data in (None, wanted)
        assert data is None if loaded is DECLINED else same(loaded, pickle.loads(wanted))
        taken += data is not None
    assert 10_000 < taken < 20_000


def test_a_tuple_that_contains_itself_and_subclasses_are_declined():
    loop = ([],)
    loop[0].append(loop)
    for obj in (loop, enum.IntEnum("E", "a").a, *(type("Sub", (base,), {})() for base in (str, list, float))):
        assert plain_dumps.dumps(obj) is None


def test_mutated_pickles_are_declined_or_read_as_pickle_reads_them():
    draw, read = random.Random(1), 0
    for _ in range(30_000):
        data = bytearray(pickle.dumps(random_object(draw, [], 3), 5))
        for _ in range(draw.randrange(1, 3)):
            data[draw.randrange(len(data))] = draw.choice([*data, draw.randrange(256)])
        try:
            loaded = plain_loads.loads(bytes(data), DECLINED)
        except (TypeError, UnicodeDecodeError):  # An unhashable key, or bad text.
            with pytest.raises((TypeError, UnicodeDecodeError, pickle.UnpicklingError)):
                pickle.loads(data)
            continue
        if loaded is not DECLINED:
            assert same(loaded, pickle.loads(data))
            read += 1
    assert read > 1000


def test_no_reference_is_leaked_when_reading_stops_halfway():
    one_byte = pickle.loads(pickle.dumps(b"q"))  # Python keeps a single copy of it.
    whole, halfway = (pickle.dumps([one_byte, (one_byte, last)], 5) for last in (1, 1j))
    before = sys.getrefcount(one_byte)
    for data in (whole, halfway) * 100:
        plain_loads.loads(data, DECLINED)
    assert sys.getrefcount(one_byte) == before


def test_arrays_and_scalars_give_pickles_bytes_and_pickles_results():
    draw, taken = random.Random(2), 0
    for _ in range(4000):
        obj = objects.random_object(draw, draw.randrange(4), longest=draw.choice([6, 6, 6, None]))
        wanted, data = pickle.dumps(obj, 5), plain_dumps.dumps(obj)
        loaded = plain_loads.loads(wanted, DECLINED)
        assert data in (None, wanted)
        if loaded is not DECLINED:
            assert objects.traits(loaded) == objects.traits(pickle.loads(wanted))
        taken += data is not None and loaded is not DECLINED and b"_frombuffer" in data
    assert taken > 700


@pytest.mark.parametrize("code", objects.NUMBERS)
def test_every_type_of_number_takes_the_shortcut_both_ways(code):
    obj = {"x": np.ones((3, 2), code).T, "total": np.dtype(code).type(1)}
    assert objects.traits(plain_loads.loads(plain_dumps.dumps(obj), None)) == objects.traits(
        pickle.loads(pickle.dumps(obj, 5))
    )


@pytest.mark.parametrize("kind", [np.ndarray, np.float64, type(np.dtype(float))])
def test_a_reducer_of_the_programs_is_left_to_pickle(kind, monkeypatch):
    monkeypatch.setitem(copyreg.dispatch_table, kind, lambda _: (int, ()))
    assert plain_dumps.dumps([np.ones(2), np.float64(1)]) is None


def test_mutated_pickles_of_arrays_are_declined_or_read_as_pickle_reads_them():
    draw, read = random.Random(3), 0
    whole = pickle.dumps([np.ones((2, 3), "i2"), np.float32(1), np.frombuffer(b"ab", "u1")], 5)
    for _ in range(30_000):
        data = bytearray(whole)
        data[draw.randrange(len(data))] = draw.choice([draw.choice(data), draw.randrange(256)])
        try:
            loaded = plain_loads.loads(bytes(data), DECLINED)
        except (TypeError, ValueError):
            with pytest.raises((TypeError, ValueError, pickle.UnpicklingError)):
                pickle.loads(data)
            continue
        if loaded is not DECLINED:
            assert objects.traits(loaded) == objects.traits(pickle.loads(data))
            read += 1
    assert read > 1000
