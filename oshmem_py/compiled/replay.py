"""Making a compiled caller's call in Python, over the caller's own memory. See `core`."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from ..args.errors import naming
from ..args.records import hides_fields

SLOTS = ("target", "source", "fetch", "signal", "value", "cond", "op", "pe", "size", "ctx", "result")
"""The Arguments of a Call, as in call.pxd."""
_ALIASES = {"ivar": "target", "cmp": "op", "sigop": "op", "root": "pe", "team": "ctx"}
_BY_NUMBER: dict[int, Any] = {numpy.dtype(code).num: numpy.dtype(code) for code in "?bhilqBHILQfdgFDG"}
_CHAPTERS = "atomics", "collectives", "queries", "rma", "signals", "waits"


@functools.cache
def function_named(name: str) -> Callable[..., Any]:
    """Not from `shmem`, whose import would start OpenSHMEM."""
    chapters = (importlib.import_module(f"oshmem_py.api.{chapter}") for chapter in _CHAPTERS)
    function: Callable[..., Any] = next(vars(chapter)[name] for chapter in chapters if name in vars(chapter))
    return function


@functools.cache
def slots_of(name: str) -> list[int]:
    """Where a Call holds each parameter of this function."""
    parameters = inspect.signature(function_named(name)).parameters
    return [SLOTS.index(_ALIASES.get(parameter, parameter)) for parameter in parameters]


def replay(name: str, arguments: list[Any]) -> Any:
    if name in ("get", "get_nbi") and isinstance(arguments[1], numpy.ndarray) and hides_fields(arguments[1]):
        with naming(name):  # Nothing tells whether the target, which has the same dtype, is such a view too.
            raise ValueError(
                "source has only some fields of its records, and the target's others would be overwritten; "
                "use shmem.remote()"
            )
    result = function_named(name)(*arguments)
    if name.endswith("_nbi"):  # Nothing keeps a compiled caller's arrays alive once it has returned.
        function_named("quiet")()
    return result


def text_of(dtype: numpy.dtype[Any]) -> str:
    return repr(dtype_to_descr(dtype))


def array_at(
    address: int, count: int, kind: int | str, is_contiguous: bool, is_writable: bool
) -> NDArray[Any]:
    """`kind` is NumPy's number for the dtype, or its `text_of`."""
    dtype = _BY_NUMBER[kind] if isinstance(kind, int) else descr_to_dtype(ast.literal_eval(kind))
    if dtype.hasobject or not address:
        return numpy.empty(count, dtype)
    interface = {
        "data": (address, not is_writable),
        "shape": (count,),
        "strides": None if is_contiguous else (0,),
        "typestr": f"V{dtype.itemsize}",
        "version": 3,
    }
    return numpy.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def unknown(type_name: str) -> object:
    """Stands for a value of a type that no call takes, in the message that refuses it."""
    return type(type_name, (), {"__repr__": lambda self: f"a {type_name}"})()
