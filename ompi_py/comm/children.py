"""The communicators that are made from an accelerated one are accelerated too.

mpi4py makes them, so their classes, attributes, topologies and errors are its own. What C code or mpi4py
duplicates for itself never passes through here, and stays native.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..runtime.startup import new_context
from ..system.signals import uninterrupted
from .collectives import counting
from .communicator import Communicator, create_watching_key, find, unregister
from .patching import original, replace

Method = Callable[..., Any]
Maker = Callable[[Communicator, MPI.Comm, Callable[[], Any]], Any]


def is_predefined(comm: MPI.Comm) -> bool:
    return comm in (MPI.COMM_WORLD, MPI.COMM_SELF)


@functools.cache
def _watching_key() -> int:
    """Duplicates inherit the attribute, which is how an Idup gets it untouched. Native ones ignore it."""
    return create_watching_key()


def watch(comm: MPI.Comm) -> None:
    """Unregister the communicator when anyone frees it, C code too."""
    if comm.Get_attr(_watching_key()) is None:
        comm.Set_attr(_watching_key(), 1)


def world_ranks_in(group: MPI.Group) -> list[int]:
    world = MPI.COMM_WORLD.Get_group()
    try:
        return group.Translate_ranks(None, world)
    finally:
        world.Free()


def world_ranks_of(comm: MPI.Comm) -> list[int]:
    members = comm.Get_group()
    try:
        return world_ranks_in(members)
    finally:
        members.Free()


def _duplicate(parent: Communicator, _comm: MPI.Comm, make: Callable[[], MPI.Comm]) -> MPI.Comm:
    child = make()
    watch(child)
    parent.register_duplicate(child, parent.next_context())
    return child


def _start_duplicate(parent: Communicator, comm: MPI.Comm, make: Callable[[], Any]) -> Any:
    watch(comm)
    child, request = make()
    parent.register_duplicate(child, parent.next_context())
    return child, request


def _register(parent: Communicator, child: MPI.Comm, context: int) -> None:
    watch(child)
    parent.register_child(child, world_ranks_of(child), context)


def _derive(parent: Communicator, _comm: MPI.Comm, make: Callable[[], MPI.Comm]) -> MPI.Comm:
    child = make()
    context = parent.next_context()  # Ranks that are left out count the call too.
    if child:
        _register(parent, child, context)
    return child


def _create_group(parent: Communicator, _comm: MPI.Comm, make: Callable[[], MPI.Comm]) -> MPI.Comm:
    """Only the members call this, and a count per tag and group would grow for good. So they confer."""
    child = make()
    if child:
        _register(parent, child, new_context(child))
    return child


def _revoke(_parent: Communicator, comm: MPI.Comm, revoke: Callable[[], None]) -> None:
    """MPI fails every later call, if we let it have them."""
    revoke()
    if comm.Is_revoked():
        unregister(comm)


_MAKERS: dict[tuple[type, str], Maker] = {
    **{(MPI.Comm, name): _duplicate for name in ("Clone", "Dup", "Dup_with_info")},
    **{(MPI.Comm, name): _start_duplicate for name in ("Idup", "Idup_with_info")},
    **{(MPI.Comm, name): _derive for name in ("Create", "Split", "Split_type")},
    **{
        (MPI.Intracomm, name): _derive
        for name in ("Create_cart", "Create_graph", "Create_dist_graph", "Create_dist_graph_adjacent")
    },
    (MPI.Cartcomm, "Sub"): _derive,
    (MPI.Intracomm, "Create_group"): _create_group,
}


def _making(native: Method, maker: Maker) -> Method:
    maker = uninterrupted(maker)  # Or a handler that raises would leave this rank's count of children behind.

    def method(self: MPI.Comm, *args: Any, **kwargs: Any) -> Any:
        parent = find(self)
        if parent is None:
            return native(self, *args, **kwargs)
        return maker(parent, self, functools.partial(native, self, *args, **kwargs))

    return method


def route_private_duplicates() -> None:
    """Also accelerate the duplicate on which `mpi4py.util.pkl5` runs its collectives."""
    native, turn = getattr(MPI, "_commctx_intra", None), threading.Lock()
    if native is None:
        return

    @functools.wraps(native)
    def private_duplicate(comm: MPI.Intracomm) -> tuple[MPI.Intracomm, int]:
        child, tag = native(comm)
        with turn:
            if (parent := find(comm)) is not None and find(child) is None:
                _duplicate(parent, comm, lambda: child)
        return child, tag

    for module in filter(None, (MPI, sys.modules.get("mpi4py.util.pkl5"))):
        vars(module)["_commctx_intra"] = private_duplicate


def route_constructors() -> None:
    for (owner, name), maker in _MAKERS.items():
        replace(owner, name, _making(original(owner, name), maker))
    replace(MPI.Comm, "Revoke", counting(_making(original(MPI.Comm, "Revoke"), _revoke), "Revoke"))
