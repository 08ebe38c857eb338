"""What the installed package's schedules cost a rank, as steps / messages / bytes.

Each figure is that of the rank with the most. A node has up to 128 ranks, and the root is rank 0. These are
counts, not timings, and leave out the collective segment and the calls that go to MPI.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ompi_py.coll.listing import list_schedule

RANKS = (4, 32, 128, 4096)
RANKS_PER_NODE = 128
SHORT, LONG = 8, 16 << 20
LONG_OF_MANY = 64 << 10  # Where a buffer holds a block for each rank.
CALLS = {
    "Barrier": ("BARRIER", (0,)),
    "Bcast": ("BROADCAST", (SHORT, LONG)),
    **{name: (name.upper(), (SHORT, LONG)) for name in ("Reduce", "Allreduce", "Scan")},
    **{
        name: (name.upper(), (SHORT, LONG_OF_MANY))
        for name in ("Gather", "Scatter", "Allgather", "Alltoall", "Reduce_scatter_block")
    },
}

Message = tuple[str, int, int]
"""Its direction, "send" or "receive", its peer, and its bytes."""


class Cost(NamedTuple):
    """The messages and bytes are those sent, or those received if they are more."""

    steps: int
    messages: int
    bytes: int


def nodes_of(ranks: int) -> list[int]:
    return [rank // RANKS_PER_NODE for rank in range(ranks)]


def steps_of(
    operation: str, size: int, rank: int, nodes: Sequence[int], root: int = 0
) -> list[list[Message]]:
    """A step's messages are under way together, and the next step waits for them all."""
    steps: list[list[Message]] = [[]]
    for instruction in list_schedule(operation, size, rank, nodes, root):
        if instruction[0] == "wait":
            steps.append([])
        elif instruction[0] in ("send", "receive"):
            steps[-1].append(instruction)
    return [step for step in steps if step]


def sample_of(ranks: int) -> Iterable[int]:
    """All of one node. Of more, the places that differ in trees and rings, within a node and among nodes."""
    if ranks <= RANKS_PER_NODE:
        return range(ranks)
    nodes, places = ({0, 1, 2, count // 2, count - 1} for count in (ranks // RANKS_PER_NODE, RANKS_PER_NODE))
    return [rank for node in nodes for place in places if (rank := node * RANKS_PER_NODE + place) < ranks]


def cost_of(operation: str, size: int, ranks: int) -> Cost:
    """Each figure is that of the rank with the most."""
    nodes, most = nodes_of(ranks), Cost(0, 0, 0)
    for rank in sample_of(ranks):
        steps = steps_of(operation, size, rank, nodes)
        for direction in ("send", "receive"):
            sizes = [length for step in steps for action, _, length in step if action == direction]
            most = Cost(*map(max, most, (len(steps), len(sizes), sum(sizes))))
    return most


def _amount(size: int) -> str:
    power = max(size.bit_length() - 1, 0) // 10
    return f"{round(size / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _line(name: str, operation: str, size: int) -> str:
    costs = (cost_of(operation, size, ranks) for ranks in RANKS)
    cells = (f"{cost.steps:,} / {cost.messages:,} / {_amount(cost.bytes)}" for cost in costs)
    return f"| `{name}` | {_amount(size)} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print(__doc__)
    print("| Call | Block |" + "".join(f" {ranks:,} ranks |" for ranks in RANKS))
    print("|---|---|" + "---|" * len(RANKS))
    for name, (operation, sizes) in CALLS.items():
        for size in sizes:
            print(_line(name, operation, size))
