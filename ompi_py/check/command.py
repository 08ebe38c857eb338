"""The command, as each rank runs it."""

from __future__ import annotations

import signal
from collections.abc import Callable

from mpi4py import MPI

from ..runtime import lifetime
from ..runtime.startup import Runtime
from .findings import has_passed, judge
from .progress import Bar, reaches_terminal
from .report import as_json, as_text
from .rounds import Tester

_SECONDS_TO_EXIT = 30


def _leave_without_draining() -> None:
    """The MPI library may be stuck on that link too. Then the alarm ends the job."""
    lifetime.write_off_frames()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_SECONDS_TO_EXIT)


def check(
    runtime: Runtime,
    show: Callable[[str], None],
    *,
    wants_json: bool,
    wants_bar: bool | None,
    repeats: int,
    patience: float,
) -> int:
    """Collective over an accelerated world. Rank 0 shows the findings, and all get the exit status."""
    native = runtime.world.Dup()
    bar = Bar(runtime.rank == 0 and (reaches_terminal() if wants_bar is None else wants_bar))
    ends = Tester(MPI.COMM_WORLD, native, patience).run(repeats, bar.show)
    gathered = native.gather((MPI.Get_processor_name(), ends))
    outcome = None
    if gathered is not None:
        hosts, accounts = zip(*gathered, strict=True)
        links = judge(hosts, accounts)
        show((as_json if wants_json else as_text)(links, hosts, "csum" if runtime.is_checked else "ob1"))
        outcome = has_passed(links), any(link.failure for link in links)
    is_sound, has_dead_link = native.bcast(outcome)
    native.Free()
    if has_dead_link:
        _leave_without_draining()
    return 0 if is_sound else 1
