"""Views and records, in calls whose data MPI carries.

mpi4py refuses them before it calls MPI, so only such a call pays for this, and is made again. A view becomes
a derived datatype. Where MPI would cut it into blocks or combine it, a blocking call gets a contiguous copy.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy
from mpi4py import MPI
from mpi4py.util.dtlib import from_numpy_dtype

from ..datatype.codes import from_code
from ..datatype.views import check_buffer

_BUFFERS = ("buf", "sendbuf", "recvbuf", "origin", "result")
_WRITES_ITS_BUFFER = re.compile("recv(_init|_replace)?$|read|bcast|^r?get$", re.IGNORECASE)
_TAKES_BUFFERS_WHOLE = re.compile("^i?[sbr]?(send|recv)|^i?(read|write|bcast)", re.IGNORECASE)
_RETURNS_EARLY = re.compile("^I|_init$|_begin$")
_signature_of = functools.cache(inspect.signature)


def _array_in(spec: object) -> numpy.ndarray | None:
    """If mpi4py refuses it."""
    parts = spec if isinstance(spec, list | tuple) and spec else [spec]
    array = parts[0]
    if not isinstance(array, numpy.ndarray):
        return None
    is_record = array.dtype.names is not None and not isinstance(parts[-1], MPI.Datatype | str)
    return array if is_record or array.dtype.hasobject or not array.flags.forc else None


def has_views(native: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    given = _signature_of(native).bind(*args, **kwargs).arguments
    return any(_array_in(given.get(role)) is not None for role in _BUFFERS)


class _Arguments(contextlib.ExitStack):
    def __init__(self, name: str, given: dict[str, Any]) -> None:
        super().__init__()
        self.name, self.given = name, given
        self.copies_back: list[tuple[numpy.ndarray, numpy.ndarray]] = []
        self._datatypes: dict[numpy.dtype, MPI.Datatype] = {}

    def _temporary(self, datatype: MPI.Datatype) -> MPI.Datatype:
        self.callback(datatype.Free)
        return datatype.Commit()

    def _item_type(self, dtype: numpy.dtype) -> MPI.Datatype:
        if dtype not in self._datatypes:
            if not dtype.isnative:
                raise BufferError(f"message: dtype {dtype} is not in this machine's byte order")
            is_number = dtype.names is None
            self._datatypes[dtype] = (
                from_code(dtype.char) if is_number else self._temporary(from_numpy_dtype(dtype))
            )
        return self._datatypes[dtype]

    def _as_datatype(self, view: numpy.ndarray, item: MPI.Datatype) -> list[object]:
        if "origin" in self.given:  # Or else the target would be taken to have the view's strides.
            target = self.given.get("target") or 0
            target = list(target) if isinstance(target, list | tuple) else [target]
            self.given["target"] = target + [0, view.size, item][len(target) :]
        for length, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
            item = self._temporary(item.Create_hvector(length, 1, stride))
        return [view[(slice(1),) * view.ndim], 1, item]

    def rewrite(self, role: str, array: numpy.ndarray) -> None:
        writes = role in ("recvbuf", "result") or (
            role != "sendbuf" and bool(_WRITES_ITS_BUFFER.search(self.name))
        )
        if "bcast" in self.name.lower() and not array.flags.writeable:
            writes = self.given.get("root", 0) not in (self.given["self"].rank, MPI.ROOT)
        check_buffer(array, writes)
        rest = [] if self.given[role] is array else list(self.given[role][1:])
        has_types = "alltoallw" in self.name.lower() or (rest and isinstance(rest[-1], MPI.Datatype | str))
        if not has_types:
            rest.append(self._item_type(array.dtype))
        is_one_sided = "origin" in self.given
        is_whole = len(rest) == 1 and getattr(rest[0], "extent", None) == array.itemsize
        if array.flags.forc:
            self.given[role] = [array, *rest]
        elif is_whole and (is_one_sided or _TAKES_BUFFERS_WHOLE.search(self.name)):
            self.given[role] = self._as_datatype(array, rest[0])
        elif is_one_sided or _RETURNS_EARLY.search(self.name):
            raise BufferError(
                f"{self.name}(): MPI carries this call's data, and cannot be given this {role}, which is not "
                "contiguous; pass a contiguous array, or a derived datatype"
            )
        else:
            copy = array.copy()
            self.given[role] = [copy, *rest]
            self.copies_back += [(array, copy)] * writes


def call_with_views(
    name: str,
    native: Callable[..., object],
    around: Callable[..., object] | None,
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> object:
    bound = _signature_of(native).bind(*args, **kwargs)
    with _Arguments(name, bound.arguments) as arguments:
        for role in _BUFFERS:
            array = _array_in(bound.arguments.get(role))
            if array is not None:
                arguments.rewrite(role, array)
        result = (native if around is None else functools.partial(around, native))(
            *bound.args, **bound.kwargs
        )
    for view, copy in arguments.copies_back:
        view[...] = copy
    return result
