"""From each rank's account of its links to a verdict on each, and on the machine."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .rounds import End

SLOW_FACTOR = 3
FAULTY = ("failed", "corrupt")


@dataclass
class Link:
    ranks: tuple[int, int]
    hosts: tuple[str, str]
    transport: str | None
    latency_us: float | None
    bandwidth_mb_per_s: float | None
    bytes: int
    damaged_frames: int
    resent_frames: int
    wrong_messages: int
    failure: str | None
    verdict: str
    """failed, corrupt, untested, slow or ok."""


def _join(ranks: tuple[int, int], hosts: Sequence[str], ends: Sequence[End]) -> Link:
    short = max(end.tally.short_seconds for end in ends)
    bandwidth = min(end.tally.bytes_per_second for end in ends)
    link = Link(
        ranks,
        (hosts[ranks[0]], hosts[ranks[1]]),
        next((end.transport for end in ends if end.transport), None),
        round(short * 1e6, 3) if short < math.inf else None,
        round(bandwidth / 1e6, 3) or None,
        sum(end.tally.bytes_received for end in ends),
        sum(end.damaged_frames for end in ends),
        sum(end.resent_frames for end in ends),
        sum(end.tally.wrong_messages for end in ends),
        next((end.failure for end in ends if end.failure), None),
        "ok",
    )
    if link.failure:
        link.verdict = "failed"
    elif link.damaged_frames or link.wrong_messages:
        link.verdict = "corrupt"
    elif any(end.is_cut_short for end in ends):
        link.verdict = "untested"
    return link


def by_transport(links: Iterable[Link]) -> dict[str, list[tuple[Link, float, float]]]:
    """The links that were timed, each with its latency and bandwidth."""
    timed = defaultdict(list)
    for link in links:
        if link.transport and link.latency_us and link.bandwidth_mb_per_s:
            timed[link.transport].append((link, link.latency_us, link.bandwidth_mb_per_s))
    return dict(timed)


def mark_slow(links: Sequence[Link]) -> None:
    """Against the better quartile, since one bad rank of a few has a share in most links."""
    for alike in by_transport(links).values():
        good_latency = sorted(latency for _, latency, _ in alike)[len(alike) // 4]
        good_bandwidth = sorted((bandwidth for *_, bandwidth in alike), reverse=True)[len(alike) // 4]
        for link, latency, bandwidth in alike:
            is_slow = latency > SLOW_FACTOR * good_latency or SLOW_FACTOR * bandwidth < good_bandwidth
            if is_slow and link.verdict == "ok":
                link.verdict = "slow"


def judge(hosts: Sequence[str], accounts: Sequence[Mapping[int, End]]) -> list[Link]:
    links = [
        _join((rank, peer), hosts, [end] if peer == rank else [end, accounts[peer][rank]])
        for rank, ends in enumerate(accounts)
        for peer, end in sorted(ends.items())
        if peer >= rank
    ]
    mark_slow(links)
    return links


def _shared_by(suspects: Sequence[Link], links: Sequence[Link]) -> str | None:
    if len(suspects) < 2 or len(suspects) == len(links):
        return None
    ranks = Counter(rank for link in suspects for rank in link.ranks)
    [(rank, count)] = ranks.most_common(1)
    if count == len(suspects):
        return f"rank {rank} on {suspects[0].hosts[suspects[0].ranks.index(rank)]}"
    everywhere = set.intersection(*(set(link.hosts) for link in links))
    hosts = set.intersection(*(set(link.hosts) for link in suspects))
    return " and ".join(f"host {host}" for host in sorted(hosts)) if hosts - everywhere else None


def suspect(links: Sequence[Link]) -> str | None:
    """What all the faulty links have in common or, if there are none, all the slow ones."""
    faulty = [link for link in links if link.verdict in FAULTY]
    return _shared_by(faulty or [link for link in links if link.verdict == "slow"], links)


def has_passed(links: Iterable[Link]) -> bool:
    return all(link.verdict in ("ok", "slow") for link in links)


def medians(timed: Sequence[tuple[Link, float, float]]) -> tuple[float, float]:
    return statistics.median(row[1] for row in timed), statistics.median(row[2] for row in timed)
