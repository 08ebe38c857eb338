"""Moving communicators to our engine."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from mpi4py import MPI

from ..errors import ParameterError
from ..runtime.failures import note_as_common
from ..runtime.startup import Runtime, new_context
from ..runtime.steps import Steps, together
from . import children, collectives, native_communicators, native_methods, object_collectives, unchecked
from .communicator import is_accelerated, register
from .helper_guards import guard_helper
from .patching import original, replace
from .routing import route
from .selection import Selector


def _count_native_calls(groups: Mapping[type, Sequence[str]]) -> None:
    for owner, names in groups.items():
        for name in names:
            replace(owner, name, collectives.counting(original(owner, name), name))


@functools.cache
def _route_collectives(is_checked: bool) -> None:
    if is_checked:
        native_communicators.watch()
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


def _stays_native(runtime: Runtime) -> bool:
    """Without the helper, a rank that waits in native MPI would never answer a peer that waits for ours."""
    if runtime.lacks_helper and runtime.is_checked:
        raise note_as_common(
            ParameterError(
                f"pml=csum ({runtime.settings['pml'].source}) needs MPI at THREAD_MULTIPLE in a job of "
                "several nodes, and it was started at a lower level; import ompi_py.MPI before whatever "
                "starts MPI, and leave mpi4py.rc.thread_level alone"
            )
        )
    return runtime.lacks_helper


def accelerate(runtime: Runtime, comm: MPI.Intracomm) -> None:
    """Collective over `comm`."""
    guard_helper()
    if _stays_native(runtime):
        return
    route(runtime.pml)
    _route_collectives(runtime.is_checked)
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
        if not runtime.lacks_helper:
            together(runtime.world, lambda: route(runtime.pml))
        for comm in comms:
            accelerate(runtime, comm)
    if runtime.world.rank == 0 and runtime.settings.is_on("timing"):
        step.print_times()
