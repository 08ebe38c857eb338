"""This rank's counters."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from typing import Any

from ..instrument import record
from ..mca.table import FRAMEWORKS
from ..runtime.startup import running

TRAFFIC = ("messages_sent", "bytes_sent", "messages_received", "bytes_received")
CHECKS = ("csum_checked", "csum_errors", "csum_resent", "faults_injected")

OURS, NATIVE = range(2)
call_counts: defaultdict[str, array[int]] = defaultdict(lambda: array("Q", (0, 0)))
"""By name, the calls on accelerated communicators. The methods' wrappers count in this memory."""

unchecked_calls: Counter[str] = Counter()
"""Under pml csum, the calls whose data no checksum covered, by name."""


why_unmeasured = ""
"""Set if a profile was asked for, and the engine was not started."""


def _calls(served_by: int) -> dict[str, int]:
    return {name: counts[served_by] for name, counts in call_counts.items() if counts[served_by]}


def _profile() -> dict[str, Any]:
    if not record.is_open():
        return {"stayed_native": why_unmeasured} if why_unmeasured else {}
    from .profile.summary import summarize

    return summarize(record.snapshot())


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
        "collectives": _calls(OURS),
        "native_calls": _calls(NATIVE),
        "csum_unchecked": dict(unchecked_calls),
        "engine": {**counters, "segment": runtime.node.component} if runtime else {},
        "profile": _profile(),
    }
