"""This rank's counters."""

from __future__ import annotations

from array import array
from collections import Counter
from typing import Any

from ..mca.table import FRAMEWORKS
from .startup import running

TRAFFIC = ("messages_sent", "bytes_sent", "messages_received", "bytes_received")
CHECKS = ("csum_checked", "csum_errors", "csum_resent", "faults_injected")

native_calls: Counter[str] = Counter()
"""Calls on accelerated communicators that were passed to native MPI, by name."""

unchecked_calls: Counter[str] = Counter()
"""Under pml csum, the calls whose data no checksum covered, by name."""

EVEN = ("Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall")
ON_OBJECTS = tuple(map(str.lower, EVEN))
UNEVEN = ("Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "Alltoallw")
SCATTERING = ("Reduce_scatter", "Reduce_scatter_block")
SCANS = ("Scan", "Exscan")
COLLECTIVES = (*EVEN, *ON_OBJECTS, *UNEVEN, *SCATTERING, *SCANS, "scan", "exscan")
"""Those from UNEVEN on are ours only under pml csum."""
collective_calls = array("Q", [0] * len(COLLECTIVES))
"""The calls of each that our engine served. Compiled code counts in this memory, by coll's Operation."""


def stats() -> dict[str, Any]:
    runtime = running()
    peers = runtime.pml.traffic() if runtime else {}
    transports = {component.name: dict.fromkeys(TRAFFIC, 0) for component in FRAMEWORKS["btl"].components}
    for transport, counts in peers.values():
        for name in TRAFFIC:
            transports[transport][name] += counts[name]
    counters = runtime.pml.counters() if runtime else {}
    return {
        **{name: counters.pop(name, 0) for name in CHECKS},
        "transports": transports,
        "peers": {rank: {"transport": transport, **counts} for rank, (transport, counts) in peers.items()},
        "collectives": {name: n for name, n in zip(COLLECTIVES, collective_calls, strict=True) if n},
        "native_calls": dict(native_calls),
        "csum_unchecked": dict(unchecked_calls),
        "engine": {**counters, "segment": runtime.node.component} if runtime else {},
    }
