"""A progress bar on rank 0's standard error, if that ends on a terminal."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

_LAUNCHERS = ("mpiexec", "mpirun", "prterun", "orterun", "srun")
_WIDTH = 30
_SECONDS_PER_FRAME = 0.1


def _launcher() -> Path | None:
    """Its folder in /proc, if it is among our ancestors on this host."""
    folder = Path("/proc", str(os.getppid()))
    while folder.name not in ("0", "1"):
        name, _, fields = (folder / "stat").read_text().partition("(")[2].rpartition(")")
        if name.startswith(_LAUNCHERS):
            return folder
        folder = folder.with_name(fields.split()[1])
    return None


def reaches_terminal() -> bool:
    """A launcher gives its ranks pipes, or terminals of its own making, so only its own output tells."""
    try:
        launcher = _launcher()
        if launcher is not None:
            return os.readlink(launcher / "fd" / "2").startswith(("/dev/pts/", "/dev/tty"))
    except OSError:
        return False
    return sys.stderr.isatty()


class Bar:
    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._next_frame = 0.0

    def show(self, done: int, total: int) -> None:
        """The full bar stays: a launcher may pass on the table before or after anything that erased it."""
        if self._is_shown and (done == total or time.monotonic() >= self._next_frame):
            self._next_frame = time.monotonic() + _SECONDS_PER_FRAME
            bar = f"\r[{'#' * (_WIDTH * done // total):.<{_WIDTH}}] {done} of {total} rounds"
            print(bar, end="\n" * (done == total), file=sys.stderr, flush=True)
