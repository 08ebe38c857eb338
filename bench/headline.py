"""The table that `make demo` ends with: Send/Recv beside mpi4py on the faster MPI, as the README quotes it.

It takes compare.py's method to three sizes. Ours counts on its slower MPI, and mpi4py on its faster.
"""

import json
import statistics
import sys

from comparison import arguments
from comparison.environments import UnusableError, mpi_environments
from comparison.processes import unwind_on_signals
from comparison.rounds import Measurements
from comparison.rows import KIB, MIB, Figure
from comparison.verdicts import align

FIGURES = {
    "8 B": Figure("latency", 8),
    "64 KiB": Figure("latency", 64 * KIB),
    "1 MiB": Figure("latency", MIB),
}

Times = dict[str, float]
"""Microseconds by MPI."""


def format_report(ours: dict[str, Times], peer: dict[str, Times]) -> str:
    """Both arguments hold the times for each size."""
    mpis = list(next(iter(peer.values())))
    lines = [["size", "ompi-py", *(f"mpi4py, {mpi}" for mpi in mpis), "speed-up"]]
    for size, times in peer.items():
        slowest = max(ours[size].values())
        cells = [f"{time:.2f}" for time in (slowest, *times.values())]
        lines.append([size, *cells, f"{min(times.values()) / slowest:.1f}x"])
    if len(mpis) > 1:
        basis = (
            "The speed-up is against mpi4py on the faster MPI at each size, with ompi-py on its slower one."
        )
    else:
        basis = (
            f"The speed-up is against {mpis[0]} only. The other MPI is not installed, and may be much faster."
        )
    table = align(lines, ">" * len(lines[0]))
    outlook = "Whole programs gain less: `make apps` measures some."
    return f"Send/Recv latency in microseconds\n{table}\n\n{basis}\n{outlook}"


def main() -> int:
    parser = arguments.make_parser(__doc__, seconds=0.06)
    args = parser.parse_args()
    try:
        environments, _ = mpi_environments(args.env)
    except UnusableError as error:
        parser.error(str(error))
    measured = Measurements(environments, {})
    for figure in FIGURES.values():
        measured.plan("ours", figure)
        measured.plan("mpi4py", figure)
    measured.run(args.rounds, ["--seconds", str(args.seconds)])
    if measured.failures or measured.missing:
        print(*measured.missing, sep="\n", file=sys.stderr)
        return 1

    ours, peer = (
        {
            size: {
                home.name: statistics.median(measured.samples(home, impl, figure)) for home in environments
            }
            for size, figure in FIGURES.items()
        }
        for impl in ("ours", "mpi4py")
    )
    print(json.dumps({"ours": ours, "mpi4py": peer}) if args.json else format_report(ours, peer))
    return 0


if __name__ == "__main__":
    unwind_on_signals()
    sys.exit(main())
