"""btl shm as a whole (rings, cells and doorbells) against a deque for each pair of ranks."""

import itertools
import random
from collections import defaultdict, deque
from pathlib import Path

import pytest

from ompi_py.channel.segment import map_anonymous

pytestmark = pytest.mark.unit

NOISE = random.Random(0).randbytes(1 << 17)
SIZES = (0, 1, 32, 33, 224, 225, 256, 544, 545, 5000, 16 << 10, 40_000)
SWEEP = 512  # The packets after which a receiver looks for rings that have gone quiet.


@pytest.fixture
def channel(load_probe):
    return load_probe(Path(__file__).parents[1] / "channel" / "channel_probe.pyx")


class CheckedNode:
    """Ranks over one segment. Every step is compared with the model."""

    def __init__(self, channel, size, cells=48, cells_per_peer=8):
        self.channel = channel
        segment = map_anonymous(channel.segment_size(size, cells))
        self.ranks = [channel.Rank(segment, rank, size, cells, cells_per_peer) for rank in range(size)]
        self.on_the_way = [defaultdict(deque) for _ in range(size)]
        self.tags = itertools.count()

    def waiting_for(self, receiver):
        return sum(map(len, self.on_the_way[receiver].values()))

    def send(self, sender, receiver, size=8):
        tag = next(self.tags)
        start = tag * 61 % 60_000
        payload = NOISE[start : start + size]
        granted = self.ranks[sender].send(receiver, tag, payload)
        if granted is None:
            assert self.on_the_way[receiver][sender], "no room, though this receiver has taken everything"
            return None
        if granted != size:
            assert granted >= self.channel.LEAST_FRAGMENT
            assert granted % self.channel.FRAGMENT_UNIT == 0
        self.on_the_way[receiver][sender].append((tag, payload[:granted]))
        assert self.ranks[receiver].has_news()
        return granted

    def fill(self, sender, receiver, size):
        """Send until there is no room, and give the sizes granted."""
        return list(iter(lambda: self.send(sender, receiver, size), None))

    def poll(self, receiver, appetite=-1, satisfied=False):
        """The sender of each frame delivered."""
        heard = self.ranks[receiver].poll(appetite, satisfied)
        for sender, tag, payload in heard:
            assert (tag, payload) == self.on_the_way[receiver][sender].popleft()
        assert self.ranks[receiver].has_news() or not self.waiting_for(receiver), "a frame went unnoticed"
        return [sender for sender, _, _ in heard]

    def drain(self, receiver):
        while self.waiting_for(receiver):
            assert self.poll(receiver), "frames are waiting, but a poll delivered none"
        assert not self.poll(receiver)
        assert not self.ranks[receiver].has_news()

    def chatter(self, senders, receiver, packets):
        for sender in itertools.islice(itertools.cycle(senders), packets):
            assert self.send(sender, receiver)
            assert sender in self.poll(receiver)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("size", "cells", "cells_per_peer"), [(1, 4, 8), (2, 48, 8), (3, 0, 8), (5, 1, 1), (5, 5, 3), (70, 6, 2)]
)
def test_random_traffic_keeps_each_pairs_order_and_bytes(channel, size, cells, cells_per_peer, seed):
    node, rng = CheckedNode(channel, size, cells, cells_per_peer), random.Random(seed)
    for _ in range(25):
        # Who talks keeps changing, so that rings fill, go quiet and come back.
        senders = rng.sample(range(size), rng.randint(1, size))
        receivers = rng.sample(range(min(size, 4)), rng.randint(1, min(size, 3)))
        poll_share, sizes = rng.choice([0.01, 0.1, 0.5]), rng.sample(SIZES, 3)
        for _ in range(600):
            if rng.random() < poll_share:
                node.poll(rng.choice(receivers), rng.choice([-1, -1, 0, 1, 5]), satisfied=rng.random() < 0.2)
            else:
                node.send(rng.choice(senders), rng.choice(receivers), rng.choice(sizes))
    for number, rank in enumerate(node.ranks):
        node.drain(number)
        assert rank.cells_touched() <= cells
        assert rank.most_cells_to_one_peer() <= cells_per_peer


