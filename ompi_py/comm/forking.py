"""Keeping a forked child out of native MPI, whose state it shares with its parent.

The engine refuses a child by itself. What an accelerated communicator would pass to the MPI library is
refused here, and in the child only, so that the rank pays nothing for it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..runtime.fork import FORKED_CHILD
from .communicator import is_accelerated
from .errors import CallError
from .patching import replace


def _refusing(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def refuse(self: MPI.Comm, *args: Any, **kwargs: Any) -> Any:
        if is_accelerated(self):
            raise CallError(MPI.ERR_OTHER, f"{name}() on rank {self.rank}: {FORKED_CHILD}")
        return method(self, *args, **kwargs)

    return refuse


def refuse_routed_methods() -> None:
    for owner in (MPI.Comm, MPI.Intracomm, MPI.Topocomm, MPI.Cartcomm):
        for name, member in list(vars(owner).items()):
            is_routed = hasattr(member, "__wrapped__") and not isinstance(member, classmethod | staticmethod)
            if is_routed or name in ("Free", "free", "Disconnect"):
                replace(owner, name, _refusing(name, member))
