"""Making a compiled caller's call in Python, over the caller's own memory. See `core`."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy

from ..args.errors import naming
from ..args.records import hides_fields

SLOTS = ("target", "source", "fetch", "signal", "value", "cond", "op", "pe", "size", "ctx", "result")
"""The Arguments of a Call, as in call.pxd."""
_ALIASES = {"ivar": "target", "cmp": "op", "sigop": "op", "root": "pe", "team": "ctx"}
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
