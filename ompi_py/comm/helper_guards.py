"""Wrapping the native calls beside which the helper thread must not make MPI poll. Both packages need it."""

from __future__ import annotations

import functools
import sys
from typing import Any

from mpi4py import MPI

from ..runtime.python_callbacks import Ban, guarded_reduction
from ..runtime.startup import running
from .group_constructors import guard_group_constructors
from .patching import original, wrap_original

# With the place of `op` among the arguments, `self` included.
_REDUCTIONS = (
    (MPI.Comm, "Reduce", 3),
    (MPI.Comm, "Allreduce", 3),
    (MPI.Comm, "Reduce_scatter_block", 3),
    (MPI.Comm, "Reduce_scatter", 4),
    (MPI.Intracomm, "Scan", 3),
    (MPI.Intracomm, "Exscan", 3),
)


def _can_be_freed(handle: MPI.Comm | MPI.Datatype) -> bool:
    if not handle or MPI.Is_finalized():
        return False
    if isinstance(handle, MPI.Datatype):
        return not handle.is_predefined
    return handle not in (MPI.COMM_WORLD, MPI.COMM_SELF)


def _guard_attributes(owner: type[MPI.Comm | MPI.Datatype]) -> None:
    """An object with attributes of the program's gets a Ban as one more, which its Free imposes."""
    native_set, native_free = original(owner, "Set_attr"), original(owner, "Free")
    key = owner.Create_keyval(copy_fn=lambda *_: Ban())

    def set_attribute(self: Any, keyval: int, attrval: Any) -> None:
        native_set(self, keyval, attrval)
        is_ours = sys._getframe(1).f_globals.get("__package__") == __package__
        if not is_ours and self.Get_attr(key) is None:
            native_set(self, key, Ban())

    def free(self: Any) -> None:
        if _can_be_freed(self) and self.Get_attr(key) is not None:
            self.Get_attr(key).impose()  # With no name for it here, MPI holds the last reference.
        native_free(self)

    wrap_original(owner, "Set_attr", set_attribute)
    wrap_original(owner, "Free", free)


@functools.cache
def guard_helper() -> None:
    """The first call is collective over the world, and comes before the collectives are routed."""
    runtime = running()
    assert runtime is not None
    guard_group_constructors(runtime.world)
    if len(runtime.node.members) < runtime.world.size:
        _guard_attributes(MPI.Comm)
        _guard_attributes(MPI.Datatype)
        for owner, blocking, position in _REDUCTIONS:
            for name in (f"I{blocking.lower()}", f"{blocking}_init"):
                wrap_original(owner, name, guarded_reduction(original(owner, name), position))
