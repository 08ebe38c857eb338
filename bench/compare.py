"""Measure ours beside the peers, and print each target as met or missed.

A missed target is a finding and exits with 0; a job that fails, or fails its data check, exits with 1.
"""

import argparse
import importlib.util
import json
import os
import re
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from comparison import arguments
from comparison.curves import plan_curves, read_curves
from comparison.environments import (
    Environment,
    UnusableError,
    c_environment,
    install_shmem4py,
    mpi_environments,
    shmem4py_environment,
    usable_cores,
)
from comparison.processes import unwind_on_signals
from comparison.rounds import Measurements
from comparison.targets import GROUPS
from comparison.verdicts import format_table, judge

PLOT, PLOT_GROUP = "Plot of latency and bandwidth", "plot"
GROUP_NAMES = (*GROUPS, PLOT_GROUP)
LEGEND = "Ratio: the peer's time over ours; where the target says <=, ours over the peer's."


def make_parser() -> argparse.ArgumentParser:
    parser = arguments.make_parser(__doc__, seconds=0.06)
    parser.add_argument("--shmem4py-env", type=Path, metavar="VENV", help="one with shmem4py, run by oshrun")
    parser.add_argument("--install-shmem4py", action="store_true", help="make that one, if it is not there")
    parser.add_argument("--all", action="store_true", help="add the build and the other slow rows")
    parser.add_argument(
        "--groups",
        type=groups,
        default=GROUP_NAMES,
        metavar="A,B,...",
        help=f"measure only these, of {', '.join(GROUP_NAMES)}",
    )
    parser.add_argument("--rows", type=pattern, metavar="REGEX", help="measure only the rows that it matches")
    parser.add_argument("--skip", type=pattern, metavar="REGEX", help="leave out the rows that it matches")
    parser.add_argument(
        "--list", action="store_true", help="print the chosen rows' groups and names, and run nothing"
    )
    parser.add_argument(
        "--output", type=Path, metavar="FOLDER", help="write results.json and speed.png there"
    )
    return parser


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def groups(text: str) -> list[str]:
    for name in text.split(","):
        if name not in GROUP_NAMES:
            raise argparse.ArgumentTypeError(
                f"there is no group {name!r}; choose from {', '.join(GROUP_NAMES)}"
            )
    return text.split(",")


def chosen_names(args: argparse.Namespace) -> dict[str, str]:
    """Return the group of each chosen row, by its name."""
    names = {PLOT: PLOT_GROUP}
    for group, rows in GROUPS.items():
        # A group that has only slow rows gives them when it is named.
        named = args.groups is not GROUP_NAMES and all(row.further for row in rows)
        names |= {row.name: group for row in rows if args.all or args.rows or named or not row.further}
    return {
        name: group
        for name, group in names.items()
        if group in args.groups
        and (not args.rows or args.rows.search(name))
        and not (args.skip and args.skip.search(name))
    }


def open_peer(impl: str, args: argparse.Namespace) -> Environment:
    """Find a peer that brings its own OpenSHMEM library."""
    if impl == "c":
        return c_environment()
    if args.shmem4py_env is None:
        raise UnusableError("no --shmem4py-env was given")
    if args.install_shmem4py:
        install_shmem4py(args.shmem4py_env)
    return shmem4py_environment(args.shmem4py_env)


def save(report: dict[str, Any], folder: Path) -> None:
    results, image = folder / "results.json", folder / "speed.png"
    results.write_text(json.dumps(report, indent=2))
    print(f"Wrote {results}", file=sys.stderr)
    if report["curves"] and importlib.util.find_spec("matplotlib"):
        from plot import draw

        draw(report, image)
        print(f"Wrote {image}", file=sys.stderr)
    elif report["curves"]:
        print(f"No plot, for lack of matplotlib; bench/plot.py can draw it from {results}", file=sys.stderr)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if not (names := chosen_names(args)):
        parser.error("no row is chosen; --all --list names them")
    if args.list:
        print("\n".join(f"{group:13}{name}" for name, group in names.items()))
        return 0
    try:
        environments, missing = mpi_environments(args.env)
        if args.output:
            args.output.mkdir(parents=True, exist_ok=True)
    except (UnusableError, OSError) as error:
        parser.error(str(error))

    rows = [row for group in GROUPS.values() for row in group if row.name in names]
    others: dict[str, Environment | None] = {}
    for impl in sorted({row.peer.impl for row in rows if row.peer} & {"shmem4py", "c"}):
        try:
            others[impl] = open_peer(impl, args)
        except UnusableError as error:
            others[impl] = None
            missing.append(f"{'OpenSHMEM from C' if impl == 'c' else impl}: {error}")

    measured = Measurements(environments, others)
    for row in rows:
        if row.on_request and not (args.all or args.rows):
            continue
        measured.plan("ours", row.figure)
        if row.peer:
            measured.plan(row.peer.impl, row.peer.figure or row.figure)
    if PLOT in names:
        plan_curves(measured)
    measured.run(args.rounds, ["--seconds", str(args.seconds)])

    verdicts = [
        judge(row, home, measured) for row in rows for home in measured.homes("ours", row.figure.benchmark)
    ]
    missing += sorted(measured.missing)
    parameters = {name: value for name, value in os.environ.items() if name.startswith("OMPI_PY_MCA_")}
    report = {
        "rounds": args.rounds,
        "cores": usable_cores(),
        "parameters": parameters,
        "rows": [asdict(verdict) for verdict in verdicts],
        "curves": read_curves(measured) if PLOT in names else [],
        "missing": missing,
        "failures": {str(job): reason for job, reason in measured.failures.items()},
    }
    if args.json:
        print(json.dumps(report, indent=2))
    else:
        print(f"{format_table(verdicts)}\n\nRounds: {args.rounds}. Cores: {usable_cores()}. {LEGEND}")
        outcomes = Counter(verdict.outcome for verdict in verdicts)
        print(f"Targets, counted on each MPI: {outcomes['met']} met, {outcomes['missed']} missed.")
        for name, value in parameters.items():
            print(f"Not the default parameters: {name}={value}")
        for reason in missing:
            print(f"Missing: {reason}")
    if args.output:
        save(report, args.output)
    return 1 if measured.failures else 0


if __name__ == "__main__":
    unwind_on_signals()
    sys.exit(main())
