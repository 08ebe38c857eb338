"""The command, as each rank runs it."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from mpi4py import MPI

from ...errors import StartupError
from ...runtime import quiesce
from ...runtime.startup import Runtime
from .findings import has_passed, judge
from .progress import Progress
from .report import as_json, as_text
from .rounds import Tester

_SECONDS_TO_EXIT = 30
_SECONDS_FOR_NEIGHBOURS = 10


def _leave_without_draining() -> None:
    """The MPI library may be stuck on that link too. Then the alarm ends the job."""
    quiesce.write_off_frames()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_SECONDS_TO_EXIT)


def _is_running(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def _outlast(pids: Iterable[int]) -> None:
    """Open MPI's launcher can hang if one rank exits with a failure while another is still finalizing."""
    MPI.Finalize()
    deadline = time.monotonic() + _SECONDS_FOR_NEIGHBOURS
    for pid in pids:
        while _is_running(pid) and time.monotonic() < deadline:
            time.sleep(0.01)


def check(
    runtime: Runtime,
    show: Callable[[str], None],
    *,
    wants_json: bool,
    wants_bar: bool | None,
    repeats: int,
    timeout: float,
) -> int:
    """Collective over an accelerated world. Rank 0 shows the findings, and has the exit status."""
    if runtime.lacks_helper:
        raise StartupError("ompi-py check needs MPI at THREAD_MULTIPLE in a job of several nodes")
    native = runtime.world.Dup()
    progress = Progress(native.rank == 0 and wants_bar)
    ends = Tester(MPI.COMM_WORLD, native, timeout).run(repeats, progress.show)
    gathered = native.gather((MPI.Get_processor_name(), os.getpid(), ends))
    links = []
    if gathered is not None:
        hosts, pids, accounts = zip(*gathered, strict=True)
        links = judge(hosts, accounts)
        show((as_json if wants_json else as_text)(links, hosts, "csum" if runtime.is_checked else "ob1"))
    has_dead_link = native.bcast(any(link.failure for link in links))
    native.Free()
    if has_dead_link:
        _leave_without_draining()
    if has_passed(links):
        return 0
    _outlast(pid for host, pid in zip(hosts[1:], pids[1:], strict=True) if host == hosts[0])
    return 1
