"""Drawing a trace's timeline and traffic matrix.

Each pixel of the timeline mixes the colours of what happened in its time, so any number of calls shows true.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from .trace_file import LATE, Trace, TraceError, Track

COLUMNS = 1200
MOST_ARROWS = 400
MOST_LABELLED_TRACKS = 32
MOST_CELLS = 256  # A side of the matrix. Beyond it, neighbouring ranks share a cell.
COMPUTING, OTHER_CALLS = "computing", "other calls"
COLOURS = {COMPUTING: "#e4e4e4", LATE: "#e69f00", OTHER_CALLS: "#555555"}
CALL_COLOURS = "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#7b3294", "#a6261a"


def time_in_columns(intervals: NDArray[numpy.float64], edges: NDArray[numpy.float64]) -> NDArray[Any]:
    """How much of the intervals, rows of a start and an end that do not overlap, lies between the edges."""
    intervals = intervals[numpy.argsort(intervals[:, 0], kind="stable")]
    lengths = intervals[:, 1] - intervals[:, 0]
    until_end = numpy.cumsum(lengths)
    so_far = numpy.column_stack([until_end - lengths, until_end]).ravel()
    return numpy.diff(numpy.interp(edges, numpy.maximum.accumulate(intervals.ravel()), so_far))


def _draw_arrows(axes: Any, trace: Trace, rows: dict[Track, int], start: float, end: float) -> bool:
    arrows = [
        (trace.sends[number], received)
        for number, received in trace.receives.items()
        if number in trace.sends and start <= trace.sends[number][1] and received[1] <= end
    ]
    style = {"arrowstyle": "-|>", "linewidth": 0.5, "color": "black", "shrinkA": 0, "shrinkB": 0}
    for (sender, sent), (receiver, received) in arrows if len(arrows) <= MOST_ARROWS else ():
        axes.annotate("", (received, rows[receiver]), (sent, rows[sender]), arrowprops=style, size=6)
    return len(arrows) <= MOST_ARROWS


def _label_tracks(axes: Any, trace: Trace, tracks: list[Track]) -> None:
    threads = Counter(rank for rank, _ in tracks)
    shown = range(0, len(tracks), -(-len(tracks) // MOST_LABELLED_TRACKS))
    labels = [
        f"rank {rank}" + (f", {trace.thread_names[rank, thread]:.24}" if threads[rank] > 1 else "")
        for rank, thread in (tracks[row] for row in shown)
    ]
    axes.set_yticks(shown, labels, parse_math=False)
    if len(tracks) <= MOST_LABELLED_TRACKS:
        for row in range(1, len(tracks)):
            axes.axhline(row - 0.5, color="white", linewidth=3)


def _draw_timeline(axes: Any, trace: Trace, start: float, end: float) -> list[Patch]:
    idle_ranks = set(range(trace.ranks)) - {rank for rank, _ in trace.thread_names}
    tracks = sorted([*trace.thread_names, *((rank, 0) for rank in idle_ranks)])
    rows, edges = {track: row for row, track in enumerate(tracks)}, numpy.linspace(start, end, COLUMNS + 1)
    shares = {
        key: time_in_columns(numpy.frombuffer(times).reshape(-1, 2), edges) / (edges[1] - edges[0])
        for key, times in trace.intervals.items()
    }
    totals: Counter[str] = Counter()
    for (_, name), share in shares.items():
        totals[name] += share.sum()
    calls = [name for name, total in totals.most_common() if name != LATE and total]
    colours = {
        COMPUTING: COLOURS[COMPUTING],
        LATE: COLOURS[LATE],
        **dict(zip(calls, CALL_COLOURS, strict=False)),
    }
    if len(calls) > len(CALL_COLOURS):
        colours[OTHER_CALLS] = COLOURS[OTHER_CALLS]

    background = numpy.array(to_rgb(COLOURS[COMPUTING]))
    image = numpy.tile(background, (len(tracks), COLUMNS, 1))
    for (track, name), share in shares.items():
        image[rows[track]] += numpy.outer(share, to_rgb(colours.get(name, COLOURS[OTHER_CALLS])) - background)
    for rank, time in trace.known_from.items():
        image[[row for track, row in rows.items() if track[0] == rank], : numpy.searchsorted(edges, time)] = 1
    extent = start, end, len(tracks) - 0.5, -0.5
    axes.imshow(image.clip(0, 1), aspect="auto", interpolation="nearest", extent=extent)
    _label_tracks(axes, trace, tracks)
    notes = [f"{trace.dropped_events:,} earlier events were dropped"] if trace.dropped_events else []
    if not _draw_arrows(axes, trace, rows, start, end):
        notes.append("narrow it with --start and --end to see messages")
    axes.set(title="Timeline" + (f" ({'; '.join(notes)})" if notes else ""), xlabel="seconds")
    return [Patch(color=colour, label=name) for name, colour in colours.items()]


def _draw_traffic(figure: Any, axes: Any, trace: Trace) -> None:
    cells = min(trace.ranks, MOST_CELLS)
    matrix = numpy.zeros((cells, cells))
    for sender, receiver, size in trace.traffic:
        matrix[sender * cells // trace.ranks, receiver * cells // trace.ranks] += size
    last, colours = trace.ranks - 0.5, colormaps["viridis_r"].with_extremes(bad="white")
    image = axes.imshow(
        numpy.ma.masked_equal(matrix, 0), cmap=colours, vmin=0, extent=(-0.5, last, last, -0.5)
    )
    axes.set(title="Messages, puts and gets", xlabel="to rank", ylabel="from rank")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    if trace.traffic:
        figure.colorbar(image, format=EngFormatter("B"), shrink=0.8)
    else:
        axes.text(0.5, 0.5, "none of ours", transform=axes.transAxes, horizontalalignment="center")


def draw(trace: Trace, start: float | None, end: float | None) -> Any:
    """The matrix is of the whole run, whatever part the timeline shows."""
    first = min((times[0] for times in trace.intervals.values()), default=0) if trace.dropped_events else 0
    last = max((max(times) for times in trace.intervals.values()), default=1)
    start, end = first if start is None else start, last if end is None else end
    if not (start < min(end, last) and first < end):
        raise TraceError(
            f"nothing lies from {start:g} s to {end:g} s: the trace runs from {first:g} to {last:g}"
        )
    height = min(9, 3.2 + 0.12 * max(trace.ranks, len(trace.thread_names)))
    figure = Figure(figsize=(13, height), dpi=110, layout="constrained")
    timeline, traffic = figure.subplots(1, 2, width_ratios=(3, 1))
    legend = _draw_timeline(timeline, trace, start, end)
    _draw_traffic(figure, traffic, trace)
    figure.legend(handles=legend, loc="outside lower left", ncols=len(legend), frameon=False)
    return figure
