"""Moving communicators to our engine."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from mpi4py import MPI

from ..runtime.startup import Runtime, new_context
from ..runtime.steps import Steps, together
from . import children, collectives, native_methods, object_collectives, unchecked
from .communicator import is_accelerated, register
from .group_constructors import guard_group_constructors
from .patching import original, replace
from .routing import route
from .selection import Selector


def _count_native_calls(groups: Mapping[type, Sequence[str]]) -> None:
    for owner, names in groups.items():
        for name in names:
            replace(owner, name, collectives.counting(original(owner, name), name))


@functools.cache
def _route_collectives(is_checked: bool) -> None:
    for method in (*collectives.METHODS, *object_collectives.METHODS):
        replace(MPI.Comm, method.__name__, method)
    for group in native_methods.ALWAYS:
        _count_native_calls(group)
    children.route_constructors()
    if is_checked:
        from .checked.routing import route_checked

        route_checked()
        children.route_private_duplicates()
        unchecked.watch()
    else:
        _count_native_calls(native_methods.BLOCKING)


def accelerate(runtime: Runtime, comm: MPI.Intracomm) -> None:
    """Collective over `comm`."""
    route(runtime.pml)
    _route_collectives(runtime.is_checked)
    guard_group_constructors()
    if is_accelerated(comm):
        return
    world_ranks = children.world_ranks_of(comm)
    if MPI.UNDEFINED in world_ranks:
        raise ValueError(
            "accelerate(): the communicator reaches outside COMM_WORLD, so it has to stay native"
        )
    register(comm, runtime.pml, Selector(runtime), world_ranks, new_context(comm))
    if not children.is_predefined(comm):
        children.watch(comm)


def finish_start(runtime: Runtime, step: Steps, *comms: MPI.Intracomm) -> None:
    """Accelerate the first communicators, as the last step of start-up."""
    with step("routing and coll"):
        together(runtime.world, lambda: route(runtime.pml))
        for comm in comms:
            accelerate(runtime, comm)
    if runtime.world.rank == 0 and runtime.settings.is_on("timing"):
        step.print_times()
