"""Finding out that this rank's program has failed, and why. `finalize` does the rest.

This is no `sys.excepthook`, which the program may replace, and which also sees exceptions that it survives.
It looks at what Python has reported once Python begins to shut down, before any thread is joined.
"""

from __future__ import annotations

import contextlib
import signal
import sys
from types import ModuleType
from typing import NamedTuple, TypeVar

from ..compat.cpython import call_before_joining_threads, will_reraise
from ..errors import ParameterError, PeerError
from ..mca import settings
from ..mca.settings import Settings
from .fork import is_forked_child

Error = TypeVar("Error", bound=BaseException)

_ending: BaseException | None = None


class Failure(NamedTuple):
    status: int
    cause: str
    is_consequence: bool
    """Of another rank's leaving."""


def note_as_common(error: Error) -> Error:
    """Every rank is raising this, so they can end in the ordinary way, each with its traceback."""
    vars(error)["_is_common"] = True
    return error


def is_common(error: BaseException) -> bool:
    return "_is_common" in vars(error)


def note_ending(error: BaseException) -> None:
    """For a runner, which sees SystemExit too. Python keeps no record of that."""
    global _ending
    _ending = error


def _uncaught_exception() -> BaseException | None:
    traceback = getattr(sys, "last_traceback", None)
    # Debuggers and test tools leave here what they have caught, and a program that embeds Python lives on.
    if traceback is None or traceback.tb_frame.f_back is not None or not sys.orig_argv:
        return None
    return getattr(sys, "last_value", None)


def settings_or_defaults() -> Settings:
    try:
        return settings.current()
    except ParameterError:
        return Settings({}, {})


def counts_failures() -> bool:
    is_interactive = sys.flags.inspect or hasattr(sys, "ps1")
    return not is_interactive and not is_forked_child() and settings_or_defaults().is_on("abort_on_exception")


def _failure_by(error: BaseException | None) -> Failure | None:
    if error is None or isinstance(error, GeneratorExit) or is_common(error) or not counts_failures():
        return None
    if isinstance(error, SystemExit):
        status = error.code % 256 if isinstance(error.code, int) else int(error.code is not None)
        return Failure(status, f"exit status {status}", False) if status else None
    cause = type(error).__name__
    with contextlib.suppress(Exception):  # `__str__` is the program's.
        cause += f": {str(error).splitlines()[0]}"
    status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return Failure(status, cause, isinstance(error, PeerError))


def failure_under_way() -> Failure | None:
    """That of an exception on its way up this thread's stack, which the program may still catch."""
    _, error, traceback = sys.exc_info()
    return _failure_by(error) if traceback is not None and will_reraise(traceback.tb_frame) else None


def _started_mpi() -> ModuleType | None:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi is not None and mpi.Is_initialized() else None


def _say(world_rank: int, text: str) -> None:
    with contextlib.suppress(Exception):  # The streams may be closed.
        sys.stderr.write(f"ompi-py: rank {world_rank} {text}\n")
        sys.stderr.flush()
        sys.stdout.flush()  # An exit handler may never let go of the GIL.


def _fail_if_ended_badly() -> None:
    error, mpi = _ending or _uncaught_exception(), _started_mpi()
    failure = _failure_by(error)
    if failure is None or mpi is None:
        return
    if not mpi.Is_finalized():
        if mpi.COMM_WORLD.size > 1 or mpi.Comm.Get_parent():
            if not (failure.is_consequence or isinstance(error, SystemExit)):
                _say(mpi.COMM_WORLD.rank, f"has failed with {failure.cause}")
        elif _ending is None:  # Under a runner, it may have spawned.
            return
    try:
        from .finalize import fail

        fail(mpi, failure, settings_or_defaults().fraction("exit_grace"))
    except Exception:  # The rank has run out of descriptors or memory.
        mpi.COMM_WORLD.Abort(failure.status)


def abort_if_stranding(error: Exception) -> None:
    """For a failure in the midst of collective calls, which the peers can never leave, caught or not."""
    mpi = _started_mpi()
    if mpi is not None and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1 and counts_failures():
        sys.__excepthook__(type(error), error, error.__traceback__)
        _say(mpi.COMM_WORLD.rank, "ends the job because of that failure, of which the others cannot be told")
        try:
            from .abort import abort_now

            abort_now("start-up", 1)
        finally:
            mpi.COMM_WORLD.Abort(1)


def watch() -> None:
    """From now on, a failure of this rank, though not of a child that it forks, ends the job."""
    call_before_joining_threads(_fail_if_ended_badly)
