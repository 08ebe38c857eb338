"""The methods of accelerated communicators that are left to the MPI library, by the class that has them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mpi4py import MPI

Methods = Mapping[type, Sequence[str]]

_EVEN = ("Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall")
_UNEVEN = ("Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "Alltoallw")
_SCATTERING = ("Reduce_scatter", "Reduce_scatter_block")
_SCANS = ("Scan", "Exscan")
_NEIGHBOURLY = [
    f"Neighbor_{name}" for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
]


def _nonblocking(*names: str) -> list[str]:
    return [f"I{name.lower()}" for name in names]


def _persistent(*names: str) -> list[str]:
    return [f"{name}_init" for name in names]


ON_BUFFERS = (*_EVEN, *_UNEVEN, *_SCATTERING)
"""The blocking collectives that every kind of communicator has."""

BLOCKING: Methods = {MPI.Comm: (*_UNEVEN, *_SCATTERING), MPI.Intracomm: (*_SCANS, "scan", "exscan")}
"""These are ours under pml csum."""
NONBLOCKING: Methods = {MPI.Comm: _nonblocking(*ON_BUFFERS), MPI.Intracomm: _nonblocking(*_SCANS)}
PERSISTENT: Methods = {MPI.Comm: _persistent(*ON_BUFFERS), MPI.Intracomm: _persistent(*_SCANS)}
NEIGHBOURHOOD: Methods = {
    MPI.Topocomm: (
        *_NEIGHBOURLY,
        *_nonblocking(*_NEIGHBOURLY),
        *_persistent(*_NEIGHBOURLY),
        *("neighbor_allgather", "neighbor_alltoall"),
    )
}
PARTITIONED: Methods = {MPI.Comm: ("Psend_init", "Precv_init")}
_WITHOUT_DATA: Methods = {
    MPI.Comm: ("Agree", "Iagree", "Shrink", "Ishrink"),
    MPI.Intracomm: ("Create_intercomm", "Spawn", "Spawn_multiple", "Accept", "Connect"),
}
ALWAYS = (NONBLOCKING, PERSISTENT, NEIGHBOURHOOD, PARTITIONED, _WITHOUT_DATA)
