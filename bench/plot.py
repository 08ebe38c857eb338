"""Draw latency and bandwidth against size, from compare.py's JSON: plot.py results.json speed.png"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator
from suite.sizes import format_size

# By metric: the title, the axis, and what to divide by.
PANELS = {
    "us": ("Latency: ping-pong, one way (lower is better)", "microseconds", 1),
    "mb_per_s": ("Bandwidth: up to 64 in flight (higher is better)", "GB/s", 1000),
}
# The colours stay apart for the colour-blind. The limits have no markers.
STYLES: dict[str, dict[str, Any]] = {
    "ompi-py": {"color": "#0072B2", "marker": "o", "linewidth": 2.6, "zorder": 3},
    "mpi4py on Open MPI": {"color": "#D55E00", "marker": "s"},
    "mpi4py on MPICH": {"color": "#009E73", "marker": "^"},
    "C on Open MPI": {"color": "#D55E00", "linestyle": "--", "linewidth": 1},
    "C on MPICH": {"color": "#009E73", "linestyle": "--", "linewidth": 1},
    "memcpy": {"color": "#555555", "linestyle": "-.", "linewidth": 1},
    "a cache line's trip": {"color": "#555555", "linestyle": ":", "linewidth": 1.2},
}


def draw(report: Mapping[str, Any], image: Path) -> None:
    """The image's suffix chooses its format."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    lines = {}
    for axes, (metric, (title, unit, divisor)) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for curve in report["curves"]:
            if curve["metric"] == metric:
                label, values = curve["label"], [value / divisor for value in curve["values"]]
                (lines[label],) = axes.plot(curve["sizes"], values, markersize=4, **STYLES[label])
        axes.set(title=title, xlabel="message size", ylabel=unit, xscale="log", yscale="log")
        ticks = [16**power for power in range(7)]
        axes.set_xticks(ticks, [format_size(size) for size in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
        if metric == "us":  # A short memcpy takes nanoseconds, and would squeeze the rest.
            axes.set_ylim(bottom=max(0.02, axes.get_ylim()[0]))
    labels = [label for label in STYLES if label in lines]
    figure.legend(
        [lines[label] for label in labels],
        labels,
        loc="outside lower center",
        ncols=7,
        frameon=False,
        fontsize=9,
        columnspacing=1.4,
    )
    figure.savefig(image, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path, help="a .png, .svg or .pdf")
    args = parser.parse_args()
    try:
        report = json.loads(args.results.read_text())
        if not report.get("curves"):
            raise ValueError(
                "it holds no curves; compare.py measures them unless --rows or --skip leaves out the plot"
            )
        draw(report, args.image)
    except (OSError, ValueError) as error:
        parser.error(f"cannot draw {args.results}: {error}")


if __name__ == "__main__":
    main()
