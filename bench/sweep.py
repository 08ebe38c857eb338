"""Sweep message sizes beside mpi4py, and list those at which we are slower or have a cliff.

The first round measures every size; each later one only those that still look wrong, and medians count.
A finding exits with 0; a job that fails, or fails its data check, exits with 1.
"""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from comparison import arguments
from comparison.environments import (
    Environment,
    UnusableError,
    best_when_crowded,
    mpi_environments,
    usable_cores,
)
from comparison.findings import cliffs, slower_sizes
from comparison.processes import unwind_on_signals
from comparison.rounds import Measurements
from comparison.rows import KIB, MIB, Figure
from comparison.verdicts import align
from suite.sizes import doubling, format_size, parse_sweep

DEFAULT = ("ring", "exchange", "bw", "bibw")
OF_A_PAIR = ("latency", "latency_persistent", "bw", "bibw", "bw_persistent", "pickled_array")
OF_ALL_RANKS = ("ring", "exchange", "exchange_fresh", "mbw_mr", "bcast", "allreduce", "allgather", "alltoall")
SIZES = doubling(1, 64 * MIB)
HALF_STEPS = range(KIB, MIB)  # Most switches of protocol lie here, so these sizes are closer together.


@dataclass(frozen=True)
class Series:
    """One benchmark in one layout, over the sizes."""

    measured: Measurements
    benchmark: str
    ranks: int
    tcp: bool
    sizes: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{self.benchmark}/{self.ranks}"

    def homes(self, impl: str) -> list[Environment]:
        """Over TCP we depend on the MPI, so the peer runs on ours. A spinning peer would only waste time."""
        if impl == "ours" or self.tcp or self.ranks > usable_cores():
            return [best_when_crowded(self.measured.environments)]
        return list(self.measured.environments)

    def figure(self, size: int) -> Figure:
        return Figure(self.benchmark, size, ranks=self.ranks, tcp=self.tcp)

    def plan(self, sizes: Iterable[int]) -> None:
        for size in sizes:
            for impl in ("ours", "mpi4py"):
                self.measured.plan(impl, self.figure(size), self.homes(impl))

    def times(self, impl: str) -> dict[int, float]:
        """Return the median at each size, on the faster MPI."""
        homes, times = self.homes(impl), {}
        for size in self.sizes:
            values = (self.measured.value(home, impl, self.figure(size)) for home in homes)
            if known := [value for value in values if value is not None]:
                times[size] = min(known)
        return times

    def suspects(self) -> set[int]:
        ours = self.times("ours")
        return {*slower_sizes(ours, self.times("mpi4py")), *(size for pair in cliffs(ours) for size in pair)}

    def findings(self) -> list[str]:
        ours, peer = self.times("ours"), self.times("mpi4py")
        slower = [
            f"slower at {format_size(size)}: {ours[size]:.4g} us against {peer[size]:.4g} us"
            for size in slower_sizes(ours, peer)
        ]
        return slower + [
            f"cliff from {format_size(small)} to {format_size(large)}: "
            f"{ours[small]:.4g} us, then {ours[large]:.4g} us"
            for small, large in cliffs(ours)
        ]


def make_parser() -> argparse.ArgumentParser:
    parser = arguments.make_parser(__doc__, seconds=0.015)
    parser.add_argument(
        "--benchmarks",
        nargs="+",
        choices=OF_A_PAIR + OF_ALL_RANKS,
        default=DEFAULT,
        metavar="NAME",
        help=f"default: {' '.join(DEFAULT)}. Of %(choices)s; those of a pair run on two ranks only",
    )
    parser.add_argument(
        "--ranks", nargs="+", type=int, default=(2, 3, 4, 8), metavar="N", help="default: 2 3 4 8"
    )
    parser.add_argument(
        "-m", "--message-size", default="1:64M", metavar="[MIN:]MAX", help="default: %(default)s"
    )
    parser.add_argument("--tcp", action="store_true", help="between pretend nodes, over TCP on loopback")
    return parser


def choose_series(args: argparse.Namespace, measured: Measurements) -> list[Series]:
    if min(args.ranks) < 2:
        raise ValueError("--ranks must be 2 or more")
    sizes = parse_sweep(args.message_size, SIZES, 1)
    sizes = tuple(sorted([*sizes, *(size * 3 // 2 for size in sizes[:-1] if size in HALF_STEPS)]))
    doubles = tuple(size for size in sizes if size % 8 == 0)
    chosen = [
        Series(measured, name, ranks, args.tcp, doubles if name == "allreduce" else sizes)
        for name in args.benchmarks
        for ranks in args.ranks
        if ranks == 2 or name in OF_ALL_RANKS
    ]
    if not any(series.sizes for series in chosen):
        raise ValueError("none of these benchmarks runs on these ranks and sizes")
    return chosen


def format_table(chosen: list[Series]) -> str:
    times = [(series.times("ours"), series.times("mpi4py")) for series in chosen]
    lines = [["Size", *(series.name for series in chosen)]]
    for size in sorted({size for series in chosen for size in series.sizes}):
        ratios = [
            f"{peer[size] / ours[size]:.2f}" if size in ours and size in peer else "-" for ours, peer in times
        ]
        lines.append([format_size(size), *ratios])
    return align(lines, ">" * len(lines[0]))


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    try:
        environments, missing = mpi_environments(args.env)
        measured = Measurements(environments, {})
        chosen = choose_series(args, measured)
    except (ValueError, UnusableError) as error:
        parser.error(str(error))

    for number in range(args.rounds):
        for series in chosen:
            series.plan(series.suspects() if number else series.sizes)
        measured.run(1, ["--seconds", str(args.seconds), "--warmup", "2"])

    missing += sorted(measured.missing)
    if args.json:
        results = {
            series.name: {
                "ours": series.times("ours"),
                "mpi4py": series.times("mpi4py"),
                "findings": series.findings(),
            }
            for series in chosen
        }
        failures = {str(job): reason for job, reason in measured.failures.items()}
        print(
            json.dumps({"unit": "us", "series": results, "missing": missing, "failures": failures}, indent=2)
        )
    else:
        print(f"mpi4py's time over ours, by benchmark/ranks, on {usable_cores()} cores")
        print(format_table(chosen), end="\n\n")
        findings = [f"{series.name}: {finding}" for series in chosen for finding in series.findings()]
        print("\n".join(findings) or "Of what was measured, no size is slower and there is no cliff.")
        for reason in missing:
            print(f"Missing: {reason}")
    return 1 if measured.failures else 0


if __name__ == "__main__":
    unwind_on_signals()
    sys.exit(main())
