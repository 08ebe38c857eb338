"""The match queues against a list that is searched from its start."""

import random
from pathlib import Path

import pytest

pytestmark = pytest.mark.unit

ANY = -1
CAPACITY = 3000
# Two of them differ only in the upper half, and two only in the lowest bit.
CONTEXTS = (0, 1, 1 << 32, 2**64 - 2)


@pytest.fixture
def matching(load_probe):
    return load_probe(Path(__file__).with_name("matching_probe.pyx"))


def matches(pattern, message):
    return pattern[0] == message[0] and pattern[1] in (ANY, message[1]) and pattern[2] in (ANY, message[2])


class CheckedQueue:
    def __init__(self, matching, holds_receives):
        self.real = matching.Queue(holds_receives, CAPACITY)
        self.holds_receives = holds_receives
        self.keys = {}  # By entry, oldest first.
        self.unused = list(range(CAPACITY))

    def push(self, key):
        entry = self.unused.pop()
        self.keys[entry] = key
        self.real.push(entry, key)
        return entry

    def remove(self, entry):
        del self.keys[entry]
        self.unused.append(entry)
        self.real.remove(entry)

    def find(self, key):
        if self.holds_receives:
            oldest = next((entry for entry, held in self.keys.items() if matches(held, key)), None)
        else:
            oldest = next((entry for entry, held in self.keys.items() if matches(key, held)), None)
        assert self.real.find(key) == oldest, key
        return oldest


@pytest.fixture(params=["receives", "messages"])
def queue(request, matching):
    return CheckedQueue(matching, request.param == "receives")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("sources", "tags", "wild_share"), [(2, 2, 0.3), (5, 40, 0.1), (60, 3, 0.3), (1000, 2**31, 0.02)]
)
def test_random_pushes_searches_and_removals(queue, sources, tags, wild_share, seed):
    rng = random.Random(seed)

    def fresh_key():
        return rng.choice(CONTEXTS), rng.randrange(sources), rng.randrange(tags)

    def blurred(key):
        return key[0], *(ANY if rng.random() < wild_share else field for field in key[1:])

    def key_to_find():
        key = fresh_key()
        if queue.keys and rng.random() < 0.8:  # Among many keys, a fresh one would hardly ever match.
            held = rng.choice(list(queue.keys.values()))
            key = tuple(new if old == ANY else old for new, old in zip(key, held, strict=True))
        return key if queue.holds_receives else blurred(key)

    most_indexed = 0
    for length in (5, 12, 400, 0, 150, 9, 0):
        for _ in range(1200):
            if rng.random() < (0.75 if len(queue.keys) < length else 0.1):
                queue.push(blurred(fresh_key()) if queue.holds_receives else fresh_key())
            elif queue.keys and rng.random() < 0.2:  # As when a receive is withdrawn.
                queue.remove(rng.choice(list(queue.keys)))
            elif (found := queue.find(key_to_find())) is not None and rng.random() < 0.9:
                queue.remove(found)
        most_indexed = max(most_indexed, sum(queue.real.keys_indexed()))
    assert most_indexed, "no search went far enough to use an index"
    for entry in list(queue.keys):
        queue.remove(entry)
    assert not any(queue.real.keys_indexed())


def test_a_long_queue_is_emptied_in_any_order(queue):
    keys = [(1, tag % 7, tag) for tag in range(CAPACITY)]
    entries = {key: queue.push(key) for key in keys}
    random.Random(3).shuffle(keys)
    for key in keys:
        assert queue.real.find(key) == entries[key]
        queue.remove(entries[key])
        assert queue.real.find(key) is None


def test_traffic_in_order_builds_no_index(queue):
    entries = [queue.push((1, 0, tag)) for tag in range(500)]
    for tag, entry in enumerate(entries):
        assert queue.find((1, 0, tag)) == entry
        assert not any(queue.real.keys_indexed())
        queue.remove(entry)


@pytest.mark.parametrize("strangers", [0, 50], ids=["scanned", "indexed"])
@pytest.mark.parametrize("first", range(4))
def test_the_oldest_receive_wins_whatever_its_wildcards(matching, strangers, first):
    queue = CheckedQueue(matching, holds_receives=True)
    for _ in range(strangers):
        queue.push((0, ANY, ANY))
    patterns = [(1, 2, 3), (1, ANY, 3), (1, 2, ANY), (1, ANY, ANY)]
    for entry in [queue.push(pattern) for pattern in 2 * (patterns[first:] + patterns[:first])]:
        assert queue.find((1, 2, 3)) == entry
        queue.remove(entry)
    assert queue.find((1, 2, 3)) is None
