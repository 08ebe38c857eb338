"""mpi4py's specifications of a buffer with a count and a displacement for each rank."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sized
from typing import Any

from mpi4py import MPI

from .call import CheckedCall, Part


def _check_length(items: Sized, expected: int) -> None:
    if len(items) != expected:
        raise ValueError(f"expecting {expected} items, got {len(items)}")


def one_per_rank(numbers: Any, ranks: int) -> list[int]:
    _check_length(numbers, ranks)
    return [operator.index(numbers[rank]) for rank in range(ranks)]


def _single_number(candidate: Any) -> int | None:
    try:
        return operator.index(candidate)
    except TypeError:
        return None


def open_vector(call: CheckedCall, spec: Any, writable: bool) -> list[Part]:
    """For `[buffer, counts, displacements, datatype]` and its shorter forms."""
    whole = call.read_spec(spec, writable, counts_may_be_list=True)
    counts, displacements, datatype = whole.count, whole.displacement, whole.datatype
    if counts is None:
        each, left_over = divmod(call.items_in(whole), call.size)
        counts = [each + (rank < left_over) for rank in range(call.size)]
    elif (count := _single_number(counts)) is not None:
        counts = [count] * call.size
    else:
        counts = one_per_rank(counts, call.size)
    if displacements is None:
        displacements = [0, *itertools.accumulate(counts[:-1])]
    elif (stride := _single_number(displacements)) is not None:
        displacements = [stride * rank for rank in range(call.size)]
    else:
        displacements = one_per_rank(displacements, call.size)
    extent = datatype.extent if datatype else 0
    if whole.buffer is None and any(counts) and extent and datatype.true_lb == 0:
        call.fail(MPI.ERR_BUFFER, f"the buffer is None, but the counts add up to {sum(counts)}")
    return [
        call.open_items(whole, writable, displacement * extent, count, datatype)
        for count, displacement in zip(counts, displacements, strict=True)
    ]


def open_mixed(call: CheckedCall, spec: Any, writable: bool) -> list[Part]:
    """For Alltoallw's `[buffer, counts, displacements in bytes, datatypes]` and its shorter forms."""
    whole = call.read_spec((*spec[:-1], MPI.BYTE), writable, counts_may_be_list=False)
    buffer, counts, offsets, datatypes = whole.buffer, whole.count, whole.displacement, spec[-1]
    if (buffer is None or buffer is MPI.BOTTOM) and (counts is None or offsets is None):
        raise ValueError(f"message: BOTTOM requires {'counts' if counts is None else 'displs'}")
    if counts is None and offsets is None:
        counts, offsets = [1] * call.size, [0] * call.size
    counts, offsets = one_per_rank(counts, call.size), one_per_rank(offsets, call.size)
    _check_length(datatypes, call.size)
    for datatype in datatypes:
        if not isinstance(datatype, MPI.Datatype):
            raise TypeError(
                f"message: expecting an MPI.Datatype for each rank, got {type(datatype).__name__}"
            )
    return [
        call.open_items(whole, writable, offset, count, datatype if count else MPI.BYTE)
        for count, offset, datatype in zip(counts, offsets, datatypes, strict=True)
    ]
