"""Another PE's copy of a symmetric array, read and written by NumPy's basic indexing.

NumPy itself applies the index, to this PE's copy. The view that it gives says which bytes are meant.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NoReturn, SupportsIndex

import numpy
from numpy.typing import DTypeLike, NDArray

from ..runtime.world import started_world
from .teams import Ctx
from .views import check_remote, transfer_view

_KINDS = IndexError, TypeError, ValueError, OverflowError


def _reraise(error: Exception) -> NoReturn:
    """NumPy's complaint, with the call and the PE."""
    if type(error) not in _KINDS or str(error).startswith("remote() on PE"):
        raise error
    raise type(error)(f"remote() on PE {started_world('remote').my_pe}: {error}") from None


def _basic(index: Any) -> Any:
    if index is None or index is Ellipsis or type(index) in (int, slice):
        return index
    if isinstance(index, bool | numpy.bool_) or not hasattr(index, "__index__") or numpy.ndim(index):
        raise IndexError(f"only integers, slices, ... and None are valid indices, not {type(index).__name__}")
    if isinstance(index, numpy.ndarray) and index.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not of dtype {index.dtype}")
    return operator.index(index)


def _in_memory_order(view: NDArray[Any], local: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both with their axes reversed and reordered alike, so that the view's strides are positive and fall."""
    if view.flags.c_contiguous:
        return view, local
    strides = view.strides
    forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)
    axes = sorted(range(view.ndim), key=lambda axis: -abs(strides[axis]))
    return view[forwards].transpose(axes), local[forwards].transpose(axes)


def _bytes_in_fields(dtype: numpy.dtype[Any]) -> int:
    """How many bytes of an item belong to some field. All do, if it has none."""
    if dtype.subdtype is not None:
        return _bytes_in_fields(dtype.base) * math.prod(dtype.shape)
    if dtype.names is None or dtype.fields is None:
        return dtype.itemsize
    end = total = 0
    for field, offset, *_ in sorted((dtype.fields[name] for name in dtype.names), key=operator.itemgetter(1)):
        if offset >= end:  # One that overlaps another may add nothing.
            total, end = total + _bytes_in_fields(field), offset + field.itemsize
    return total


class RemoteArray:
    """What `remote` returns. Indexing it is a get, which returns a copy; assigning to an index is a put."""

    __slots__ = ("_array", "_ctx", "_pe")

    def __init__(self, array: NDArray[Any], pe: SupportsIndex, ctx: Ctx | None) -> None:
        self._pe = check_remote(array, pe, ctx)
        self._array: NDArray[Any] = array.view(numpy.ndarray)
        self._ctx = ctx

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> numpy.dtype[Any]:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    def __len__(self) -> int:
        return len(self._array)

    def __repr__(self) -> str:
        return f"<remote array of shape {self.shape} and dtype {self.dtype} on PE {self._pe}>"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            _reraise(ValueError("a remote array can only be copied; shmem.ptr() gives a view inside a node"))
        return numpy.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        view, whole = self._select(key)
        result = numpy.empty(view.shape, view.dtype)
        view, ordered = _in_memory_order(view, result)
        packed = ordered if ordered.flags.c_contiguous else numpy.empty(view.shape, view.dtype)
        transfer_view(False, view, packed, self._pe, self._ctx)
        if packed is not ordered:
            ordered[...] = packed
        return result[()] if whole == () else result

    def __setitem__(self, key: Any, value: Any) -> None:
        view, whole = self._select(key)
        if type(value) is numpy.ndarray and value.shape == view.shape and value.dtype == view.dtype:
            staged = value
        else:
            staged = numpy.empty(view.shape, view.dtype)
            try:
                staged[whole] = value
            except _KINDS as error:
                _reraise(error)
        self._put(view, staged)

    def _put(self, view: NDArray[Any], staged: NDArray[Any]) -> None:
        if _bytes_in_fields(view.dtype) < view.itemsize:  # The gaps may be other fields of the array.
            for name in view.dtype.names or ():
                self._put(view[name], staged[name])
            return
        view, ordered = _in_memory_order(view, staged)
        transfer_view(True, view, numpy.asarray(ordered, order="C"), self._pe, self._ctx)

    def _select(self, key: Any) -> tuple[NDArray[Any], Any]:
        """The view, and the index to all of it: `()` if NumPy takes the key for one element, else `...`."""
        try:
            if isinstance(key, str):
                return self._array[key], ...
            indices = tuple(map(_basic, key if isinstance(key, tuple) else (key,)))
            if Ellipsis in indices:
                return self._array[indices], ...
            view = self._array[(*indices, ...)]
        except _KINDS as error:
            _reraise(error)
        return view, ... if view.ndim else ()


def remote(a: NDArray[Any], pe: SupportsIndex, ctx: Ctx | None = None) -> RemoteArray:
    """PE `pe`'s copy of the symmetric `a`, which may be any view, for NumPy's basic indexing.

    `y = remote(a, pe)[:, -1]` is a get, and returns a copy. `remote(a, pe)[2:5, ::2] = x` is a put, which is
    complete by the next `quiet`. `numpy.asarray(remote(a, pe))` gets all of it.
    """
    return RemoteArray(a, pe, ctx)
