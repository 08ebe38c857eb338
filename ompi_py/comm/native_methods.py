"""The methods of accelerated communicators that are left to the MPI library, by the class that has them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mpi4py import MPI

from ..runtime.statistics import EVEN, SCANS, SCATTERING, UNEVEN

Methods = Mapping[type, Sequence[str]]

_NEIGHBOURLY = [
    f"Neighbor_{name}" for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
]


def _nonblocking(*names: str) -> list[str]:
    return [f"I{name.lower()}" for name in names]


def _persistent(*names: str) -> list[str]:
    return [f"{name}_init" for name in names]


ON_BUFFERS = (*EVEN, *UNEVEN, *SCATTERING)
"""The blocking collectives that every kind of communicator has."""

BLOCKING: Methods = {MPI.Comm: (*UNEVEN, *SCATTERING), MPI.Intracomm: (*SCANS, "scan", "exscan")}
"""These are ours under pml csum."""
NONBLOCKING: Methods = {MPI.Comm: _nonblocking(*ON_BUFFERS), MPI.Intracomm: _nonblocking(*SCANS)}
PERSISTENT: Methods = {MPI.Comm: _persistent(*ON_BUFFERS), MPI.Intracomm: _persistent(*SCANS)}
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
