"""The packet queue against a deque."""

import random
import sys
from collections import deque
from pathlib import Path

import pytest

pytestmark = pytest.mark.unit

WRAP = 2**32
# (position, line): a new ring, and old ones whose positions are about to wrap or to change sign.
STARTS = [(0, 0), (WRAP - 1, 0), (WRAP - 300, 77), (WRAP // 2 - 300, 5)]


@pytest.fixture
def channel(load_probe):
    return load_probe(Path(__file__).with_name("channel_probe.pyx"))


def test_different_writers_share_no_pair_of_cache_lines(channel):
    assert {name: offset for name, offset in channel.block_offsets().items() if offset % 128} == {}


@pytest.mark.parametrize("ranks", [1, 2, 3, 64])
def test_the_cells_begin_on_a_page(channel, ranks):
    assert channel.segment_size(ranks, 0) % 4096 == 0


class CheckedQueue:
    """Does each step on the real queue and on the model, and compares them."""

    def __init__(self, channel, position=0, line=0):
        self.channel = channel
        self.real = channel.Queue(position, line)
        self.packets = deque()
        self.position, self.line, self.lines_in_use = position, line, 0

    def line_starts(self, size):
        """The offsets in a payload at which further lines begin."""
        return range(self.channel.FIRST_LINE_PAYLOAD, size, self.channel.LINE)

    def put(self, payload):
        ring = self.channel.RING_LINES
        lines = min(1 + len(self.line_starts(len(payload))), ring - self.line)
        fits = self.lines_in_use + lines <= ring
        assert self.real.put(payload) == fits
        if fits:
            self.packets.append((payload, lines))
            self.lines_in_use += lines
            self.position += lines
            self.line = (self.line + lines) % ring
        return fits

    def take(self):
        payload, lines = self.packets.popleft()
        self.lines_in_use -= lines
        assert self.real.take() == payload
        assert self.real.is_empty() == (not self.packets)

    def drain(self):
        while self.packets:
            self.take()

    def deceitful(self, size, laps=1):
        """A payload that has, on each of its lines, the stamp that a packet there would have `laps` later."""
        payload = bytearray(size + 4)
        for line, start in enumerate(self.line_starts(size), 1):
            stamp = (self.position + line + laps * self.channel.RING_LINES + 1) % WRAP
            payload[start : start + 4] = stamp.to_bytes(4, sys.byteorder)
        return bytes(payload[:size])


@pytest.fixture(params=STARTS, ids=str)
def queue(request, channel):
    return CheckedQueue(channel, *request.param)


def test_every_size_fills_the_ring_and_comes_out_whole(channel, queue):
    rng = random.Random(1)
    assert queue.real.is_empty()
    for size in range(channel.MOST_INLINE_PAYLOAD + 1):
        while queue.put(rng.randbytes(size)):
            pass
        queue.drain()


def test_every_size_spills_past_the_end_without_touching_the_start(channel):
    rng = random.Random(2)
    for line in range(channel.RING_LINES - 10, channel.RING_LINES):
        for size in range(channel.MOST_INLINE_PAYLOAD + 1):
            queue = CheckedQueue(channel, 1000, line)
            assert queue.put(rng.randbytes(size))
            assert queue.put(rng.randbytes(channel.MOST_INLINE_PAYLOAD))
            assert queue.put(rng.randbytes(8))
            queue.drain()


def test_a_full_ring_takes_one_packet_for_each_that_leaves(channel, queue):
    for number in range(channel.RING_LINES):
        assert queue.put(bytes([number]))
    for number in range(5 * channel.RING_LINES):
        assert not queue.put(b"")
        queue.take()
        assert queue.put(bytes([number % 256]))
    queue.drain()


@pytest.mark.parametrize("position", [1000, WRAP - 60, WRAP - 170])
def test_stale_payload_is_never_taken_for_a_packet(channel, position):
    for line in range(channel.RING_LINES):
        for size in (channel.FIRST_LINE_PAYLOAD + 4, 200, channel.MOST_INLINE_PAYLOAD):
            queue = CheckedQueue(channel, position, line)
            assert queue.put(queue.deceitful(size))
            for _ in range(channel.RING_LINES + 1):  # The reader comes to rest on every line in turn.
                queue.take()
                assert queue.put(b"")


@pytest.mark.parametrize("seed", range(3))
def test_random_traffic(channel, queue, seed):
    rng = random.Random(seed)
    refusals = 0
    for _ in range(60):
        put_share = rng.choice([0.3, 0.5, 0.9])
        longest = rng.choice([channel.FIRST_LINE_PAYLOAD, 100, channel.MOST_INLINE_PAYLOAD])
        for _ in range(200):
            if rng.random() < put_share:
                size, laps = rng.randint(0, longest), rng.choice([None, 0, 1, 1, 2])
                refusals += not queue.put(
                    rng.randbytes(size) if laps is None else queue.deceitful(size, laps)
                )
            elif queue.packets:
                queue.take()
    queue.drain()
    assert refusals, "the ring never filled"
