"""Running one benchmark as a job, with a time limit, and reading its report."""

import contextlib
import functools
import json
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .environments import Environment

BENCH = Path(__file__).resolve().parent.parent
TIME_LIMIT_SECONDS = 120
GRACE_SECONDS = 5

Readings = dict[tuple[int | str, str], float]
"""Figures by case and metric."""


class JobError(Exception):
    """The job gave no figures that can be trusted."""


@dataclass(frozen=True)
class Job:
    """One launch. All the sizes wanted of it are measured together."""

    environment: Environment
    impl: str
    benchmark: str
    ranks: int
    tcp: bool
    checked: bool = False

    def __str__(self) -> str:
        layout = f"{self.ranks} ranks{' over TCP' if self.tcp else ''}{', pml=csum' if self.checked else ''}"
        return f"{self.benchmark}, {self.impl} on {self.environment.name}, {layout}"

    def run(self, sizes: Iterable[int]) -> Readings:
        """Launch, wait, and return every figure reported."""
        command, variables = self.environment.launch(self.ranks, self.tcp)
        listed = ",".join(map(str, sorted(sizes)))
        if self.impl == "c":
            command[-1:] = [str(_build_c_loop(self.environment)), listed]
        elif self.benchmark == "startup":
            command += [str(BENCH / "startup.py"), "--json"]
        else:
            command += [str(BENCH / "osu.py"), self.benchmark, "--impl", self.impl, "--json"]
            command += ["--sizes", listed] if listed else []
        if self.checked:
            variables["OMPI_PY_MCA_pml"] = "csum"
        variables["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle BLAS threads spin for a while after import

        status, output = _execute(command, variables)
        reports = [line for line in output.splitlines() if line.startswith('{"benchmark"')]
        if status != 0 or not reports:
            ending = f"no end within {TIME_LIMIT_SECONDS} s" if status is None else f"exit status {status}"
            typed = shlex.join([*(f"{name}={value}" for name, value in variables.items()), *command])
            raise JobError(f"{ending}{'' if reports else ', no report'}\n$ {typed}\n{output[-4000:]}")
        report = json.loads(reports[0])
        if report["ranks"] != self.ranks:
            raise JobError(f"the job had {report['ranks']} ranks; does the launcher belong to this MPI?")
        if self.tcp and report.get("messages_sent", {}).get("shm"):
            raise JobError("messages went through shared memory in a job meant for TCP")
        if self.checked and not report.get("frames_checked"):
            raise JobError("no frame was checked in a job meant for pml=csum")
        return {
            (result["case"], metric): value
            for result in report["results"]
            for metric, value in result.items()
            if metric != "case"
        }


@functools.cache
def _build_c_loop(environment: Environment) -> Path:
    program = BENCH / "build" / "put"
    program.parent.mkdir(exist_ok=True)
    command = [str(environment.path / "bin/oshcc"), "-O3", str(BENCH / "suite/put.c"), "-o", str(program)]
    status, output = _execute(command, {})
    if status != 0:
        raise JobError(f"it did not compile\n$ {shlex.join(command)}\n{output[-4000:]}")
    return program


def _execute(command: list[str], variables: dict[str, str]) -> tuple[int | None, str]:
    """Return the exit status, None past the time limit, and the output."""
    # A file, not a pipe: a rank that outlived its launcher would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(TIME_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _end_group(process)
        log.seek(0)
        return status, log.read()


def _end_group(process: subprocess.Popen[bytes]) -> None:
    # Launchers move ranks into groups of their own, so first give the launcher time to end them.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE_SECONDS)
