"""Moving bytes among the ranks of a call, and refusing those that do not fit."""

from __future__ import annotations

from collections.abc import Mapping

import numpy
from mpi4py import MPI

from .call import CheckedCall, Part


def scratch(size: int) -> memoryview:
    return numpy.empty(size, numpy.uint8).data


def copy_of(data: memoryview) -> memoryview:
    copy = scratch(len(data))
    copy[:] = data
    return copy


def refuse_overflow(call: CheckedCall, sender: int, length: int, room: int) -> None:
    if length > room:
        call.fail(MPI.ERR_TRUNCATE, f"rank {sender} sent {length} bytes, but recvbuf has {room} for them")


def deliver(call: CheckedCall, sends: Mapping[int, memoryview], receives: Mapping[int, Part]) -> None:
    """Either may name our own rank. As in MPI, a part may fall short of its room."""
    # Ranks begin with different peers, so that they do not all fall on the first.
    in_turn = sorted(sends.keys() - {call.rank}, key=lambda rank: (rank - call.rank) % call.size)
    rooms = {rank: part.room() for rank, part in receives.items() if rank != call.rank}
    lengths = call.exchange({rank: sends[rank] for rank in in_turn}, rooms)
    for rank, length in lengths.items():
        receives[rank].unpack(min(length, receives[rank].size))
    if call.rank in sends and call.rank in receives:
        receives[call.rank].write(sends[call.rank][: receives[call.rank].size])
        lengths[call.rank] = len(sends[call.rank])
    for rank, length in lengths.items():
        refuse_overflow(call, rank, length, receives[rank].size)


def exchange_exactly(
    call: CheckedCall, sends: dict[int, memoryview], receives: dict[int, memoryview]
) -> None:
    for rank, length in call.exchange(sends, receives).items():
        if length != len(receives[rank]):
            call.fail(
                MPI.ERR_NOT_SAME,
                f"rank {rank} sent {length} bytes instead of {len(receives[rank])}; "
                "all ranks need the same counts and datatype",
            )
