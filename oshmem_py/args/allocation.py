"""From the arguments of an allocating call to the array that it asks for. Nothing here communicates."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .errors import integer

Shape = SupportsIndex | Sequence[SupportsIndex]


class MALLOC(enum.IntFlag):
    """Hints at how a block will be used. All symmetric memory suits every use, so they change nothing."""

    ATOMICS_REMOTE = 1
    SIGNAL_REMOTE = 2


MALLOC_ATOMICS_REMOTE, MALLOC_SIGNAL_REMOTE = MALLOC


class Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: numpy.dtype[Any]
    order: str
    contents: NDArray[Any] | None = None
    """Broadcast into the array."""
    strides: tuple[int, ...] | None = None
    follows_contents: bool = False
    """The order is that of `contents`, and was not asked for."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def axis_order(self) -> tuple[int, ...]:
        """The axes longer than 1, numbered among themselves, slowest in memory first. Empty for C order."""
        if (self.strides is None and self.order == "C") or self.size == 0:
            return ()
        steps = self.strides or range(len(self.shape))
        long = [step for step, length in zip(steps, self.shape, strict=True) if length > 1]
        axes = sorted(range(len(long)), key=lambda axis: -long[axis])
        return () if axes == sorted(axes) else tuple(axes)


def spelling_of(dtype: numpy.dtype[Any]) -> str:
    """The same for equal dtypes, whatever their names."""
    if dtype.subdtype is not None:
        return f"{dtype.shape}{spelling_of(dtype.base)}"
    if dtype.names is None or dtype.fields is None:
        return dtype.str
    fields = [(name, spelling_of(dtype[name]), dtype.fields[name][1]) for name in dtype.names]
    return f"{fields}{dtype.itemsize}"


def _natural(name: str, value: SupportsIndex) -> int:
    number = integer(name, value)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def _lengths(shape: Shape) -> list[int]:
    given: Any = shape if numpy.iterable(shape) else (shape,)
    return [integer("a length in shape", length) for length in given]


def plan_bytes(count: SupportsIndex, size: SupportsIndex) -> Plan:
    return Plan((_natural("count", count) * _natural("size", size),), numpy.dtype("B"), "C")


def plan_array(shape: Shape, dtype: DTypeLike | None, order: str | None) -> Plan:
    lengths = tuple(_natural("a length in shape", length) for length in _lengths(shape))
    model = numpy.empty(0, dtype)  # It has the axes of a subarray dtype, and a length for a bare "S".
    if model.dtype.hasobject:
        raise TypeError("an object dtype holds pointers, which mean nothing to another PE")
    letter = "C" if order is None else str(order).upper()
    if letter not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return Plan(lengths + model.shape[1:], model.dtype, letter)


def plan_filled(shape: Shape, fill_value: ArrayLike, dtype: DTypeLike | None, order: str) -> Plan:
    is_record = dtype is not None and isinstance(fill_value, tuple) and numpy.dtype(dtype).names is not None
    contents = numpy.asarray(fill_value, dtype if is_record else None)
    return plan_array(shape, contents.dtype if dtype is None else dtype, order)._replace(contents=contents)


class Likeness(NamedTuple):
    shape: Shape
    dtype: DTypeLike
    order: str


def like(prototype: ArrayLike, shape: Shape | None, dtype: DTypeLike | None, order: str | None) -> Likeness:
    """The prototype gives what is left open."""
    model, letter = numpy.asarray(prototype), "K" if order is None else str(order).upper()
    if letter not in ("K", "A", "C", "F"):
        raise ValueError(f"order must be 'K', 'A', 'C' or 'F', not {order!r}")
    if letter in "KA":
        letter = "F" if model.flags.fnc else "C"
    return Likeness(model.shape if shape is None else shape, model.dtype if dtype is None else dtype, letter)


def plan_view(size: int, shape: Shape | None, dtype: DTypeLike | None, order: str) -> Plan:
    """An array of exactly `size` bytes. One length may be -1, for as many as that takes."""
    lengths = _lengths(-1 if shape is None else shape)
    if lengths.count(-1) > 1:
        raise ValueError(f"only one length in shape may be -1, but it is {tuple(lengths)}")
    if -1 in lengths:
        axis = lengths.index(-1)
        lengths[axis] = 1
        lengths[axis] = size // max(plan_array(lengths, dtype, order).size, 1)
    plan = plan_array(lengths, dtype, order)
    if plan.size != size:
        raise ValueError(f"shape {plan.shape} of {plan.dtype} takes {plan.size} bytes, not {size}")
    return plan


def _is_complete(dtype: numpy.dtype[Any]) -> bool:
    """False if NumPy would adapt the dtype to the values, as it does a bare "S" or "M8", or add axes."""
    has_no_unit = dtype.kind in "mM" and numpy.datetime_data(dtype)[0] == "generic"
    return dtype.itemsize > 0 and not dtype.shape and not has_no_unit


def _strides_of_copy(source: NDArray[Any], dtype: numpy.dtype[Any], order: Any) -> tuple[int, ...]:
    """NumPy orders the axes of a miniature, so that nothing of the full size is allocated."""
    steps = numpy.empty_like(source, dtype, order, shape=[min(length, 2) for length in source.shape]).strides
    if source.size == 0:
        return steps
    axes = list(zip(source.shape, steps, strict=True))
    return tuple(dtype.itemsize * math.prod(n for n, inner in axes if inner < step) for step in steps)


def plan_copy(obj: ArrayLike, dtype: DTypeLike | None, order: Any) -> Plan:
    """An array is neither copied nor cast here: there may be memory for only one copy, or for none."""
    casts_later = (
        dtype is not None and isinstance(obj, numpy.ndarray | memoryview) and _is_complete(numpy.dtype(dtype))
    )
    contents = numpy.asarray(obj, None if casts_later else dtype)
    plan = plan_array(contents.shape, dtype if casts_later else contents.dtype, "C")
    strides = _strides_of_copy(contents, plan.dtype, order)
    is_asked_for = str(order).upper() in ("C", "F")
    return plan._replace(contents=contents, strides=strides, follows_contents=not is_asked_for)


def check_alignment(align: SupportsIndex | None) -> int:
    alignment = 1 if align is None else _natural("align", align) or 1
    if alignment & (alignment - 1):
        raise ValueError(f"align must be a power of two, not {alignment}")
    return alignment


def check_hints(hints: int | None) -> None:
    if hints is not None and _natural("hints", hints) > MALLOC.ATOMICS_REMOTE | MALLOC.SIGNAL_REMOTE:
        raise ValueError(f"hints must be a union of MALLOC flags, not {hints!r}")
