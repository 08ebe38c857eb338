"""The speed-ups as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from .estimates import estimate_speedup
from .report import Row

COLOURS = ("#0072B2", "#E69F00")  # They stay apart for the colour-blind.
TICKS = (0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 50)


def draw(rows: Sequence[Row], setting: str, image: Path) -> None:
    """One bar for each row, with its interval. The image's suffix chooses its format."""
    measured = [(row, estimate_speedup(row.pairs)) for row in rows]
    best_first = sorted(measured, key=lambda each: -each[1].value)
    titles = list(dict.fromkeys(row.program.title for row, _ in best_first))
    mpis = list(dict.fromkeys(row.mpi.rsplit(maxsplit=1)[0] for row in rows))
    figure = Figure(figsize=(8, 1.2 + 0.36 * len(titles)), layout="constrained")
    axes = figure.subplots()
    thickness, bars = 0.8 / len(mpis), {}
    for row, speedup in measured:
        mpi = row.mpi.rsplit(maxsplit=1)[0]
        place = titles.index(row.program.title) - 0.4 + (mpis.index(mpi) + 0.5) * thickness
        bars[mpi] = axes.barh(place, speedup.value - 1, thickness, left=1, color=COLOURS[mpis.index(mpi)])
        end = min(speedup.high, 1.25 * speedup.value)
        axes.plot([speedup.low, speedup.high], [place, place], color="black", linewidth=0.8)
        axes.text(max(end, 1) * 1.03, place, f"{speedup.value:.3g}x", va="center", fontsize=8)
    axes.set(
        xscale="log", xlabel="speed-up over mpi4py on the same MPI, with its 95% interval", title=setting
    )
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(min(0.95, best_first[-1][1].value) * 0.9, best_first[0][1].value * 1.5)
    axes.set_yticks(range(len(titles)), titles)
    axes.invert_yaxis()
    axes.axvline(1, color="#555555", linewidth=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(bars.values(), bars.keys(), loc="lower right", frameon=False)
    figure.savefig(image, dpi=120)
