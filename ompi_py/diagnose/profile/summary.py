"""One rank's profile, from its record. `stats()` returns it, and the report is made of all ranks' ones."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...instrument.record import Part, Server, read_name, read_sites, read_totals

Profile = dict[str, Any]
PARTS_OF_TIME = ("late_peer_seconds", "pickling_seconds", "moving_seconds", "native_seconds")

_REASONS = {
    Server.NATIVE_BY_SELECTION: "MPI is chosen for this size, or by the parameter coll",
    Server.NATIVE_COMMUNICATOR: "the communicator is not accelerated",
    Server.NATIVE_INTERCOMMUNICATOR: "left to MPI: collectives between groups, and other jobs",
    Server.NATIVE_REQUEST: "the requests or messages are native",
}


class Place(NamedTuple):
    file: str
    """Empty for a thread that runs no Python code, and for all places beyond the record's limit."""
    line: int
    call: str


def places_of(sites: list[dict[str, Any]], text: bytes) -> list[Place]:
    return [
        Place(read_name(text, site["file"]), site["line"], read_name(text, site["call"])) for site in sites
    ]


def reason_for(server: int, site: dict[str, Any], text: bytes) -> str:
    """Why MPI has served a call."""
    return _REASONS.get(Server(server)) or f"left to MPI: {read_name(text, site['kind'])}"


def _figures(site: dict[str, Any], now: int) -> dict[str, float]:
    """A call that has not returned counts as waiting."""
    ours, *native = site["served"]
    unfinished_ns = (site["open_calls"] * now - site["open_since_sum"]) % 2**64
    times = {
        "late_peer_seconds": site["late_ns"] + unfinished_ns,
        "pickling_seconds": site["pickling_ns"],
        "moving_seconds": ours["ns"] - site["late_ns"] - site["pickling_ns"],
        "native_seconds": sum(tally["ns"] for tally in native),
    }
    return {
        "calls": sum(tally["calls"] for tally in site["served"]) + site["open_calls"],
        "native_calls": sum(tally["calls"] for tally in native),
        "unfinished_calls": site["open_calls"],
        "bytes": site["bytes"],
        "unfinished_seconds": unfinished_ns / 1e9,
        "seconds": sum(times.values()) / 1e9,
        **{name: ns / 1e9 for name, ns in times.items()},
        "computing_before_seconds": site["computing_ns"] / 1e9,
    }


def summarize(record: Mapping[Part, bytes]) -> Profile:
    text, totals = record[Part.TEXT], read_totals(record[Part.TOTALS])
    sites, now = read_sites(record.get(Part.SITES, b"")), totals["ended"]
    places = places_of(sites, text)

    def place_at(index: int) -> dict[str, Any] | None:
        return places[index]._asdict() if index >= 0 else None

    # A line can hold several calls of one method, and code can be compiled twice.
    figures: defaultdict[Place, Counter[str]] = defaultdict(Counter)
    follows = {}
    native: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for place, site in sorted(zip(places, sites, strict=True), key=lambda pair: pair[1]["computing_ns"]):
        figures[place].update(_figures(site, now))
        follows[place] = place_at(site["follows"])
        for server, tally in enumerate(site["served"]):
            if server != Server.OURS and tally["calls"]:
                counts = {"calls": tally["calls"], "seconds": tally["ns"] / 1e9}
                native[place.call, reason_for(server, site, text)].update(counts)

    is_in_call = totals["threads_in_calls"] > 0
    communication_ns = totals["communication_ns"] + is_in_call * (now - totals["communicating_since"])
    main_thread_ns = totals["main_thread_ns"] + now - (totals["main_thread_since"] or now)
    return {
        "wall_seconds": (now - totals["began"]) / 1e9,
        "communication_seconds": communication_ns / 1e9,
        "main_thread_seconds": main_thread_ns / 1e9,
        "between_polls_seconds": totals["between_polls_ns"] / 1e9,
        **{name: sum(each[name] for each in figures.values()) for name in ("calls", *PARTS_OF_TIME)},
        "sites": [
            {**place._asdict(), **each, "follows": follows[place]}
            for place, each in sorted(figures.items(), key=lambda item: -item[1]["seconds"])
        ],
        "native": [{"call": call, "reason": reason, **each} for (call, reason), each in native.items()],
        "last_call": place_at(totals["last_site"]),
        "since_last_call_seconds": 0.0 if is_in_call else (now - totals["last_return"]) / 1e9,
    }
