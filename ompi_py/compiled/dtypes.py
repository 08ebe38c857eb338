"""What compiled code is told of a dtype."""

from __future__ import annotations

import ast
import functools
import math
import operator
from typing import Any

import numpy
from numpy.lib.format import descr_to_dtype, dtype_to_descr


def text_of(dtype: numpy.dtype[Any]) -> str:
    return repr(dtype_to_descr(dtype))


@functools.cache
def dtype_from(text: str) -> numpy.dtype[Any]:
    return descr_to_dtype(ast.literal_eval(text))


def bytes_in_fields(dtype: numpy.dtype[Any]) -> int:
    """How many bytes of an item belong to some field. All do, if it has none."""
    if dtype.subdtype is not None:
        return bytes_in_fields(dtype.base) * math.prod(dtype.shape)
    if dtype.names is None or dtype.fields is None:
        return dtype.itemsize
    end = total = 0
    for field, offset, *_ in sorted((dtype.fields[name] for name in dtype.names), key=operator.itemgetter(1)):
        if offset >= end:  # One that overlaps another may add nothing.
            total, end = total + bytes_in_fields(field), offset + field.itemsize
    return total
