"""Random and mutated frames for the decoder, among memory that faults on any access past its end.

Under csum most frames get a true csum header after they are mutated, or nothing would get past the checksum.
"""

import ctypes
import mmap
import random
import struct
from collections import Counter

import google_crc32c

from ompi_py import MPI
from ompi_py.binding.communicator import members_by_context

EAGER, MORE, RTS, CTS, BODY, ACTIVE, PEER_STATE = range(1, 8)
FRAME, CSUM_HEADER = struct.Struct("QiiIHBB"), struct.Struct("IIIIHHI")
ROOM = 1 << 17


class Fenced:
    """Memory that is followed by an inaccessible page."""

    def __init__(self):
        self.memory = mmap.mmap(-1, ROOM + mmap.PAGESIZE)
        self.end = ctypes.addressof(ctypes.c_char.from_buffer(self.memory)) + ROOM
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(self.end), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def last(self, size):
        return memoryview(self.memory)[ROOM - size : ROOM]


def mutated(draw, data):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 8]) if data else 0):
        data[draw.randrange(len(data))] ^= draw.randrange(1, 256)
    return bytes(data)


def plausible(draw, context, number):
    kind = draw.choice([EAGER, EAGER, MORE, MORE, RTS, CTS, BODY, BODY, ACTIVE, PEER_STATE])
    payload = draw.randbytes(draw.choice([0, 1, 8, 24, 32, 100, 5000]))
    tag, length = draw.randrange(8), len(payload) + draw.choice([0, 0, 0, 8, 100])
    if kind == RTS:
        payload = struct.pack("4Q", length, draw.getrandbits(47), draw.randrange(8), 0) + payload
    elif kind == CTS:
        ends = sorted(draw.choices([0, 8, 100, 9999], k=2))
        payload = struct.pack("IIQQQ", draw.randrange(80), tag, *ends, 0)
    elif kind == BODY:
        tag = draw.randrange(80)
    elif kind == ACTIVE:
        tag, context = draw.randrange(40), draw.choice([0, 32])
    return FRAME.pack(
        context, 0, tag, length, number & 0xFFFF, kind, draw.choice([0, 0, 0, 0, 2, 4, 8, 16, 32])
    ), payload


def with_csum_header(draw, frame, payload, number, earlier_sum):
    payload_sum = google_crc32c.extend(earlier_sum if frame[22] == MORE else 0, payload)
    rest = (
        payload_sum,
        number,
        draw.getrandbits(32),
        draw.getrandbits(16),
        draw.randrange(3),
        draw.randrange(5),
    )
    header_sum = google_crc32c.value(
        frame + CSUM_HEADER.pack(0, *rest) + struct.pack("Qii", len(payload), 0, 0)
    )
    return CSUM_HEADER.pack(header_sum, *rest) + payload, payload_sum


def run(pml, probe, world, frames):
    draw, counts = random.Random(0), Counter(damaged_and_taken=0)
    wire, landing = Fenced(), Fenced()
    context = next(iter(members_by_context()))  # The world is the first.
    probe.cut_off(pml)
    receives, sends, earlier_sum = [], [], 0
    for step in range(frames):
        if step % 4 == 0 and len(receives) < 30:
            receives.append(world.Irecv(landing.last(draw.choice([0, 7, 100, 6000]))))
        if step % 1000 == 0:
            sends.append(world.Issend(landing.last(100), 0))
        number = probe.awaited(pml)
        frame, payload = plausible(draw, context, number)
        if draw.random() < 0.3:
            # A message's length is believed, and memory of that size is set aside. Keep it affordable.
            frame, payload = mutated(draw, frame), mutated(draw, payload)[: draw.choice([None, 3, 31])]
            frame = frame[:18] + b"\0\0" + frame[20:]
        if frame[22] == ACTIVE and frame[15] & 0x80:
            continue  # A true order to abort would be obeyed.
        is_damaged = pml.hosts is not None and draw.random() < 0.3
        if pml.hosts is not None:
            payload, payload_sum = with_csum_header(draw, frame, payload, number, earlier_sum)
        if is_damaged:
            whole = frame + payload
            while (damaged := draw.choice([mutated(draw, whole), whole[:-1], draw.randbytes(99)])) == whole:
                pass
            frame, payload = damaged[: FRAME.size], damaged[FRAME.size :]
        wire.last(len(payload))[:] = payload
        is_taken, has_failed = probe.offer(pml, frame, wire.end - len(payload), len(payload))
        if is_taken and pml.hosts is not None and frame[22] in (EAGER, MORE):
            earlier_sum = payload_sum
        counts.update(taken=is_taken, refused=has_failed, damaged=is_damaged)
        counts.update(damaged_and_taken=is_damaged and is_taken)
        if step % 16 == 0:
            counts["receives_completed"] += reap(receives)
    return counts


def reap(receives):
    before = len(receives)
    for request in receives:
        try:
            request.Test()
        except MPI.Exception:  # Truncated.
            assert not request
    receives[:] = [request for request in receives if request][-25:]
    return before - len(receives)
