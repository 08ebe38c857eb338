"""Starting the profile and the trace. Whatever could keep them from being written is found now."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import stat
import sys
import tempfile
from typing import TYPE_CHECKING, NamedTuple

from ..compat.mpi4py_abi import follow_abort_status
from ..errors import ParameterError
from ..instrument.record import open_record, stop_wall_clock
from ..mca.settings import Settings
from . import collector, finalize
from .abort import abort_at_exit
from .steps import together

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from ..pml.create import Pml

_TRACE_BEGINS = b'{"traceEvents":'
# Without the working folder and PYTHONPATH, where a file of the program's could hide a standard module.
_WRITER = (
    "import sys; sys.path[:] = sys.argv[1], *filter(None, sys.path); import ompi_py; del sys.path[0]; "
    "from ompi_py.diagnose.profile.output import main; main()"
)


class Files(NamedTuple):
    """Rank 0's."""

    spool: int
    trace: int = -1
    trace_path: str = ""


def _keep(descriptor: int) -> int:
    """A copy that is none of the writer's descriptors, even if the standard streams are closed."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 4)


def _open_spool(folder: str | None) -> int:
    with tempfile.TemporaryFile(dir=folder) as spool:
        return _keep(spool.fileno())


def _open_trace(path: str) -> Files:
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError("it is not a regular file")
    with open(path, "a+b") as trace:
        trace.seek(0)
        # As after `--mca trace solver.py input.dat`, where the value was forgotten.
        if not _TRACE_BEGINS.startswith(trace.read(len(_TRACE_BEGINS))):
            raise OSError("it exists and is not a trace, so it is left as it is")
        spool = _open_spool(os.path.dirname(os.path.realpath(path)))  # /tmp may be small, or memory.
        descriptor = _keep(trace.fileno())
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Some cluster file systems have no locks.
        if error.errno in (errno.EACCES, errno.EAGAIN):
            raise OSError("another job is going to write its trace there") from None
    os.ftruncate(descriptor, 0)
    return Files(spool, descriptor, path)


def open_files(settings: Settings, world: Intracomm) -> Files | None:
    if world.rank != 0:
        return None
    if not os.access(sys.executable or "", os.X_OK):
        raise ParameterError(
            "profile and trace need sys.executable to name a Python, to write them at the end"
        )
    if not settings.is_on("trace"):
        return Files(_open_spool(None))
    path = os.path.abspath(settings.word("trace"))
    if world.Get_parent():  # A spawned job inherits the parameter.
        stem, suffix = os.path.splitext(path)
        path = f"{stem}.{os.uname().nodename}.{os.getpid()}{suffix}"
    try:
        return _open_trace(path)
    except OSError as error:
        problem = error.strerror or error
        raise ParameterError(
            f"{settings['trace'].source}: cannot write the trace to {path!r}: {problem}"
        ) from None


def start(settings: Settings, world: Intracomm, pml: Pml, node_of: list[int], files: Files | None) -> None:
    """Collective."""
    comm, hosts = world.Dup(), world.gather(os.uname().nodename)
    is_traced = settings.is_on("trace")

    def open_all() -> None:
        open_record(world.size, settings.number("trace_buffer") if is_traced else 0)
        collector.open_collector(pml, comm, sorted(set(node_of)) if is_traced else [])
        finalize.call_when_python_ends(stop_wall_clock)
        follow_abort_status(sys.modules["mpi4py.MPI"], abort_at_exit)
        if files is None:
            return
        folders = []
        with contextlib.suppress(FileNotFoundError):  # The working one has been deleted.
            folders = [os.path.abspath(folder) for folder in ("", *sys.path[:1])]
        job = {
            "hosts": hosts,
            "node_of": node_of,
            "profile": settings.is_on("profile"),
            "trace": files.trace_path,
            "folders": folders,
        }
        installed_in = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        command = [os.fsencode(word) for word in (sys.executable, "-c", _WRITER, installed_in)]
        environment = [name + b"=" + value for name, value in os.environb.items() if name != b"PYTHONPATH"]
        collector.open_spool(files.spool, files.trace, json.dumps(job).encode(), command, environment)

    together(world, open_all)
    collector.compare_clocks()
