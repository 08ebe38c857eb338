"""Finding the blocks that every PE has dropped.

PEs drop references at different moments, so a finalizer only takes a note, and the notes are compared in a
later collective call. The PE with the most new notes names them, and the others strike out any they hold. A
block that is struck out is not named again until one of its holders drops it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .world import World

if TYPE_CHECKING:
    from ..memheap.heap import Heap


def bid_to_reclaim(world: World, heap: Heap) -> int:
    """A number to put in an exchange of maxima. The greatest bid tells who has the most new notes."""
    return len(heap.dropped) * world.n_pes + world.my_pe


def reclaim(call: str, world: World, heap: Heap, greatest_bid: int) -> None:
    """Collective, after the bids. It sends nothing if no PE has dropped a block since the last time."""
    while greatest_bid >= world.n_pes:
        count, proposer = divmod(greatest_bid, world.n_pes)
        proposal = sorted(heap.dropped.copy())[:count] if world.my_pe == proposer else [0] * count
        serials = world.maxima(call, *proposal)
        are_held = [not is_dropped for is_dropped in heap.offer(serials)]
        greatest_bid, *holds = world.maxima(call, bid_to_reclaim(world, heap), *are_held)
        heap.reclaim([serial for serial, is_held in zip(serials, holds, strict=True) if not is_held])


def reclaim_now(call: str, world: World, heap: Heap) -> None:
    """Collective, and a barrier_all."""
    reclaim(call, world, heap, *world.maxima(call, bid_to_reclaim(world, heap)))
