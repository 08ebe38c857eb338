"""The profile of a whole job, as text."""

from __future__ import annotations

import itertools
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..text import align, counted
from .imbalance import Stretch, computing_seconds, uneven_stretches
from .summary import PARTS_OF_TIME, Place, Profile

MOST_RANKS_IN_TABLE = 32
MOST_SITES = 12
MOST_STRETCHES = 3
UNSEEN = (
    "Calls that compiled code makes (C and Fortran libraries, shmem from Numba or Cython) are not seen.\n"
    "Their time counts as computing."
)


def name_ranks(ranks: Sequence[int]) -> str:
    """They are in order."""
    groups = itertools.groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])
    runs = [[rank for _, rank in group] for _, group in groups]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    listed = ", ".join(words[:8]) + (f" and more ({len(ranks)} in all)" if words[8:] else "")
    return f"rank {listed}" if len(ranks) == 1 else f"ranks {listed}"


def name_line(place: Place, folders: Sequence[str]) -> str:
    """Short enough to read, and long enough to find."""
    if not place.file:
        return "(elsewhere)"
    file = place.file.rpartition(f"-packages{os.sep}")[2]
    for folder in folders:  # The working one, and the script's.
        file = file.removeprefix(folder + os.sep)
    return f"{file}:{place.line}"


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1000 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.3g} {unit}" if count else "-"


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if part and whole else "-"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = ()) -> Iterator[str]:
    lines = [[_printable(cell) for cell in row] for row in (heading, *rows)]
    sides = "".join("<" if column in left else ">" for column in range(len(heading)))
    return (f"  {line}" for line in align(lines, sides))


def _uses_threads(profiles: dict[int, Profile]) -> bool:
    return any(
        each["communication_seconds"] - each["main_thread_seconds"] > each["wall_seconds"] / 20
        for each in profiles.values()
    )


def _ranks(profiles: dict[int, Profile], size: int) -> Iterator[str]:
    def share(profile: Profile, name: str) -> str:
        return _share(profile[f"{name}_seconds"], profile["wall_seconds"])

    yield "Share of each rank's wall time"
    if size > MOST_RANKS_IN_TABLE:
        shares = [share(profiles[rank], "communication") if rank in profiles else "?" for rank in range(size)]
        shares += [""] * (-size % 10)
        rows = ([str(first), *shares[first : first + 10]] for first in range(0, size, 10))
        yield from _table(["communication of rank", *(f"+{column}" for column in range(10))], rows)
        return
    columns = {"communication": "communication", "late_peer": "for late peers"}
    computing = {"computing s": computing_seconds}
    if _uses_threads(profiles):  # One may compute while another waits.
        columns = {"communication": "any thread in a call", "main_thread": "main thread in a call"}
        computing = {}
    if any(each["between_polls_seconds"] > each["wall_seconds"] / 100 for each in profiles.values()):
        columns["between_polls"] = "between polls"
    yield from _table(
        ["rank", "wall s", *computing, *columns.values()],
        (
            [str(rank), f"{each['wall_seconds']:.3f}"]
            + [f"{seconds(each):.3f}" for seconds in computing.values()]
            + [share(each, name) for name in columns]
            for rank, each in profiles.items()
        ),
    )


def _describe_stretch(stretch: Stretch, folders: Sequence[str]) -> Iterator[str]:
    def name(place: Place | None, otherwise: str) -> str:
        return _printable(f"{name_line(place, folders)} ({place.call})") if place else otherwise

    others = "which the others do not run"
    if stretch.others_seconds is not None:
        others = f"against {stretch.others_seconds:.3f} s on the others"
    verb = "takes" if len(stretch.slow_ranks) == 1 else "take up to"
    yield f"  The code between {name(stretch.after, 'the start')} and {name(stretch.before, 'the end')}:"
    yield f"    {name_ranks(stretch.slow_ranks)} {verb} {stretch.seconds:.3f} s, {others}."


