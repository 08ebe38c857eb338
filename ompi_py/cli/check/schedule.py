"""Pairing the ranks so that each meets every other once, as in a round-robin tournament."""

from __future__ import annotations


def partners(rank: int, size: int) -> list[int | None]:
    """For each round. With an odd size each rank sits one out; a lone rank tests the way to itself."""
    if size == 1:
        return [0]
    circle = size if size % 2 else size - 1
    if rank == circle:  # The last of an even number takes whoever would sit out.
        return [number * (circle + 1) // 2 % circle for number in range(circle)]
    spare = circle if circle < size else None
    return [peer if (peer := (number - rank) % circle) != rank else spare for number in range(circle)]
