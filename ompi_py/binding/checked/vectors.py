"""The collectives with a count for each rank. Except in Allgatherv, each part goes straight to its place."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .call import CheckedCall, Part, means_in_place
from .moving import copy_of, deliver, refuse_overflow, scratch
from .specs import open_mixed, open_vector


def Gatherv(call: CheckedCall, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
    root = call.check_root(root, sendbuf)
    receives = dict(enumerate(open_vector(call, recvbuf, True))) if call.rank == root else {}
    stays = call.rank == root and means_in_place(sendbuf)
    deliver(call, {} if stays else {root: call.open(sendbuf, False).read()}, receives)


def Scatterv(call: CheckedCall, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
    root = call.check_root(root, recvbuf)
    parts = open_vector(call, sendbuf, False) if call.rank == root else []
    stays = call.rank == root and means_in_place(recvbuf)
    receives = {} if stays else {root: call.open(recvbuf, True)}
    deliver(call, {rank: part.read() for rank, part in enumerate(parts)}, receives)


def Allgatherv(call: CheckedCall, sendbuf: Any, recvbuf: Any) -> None:
    parts = open_vector(call, recvbuf, True)
    own = parts[call.rank]
    given = (own if means_in_place(sendbuf) else call.open(sendbuf, False)).read()
    offsets = [0, *itertools.accumulate(part.size for part in parts)]
    whole = scratch(offsets[-1])
    places = [whole[start:end] for start, end in itertools.pairwise(offsets)]
    if len(given) < own.size:
        places[call.rank][:] = own.read()
    places[call.rank][: len(given)] = given[: own.size]
    call.allgather(whole, offsets)
    for part, place in zip(parts, places, strict=True):
        part.write(place)
    refuse_overflow(call, call.rank, len(given), own.size)


def _reach(parts: Sequence[Part]) -> tuple[int, int]:
    used = [part for part in parts if part.size]
    return (
        min((part.address for part in used), default=0),
        max((part.address + part.size for part in used), default=0),
    )


def _exchange(
    call: CheckedCall, sendbuf: Any, recvbuf: Any, open_parts: Callable[[CheckedCall, Any, bool], list[Part]]
) -> None:
    """Ranks with nothing for each other exchange no message, so a sparse pattern wires few connections."""
    targets = open_parts(call, recvbuf, True)
    sources = targets if means_in_place(sendbuf) else open_parts(call, sendbuf, False)
    sends = {rank: part.read() for rank, part in enumerate(sources) if part.size}
    (start, end), (target_start, target_end) = _reach(sources), _reach(targets)
    if start < target_end and target_start < end:
        sends = {rank: copy_of(data) for rank, data in sends.items()}
    deliver(call, sends, {rank: part for rank, part in enumerate(targets) if part.size or rank == call.rank})


def Alltoallv(call: CheckedCall, sendbuf: Any, recvbuf: Any) -> None:
    _exchange(call, sendbuf, recvbuf, open_vector)


def Alltoallw(call: CheckedCall, sendbuf: Any, recvbuf: Any) -> None:
    _exchange(call, sendbuf, recvbuf, open_mixed)


METHODS = (Gatherv, Scatterv, Allgatherv, Alltoallv, Alltoallw)