def _imbalance(profiles: dict[int, Profile], folders: Sequence[str]) -> Iterator[str]:
    computing = {rank: computing_seconds(profile) for rank, profile in profiles.items()}
    busiest, mean = max(computing, key=computing.__getitem__), statistics.fmean(computing.values())
    ratio = computing[busiest] / mean if mean else 1
    if _uses_threads(profiles):
        yield "Imbalance: several threads make calls, so only the stretches between calls are compared"
    else:
        yield f"Imbalance: the busiest, rank {busiest}, computes {ratio:.2f} times as long as the mean"
    for stretch in uneven_stretches(profiles)[:MOST_STRETCHES]:
        yield from _describe_stretch(stretch, folders)


def _sites(profiles: dict[int, Profile], folders: Sequence[str]) -> Iterator[str]:
    sums: defaultdict[Place, Counter[str]] = defaultdict(Counter)
    unfinished = defaultdict(list)
    for rank, profile in profiles.items():
        for site in profile["sites"]:
            place = Place(site["file"], site["line"], site["call"])
            sums[place].update({name: site[name] for name in ("calls", "bytes", "seconds", *PARTS_OF_TIME)})
            if site["unfinished_calls"]:
                unfinished[place].append(rank)
    ranked = sorted(sums, key=lambda place: -sums[place]["seconds"])
    rows = [(name_line(place, folders), place.call, sums[place]) for place in ranked[:MOST_SITES]]
    if rest := ranked[MOST_SITES:]:
        rows.append((f"({len(rest):,} more)", "", sum((sums[place] for place in rest), Counter())))
    yield "Costliest call sites, summed over the ranks"
    yield from _table(
        ["site", "call", "count", "bytes", "seconds", "late peer", "pickling", "moving", "native"],
        (
            [line, call, f"{each['calls']:,}", _bytes(each["bytes"]), f"{each['seconds']:.3f}"]
            + [_share(each[name], each["seconds"]) for name in PARTS_OF_TIME]
            for line, call, each in rows
        ),
        left=(0, 1),
    )
    for place, ranks in unfinished.items():
        yield _printable(
            f"  At the end, {name_ranks(ranks)} had not left {name_line(place, folders)} ({place.call})."
        )


def _servers(profiles: dict[int, Profile]) -> Iterator[str]:
    by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
    methods: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for profile in profiles.values():
        for entry in profile["native"]:
            by_reason[entry["reason"]].update({name: entry[name] for name in ("calls", "seconds")})
            methods[entry["reason"]][entry["call"]] += entry["seconds"]
    native = sum(by_reason.values(), Counter[str]())
    sites = [site for profile in profiles.values() for site in profile["sites"]]
    # Who has served a call is noted when it returns.
    calls = sum(site["calls"] - site["unfinished_calls"] for site in sites)
    seconds = sum(site["seconds"] - site["unfinished_seconds"] for site in sites)
    yield (
        f"Ours: {counted(calls - native['calls'], 'call', ',')}, "
        f"{max(0, seconds - native['seconds']):.3f} s. "
        f"Native: {counted(native['calls'], 'call', ',')}, {native['seconds']:.3f} s"
    )
    rows = []
    for reason, each in sorted(by_reason.items(), key=lambda item: -item[1]["seconds"]):
        names = [name for name, _ in methods[reason].most_common()]
        names[4:] = ["..."] if names[4:] else []
        rows.append([f"{each['calls']:,}", f"{each['seconds']:.3f}", reason, ", ".join(names)])
    if rows:
        yield from _table(["count", "seconds", "why native", "calls"], rows, left=(2, 3))


def format_report(profiles: dict[int, Profile], size: int, folders: Sequence[str]) -> str:
    """`profiles` are in order of rank, and lack those that did not arrive."""
    wall = max(profile["wall_seconds"] for profile in profiles.values())
    title = [f"ompi-py profile: {counted(size, 'rank', ',')}, {wall:.3f} s"]
    if missing := [rank for rank in range(size) if rank not in profiles]:
        title.append(f"  Nothing came from {name_ranks(missing)}.")
    sections = [
        title,
        _ranks(profiles, size),
        *([_imbalance(profiles, folders)] if len(profiles) > 1 else []),
        *([_sites(profiles, folders)] if any(profile["sites"] for profile in profiles.values()) else []),
        _servers(profiles),
        [UNSEEN],
    ]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"
