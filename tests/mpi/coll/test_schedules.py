"""The schedules of groups that are too large to launch: how their costs grow, and that they fit together."""

import collections
import runpy

import pytest
from harness import CHECKOUT
from harness.data import KIB, MIB

from ompi_py.coll.listing import MOST_IN_A_SEGMENT

pytestmark = pytest.mark.unit

TOOL = runpy.run_path(str(CHECKOUT / "tools" / "collective_costs.py"))
cost_of, nodes_of, steps_of, RANKS = (TOOL[name] for name in ("cost_of", "nodes_of", "steps_of", "RANKS"))
OF_ONE_BLOCK = ("BROADCAST", "REDUCE", "ALLREDUCE", "SCAN", "EXSCAN")
OF_A_BLOCK_EACH = ("GATHER", "SCATTER", "ALLGATHER", "ALLGATHERV", "ALLTOALL", "REDUCE_SCATTER_BLOCK")
# A rank knows only its own counts in these, so each block goes straight to its place.
DIRECT = ("GATHERV", "SCATTERV", "ALLTOALLV")
OPERATIONS = ("BARRIER", *OF_ONE_BLOCK, *OF_A_BLOCK_EACH, *DIRECT)


@pytest.mark.parametrize("operation", ["BARRIER", *OF_ONE_BLOCK, *OF_A_BLOCK_EACH])
def test_a_short_call_takes_logarithmic_steps_and_messages(operation):
    for ranks in RANKS:
        cost, logarithm = cost_of(operation, 8, ranks), ranks.bit_length() - 1
        # Where the whole is no longer short, a reduce-scatter goes up the tree and down again.
        most = logarithm * (2 if operation == "REDUCE_SCATTER_BLOCK" and ranks > 128 else 1)
        most += operation == "EXSCAN"  # It hands an inclusive scan's result to the next rank.
        is_linear = operation in ("GATHER", "SCATTER", "ALLGATHER", "ALLGATHERV", "ALLTOALL") and ranks <= 4
        is_linear |= operation in ("GATHER", "SCATTER") and ranks <= 32
        assert 0 < cost.steps <= most + 1, ranks
        assert 0 < cost.messages <= (ranks - 1 if is_linear else most), ranks


@pytest.mark.parametrize("operation", ["BROADCAST", "REDUCE", "ALLREDUCE"])
def test_a_long_vector_costs_a_rank_twice_its_bytes_in_a_node_and_five_times_among_many(operation):
    for ranks in RANKS:
        assert 16 * MIB <= cost_of(operation, 16 * MIB, ranks).bytes <= 16 * MIB * (2 if ranks <= 128 else 5)


@pytest.mark.parametrize("operation", ["SCAN", "EXSCAN"])
def test_a_long_scan_costs_its_bytes_once_for_each_doubling(operation):
    for ranks in RANKS:
        assert (
            MIB <= cost_of(operation, MIB, ranks).bytes <= MIB * (ranks.bit_length() - (operation == "SCAN"))
        )


@pytest.mark.parametrize("operation", [*OF_A_BLOCK_EACH, *DIRECT])
def test_long_blocks_travel_once(operation):
    for ranks in RANKS:
        assert cost_of(operation, 64 * KIB, ranks).bytes == 64 * KIB * (ranks - 1)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_on_a_node_of_128_no_step_involves_more_than_16_peers_either_way(operation):
    assert MOST_IN_A_SEGMENT < 128
    for size in (8, KIB, 64 * KIB, MIB):
        for rank in (0, 1, 64, 77, 127):
            for step in steps_of(operation, size, rank, nodes_of(128)):
                directions = collections.Counter(action for action, _ in {message[:2] for message in step})
                assert max(directions.values()) <= 16, (size, rank)


@pytest.mark.parametrize("operation", ["BARRIER", "BROADCAST", "REDUCE", "ALLREDUCE", "ALLGATHER"])
@pytest.mark.parametrize("nodes", [nodes_of(512), [rank % 5 for rank in range(37)]], ids=["runs", "dealt"])
def test_a_short_call_leaves_each_node_through_one_rank(operation, nodes):
    leavers = {
        rank
        for rank, node in enumerate(nodes)
        for step in steps_of(operation, 8, rank, nodes)
        if any(nodes[peer] != node for _, peer, _ in step)
    }
    assert sorted(nodes[rank] for rank in leavers) == sorted(set(nodes))


@pytest.mark.parametrize("operation", ["ALLGATHER", "REDUCE_SCATTER_BLOCK"])
def test_a_few_blocks_of_some_kilobytes_cross_between_two_nodes_in_one_message(operation):
    nodes = [0, 0, 1, 1]
    sends = [
        peer
        for rank in (0, 1)
        for step in steps_of(operation, 8 * KIB, rank, nodes)
        for action, peer, _ in step
        if action == "send" and nodes[peer] == 1
    ]
    assert len(sends) == 1


@pytest.mark.parametrize(("size", "longest"), [(62, 62), (64, 32), (124, 62), (128, 128)])
def test_an_allreduce_between_two_nodes_is_halved_if_that_makes_its_messages_eager(size, longest):
    steps = steps_of("ALLREDUCE", size * KIB, 0, [0, 1])
    assert {length for step in steps for *_, length in step} == {longest * KIB}


def play(schedules):
    """Run them with sends that wait for their receives. Returns the ranks that are left waiting."""
    posted = collections.defaultdict(collections.deque)
    waiting, ready = [0] * len(schedules), collections.deque(range(len(schedules)))
    steps = [iter(schedule) for schedule in schedules]
    while ready:
        rank = ready.popleft()
        step = next(steps[rank], ())
        waiting[rank] = len(step)
        for action, peer, size in step:
            partners = posted["receive" if action == "send" else "send", peer, rank]
            if not partners:
                posted[action, rank, peer].append(size)
                continue
            assert partners.popleft() == size, (rank, action, peer)
            for member in (rank, peer):
                waiting[member] -= 1
                ready.extend([member] * (waiting[member] == 0))
    return [rank for rank, count in enumerate(waiting) if count]


def test_the_player_sees_a_deadlock():
    assert play([[[("send", 1 - rank, 8)], [("receive", 1 - rank, 8)]] for rank in (0, 1)]) == [0, 1]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_sends_and_receives_pair_up_without_deadlock(operation):
    for ranks in (2, 3, 7, 9, 17, 33, 37):
        for node_of in (lambda rank: 0, lambda rank: rank // 5, lambda rank: rank % 3, lambda rank: rank):
            nodes = [node_of(rank) for rank in range(ranks)]
            roots = {8: 0, 264: ranks - 1, 8 * KIB + 8: 1, 80 * KIB + 8: 0, 600 * KIB + 8: ranks // 2}
            for size, root in roots.items():
                root *= operation.removesuffix("V") in ("BROADCAST", "REDUCE", "GATHER", "SCATTER")
                schedules = [steps_of(operation, size, rank, nodes, root) for rank in range(ranks)]
                assert all(schedules) and not play(schedules), (nodes, size)
