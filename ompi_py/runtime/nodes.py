"""The map of nodes. A node is a set of ranks that have proved that they share a segment."""

from __future__ import annotations

import os
from typing import NamedTuple

from mpi4py import MPI

from ..channel.segment import Segment
from ..channel.sharing import share
from ..mca.settings import Settings
from ..pml.create import MOST_RANKS_PER_NODE, segment_size
from ..system.limits import cpu_quota
from .steps import together


class Node(NamedTuple):
    comm: MPI.Intracomm
    members: list[int]
    """World ranks, ascending."""
    cells: int
    """Per rank."""
    segment: Segment | None
    """None if not even private memory could be had."""
    component: str
    failure: str
    concerns: list[str]
    """For the user to be warned of."""
    machine: MPI.Intracomm
    """The ranks that share our CPUs and memory, whether or not they are on our node."""
    crowding: float
    """How many of those there are to each CPU that they may use."""


def split(comm: MPI.Intracomm, color: int) -> MPI.Intracomm:
    return MPI.Intracomm(comm.Split(color, comm.rank))


def _pretend_node(machine: MPI.Intracomm, settings: Settings) -> MPI.Intracomm:
    most = settings.number("ranks_per_node") or MOST_RANKS_PER_NODE
    most = min(most, MOST_RANKS_PER_NODE) if "shm" in settings.components("btl") else 1
    return machine if machine.size <= most else split(machine, machine.rank // most)


def find_node(world: MPI.Intracomm, settings: Settings) -> Node:
    """Collective."""
    machine = MPI.Intracomm(world.Split_type(MPI.COMM_TYPE_SHARED, world.rank))
    own_cpus, quota = together(world, lambda: (os.sched_getaffinity(0), cpu_quota()))
    crowding = machine.size / min(len(set().union(*machine.allgather(own_cpus))), quota)

    comm = _pretend_node(machine, settings)
    concerns: list[str] = []
    while True:
        cells = settings.number("btl_shm_cells") if comm.size > 1 else 0
        size = segment_size(comm.size, cells)
        segment, component, failures = share(comm, size, settings.components("segment"))
        if comm.size == 1 or not any(failures):
            members = comm.allgather(world.rank)
            return Node(comm, members, cells, segment, component, failures[0], concerns, machine, crowding)
        if comm.rank == 0:
            reason = next(filter(None, failures))
            concerns.append(
                f"{len(failures) - failures.count('')} ranks on the machine of rank {world.rank} cannot "
                f"share memory with it, and will be reached through MPI, which is slower ({reason})"
            )
        # Those that attached try again among themselves, and so do the rest. If nobody could, each is alone.
        comm = split(comm, comm.rank if failures[0] else int(bool(failures[comm.rank])))
