"""The command, as each rank runs it."""

from __future__ import annotations

from collections.abc import Callable

from mpi4py import MPI

from ..runtime.startup import Runtime
from .findings import has_passed, judge
from .progress import Bar, reaches_terminal
from .report import as_json, as_text
from .rounds import Tester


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
    status = None
    if gathered is not None:
        hosts, accounts = zip(*gathered, strict=True)
        links = judge(hosts, accounts)
        show((as_json if wants_json else as_text)(links, hosts, "csum" if runtime.is_checked else "ob1"))
        status = int(not has_passed(links))
    status = native.bcast(status)
    native.Free()
    return int(status)
