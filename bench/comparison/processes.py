"""Running a command with a time limit, so that nothing of it is left behind."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

TIME_LIMIT_SECONDS = 180
BUILD_LIMIT_SECONDS = 1200
GRACE_SECONDS = 5


class JobError(Exception):
    """The job gave no figures that can be trusted."""


def unwind_on_signals() -> None:
    """A command has its own process group, so it ends with us only if we unwind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def execute(
    command: Sequence[str | Path], variables: Mapping[str, str], limit: int = TIME_LIMIT_SECONDS
) -> str:
    """Return the output of a command that succeeds."""
    # A file, not a pipe: a rank that outlived its launcher would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _end_group(process)
        log.seek(0)
        output = log.read()
    if status != 0:
        ending = f"no end within {limit} s" if status is None else f"exit status {status}"
        typed = shlex.join([*(f"{name}={value}" for name, value in variables.items()), *map(str, command)])
        raise JobError(f"{ending}\n$ {typed}\n{output[-4000:]}")
    return output


def _end_group(process: subprocess.Popen[bytes]) -> None:
    # Launchers move ranks into groups of their own, so first give the launcher time to end them.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE_SECONDS)
