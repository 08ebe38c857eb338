"""scan and exscan on objects. An operator gets the operands that mpi4py would give it, each a fresh copy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mpi4py import MPI

from ..object_collectives import REDUCES_BY_TREE
from .call import CheckedCall
from .moving import exchange_exactly, scratch

Operator = Callable[[Any, Any], Any]

_LENGTH_SIZE = 8


def _dump(value: object) -> memoryview:
    return memoryview(MPI.pickle.dumps(value))


def _exchange_pickles(
    call: CheckedCall, pickles: Mapping[int, memoryview], senders: Iterable[int]
) -> dict[int, memoryview]:
    """The lengths go first."""
    own = {rank: memoryview(len(data).to_bytes(_LENGTH_SIZE, "little")) for rank, data in pickles.items()}
    lengths = {rank: scratch(_LENGTH_SIZE) for rank in senders}
    exchange_exactly(call, own, lengths)
    received = {rank: scratch(int.from_bytes(length, "little")) for rank, length in lengths.items()}
    exchange_exactly(call, dict(pickles), received)
    return received


def _earlier_by_doubling(call: CheckedCall, own: memoryview, op: Operator) -> list[memoryview]:
    """The totals of aligned blocks of ranks that together precede ours, the nearest first."""
    earlier, block = [], own
    for level in range((call.size - 1).bit_length()):
        partner = call.rank ^ 1 << level
        if partner >= call.size:
            continue
        theirs = _exchange_pickles(call, {partner: block}, [partner])[partner]
        if partner < call.rank:
            earlier.append(theirs)
        # Even the last total, which nobody needs: a bad operand then raises on the ranks where mpi4py does.
        operands = (theirs, block) if partner < call.rank else (block, theirs)
        block = _dump(op(*map(MPI.pickle.loads, operands)))
    return earlier


def _scan_on_rank_zero(call: CheckedCall, own: memoryview, op: Operator, is_inclusive: bool) -> Any:
    """For `mpi4py.rc.fast_reduce = False`, which folds from the left."""
    if call.rank:
        _exchange_pickles(call, {0: own}, [])
        return MPI.pickle.loads(_exchange_pickles(call, {}, [0])[0])
    others = range(1, call.size)
    totals = [own]
    for term in _exchange_pickles(call, {}, others).values():
        totals.append(_dump(op(MPI.pickle.loads(totals[-1]), MPI.pickle.loads(term))))
    _exchange_pickles(call, dict(zip(others, totals[1:] if is_inclusive else totals[:-1], strict=True)), [])
    return MPI.pickle.loads(own) if is_inclusive else None


def _scan(call: CheckedCall, sendobj: Any, op: Operator, is_inclusive: bool) -> Any:
    own = _dump(sendobj)
    if not REDUCES_BY_TREE:
        return _scan_on_rank_zero(call, own, op, is_inclusive)
    terms = [own] * is_inclusive + _earlier_by_doubling(call, own, op)
    if not terms:
        return None
    return functools.reduce(lambda later, earlier: op(earlier, later), map(MPI.pickle.loads, terms))


def scan(call: CheckedCall, sendobj: Any, op: Operator = MPI.SUM) -> Any:
    return _scan(call, sendobj, op, is_inclusive=True)


def exscan(call: CheckedCall, sendobj: Any, op: Operator = MPI.SUM) -> Any:
    return _scan(call, sendobj, op, is_inclusive=False)


METHODS = (scan, exscan)
