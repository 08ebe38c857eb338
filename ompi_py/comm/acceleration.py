"""Moving communicators to our engine."""

from __future__ import annotations

import functools

from mpi4py import MPI

from ..runtime.startup import Runtime, new_context
from ..runtime.steps import Steps
from . import children, collectives, object_collectives
from .communicator import is_accelerated, register
from .patching import original, replace
from .routing import route
from .selection import Selector


def _forms(*names: str) -> list[str]:
    """The nonblocking and persistent forms of collectives."""
    return [form for name in names for form in (f"I{name.lower()}", f"{name}_init")]


_OURS = ("Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall")
_UNEVEN = ("Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "Alltoallw")
_SCATTERING = ("Reduce_scatter", "Reduce_scatter_block")
_SCANS = ("Scan", "Exscan")
_NEIGHBOURLY = [
    f"Neighbor_{name}" for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
]
_ALWAYS_NATIVE = {
    MPI.Comm: (
        *_UNEVEN,
        *_SCATTERING,
        *_forms(*_OURS, *_UNEVEN, *_SCATTERING),
        *("Psend_init", "Precv_init", "Agree", "Iagree", "Shrink", "Ishrink"),
    ),
    MPI.Intracomm: (
        *_SCANS,
        *_forms(*_SCANS),
        *("scan", "exscan", "Create_intercomm", "Spawn", "Spawn_multiple", "Accept", "Connect"),
    ),
    MPI.Topocomm: (*_NEIGHBOURLY, *_forms(*_NEIGHBOURLY), "neighbor_allgather", "neighbor_alltoall"),
}


@functools.cache
def _route_collectives() -> None:
    for method in (*collectives.METHODS, *object_collectives.METHODS):
        replace(MPI.Comm, method.__name__, method)
    for owner, names in _ALWAYS_NATIVE.items():
        for name in names:
            replace(owner, name, collectives.counting(original(owner, name), name))
    children.route_constructors()


def accelerate(runtime: Runtime, comm: MPI.Intracomm) -> None:
    """Collective over `comm`."""
    route(runtime.pml)
    _route_collectives()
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
        for comm in comms:
            accelerate(runtime, comm)
    if runtime.rank == 0 and runtime.settings.is_on("timing"):
        step.print_times()
