"""Reductions and scans for any operator and datatype. Operands always meet in the order of their ranks.

A reduction climbs a binomial tree to rank 0, so every rank and every root gets the same bits. A scan doubles
its reach in each round.
"""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from .call import CheckedCall, Part, means_in_place
from .moving import copy_of, exchange_exactly, scratch
from .operators import Combine, check_operator, combiner, count_of
from .specs import one_per_rank


def _check_datatypes(source: Part, target: Part) -> None:
    if source.datatype != target.datatype:
        raise ValueError("mismatch in send and receive MPI datatypes")


def _open_operands(call: CheckedCall, sendbuf: Any, recvbuf: Any, blocks: int = 1) -> tuple[Part, Part]:
    """The source has `blocks` times the target's count, unless they are one."""
    if means_in_place(sendbuf):
        both = call.open(recvbuf, True, blocks)
        return both, both
    target, source = call.open(recvbuf, True), call.open(sendbuf, False, blocks)
    _check_datatypes(source, target)
    if source.size != target.size * blocks:
        raise ValueError(
            f"mismatch in send count {count_of(source) // blocks} and receive count {count_of(target)}"
        )
    return source, target


def _parent(call: CheckedCall) -> int:
    return call.rank & (call.rank - 1)


def _children(call: CheckedCall) -> list[int]:
    """Each speaks for the ranks from itself to the next one."""
    reach = min(call.rank & -call.rank or call.size, call.size - call.rank)
    return [call.rank + (1 << level) for level in range((reach - 1).bit_length())]


def _reduce_to_zero(call: CheckedCall, op: MPI.Op, source: Part) -> memoryview:
    """The result, on rank 0."""
    combine, partial = combiner(call, op, source), source.read()
    for child in _children(call):
        later = scratch(source.size)
        exchange_exactly(call, {}, {child: later})
        combine(partial, later)
        partial = later
    if call.rank:
        exchange_exactly(call, {_parent(call): partial}, {})
    return partial


def _receive(call: CheckedCall, rank: int, size: int) -> memoryview:
    data = scratch(size)
    exchange_exactly(call, {}, {rank: data})
    return data


def Reduce(call: CheckedCall, sendbuf: Any, recvbuf: Any, op: MPI.Op, root: int) -> None:
    check_operator(op)
    if call.rank != root:
        result = _reduce_to_zero(call, op, call.open(sendbuf, False))
        if call.rank == 0:
            exchange_exactly(call, {root: result}, {})
        return
    source, target = _open_operands(call, sendbuf, recvbuf)
    result = _reduce_to_zero(call, op, source)
    target.write(_receive(call, 0, target.size) if root else result)


def Allreduce(call: CheckedCall, sendbuf: Any, recvbuf: Any, op: MPI.Op) -> None:
    check_operator(op)
    source, target = _open_operands(call, sendbuf, recvbuf)
    result = _reduce_to_zero(call, op, source)
    if call.rank:
        result = _receive(call, _parent(call), target.size)
    exchange_exactly(call, dict.fromkeys(reversed(_children(call)), result), {})
    target.write(result)


def _reduce_and_scatter(
    call: CheckedCall, op: MPI.Op, source: Part, target: Part, sizes: Sequence[int]
) -> None:
    """The result goes down the tree again, and each rank keeps the head of what reaches it."""
    result = _reduce_to_zero(call, op, source)
    end = min(call.rank + (call.rank & -call.rank or call.size), call.size)
    offsets = dict(zip(itertools.count(call.rank), itertools.accumulate(sizes[call.rank : end], initial=0)))
    if call.rank:
        result = _receive(call, _parent(call), offsets[end])
    branches = reversed(list(itertools.pairwise([*_children(call), end])))
    exchange_exactly(call, {child: result[offsets[child] : offsets[after]] for child, after in branches}, {})
    target.write(result[: sizes[call.rank]])


def Reduce_scatter_block(call: CheckedCall, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> None:
    check_operator(op)
    source, target = _open_operands(call, sendbuf, recvbuf, call.size)
    _reduce_and_scatter(call, op, source, target, [source.size // call.size] * call.size)


def _counts_of_all(call: CheckedCall, own: int) -> list[int]:
    counts = array("q", [own] * call.size)
    call.allgather(memoryview(counts).cast("B"), range(0, (call.size + 1) * counts.itemsize, counts.itemsize))
    return counts.tolist()


def Reduce_scatter(
    call: CheckedCall, sendbuf: Any, recvbuf: Any, recvcounts: Any = None, op: MPI.Op = MPI.SUM
) -> None:
    check_operator(op)
    target = call.open(recvbuf, True)
    source = target if means_in_place(sendbuf) else call.open(sendbuf, False)
    if recvcounts is None and source is not target:
        recvcounts = _counts_of_all(call, count_of(target))
    counts = one_per_rank(recvcounts, call.size)
    _check_datatypes(source, target)
    sizes = [count * target.datatype.size for count in counts]
    if source.size != sum(sizes):
        side = "receive" if source is target else "send"
        raise ValueError(f"mismatch in {side} count {count_of(source)} and sum(counts) {sum(counts)}")
    if source is not target and target.size != sizes[call.rank]:
        raise ValueError(
            f"mismatch in receive count {count_of(target)} and counts[{call.rank}] {counts[call.rank]}"
        )
    if min(counts) < 0:
        call.fail(MPI.ERR_COUNT, f"count {min(counts)} is negative")
    _reduce_and_scatter(call, op, source, target, sizes)


def _scan(call: CheckedCall, combine: Combine, own: memoryview, is_inclusive: bool) -> memoryview | None:
    """After the round at a distance, `partial` covers twice as many ranks, up to and including ours."""
    partial, before = copy_of(own), None
    for distance in (1 << level for level in range((call.size - 1).bit_length())):
        sends = {call.rank + distance: partial} if call.rank + distance < call.size else {}
        receives = {call.rank - distance: scratch(len(own))} if call.rank >= distance else {}
        exchange_exactly(call, sends, receives)
        for earlier in receives.values():
            if is_inclusive or call.rank + 2 * distance < call.size:
                combine(earlier, partial)
            if before is None:
                before = earlier
            elif not is_inclusive:
                combine(earlier, before)
    return partial if is_inclusive else before


def _scan_into(call: CheckedCall, sendbuf: Any, recvbuf: Any, op: MPI.Op, is_inclusive: bool) -> None:
    check_operator(op)
    source, target = _open_operands(call, sendbuf, recvbuf)
    result = _scan(call, combiner(call, op, source), source.read(), is_inclusive)
    if result is not None:
        target.write(result)


def Scan(call: CheckedCall, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> None:
    _scan_into(call, sendbuf, recvbuf, op, is_inclusive=True)


def Exscan(call: CheckedCall, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> None:
    _scan_into(call, sendbuf, recvbuf, op, is_inclusive=False)


METHODS = (Reduce, Allreduce, Reduce_scatter_block, Reduce_scatter, Scan, Exscan)
