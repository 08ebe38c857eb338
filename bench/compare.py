"""Measure ours beside the peers, and print each target as met or missed.

A missed target is a finding and exits with 0; a job that fails, or fails its data check, exits with 1.
"""

import argparse
import json
import os
import re
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from comparison.environments import (
    Environment,
    UnusableError,
    c_environment,
    mpi_environment,
    shmem4py_environment,
    usable_cores,
)
from comparison.rounds import Measurements
from comparison.targets import ROWS, Row
from comparison.verdicts import format_table, judge

LEGEND = "Ratio: the peer's time over ours; where the target says <=, ours over the peer's."


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        type=Path,
        metavar="VENV",
        help="a virtual environment with bin/mpiexec, mpi4py and ompi-py; give one for each MPI",
    )
    parser.add_argument("--shmem4py-env", type=Path, metavar="VENV", help="one with shmem4py, run by oshrun")
    parser.add_argument("--rows", default="", metavar="PATTERN", help="a regular expression, in any case")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument("--list", action="store_true", help="print the rows' names and run nothing")
    parser.add_argument("--json", action="store_true", help="print JSON, with every round's figures")
    return parser


def select_rows(pattern: str) -> list[Row]:
    try:
        wanted = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"--rows {pattern!r} is not a regular expression: {error}") from None
    rows = [row for row in ROWS if wanted.search(row.name)]
    if not rows:
        raise ValueError(f"--rows {pattern!r} matches no row; --list names them")
    return rows


def open_environments(paths: list[Path]) -> list[Environment]:
    if not paths:
        raise ValueError("give at least one --env")
    environments = [mpi_environment(path) for path in paths]
    if len({environment.name for environment in environments}) < len(environments):
        raise ValueError("two --env hold the same MPI; give one for each")
    return environments


def open_shmem4py(path: Path | None) -> tuple[Environment | None, str]:
    """Return the environment, or why there is none: this peer is hard to install, and optional."""
    try:
        return (shmem4py_environment(path), "") if path else (None, "no --shmem4py-env was given")
    except UnusableError as error:
        return None, str(error)


def open_c() -> tuple[Environment | None, str]:
    try:
        return c_environment(), ""
    except UnusableError as error:
        return None, str(error)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    try:
        rows = select_rows(args.rows)
        if args.list:
            print("\n".join(row.name for row in rows))
            return 0
        if args.rounds < 1:
            raise ValueError(f"--rounds must be 1 or more, not {args.rounds}")
        environments = open_environments(args.env)
    except (ValueError, UnusableError) as error:
        parser.error(str(error))
    others = {"shmem4py": open_shmem4py(args.shmem4py_env), "c": open_c()}

    measured = Measurements(rows, environments, {impl: home for impl, (home, _) in others.items()})
    measured.run(args.rounds)
    verdicts = [judge(row, environment, measured) for row in rows for environment in environments]

    peers = {row.peer.impl for row in rows if row.peer and not row.peer.same_mpi}
    missing = sorted(measured.missing)
    missing += [
        f"{impl}: {why_not}" for impl, (home, why_not) in others.items() if impl in peers and not home
    ]
    if "mpi4py" in peers:
        for vendor in sorted({"MPICH", "Open MPI"} - {environment.vendor for environment in environments}):
            missing.append(f"mpi4py on {vendor}: no --env holds it, and it may be the faster peer")
    parameters = {name: value for name, value in os.environ.items() if name.startswith("OMPI_PY_MCA_")}

    if args.json:
        report = {
            "rounds": args.rounds,
            "cores": usable_cores(),
            "parameters": parameters,
            "rows": [asdict(verdict) for verdict in verdicts],
            "missing": missing,
            "failures": {str(job): reason for job, reason in measured.failures.items()},
        }
        print(json.dumps(report, indent=2))
    else:
        print(f"{format_table(verdicts)}\n\nRounds: {args.rounds}. Cores: {usable_cores()}. {LEGEND}")
        for name, value in parameters.items():
            print(f"Not the default parameters: {name}={value}")
        for reason in missing:
            print(f"Missing: {reason}")
    return 1 if measured.failures else 0


if __name__ == "__main__":
    # A job has its own process group, so it ends with us only if we unwind.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    sys.exit(main())
