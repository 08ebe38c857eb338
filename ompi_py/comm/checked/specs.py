"""mpi4py's specifications of a buffer with a count and a displacement for each rank."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sized
from typing import Any

from mpi4py import MPI

from ..calls import Call, Part, Whole
from ..foreign import is_foreign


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


def _split(spec: Any) -> tuple[Any, Any, Any, Any]:
    """The buffer, counts, displacements and datatype, with None for those left out."""
    if not isinstance(spec, list | tuple):
        if not is_foreign(spec):
            try:
                memoryview(spec)
            except TypeError:
                raise TypeError("message: expecting buffer or list/tuple") from None
            except ValueError:  # It has no format. Opening it will say so.
                pass
        return spec, None, None, None
    if not 2 <= len(spec) <= 4:
        raise ValueError("message: expecting 2 to 4 items")
    if len(spec) == 4:
        return tuple(spec)
    buffer, counts, datatype = (*spec, None)[:3]
    if len(spec) == 2 and isinstance(counts, MPI.Datatype | str):
        return buffer, None, None, counts
    counts, displacements = counts if isinstance(counts, tuple) else (counts, None)
    return buffer, counts, displacements, datatype


def _share_out(whole: Whole, ranks: int) -> list[int]:
    """Counts that differ by one at most, and fill the buffer."""
    if whole.length == 0:
        return [0] * ranks
    if not whole.datatype:
        raise ValueError("message: cannot infer count, datatype is null")
    extent = whole.datatype.extent
    if extent <= 0:
        raise ValueError(f"message: cannot infer count, datatype extent {extent}")
    if whole.length % extent:
        raise ValueError(
            f"message: cannot infer count, buffer length {whole.length} is not a multiple of "
            f"datatype extent {extent}"
        )
    each, left_over = divmod(whole.length // extent, ranks)
    return [each + (rank < left_over) for rank in range(ranks)]


def open_vector(call: Call, spec: Any, writable: bool) -> list[Part]:
    """For `[buffer, counts, displacements, datatype]` and its shorter forms."""
    buffer, counts, displacements, datatype = _split(spec)
    whole = Whole(buffer, datatype, writable)
    datatype = whole.datatype
    if counts is None:
        counts = _share_out(whole, call.size)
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
    if buffer is None and any(counts) and extent and datatype.true_lb == 0:
        call.fail(MPI.ERR_BUFFER, f"the buffer is None, but the counts add up to {sum(counts)}")
    return [
        call.open_items(whole, displacement * extent, count, datatype)
        for count, displacement in zip(counts, displacements, strict=True)
    ]


def open_mixed(call: Call, spec: Any, writable: bool) -> list[Part]:
    """For Alltoallw's `[buffer, counts, displacements in bytes, datatypes]` and its shorter forms."""
    if len(spec) == 2:
        (buffer, datatypes), counts, offsets = spec, None, None
    elif len(spec) == 3:
        buffer, (counts, offsets), datatypes = spec
    elif len(spec) == 4:
        buffer, counts, offsets, datatypes = spec
    else:
        raise ValueError("message: expecting 2 to 4 items")
    if (buffer is None or buffer is MPI.BOTTOM) and (counts is None or offsets is None):
        raise ValueError(f"message: BOTTOM requires {'counts' if counts is None else 'displs'}")
    whole = Whole(buffer, MPI.BYTE, writable)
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
        call.open_items(whole, offset, count, datatype if count else MPI.BYTE)
        for count, offset, datatype in zip(counts, offsets, datatypes, strict=True)
    ]
