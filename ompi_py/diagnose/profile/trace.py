"""The trace of a whole job, in the Trace Event format. It is written as it is made, an event on each line."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from ...instrument import record
from ...instrument.record import EventKind, Part, Server
from .report import name_line
from .spool import Spool
from .summary import places_of, reason_for

Clock = Callable[[int], float]
_encode = json.JSONEncoder(separators=(",", ":")).encode
_CALL, _SENT = int(EventKind.CALL), int(EventKind.SENT)


def clock_of(offsets: list[tuple[int, int]], origin: float = 0) -> Clock:
    """From a node's nanoseconds to microseconds by rank 0's clock. The offset drifts evenly."""
    (first_at, first), (last_at, last) = (offsets[0], offsets[-1]) if offsets else ((0, 0), (0, 0))
    drift = (last - first) / (last_at - first_at) if last_at != first_at else 0
    return lambda ns: (ns - first - round(drift * (ns - first_at))) / 1000 - origin


def _metadata(kind: str, rank: int, thread: int, **args: object) -> str:
    return _encode({"ph": "M", "name": kind, "pid": rank, "tid": thread, "args": args})


class _Trace:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.totals = {rank: record.read_totals(spool.read(rank, Part.TOTALS)) for rank in spool.ranks}
        self.origin = 0.0
        self.origin = min(self.clock(rank)(totals["began"]) for rank, totals in self.totals.items())
        self.thread_ids = itertools.count(spool.size)  # Viewers take them to be unique, also among processes.
        self.dropped: dict[int, int] = {}
        self.first_sent: dict[tuple[int, int], int] = {}
        for rank in spool.ranks:
            kept = 0
            for kind, _, peer, _, _, _, ordinal, *_ in self.events(rank):
                kept += 1
                if kind == _SENT:
                    self.first_sent.setdefault((rank, peer), ordinal)
            if kept < self.totals[rank]["events"]:
                self.dropped[rank] = self.totals[rank]["events"] - kept

    def clock(self, rank: int) -> Clock:
        leader = self.spool.job["node_of"][rank]
        return clock_of(record.read_clock_offsets(self.spool.read(leader, Part.CLOCK)), self.origin)

    def events(self, rank: int) -> Iterator[tuple[int, int, int, int, int, int, int, int, float, float]]:
        """A full ring may begin with messages whose call it has dropped."""
        ring = record.read_events(self.spool.read(rank, Part.EVENTS), self.totals[rank]["events"])
        return itertools.dropwhile(lambda event: event[0] != _CALL, ring)

    def has_send(self, sender: int, receiver: int, ordinal: int) -> bool:
        first = self.first_sent.get((sender, receiver))
        return first is not None and (ordinal - first) % 2**32 < 2**31

    def lines(self, rank: int) -> Iterator[str]:
        spool, clock = self.spool, self.clock(rank)
        tracks: dict[int, str] = {}
        text, sites = spool.read(rank, Part.TEXT), record.read_sites(spool.read(rank, Part.SITES))
        places = places_of(sites, text)
        names = [_encode(place.call) for place in places]
        lines = [_encode(name_line(place, spool.job["folders"])) for place in places]
        yield _metadata("process_name", rank, 0, name=f"rank {rank} on {spool.job['hosts'][rank]}")
        yield _metadata("process_sort_index", rank, 0, sort_index=rank)

        for kind, thread, subject, start, end, size, ordinal, server, late, pickling in self.events(rank):
            if thread not in tracks:
                thread_id = next(self.thread_ids)
                if not tracks and rank in self.dropped:
                    notice = f"{self.dropped[rank]} earlier events were dropped; raise trace_buffer"
                    yield _encode(
                        {"ph": "i", "name": notice, "pid": rank, "tid": thread_id, "ts": clock(start)}
                    )
                tracks[thread] = f'"pid":{rank},"tid":{thread_id}'
                yield _metadata(
                    "thread_name", rank, thread_id, name=record.read_name(text, thread) or "threads"
                )
            began = clock(start)
            where = f'{tracks[thread]},"ts":{began:.3f}'
            if kind == _CALL:
                length = clock(end or self.totals[rank]["ended"]) - began
                if not end:
                    details = f'"unfinished":true,"late_peer_us":{length:.3f}'
                elif server == Server.OURS:
                    details = f'"late_peer_us":{late / 1000:.3f},"pickling_us":{pickling / 1000:.3f}'
                else:
                    details = f'"native":{_encode(reason_for(server, sites[subject], text))}'
                args = f'{{"site":{lines[subject]},"bytes":{size},{details}}}'
                what = f'"ph":"X","cat":"call","name":{names[subject]}'
                yield f'{{{what},{where},"dur":{length:.3f},"args":{args}}}'
            elif kind == _SENT:
                yield self.arrow_end('"ph":"s"', rank, subject, ordinal, where)
            elif self.has_send(subject, rank, ordinal):
                yield self.arrow_end('"ph":"f","bp":"e"', subject, rank, ordinal, where)

    def arrow_end(self, phase: str, sender: int, receiver: int, ordinal: int, where: str) -> str:
        number = (sender * self.spool.size + receiver) << 32 | ordinal
        return f'{{{phase},"cat":"message","name":"message","id":"{number:#x}",{where}}}'

    def other_data(self) -> dict[str, Any]:
        traffic: Counter[tuple[int, int]] = Counter()
        for rank in self.spool.ranks:
            for peer, (sent, fetched) in enumerate(record.read_peers(self.spool.read(rank, Part.PEERS))):
                if sent:
                    traffic[rank, peer] += sent
                if fetched:
                    traffic[peer, rank] += fetched
        return {
            "producer": "ompi-py",
            "ranks": self.spool.size,
            "missing_ranks": sorted(set(range(self.spool.size)) - set(self.spool.ranks)),
            "dropped_events": sum(self.dropped.values()),
            "traffic": [[*pair, size] for pair, size in sorted(traffic.items())],
        }


def write_trace(spool: Spool, file: TextIO) -> dict[str, Any]:
    """Returns its `otherData`."""
    trace = _Trace(spool)
    lines = itertools.chain.from_iterable(map(trace.lines, spool.ranks))
    file.write('{"traceEvents":[\n' + next(lines))
    file.writelines(f",\n{line}" for line in lines)
    other_data = trace.other_data()
    file.write(f'\n],\n"displayTimeUnit":"ns",\n"otherData":{_encode(other_data)}}}\n')
    return other_data
