"""Applying any operator to packed items of any datatype: by our kernel if there is one, or else by MPI."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy
from mpi4py import MPI

from ...datatype.layout import facts_of
from .call import CheckedCall, Part

Combine = Callable[[memoryview, memoryview], None]
"""Sets its second operand, which comes from the higher ranks, to the result."""

_ALIGNMENT = 64
_ADDRESSES = 1 << 64


def count_of(part: Part) -> int:
    return part.size and part.size // part.datatype.size


def check_operator(op: object) -> None:
    if not isinstance(op, MPI.Op):
        raise TypeError(f"op must be an MPI.Op, not {type(op).__name__}")


class _Spread:
    """Scratch in which items lie as their datatype says, since that is how an operator expects them."""

    def __init__(self, call: CheckedCall, count: int, datatype: MPI.Datatype) -> None:
        stride = (count - 1) * datatype.extent
        low = min(datatype.true_lb, datatype.lb) + min(stride, 0)
        high = max(datatype.true_ub, datatype.ub) + max(stride, 0)
        self._memory = numpy.zeros(high - low + _ALIGNMENT, numpy.uint8)
        origin = self._memory.ctypes.data - low
        origin += -origin % _ALIGNMENT
        self.spec: Any = MPI.buffer.fromaddress(origin % _ADDRESSES, 0), count, datatype
        self.part = call.open(self.spec, True)


def _reduce_locally(call: CheckedCall, op: MPI.Op, left: Any, right: Any) -> None:
    try:
        op.Reduce_local(left, right)
    except MPI.Exception as error:
        call.fail(error.error_class, f"MPI cannot apply this operator to this datatype: {error}")


def combiner(call: CheckedCall, op: MPI.Op, operand: Part) -> Combine:
    """For operands like this one. An operator that does not suit it raises here, so on every rank."""
    if operand.has_kernel(op):
        return functools.partial(operand.run_kernel, op)
    count, datatype = count_of(operand), operand.datatype
    _reduce_locally(call, op, (bytearray(1), 0, datatype), (bytearray(1), 0, datatype))
    if count == 0 or facts_of(datatype).is_dense:
        return lambda left, right: _reduce_locally(
            call, op, (left, count, datatype), (right, count, datatype)
        )

    def combine(left: memoryview, right: memoryview) -> None:
        earlier, later = _Spread(call, count, datatype), _Spread(call, count, datatype)
        earlier.part.write(left)
        later.part.write(right)
        _reduce_locally(call, op, earlier.spec, later.spec)
        right[:] = later.part.read()

    return combine
