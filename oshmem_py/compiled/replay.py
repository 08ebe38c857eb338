"""Making a compiled caller's call in Python, over the caller's own memory. See `core`."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy

from ompi_py.compat.mpi4py_types import original
from ompi_py.compiled.dtypes import dtype_from

from ..api.locks import Lock
from ..args.errors import naming
from ..args.handles import ContextHandle, TeamHandle
from ..args.records import hides_fields

SLOTS = (
    *("target", "source", "fetch", "signal", "value", "cond", "op", "pe", "size", "ctx"),
    *("indices", "tst", "sst", "result"),
)
"""The Arguments of a Call, as in call.pxd."""
_ALIASES = {
    parameter: slot
    for slot, parameters in {
        "target": "ivar ivars",
        "source": "items",
        "signal": "lock",
        "value": "values bsize blocking",
        "cond": "conds status",
        "op": "cmp sigop",
        "pe": "root pes",
        "size": "nblocks",
        "ctx": "team self",
    }.items()
    for parameter in parameters.split()
}
_CHAPTERS = (
    *("atomics", "batched", "collectives", "lifecycle", "locks", "plain_collectives", "queries", "rma"),
    *("signals", "waits"),
)
_CLASSES: dict[str, type] = {"Team": TeamHandle, "Ctx": ContextHandle, "Lock": Lock}


@functools.cache
def function_named(name: str) -> Callable[..., Any]:
    """Not from `shmem`, whose import would start OpenSHMEM. A method takes its object first."""
    function: Callable[..., Any]
    kind, _, method = name.rpartition(".")
    if kind:
        function = original(_CLASSES[kind], method)
    else:
        chapters = (importlib.import_module(f"oshmem_py.api.{chapter}") for chapter in _CHAPTERS)
        function = next(vars(chapter)[name] for chapter in chapters if name in vars(chapter))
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
    if name.endswith("_nbi"):  # These views do not keep the compiled caller's arrays alive.
        function_named("quiet")()
    return result


def as_compiled(result: Any, dtype: str, axes: int) -> Any:
    """An array of exactly the type that compiled code will take it for, without looking."""
    array = numpy.ascontiguousarray(result, dtype_from(dtype))
    if array.ndim != axes:
        raise TypeError(f"the result has {array.ndim} axes, but was compiled to have {axes}")
    return array
