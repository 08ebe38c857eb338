"""Time unchanged mpi4py programs on real libraries, with and without `python -m ompi_py`.

A missed target, or a library that cannot be installed, is only reported. A program that fails, fails its
self-check or hangs exits with 1, and so does a run in which nothing could be measured.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from apps_harness.catalog import NO_LOSS, PROGRAMS, Program
from apps_harness.installer import Installer
from apps_harness.report import Row, format_report
from apps_harness.trials import Conditions, profile_share, time_pair
from comparison.arguments import count, duration
from comparison.environments import Environment, UnusableError, usable_cores
from comparison.processes import TIME_LIMIT_SECONDS, JobError, unwind_on_signals
from tqdm import tqdm

MPIS = ("mpich", "openmpi")
PAIRS = 5


def make_parser() -> argparse.ArgumentParser:
    names = [program.name for program in PROGRAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--wheel", type=Path, required=True, help="the ompi-py to measure")
    add("--home", type=Path, required=True, metavar="FOLDER", help="where the environments are kept")
    add("--programs", nargs="+", choices=names, default=names, metavar="NAME", help="of: %(choices)s")
    add("--mpi", nargs="+", choices=MPIS, default=MPIS, help="default: both")
    add(
        "--pairs",
        type=count,
        metavar="N",
        help=f"pairs of jobs for each row; default: {PAIRS}, and 1 for pde",
    )
    add("--seconds", type=duration, default=0.5, help="that a pair alternates for; default: %(default)s")
    add("--busy", action="store_true", help="run beside a busy process")
    add("--tcp", action="store_true", help="make each rank a node, with TCP on loopback between them")
    add("--no-profile", action="store_true", help="leave out the share and the ceiling")
    add(
        "--time-limit",
        type=count,
        default=TIME_LIMIT_SECONDS,
        metavar="SECONDS",
        help="after which a job counts as hung; default: %(default)s",
    )
    add("--picture", type=Path, metavar="FILE", help="draw the speed-ups in a .png, .svg or .pdf")
    add("--install-only", action="store_true", help="make the environments, and run nothing")
    return parser


def prepare(
    programs: Sequence[Program], installer: Installer, args: argparse.Namespace
) -> list[tuple[Row, Environment | None]]:
    """Install everything before anything is timed."""
    prepared: list[tuple[Row, Environment | None]] = []
    for program in programs:
        target = NO_LOSS if args.busy or args.tcp else program.target
        for mpi in dict.fromkeys(args.mpi):
            try:
                environment = installer.provide(mpi, program.libraries)
                prepared.append((Row(program, environment.name, target), environment))
            except UnusableError as error:
                prepared.append((Row(program, mpi, target, missing=str(error)), None))
    return prepared


def measure(ready: Sequence[tuple[Row, Environment]], args: argparse.Namespace) -> None:
    """Fill in the rows. Their pairs are spread over the whole run, so that each meets all its noise."""
    conditions = Conditions(args.time_limit, args.tcp, args.busy)
    steps = [
        (number, row, environment)
        for number in range(args.pairs or PAIRS)
        for row, environment in ready
        if number == 0 or args.pairs or not row.program.compiles
    ]
    with tqdm(steps, unit="pair", leave=False, disable=None) as progress:
        for number, row, environment in progress:
            if row.failure:
                continue
            progress.set_postfix_str(f"{row.program.name} on {row.mpi}")
            seconds = args.seconds * (PAIRS if row.program.compiles else 1)
            try:
                row.pairs.append(time_pair(row.program, environment, conditions, number % 2 == 1, seconds))
                if number == 0 and not (args.no_profile or row.program.unseen):
                    row.share = profile_share(row.program, environment, conditions)
            except JobError as error:
                row.failure = str(error)
                progress.write(f"FAILED {row.program.title}, on {row.mpi}, {error}", file=sys.stderr)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    try:
        installer = Installer(args.home, args.wheel)
    except OSError as error:
        parser.error(str(error))
    prepared = prepare([program for program in PROGRAMS if program.name in args.programs], installer, args)
    rows = [row for row, _ in prepared]
    ready = [(row, environment) for row, environment in prepared if environment]
    if args.install_only:
        for reason in dict.fromkeys(row.missing for row in rows if row.missing):
            print(f"Missing: {reason}")
        return 0 if ready else 1

    measure(ready, args)
    setting = f"Two ranks on {usable_cores()} cores"
    setting += (", over TCP" if args.tcp else "") + (", beside a busy process" if args.busy else "")
    print(f"{setting}.\n\n{format_report(rows)}")
    if args.picture and (timed := [row for row in rows if row.pairs and not row.failure]):
        from apps_harness.picture import draw  # Matplotlib takes long to import.

        draw(timed, setting, args.picture)
    for name, value in os.environ.items():
        if name.startswith("OMPI_PY_MCA_"):
            print(f"Not the default parameters: {name}={value}")
    return 0 if ready and not any(row.failure for row in rows) else 1


if __name__ == "__main__":
    unwind_on_signals()
    sys.exit(main())
