"""Timing and checking a program's main part: once when it is run by hand, or whenever bench/apps.py says.

Like the programs, this knows only mpi4py. It reads ompi-py's profile if the runner has loaded that.
"""

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from mpi4py import MPI

PROFILE = "OMPI_PY_MCA_profile"

Result = TypeVar("Result")


def measure(run: Callable[[], Result], is_right: Callable[[Result], bool]) -> None:
    """Collective. `run` must be repeatable; `is_right` judges this rank's result, outside the timed part."""
    comm = MPI.COMM_WORLD
    address = os.environ.get("APPS_SOCKET")
    if address is None:
        reports = comm.allgather(_run_once(run, is_right))
        right, seconds = all(each["right"] for each in reports), max(each["seconds"] for each in reports)
        if comm.Get_rank() == 0:
            print(f"{'Correct' if right else 'WRONG'} on {len(reports)} ranks, in {seconds * 1e3:.1f} ms")
        sys.exit(0 if right else 1)

    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        report: object = {"pid": os.getpid(), "ranks": comm.Get_size(), "runner": "ompi_py" in sys.modules}
        while True:
            connection.sendall(f"{json.dumps(report)}\n".encode())
            if not connection.recv(1):
                return
            report = _run_once(run, is_right)


def _run_once(run: Callable[[], Result], is_right: Callable[[Result], bool]) -> dict[str, float]:
    comm = MPI.COMM_WORLD
    comm.Barrier()
    before = _profile()
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    spent = {name: total - before[name] for name, total in _profile().items()}

    comm.Barrier()  # or one rank's check would compete for memory with another's timed part
    return {"seconds": seconds, "right": bool(is_right(result)), **spent}


def _profile() -> dict[str, float]:
    if os.environ.get(PROFILE) != "on" or "ompi_py" not in sys.modules:
        return {}
    totals = sys.modules["ompi_py"].stats()["profile"]
    # A rank that has polled in vain is waiting until its next poll, asleep or not.
    waiting = totals["communication_seconds"] + totals["between_polls_seconds"]
    return {"wall_seconds": totals["wall_seconds"], "communication_seconds": waiting}
