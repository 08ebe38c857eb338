"""Pairing the elements of two arrays of which one is in C order and the other in Fortran order.

They are paired by index if they have one shape, or if the smaller is shaped like the start of the larger, as
a part of a collective's target is. Arrays of unrelated shapes have no index in common, and are taken flat.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy
from numpy.typing import NDArray

from .errors import naming


def order_of(array: NDArray[Any]) -> Literal["C", "F"]:
    return "C" if array.flags.c_contiguous else "F"


def _long_axes(array: NDArray[Any]) -> tuple[int, ...]:
    return tuple(length for length in array.shape if length != 1)


def _begins(part: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    """Whether, in C order, the first elements of `whole` have the shape `part`."""
    return len(part) <= len(whole) and whole[1 - len(part) :] == part[1:]


def _start_of(array: NDArray[Any], shape: tuple[int, ...], count: int) -> NDArray[Any]:
    items = array.view(numpy.ndarray).view(f"V{array.itemsize}")
    return items.ravel("K")[:count].reshape(shape, order=order_of(array))


def check_unrelated(call: str, target: NDArray[Any], source: NDArray[Any]) -> None:
    """For a call that cannot pair them by index: they must have none in common."""
    smaller, larger = sorted((source, target), key=numpy.size)
    part, whole = _long_axes(smaller), _long_axes(larger)
    if _begins(part, whole) or _begins(part[::-1], whole[::-1]):
        with naming(call):
            raise ValueError(
                f"target has shape {target.shape} in {order_of(target)} order and source has shape "
                f"{source.shape} in {order_of(source)} order, so it is unclear which elements are meant; "
                "give them the same order"
            )


def pair_by_index(
    call: str, target: NDArray[Any], source: NDArray[Any], count: int
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Views of one shape over the `count` elements that the call moves. None if the arrays are taken flat."""
    if count == 0 or target.itemsize == 0:
        return None
    smaller, larger = sorted((source, target), key=numpy.size)
    part, whole = _long_axes(smaller), _long_axes(larger)
    step = 1 if larger.flags.c_contiguous else -1
    if count == smaller.size and _begins(part[::step], whole[::step]):
        return _start_of(target, part, count), _start_of(source, part, count)
    check_unrelated(call, target, source)
    return None
