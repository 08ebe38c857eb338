"""The findings as a table for people, and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from ...diagnose.text import align, counted
from .findings import FAULTY, Link, by_transport, has_passed, medians, suspect

MOST_ROWS = 28
"""All the links of eight ranks. A larger job shows its worst."""
_WORST_FIRST = ("failed", "corrupt", "slow", "untested", "ok")
_HEADINGS = ("Ranks", "Hosts", "Via", "Latency us", "MB/s", "Damaged", "Resent", "Wrong", "Verdict")
_SIDES = "<<<>>>>><"


def as_json(links: Sequence[Link], hosts: Sequence[str], pml: str) -> str:
    summary = {"passed": has_passed(links), "pml": pml, "hosts": hosts, "suspect": suspect(links)}
    return json.dumps({**summary, "links": [asdict(link) for link in links]}, indent=2)


def _name(link: Link) -> str:
    return f"{link.ranks[0]}-{link.ranks[1]}"


def _row(link: Link) -> tuple[str, ...]:
    return (
        _name(link),
        ", ".join(dict.fromkeys(link.hosts)),
        link.transport or "-",
        "-" if link.latency_us is None else f"{link.latency_us:.2f}",
        "-" if link.bandwidth_mb_per_s is None else f"{link.bandwidth_mb_per_s:.0f}",
        *map(str, (link.damaged_frames, link.resent_frames, link.wrong_messages)),
        link.verdict if link.verdict == "ok" else link.verdict.upper(),
    )


def _badness(link: Link) -> tuple[int, int, float]:
    errors = link.damaged_frames + link.wrong_messages
    return _WORST_FIRST.index(link.verdict), -errors, link.bandwidth_mb_per_s or 0


def _conclusion(links: Sequence[Link]) -> list[str]:
    counts = Counter(link.verdict for link in links)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _WORST_FIRST if counts[verdict])
    lines = [f"{'Passed' if has_passed(links) else 'FAILED'}: of {counted(len(links), 'link')}, {tally}."]
    if common := suspect(links):
        kind = "faulty" if counts.keys() & FAULTY else "slow"
        lines.append(f"Every {kind} link involves {common}.")
    if counts["untested"]:
        lines.append(
            "A rank whose link has failed cannot test its others. Run again without it to test the rest."
        )
    return lines


def as_text(links: Sequence[Link], hosts: Sequence[str], pml: str) -> str:
    shown = sorted(links, key=_badness)[:MOST_ROWS] if len(links) > MOST_ROWS else links
    lines = [
        f"{counted(len(hosts), 'rank')} on {counted(len(set(hosts)), 'host')}, pml={pml}, "
        f"{sum(link.bytes for link in links) / 1e6:.0f} MB compared",
        "",
        *align([_HEADINGS, *map(_row, shown)], _SIDES),
    ]
    if len(shown) < len(links):
        lines.append(f"These are the worst {len(shown)}; --json has all {len(links)}.")
    lines.append("")
    for transport, timed in by_transport(links).items():
        latency, bandwidth = medians(timed)
        lines.append(
            f"Median of {counted(len(timed), transport + ' link')}: {latency:.2f} us, {bandwidth:.0f} MB/s"
        )
    lines += [f"Link {_name(link)}: {link.failure}" for link in shown if link.failure]
    return "\n".join([*lines, *_conclusion(links)])
