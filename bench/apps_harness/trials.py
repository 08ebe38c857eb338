"""Measuring one program on one MPI: pairs of jobs for the speed-up, and one more job for the profile."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from comparison.environments import Environment

from . import turns
from .catalog import Program
from .estimates import Pair, busiest_share

PROFILED_RUNS = 5
# It says when it has started, and ends if we are killed.
SPIN = "import os, sys\nprint(flush=True)\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"


@dataclass(frozen=True)
class Conditions:
    """What all the jobs of one command have in common."""

    time_limit: int  # for each job
    tcp: bool = False
    busy: bool = False


def time_pair(
    program: Program, environment: Environment, conditions: Conditions, runner_first: bool, seconds: float
) -> Pair:
    """Launch the program both ways, and alternate between the two jobs in the order ABBA."""
    order = [runner_first, not runner_first]
    with contextlib.ExitStack() as stack:
        jobs = {
            runner: stack.enter_context(_launch(program, environment, conditions, runner)) for runner in order
        }
        for job in jobs.values():
            job.run()  # to warm up
        stack.enter_context(_competition(conditions))
        pair: list[tuple[float, float]] = []
        end = time.monotonic() + seconds
        while not pair or len(pair) % 2 or time.monotonic() < end:
            took = {runner: max(rank["seconds"] for rank in jobs[runner].run()) for runner in order}
            pair.append((took[False], took[True]))
            order.reverse()
    return pair


def profile_share(program: Program, environment: Environment, conditions: Conditions) -> float:
    """Return the share of time in communication with the runner."""
    with _launch(program, environment, conditions, runner=True, profile=True) as job:
        job.run()
        with _competition(conditions):
            return busiest_share([job.run() for _ in range(PROFILED_RUNS)])


def _launch(
    program: Program, environment: Environment, conditions: Conditions, runner: bool, profile: bool = False
) -> contextlib.AbstractContextManager[turns.LiveJob]:
    command, variables = environment.launch(turns.RANKS, conditions.tcp)
    # Not in the checkout's root, where `-m` would find the uncompiled sources.
    command[1:1] = ["-wdir", str(program.script.parent)]
    command += [*(["-m", "ompi_py"] if runner else []), str(program.script), *program.arguments]
    variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    if profile:
        variables["OMPI_PY_MCA_profile"] = "on"
    return turns.launch(command, variables, runner, conditions.time_limit)


@contextlib.contextmanager
def _competition(conditions: Conditions) -> Iterator[None]:
    """Keep one process busy, if asked, wherever the scheduler puts it."""
    if not conditions.busy:
        yield
        return
    command = [sys.executable, "-S", "-c", SPIN, str(os.getpid())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield
        finally:
            process.kill()