def test_one_poll_hears_more_senders_than_can_be_watched(channel):
    senders = list(range(1, 2 * channel.MOST_POLLED + 7))
    node = CheckedNode(channel, len(senders) + 1)
    for _ in range(20):
        for sender in senders:
            node.send(sender, 0)
        assert sorted(node.poll(0)) == senders
        assert len(node.ranks[0].poll_list()) == channel.MOST_POLLED


def test_a_full_ring_does_not_hold_up_the_other_senders(channel):
    node = CheckedNode(channel, 3)
    flood = len(node.fill(1, 0, 8)), len(node.fill(2, 0, 8))
    heard = node.poll(0)
    assert flood == (channel.RING_LINES, channel.RING_LINES)
    assert 0 < heard.count(1) == heard.count(2) < channel.RING_LINES
    node.drain(0)


def test_quiet_rings_are_dropped_and_heard_again_when_they_speak(channel):
    crowd = range(1, channel.MOST_POLLED + 1)
    latecomer = len(crowd) + 1
    node = CheckedNode(channel, latecomer + 1)
    node.chatter(crowd, 0, len(crowd))
    assert node.ranks[0].poll_list() == list(crowd)
    node.chatter([7, latecomer], 0, 3 * SWEEP)
    assert node.ranks[0].poll_list() == [7, latecomer]
    node.chatter(crowd, 0, len(crowd))
    node.drain(0)


@pytest.mark.parametrize("senders", [1, 40])
def test_refused_frames_stay_in_order_and_are_offered_again(channel, senders):
    node = CheckedNode(channel, senders + 1)
    for sender, size in itertools.product(range(1, senders + 1), (8, 5000, 200)):
        node.send(sender, 0, size)
    for _ in range(3 * senders):
        assert not node.poll(0, appetite=0)
        assert len(node.poll(0, appetite=1)) == 1
    assert not node.waiting_for(0)


def test_a_sender_that_cannot_be_wired_yet_is_not_forgotten(channel):
    node = CheckedNode(channel, 2)
    node.ranks[0].can_connect = False
    node.send(1, 0)
    assert not node.poll(0)
    node.ranks[0].can_connect = True
    assert node.poll(0) == [1]


def test_slow_receivers_that_hold_every_cell_do_not_starve_another(channel):
    node = CheckedNode(channel, 4, cells=4, cells_per_peer=2)
    for slow in (1, 2):
        assert sum(node.fill(0, slow, 40_000)) == 2 * channel.CELL_SIZE
    assert node.ranks[0].cells_touched() == 4
    for _ in range(20):
        assert set(node.fill(0, 3, 40_000)) == {channel.MOST_INLINE_PAYLOAD}
        node.drain(3)
    node.drain(1)  # Its cells come back though the sender has nothing more for it.
    assert sum(node.fill(0, 3, 40_000)) == 2 * channel.CELL_SIZE
    node.drain(2)
    node.drain(3)


def test_a_receiver_that_keeps_up_holds_one_cell_at_a_time(channel):
    node = CheckedNode(channel, 2)
    for size in SIZES * 50:
        node.send(0, 1, size)
        node.drain(1)
    assert node.ranks[0].most_cells_to_one_peer() == 1


@pytest.mark.parametrize("size", [8, 40_000], ids=["ring", "cells"])
def test_sleepers_are_woken_by_a_frame_and_by_room(channel, size):
    node = CheckedNode(channel, 2)
    sender, receiver = node.ranks
    for _ in range(3):
        sender.prepare_to_sleep()
        receiver.prepare_to_sleep()
        node.fill(0, 1, size)
        assert receiver.was_woken()
        assert not sender.was_woken()
        node.drain(1)
        assert sender.was_woken()
