"""Reading a trace for its picture. Times are in seconds."""

from __future__ import annotations

import json
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LATE = "waiting for a late peer"
Track = tuple[int, int]
"""A rank and a thread's number."""


class TraceError(Exception):
    pass


@dataclass
class Trace:
    intervals: defaultdict[tuple[Track, str], array[float]] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )
    """The starts and ends, by turns, of a track's time in one call, or in LATE."""
    thread_names: dict[Track, str] = field(default_factory=dict)
    sends: dict[str, tuple[Track, float]] = field(default_factory=dict)
    receives: dict[str, tuple[Track, float]] = field(default_factory=dict)
    known_from: dict[int, float] = field(default_factory=dict)
    """For the ranks that have dropped events."""
    ranks: int = 0
    traffic: list[list[int]] = field(default_factory=list)
    dropped_events: int = 0

    def _take(self, item: dict[str, Any]) -> dict[str, Any] | None:
        """Events are digested as they are parsed, since all of them as dictionaries would take gigabytes."""
        if "ph" not in item:
            return item
        track, start = (item["pid"], item["tid"]), item.get("ts", 0) / 1e6
        if item["ph"] == "X":
            peer_came = start + item["args"].get("late_peer_us", 0) / 1e6
            self.intervals[track, LATE].extend((start, peer_came))
            self.intervals[track, item["name"]].extend((peer_came, max(peer_came, start + item["dur"] / 1e6)))
        elif item["ph"] in ("s", "f"):
            (self.sends if item["ph"] == "s" else self.receives)[item["id"]] = track, start
        elif item["ph"] == "i":
            self.known_from[item["pid"]] = start
        elif item["name"] == "thread_name":
            self.thread_names[track] = item["args"]["name"]
        return None


def read_trace(path: Path) -> Trace:
    trace = Trace()
    try:
        if path.stat().st_size == 0:
            raise TraceError(f"{path} is empty: its job is still running, or was killed")
        about = json.loads(path.read_text(encoding="utf-8"), object_hook=trace._take)["otherData"]
        trace.ranks, trace.traffic = about["ranks"], about["traffic"]
        trace.dropped_events = about["dropped_events"]
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from None
    except (KeyError, TypeError, ValueError) as error:
        raise TraceError(
            f"{path} is not a whole trace from ompi-py's parameter trace ({error!r:.80})"
        ) from None
    return trace
