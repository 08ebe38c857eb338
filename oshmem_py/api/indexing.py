"""Another PE's copy of a symmetric array, read and written by NumPy's indexing.

NumPy itself applies the index, to this PE's copy. The view that it gives says which bytes are meant. An
index with arrays is applied to the elements' offsets instead, and becomes a batch.
Where NumPy would return a view we return a copy, which is read-only so that no write to it is lost.
"""

from __future__ import annotations

import dis
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NoReturn, SupportsIndex, TypeVar

import numpy
from numpy.typing import DTypeLike, NDArray

from ompi_py.compiled.dtypes import bytes_in_fields

from ..runtime.world import started_world
from .teams import Ctx
from .views import check_remote, transfer_at, transfer_view

_KINDS = IndexError, TypeError, ValueError, OverflowError
_DUPLICATE = dis.opmap.get("COPY", dis.opmap.get("DUP_TOP_TWO"))
_CACHE = dis.opmap.get("CACHE")
_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge", "contains"
_UNARY = "neg", "pos", "abs", "invert"
_BINARY = (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"),
    *("lshift", "rshift", "and", "or", "xor"),
)
_Kind = TypeVar("_Kind")


def _reraise(error: Exception) -> NoReturn:
    """NumPy's complaint, with the call and the PE."""
    if type(error) not in _KINDS or str(error).startswith("remote() on PE"):
        raise error
    raise type(error)(f"remote() on PE {started_world('remote').my_pe}: {error}") from None


def _basic(index: Any) -> Any:
    if index is None or index is Ellipsis or type(index) in (int, slice):
        return index
    if isinstance(index, bool | numpy.bool_) or not hasattr(index, "__index__") or numpy.ndim(index):
        raise IndexError(
            f"only integers, slices, ..., None and arrays are valid indices, not {type(index).__name__}"
        )
    if isinstance(index, numpy.ndarray) and index.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not of dtype {index.dtype}")
    return operator.index(index)


def _has_arrays(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(isinstance(index, tuple) or _has_arrays(index) for index in key)
    return isinstance(key, list | range) or (isinstance(key, numpy.ndarray) and key.ndim > 0)


def _offsets(array: NDArray[Any], key: Any) -> NDArray[numpy.int64]:
    """Of the elements of `array[key]`, in bytes from the array's lowest."""
    axes = [*zip(array.shape, array.strides, strict=True)]
    first = sum(-stride * (length - 1) for length, stride in axes if stride < 0 and length)
    try:
        shape = numpy.broadcast_to(False, array.shape)[key].shape  # This checks the key.
    except _KINDS as error:
        _reraise(error)
    offsets = numpy.full(shape, first, numpy.int64)
    if array.ndim == 1 and not isinstance(key, tuple) and numpy.asarray(key).dtype.kind in "iu":
        indices = numpy.asarray(key, numpy.int64)  # A long table is not to be counted through.
        offsets += numpy.where(indices < 0, indices + len(array), indices) * array.strides[0]
        return offsets
    for axis, (length, stride) in enumerate(axes):
        steps = (numpy.arange(length) * stride).reshape(length, *[1] * (array.ndim - axis - 1))
        offsets += numpy.broadcast_to(steps, array.shape)[key]
    return offsets


def _in_memory_order(view: NDArray[Any], local: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both with their axes reversed and reordered alike, so that the view's strides are positive and fall."""
    if view.flags.c_contiguous:
        return view, local
    strides = view.strides
    forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)
    axes = sorted(range(view.ndim), key=lambda axis: -abs(strides[axis]))
    return view[forwards].transpose(axes), local[forwards].transpose(axes)


def _staged(value: Any, shape: tuple[int, ...], dtype: numpy.dtype[Any], whole: Any) -> NDArray[Any]:
    """The value, broadcast and cast as by an assignment."""
    if type(value) is numpy.ndarray and value.shape == shape and value.dtype == dtype:
        return value
    staged = numpy.empty(shape, dtype)
    try:
        staged[whole] = value
    except _KINDS as error:
        _reraise(error)
    return staged


def _is_updating(frame: FrameType | None) -> bool:
    """Whether the frame is at the read of an `r[key] += value`, whose result it will store back.

    Python has then just duplicated `r` and `key`. Should a version do otherwise, the update raises.
    """
    if frame is None:
        return False
    code, position = frame.f_code.co_code, frame.f_lasti
    while position and code[position] == _CACHE:
        position -= 2
    return code[position - 2] == _DUPLICATE


def _on_a_copy(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(self._get(...), *others)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[RemoteArray, Any], Any]:
    return lambda self, other: function(other, self._get(...))


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[RemoteArray, Any], RemoteArray]:
    def update(self: RemoteArray, other: Any) -> RemoteArray:
        self[...] = function(self._get(...), other)
        return self

    return update


