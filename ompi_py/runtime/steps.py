"""Start-up as named steps: each is timed, and a failure on any rank is raised on all, naming its step.

That holds for what is done `together`. Any other failure leaves the peers inside a collective call, and so
ends the job.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from ..errors import ParameterError, StartupError
from ..system.alarm import Alarm
from .fork import refuse_forked_child
from .uncaught import abort_if_stranding, is_common, note_as_common, settings_or_defaults

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Result = TypeVar("Result")

_WHY_RANKS_STAY_AWAY = """\
  Start-up is collective. Another rank may only be slow, or it may never come:
  - It is not Python. Run without the runner, and call ompi_py.accelerate(comm) on a communicator of the
    Python ranks.
  - It runs without the runner or OMPI_PY_AUTOSTART, does not make this import, or first makes another
    collective call or lets compiled code start MPI. Have all ranks begin with the same import.
  - It has failed. Look for its traceback.
"""


def warning_if_long(seconds: float, awaited: str, causes: str) -> Alarm:
    text = f"ompi-py: {awaited} after start_warning={seconds:g} s, and goes on waiting.\n{causes}"
    return Alarm(seconds, text)


def together(comm: Intracomm, action: Callable[[], Result]) -> Result:
    """Collective. Do something local. If it fails on any rank, all raise, so none is left waiting."""
    from mpi4py import MPI

    cause = None
    try:
        result = action()
    except Exception as error:
        cause = error
    first_failed = memoryview(bytearray(4)).cast("i")
    first_failed[0] = comm.size if cause is None else comm.rank
    # MPICH hangs in the fifth blocking collective of neighbours whose thread levels differ.
    comm.Iallreduce(MPI.IN_PLACE, first_failed, MPI.MIN).Wait()
    rank = first_failed[0]
    if rank == comm.size:
        return result
    is_parameter, text = comm.bcast((isinstance(cause, ParameterError), str(cause) or repr(cause)), rank)
    if is_parameter:  # Its text says all, and a trace of our parser would bury that.
        raise note_as_common(ParameterError(f"on rank {rank}: {text}"))
    raise note_as_common(StartupError(f"on rank {rank}: {text}")) from cause


class Steps:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seconds: dict[str, float] = {}
        self._patience = settings_or_defaults().fraction("start_warning")
        refuse_forked_child(f"{package} could not start")

    def _warning(self, name: str) -> Alarm:
        rank = sys.modules["mpi4py.MPI"].COMM_WORLD.rank
        awaited = f"rank {rank} is still in the step {name!r} of start-up"
        return warning_if_long(self._patience, awaited, _WHY_RANKS_STAY_AWAY)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            with nullcontext() if name == "start MPI" else self._warning(name):  # That has its own.
                yield
        except Exception as error:
            kind = ParameterError if isinstance(error, ParameterError) else StartupError
            cause = error.__cause__ if isinstance(error, ParameterError | StartupError) else error
            named = kind(f"{self._package} could not start, in the step {name!r}: {error}")
            named.__cause__ = cause
            # What a step finds wrong with the parameters that all ranks share, it finds on all.
            if is_common(error) or kind is ParameterError:
                note_as_common(named)
            else:
                abort_if_stranding(named)
            raise named from cause
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - started

    def print_times(self) -> None:
        rows = [*self._seconds.items(), ("total", sum(self._seconds.values()))]
        sys.stderr.write(
            "".join(f"{self._package} start-up: {name:<24}{1e3 * s:9.2f} ms\n" for name, s in rows)
        )
        sys.stderr.flush()
