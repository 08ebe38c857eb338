"""The options that compare.py and sweep.py share."""

import argparse
import math
from pathlib import Path


def make_parser(description: str | None, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        type=Path,
        metavar="VENV",
        help="a virtual environment with bin/mpiexec, mpi4py and ompi-py; give one for each MPI",
    )
    parser.add_argument("--rounds", type=count, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=duration, default=seconds, help="for one figure in one round; default: %(default)s"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    return parser


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return float(text)