def _with_numpys_operators(kind: type[_Kind]) -> type[_Kind]:
    """Each gets the whole array, and one that works in place puts it back."""
    for name in _COMPARISONS + _UNARY + _BINARY:
        setattr(kind, f"__{name}__", _on_a_copy(getattr(operator, f"__{name}__")))
    for builtin in bool, int, float, complex, bytes, divmod:
        setattr(kind, f"__{builtin.__name__}__", _on_a_copy(builtin))
    for name in _BINARY:
        setattr(kind, f"__r{name}__", _reflected(getattr(operator, f"__{name}__")))
        setattr(kind, f"__i{name}__", _in_place(getattr(operator, f"__i{name}__")))
    return kind


@_with_numpys_operators
class RemoteArray:
    """What `remote` returns. Indexing it is a get, which returns a copy; assigning to an index is a put."""

    __slots__ = ("_array", "_ctx", "_pe")
    __hash__ = None  # type: ignore[assignment]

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
        return (self._get(index, is_writable=False) for index in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying or pickling gives a local array."""
        return numpy.array, (self._get(...),)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            _reraise(ValueError("a remote array can only be copied; shmem.ptr() gives a view inside a node"))
        return numpy.asarray(self._get(..., is_writable=bool(copy)), dtype)

    def __getitem__(self, key: Any) -> Any:
        return self._get(key, is_writable=_is_updating(sys._getframe().f_back))

    def _get(self, key: Any, is_writable: bool = True) -> Any:
        if _has_arrays(key):
            gathered = transfer_at(self._array, _offsets(self._array, key), None, self._pe, self._ctx)
            gathered.setflags(write=is_writable)
            return gathered
        view, whole = self._select(key)
        result = numpy.empty(view.shape, view.dtype)
        view, ordered = _in_memory_order(view, result)
        packed = ordered if ordered.flags.c_contiguous else numpy.empty(view.shape, view.dtype)
        transfer_view(False, view, packed, self._pe, self._ctx)
        if packed is not ordered:
            ordered[...] = packed
        result.setflags(write=is_writable)
        return result[()] if whole == () else result

    def __setitem__(self, key: Any, value: Any) -> None:
        if _has_arrays(key):
            offsets = _offsets(self._array, key)
            self._put_at(self._array, offsets, _staged(value, offsets.shape, self.dtype, ...))
        else:
            view, whole = self._select(key)
            self._put(view, _staged(value, view.shape, view.dtype, whole))

    def _put_at(self, array: NDArray[Any], offsets: NDArray[Any], staged: NDArray[Any]) -> None:
        if bytes_in_fields(array.dtype) == array.itemsize:
            transfer_at(array, offsets, staged, self._pe, self._ctx)
            return
        for name in array.dtype.names or ():  # As in `_put`.
            field = array[name]
            inner = field.shape[array.ndim :]
            within = numpy.arange(math.prod(inner)).reshape(inner) * field.itemsize
            self._put_at(field, numpy.add.outer(offsets, within), staged[name])

    def _put(self, view: NDArray[Any], staged: NDArray[Any]) -> None:
        if bytes_in_fields(view.dtype) < view.itemsize:  # The gaps may be other fields of the array.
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
    """PE `pe`'s copy of the symmetric `a`, which may be any view, for NumPy's indexing.

    `y = remote(a, pe)[:, -1]` is a get, and returns a read-only copy. `remote(a, pe)[2:5, ::2] = x` is a put,
    which is complete by the next `quiet`. `numpy.array(remote(a, pe))` gets all of it, as operators do.
    """
    return RemoteArray(a, pe, ctx)
