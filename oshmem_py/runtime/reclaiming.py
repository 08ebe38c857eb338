"""Finding the blocks that every PE has dropped.

PEs drop references at different moments, so a finalizer only takes a note, and the notes are compared in a
later collective call. The PE with the fewest names its own, and the others strike out any they hold.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .world import World

if TYPE_CHECKING:
    from ..memheap.heap import Heap


def bid_to_reclaim(world: World, heap: Heap) -> int:
    """A number to put in an exchange of maxima. The greatest bid tells who has dropped the fewest blocks."""
    return -(len(heap.dropped) * world.n_pes + world.my_pe)


def reclaim(call: str, world: World, heap: Heap, greatest_bid: int) -> None:
    """Collective, after the bids. It sends nothing if some PE has dropped nothing."""
    count, proposer = divmod(-greatest_bid, world.n_pes)
    if count:
        proposal = sorted(heap.dropped.copy())[:count] if world.my_pe == proposer else [0] * count
        serials = world.maxima(call, *proposal)
        are_held = world.maxima(call, *(serial not in heap.dropped for serial in serials))
        heap.reclaim([serial for serial, is_held in zip(serials, are_held, strict=True) if not is_held])


def reclaim_now(call: str, world: World, heap: Heap) -> None:
    """Collective, and a barrier_all."""
    reclaim(call, world, heap, *world.maxima(call, bid_to_reclaim(world, heap)))
