"""Telling a record's padding from the fields that a view of it leaves out."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.typing import NDArray

from ompi_py.compiled.dtypes import bytes_in_fields

from ..memheap.blocks import Block, find_block


def note_records(block: Block, dtype: numpy.dtype[Any]) -> None:
    """Compiled code knows an array only by its address, so the block has to know what it holds."""
    if dtype.names is not None:
        block.records, block.bytes_in_fields = dtype, bytes_in_fields(dtype)


def _has_fewer_fields(part: numpy.dtype[Any], whole: numpy.dtype[Any]) -> bool:
    """Whether the first has only some fields of the second, or of a record within it."""
    if part.names is None or whole.names is None:
        return False
    if part.itemsize == whole.itemsize and set(part.names) < set(whole.names):
        return True
    return any(_has_fewer_fields(part, whole[name].base) for name in whole.names)


def hides_fields(array: NDArray[Any]) -> bool:
    """Whether it is a view of only some fields of its records."""
    if isinstance(array.base, numpy.ndarray) and array.base.dtype.names is not None:
        return _has_fewer_fields(array.dtype, array.base.dtype)
    block = find_block(array)
    return block is not None and block.records is not None and _has_fewer_fields(array.dtype, block.records)
