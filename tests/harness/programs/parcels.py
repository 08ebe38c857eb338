"""What a program sends and receives: buffers in every kind of specification, and objects."""

import pickle
import zlib

import numpy as np
from mpi4py import MPI

from harness.data import noise

NATIVE_IRECV_ROOM = 32768


def envelope(status):
    """All that MPI defines of a receive's status."""
    if status is None or status.Is_cancelled():
        return status and "cancelled"
    return {"source": status.source, "tag": status.tag, "bytes": status.Get_count()}


def digest(obj):
    return f"{type(obj).__name__} with CRC {zlib.crc32(pickle.dumps(obj)):08x}"


def new_object(size, *seed):
    """Bytes whose pickle has about that size, or something with more structure."""
    if size < 100:
        return [None, size, {"seed": seed, "text": "é" * (size // 3)}][size % 3]
    return noise(size - (len(pickle.dumps(bytes(size), 5)) - size), *seed).tobytes()


class Buffer:
    """`count` numbers, somewhere in a larger memory, all of which is observed."""

    def __init__(self, shape, code, count):
        self.item = item = MPI.Datatype.fromcode(code)
        self.memory = memory = np.full((2 * count + 8) * item.size, 0xA5, np.uint8)
        self.datatype = MPI.Datatype()
        exact, half = memory[: count * item.size], count // 2
        plain = {
            "array": exact.view(code),
            "memoryview": memoryview(exact.view(code)),
            "typed": [exact, item],
            "counted": (memory, count, code),
            "displaced": [memory, (count, 3), item],
            "bytes": [memory, count, MPI.BYTE],
        }
        derived = {
            "contiguous": lambda: (memory, 1, item.Create_contiguous(count)),
            "vector": lambda: (memory, 1, item.Create_vector(count, 1, 2)),
            "spaced": lambda: (memory, count, item.Create_resized(0, 2 * item.size)),
            "swapped": lambda: (memory, 1, item.Create_indexed([count - half, half], [half, 0])),
            "bottom": lambda: (MPI.BOTTOM, 1, item.Create_hindexed([count], [MPI.Get_address(memory)])),
            "triples": lambda: (memory, -(-count // 3), item.Create_vector(3, 1, 2)),  # Filled only in part.
        }
        if shape in plain:
            self.content = plain[shape]
        else:
            self.content = derived[shape]()
            self.datatype = self.content[-1].Commit()

    def free_datatype(self):
        self.datatype.free()


class Incoming(Buffer):
    def observe(self, status, obj):
        is_counted = status is not None and not status.Is_cancelled()
        items = status.Get_count(self.item) if is_counted else None
        return envelope(status), items, f"memory with CRC {zlib.crc32(self.memory):08x}", obj


class Outgoing(Buffer):
    def __init__(self, shape, code, count, seed):
        super().__init__(shape, code, count)
        self.fill(seed)

    def fill(self, seed):
        self.memory[:] = noise(self.memory.size, seed)

    def spoil(self):
        """A send that has completed too early now delivers this."""
        self.memory[:] = 0x5A

    def observe(self, status, obj):
        self.spoil()
        return status and status.Is_cancelled(), obj


class Replaced(Outgoing):
    observe = Incoming.observe


class WithoutStatus:
    """The buffers, if any, of a request whose status MPI does not define."""

    def __init__(self, *buffers):
        self.buffers = buffers

    def observe(self, status, obj):
        return [buffer.observe(None, obj) for buffer in self.buffers]


class IncomingObject:
    def __init__(self, room):
        self.content = room if room > NATIVE_IRECV_ROOM else None

    def observe(self, status, obj):
        return envelope(status), digest(obj)


class OutgoingObject:
    def __init__(self, size, seed):
        self.content = new_object(size, seed)

    def spoil(self):
        self.content = None

    def observe(self, status, obj):
        return status and status.Is_cancelled(), obj
