"""Random nested objects that hold NumPy's, and telling whether two results are the same in every way."""

import dataclasses
import pickle
from collections import OrderedDict

import numpy as np

NUMBERS = list("?bhilqBHILQefdgFDG")
OTHERS = [
    *(">f8", ">i2", "S3", "U2", "M8[s]", "m8[ms]", "V5", "O", [("a", "i1"), ("b", "f8", 2)]),
    np.dtype("f8", metadata={"unit": "m"}),
    np.dtype("f8").newbyteorder("="),
    np.dtype((np.int32, {"low": ("i2", 0), "high": ("i2", 2)})),
]
FRAME = 64 << 10
PLAIN = [None, True, 7, -1.5, "", "C", "F", "<", "|", "numpy", "dtype", "f8", "scalar", b"", b"\1", ()]


class Tagged(np.ndarray):
    pass


@dataclasses.dataclass
class Sample:
    name: str
    content: object


class Raw:
    """It uses protocol 5 itself, and keeps whatever it is given back."""

    def __init__(self, buffer):
        self.buffer = buffer

    def __reduce_ex__(self, protocol):
        return Raw, (pickle.PickleBuffer(self.buffer),)


def random_size(draw, longest):
    return draw.choice(
        [0, 1, 8, 80, 255, 256, 3000, FRAME - 200, FRAME - 1, FRAME, FRAME + 1, 300_000][:longest]
    )


def random_array(draw, longest):
    dtype = np.dtype(draw.choice(NUMBERS if draw.random() < 0.85 else OTHERS))
    count = random_size(draw, longest) // dtype.itemsize
    shape = draw.choice([(count,), (count,), (count // 2, 2), (2, count // 6, 3), (1, count, 1, 1), ()])
    size = int(np.prod(shape))
    if dtype.hasobject:
        array = np.arange(min(size, 50)).astype(object)
    else:
        raw = bytearray(draw.randbytes(size * dtype.itemsize))
        array = (
            np.frombuffer(raw, np.uint8).__and__(1 if dtype.kind in "bU" else 255).view(dtype).reshape(shape)
        )
        array = np.zeros(shape, dtype) if dtype.kind == "U" else array
    forms = [
        *[lambda: array] * 6,
        lambda: array.T,
        lambda: np.array(array, order="F"),
        lambda: array[::-2] if array.ndim else array,
        lambda: array.swapaxes(0, 1) if array.ndim > 1 else array,
        lambda: array.view(Tagged),
        lambda: np.broadcast_arrays(array, np.zeros((1, *array.shape)))[0],
        lambda: array.flat[0] if array.size else array,
        lambda: array.flat[0] if array.size else array.dtype,
    ]
    result = draw.choice(forms)()
    if isinstance(result, np.ndarray) and draw.random() < 0.2:
        result.flags.writeable = False
    return result


def random_leaf(draw, longest):
    choice = draw.random()
    if choice < 0.65:
        return random_array(draw, longest)
    if choice < 0.85:
        return draw.choice(PLAIN)
    data = draw.randbytes(random_size(draw, longest))
    return draw.choice([data, bytearray(data), data.hex(), Raw(data), Raw(bytearray(data))])


def random_object(draw, depth=3, longest=None, made=None):
    """It may share parts, or contain itself. `longest` limits the sizes from which its arrays draw."""
    made = [] if made is None else made
    choice = draw.random()
    if choice < 0.1 and made:
        return draw.choice(made)
    if choice < 0.5 or depth == 0:
        made.append(random_leaf(draw, longest))
        return made[-1]
    container = draw.choice([[], [], [], {}, {}, OrderedDict()])
    if choice < 0.8:
        made.append(container)
    for index in range(draw.randrange(5)):
        item = random_object(draw, depth - 1, longest, made)
        if isinstance(container, list):
            container.append(item)
        else:
            container[draw.choice([index, "C", "numpy", f"key {index}"])] = item
    return container if choice < 0.8 else tuple(container) if choice < 0.95 else Sample("sample", container)


def traits(obj, seen=None):
    """All that a program could tell of it: types, values, flags, strides, and which parts are one."""
    seen = {} if seen is None else seen
    if isinstance(obj, (np.ndarray, list, dict, bytearray, Sample, Raw)):
        if id(obj) in seen:
            return seen[id(obj)]
        seen[id(obj)] = len(seen)
    if isinstance(obj, (np.ndarray, np.generic)):
        flags = [obj.flags[name] for name in ("C", "F", "WRITEABLE", "ALIGNED", "OWNDATA")]
        value = obj.tolist() if obj.dtype.hasobject else obj.tobytes()
        return type(obj), traits(obj.dtype), obj.shape, obj.strides if obj.size > 1 else (), flags, value
    if isinstance(obj, np.dtype):
        return obj.str, obj.char, obj.names, obj.metadata
    if isinstance(obj, (list, tuple)):
        return type(obj), [traits(item, seen) for item in obj]
    if isinstance(obj, (dict, Sample, Raw)):
        items = (obj if isinstance(obj, dict) else vars(obj)).items()
        return type(obj), [(key, traits(value, seen)) for key, value in items]
    return type(obj), obj
