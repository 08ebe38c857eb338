"""Putting this package's functions in the place of mpi4py's methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ...runtime.statistics import COLLECTIVES, collective_calls
from ...system.signals import uninterrupted
from .. import native_methods
from ..calls import Call
from ..collectives import serve_other_reductions
from ..communicator import find
from ..patching import original, replace
from . import object_scans, reductions, vectors

Method = Callable[..., Any]

_OURS: dict[str, Method] = {
    function.__name__: function for function in (*vectors.METHODS, *reductions.METHODS, *object_scans.METHODS)
}


def _method(owner: type, name: str) -> Method:
    native, ours, kind = original(owner, name), uninterrupted(_OURS[name]), COLLECTIVES.index(name)

    def method(self: MPI.Comm, *args: Any, **kwargs: Any) -> Any:
        comm = find(self)
        if comm is None:
            return native(self, *args, **kwargs)
        result = ours(Call(comm, name, kind), *args, **kwargs)
        collective_calls[kind] += 1
        return result

    return method


def route_checked() -> None:
    for owner, names in native_methods.BLOCKING.items():
        for name in names:
            replace(owner, name, _method(owner, name))
    for name in ("Reduce", "Allreduce"):
        serve_other_reductions(name, _method(MPI.Comm, name))
