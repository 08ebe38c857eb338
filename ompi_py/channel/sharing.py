"""Making one segment that the ranks of a communicator prove that they share."""

from __future__ import annotations

import mmap
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from .backing import BACKINGS
from .segment import Segment, map_anonymous

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_PROOF_SIZE = 16


class Sharing(NamedTuple):
    segment: Segment | None
    """None on the ranks that could not attach."""
    component: str
    failures: list[str]
    """By rank: why it has no segment, or an empty string."""


def whole_pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE


def _share_through(component: str, comm: Intracomm, size: int) -> Sharing:
    """Rank 0 writes random bytes past the end of the segment's contents; the others must find them."""
    backing = BACKINGS[component]
    segment, failure = None, ""
    offer: tuple[str, bytes] | str = ""  # The locator and the proof, or why there is no segment.
    proof_at = slice(size, size + _PROOF_SIZE)
    with ExitStack() as creation:
        if comm.rank == 0:
            try:
                segment, locator = creation.enter_context(backing.create(proof_at.stop))
                segment.reserve(size, _PROOF_SIZE)
                memoryview(segment)[proof_at] = proof = os.urandom(_PROOF_SIZE)
                offer = locator, proof
            except OSError as error:
                offer = f"{component}: {error}"
        offer = comm.bcast(offer)
        if isinstance(offer, str):
            return Sharing(None, component, [offer] * comm.size)
        if comm.rank != 0:
            try:
                segment = backing.attach(offer[0], proof_at.stop)
                if memoryview(segment)[proof_at] != offer[1]:
                    raise OSError("the segment is another one here")
            except OSError as error:
                segment, failure = None, f"{component}: {error}"
        return Sharing(segment, component, comm.allgather(failure))


def share(comm: Intracomm, size: int, components: Sequence[str]) -> Sharing:
    """Collective. `size` bytes, none reserved, from the component that reaches the most ranks."""
    if comm.size == 1:
        try:
            return Sharing(map_anonymous(size), "private", [""])
        except OSError as error:
            return Sharing(None, "private", [str(error)])
    attempts = []
    for component in components:
        attempt = _share_through(component, comm, size)
        if not any(attempt.failures):
            return attempt
        attempts.append(attempt)
    best = max(attempts, key=lambda attempt: attempt.failures.count(""))
    reasons = [
        failure and "; ".join(filter(None, (attempt.failures[rank] for attempt in attempts)))
        for rank, failure in enumerate(best.failures)
    ]
    return best._replace(failures=reasons)
