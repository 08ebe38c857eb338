"""Running one benchmark as a job, with a time limit, and reading its report."""

import functools
import json
import os
import tempfile
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from suite.catalog import BENCHMARKS

from .environments import Environment
from .processes import BUILD_LIMIT_SECONDS, JobError, execute

BENCH = Path(__file__).resolve().parent.parent
SLICES = 15  # of a figure for which the best counts

Readings = dict[tuple[int | str, str], float]
"""Figures by case and metric."""


@dataclass(frozen=True)
class Job:
    """One launch. All the sizes and cases wanted of it are measured together."""

    environment: Environment
    impl: str
    benchmark: str
    ranks: int
    tcp: bool
    per_node: int = 1
    parameter: str = ""
    best: bool = False

    def __str__(self) -> str:
        if self.benchmark == "build":
            return "build and install from source"
        layout = (
            f"{self.ranks} ranks{' over TCP' if self.tcp else ''}{self.parameter and f', {self.parameter}'}"
        )
        return f"{self.benchmark}, {self.impl} on {self.environment.name}, {layout}"

    def run(self, cases: Collection[int | str], options: Sequence[str]) -> Readings:
        """Launch, wait, and return every figure reported. The options are osu.py's."""
        if self.benchmark == "build":
            return {("pip", "s"): _seconds_to_install(self.environment)}
        command, variables = self.environment.launch(self.ranks, self.tcp, self.per_node)
        listed = ",".join(map(str, sorted(case for case in cases if isinstance(case, int))))
        if self.impl == "c":
            command[-1:] = [str(_build_c_loop(self.environment)), listed]
        elif self.benchmark == "startup":
            command += [str(BENCH / "startup.py"), "--json"]
        else:
            command += [str(BENCH / "osu.py"), self.benchmark, "--impl", self.impl, "--json", *options]
            command += ["--sizes", listed] if listed else []
            command += ["--slices", str(SLICES)] if self.best else []
            if BENCHMARKS[self.benchmark].cases:
                command += ["--cases", ",".join(sorted(map(str, cases)))]
        variables["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle BLAS threads spin for a while after import

        with tempfile.TemporaryDirectory() as folder:
            if self.parameter:
                name, value = self.parameter.split("=")
                variables[f"OMPI_PY_MCA_{name}"] = value.replace("FILE", f"{folder}/{name}")
            output = execute(command, variables)
        reports = [line for line in output.splitlines() if line.startswith('{"benchmark"')]
        if not reports:
            raise JobError(f"no report\n{output[-4000:]}")
        report = json.loads(reports[0])
        if report["ranks"] != self.ranks:
            raise JobError(f"the job had {report['ranks']} ranks; does the launcher belong to this MPI?")
        if (
            self.tcp
            and self.per_node == 1
            and (report.get("messages_sent", {}).get("shm") or report.get("pes_in_reach"))
        ):
            raise JobError("data went through shared memory in a job meant for TCP")
        if self.parameter == "pml=csum" and not report.get("frames_checked"):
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
    execute([environment.path / "bin/oshcc", "-O3", BENCH / "suite/put.c", "-o", program], {})
    return program


def _seconds_to_install(environment: Environment) -> float:
    """Time `pip install CHECKOUT` into a new environment, on two CPUs and with no compiler cache."""
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    with tempfile.TemporaryDirectory() as home:
        execute([environment.path / "bin/python", "-m", "venv", home], {})
        start = time.perf_counter()
        command = ["taskset", "--cpu-list", cpus, f"{home}/bin/pip", "install", str(BENCH.parent)]
        execute(command, {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"}, BUILD_LIMIT_SECONDS)
        return time.perf_counter() - start
