"""Ending the job when an exception ends one rank's program.

The peers may be waiting for that rank, while finalizing MPI would have it wait for them. This is no
`sys.excepthook`, which the program may replace, and which also reports exceptions that it survives. It looks
at what Python has reported once Python begins to shut down, before any thread is joined.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from types import ModuleType
from typing import TypeVar

from ..errors import ParameterError
from ..mca import settings

GRACE_SECONDS = 0.5
"""For the failed rank's threads and exit handlers."""
PATIENCE_SECONDS = 0.5
"""After that, for all ranks to flush their output."""
FORKED_CHILD = "this process is a forked child; only the rank that mpiexec started can communicate"

Error = TypeVar("Error", bound=BaseException)

_watched_process = 0
_runners_ending: BaseException | None = None


def note_as_common(error: Error) -> Error:
    """Every rank is raising this, so they can end in the ordinary way, each with its traceback."""
    vars(error)["_is_common"] = True
    return error


def is_common(error: BaseException) -> bool:
    return "_is_common" in vars(error)


def note_ending(error: BaseException) -> None:
    """For a runner, which sees `sys.exit` too, and aborts even a job of one rank: it may have spawned."""
    global _runners_ending
    _runners_ending = error


def _uncaught_exception() -> BaseException | None:
    traceback = getattr(sys, "last_traceback", None)
    # Debuggers and test tools leave here what they have caught, and a program that embeds Python lives on.
    if traceback is None or traceback.tb_frame.f_back is not None or not sys.orig_argv:
        return None
    return getattr(sys, "last_value", None)


def _status_of(error: BaseException) -> int:
    if isinstance(error, SystemExit):
        return error.code % 256 if isinstance(error.code, int) else int(error.code is not None)
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def _is_wanted() -> bool:
    if sys.flags.inspect or hasattr(sys, "ps1") or os.getpid() != _watched_process:
        return False
    try:
        return settings.current().is_on("abort_on_exception")
    except ParameterError:
        return True


def _running_mpi() -> ModuleType | None:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized() else None


def _announce(mpi: ModuleType, cause: str) -> None:
    world = mpi.COMM_WORLD
    with contextlib.suppress(Exception):  # The streams may be closed.
        sys.stderr.write(f"ompi-py: rank {world.rank} of {world.size} ends the job because of {cause}\n")
        sys.stderr.flush()
        sys.stdout.flush()  # An exit handler may never let go of the GIL.


def _abort_if_failed() -> None:
    error, mpi = _runners_ending or _uncaught_exception(), _running_mpi()
    if error is None or mpi is None:
        return
    status = _status_of(error)
    is_alone = mpi.COMM_WORLD.size == 1 and not mpi.Comm.Get_parent()
    if status == 0 or is_common(error) or not _is_wanted() or (is_alone and _runners_ending is None):
        return
    is_urgent = not (is_alone or isinstance(error, SystemExit))
    cause = f"an uncaught {type(error).__name__}" if is_urgent else f"its exit status, {status}"
    try:
        from .aborting import abort_at_exit

        abort_at_exit(status, GRACE_SECONDS if is_urgent else None, PATIENCE_SECONDS)
    except Exception:  # The rank has run out of descriptors or memory.
        _announce(mpi, cause)
        mpi.COMM_WORLD.Abort(status)
    if not is_alone:
        _announce(mpi, cause)


def abort_if_stranding(error: Exception) -> None:
    """For a failure in the midst of collective calls, which the peers can never leave, caught or not."""
    mpi = _running_mpi()
    if mpi is not None and mpi.COMM_WORLD.size > 1 and _is_wanted():
        sys.__excepthook__(type(error), error, error.__traceback__)
        _announce(mpi, "that failure, of which the other ranks cannot be told")
        try:
            from .aborting import abort_now

            abort_now("start-up", 1)
        finally:
            mpi.COMM_WORLD.Abort(1)


def report_exception_under_way(rank: int) -> None:
    """For a rank that is stopped inside `finally: MPI.Finalize()`, where Python has yet to say why."""
    with contextlib.suppress(Exception):
        state: object = sys._current_exceptions()[threading.main_thread().ident or 0]
        error = state[1] if isinstance(state, tuple) else state  # A tuple until Python 3.11.
        if isinstance(error, Exception):
            sys.__excepthook__(type(error), error, error.__traceback__)
            sys.stderr.write(f"ompi-py: rank {rank} was finalizing MPI because of that exception\n")


def refuse_forked_child(call: str) -> None:
    if os.getpid() != _watched_process:
        raise RuntimeError(f"{call}: {FORKED_CHILD}")


def _watch_unless_forked_from_a_rank() -> None:
    global _watched_process
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized():
        _watched_process = os.getpid()


def watch() -> None:
    """From now on, a failure of this rank, though not of a child that it forks, ends the job."""
    global _watched_process
    _watched_process = os.getpid()
    os.register_at_fork(after_in_child=_watch_unless_forked_from_a_rank)
    join_threads = threading._shutdown  # type: ignore[attr-defined]  # The first thing that Python calls.

    def shut_down() -> None:
        try:
            _abort_if_failed()
        finally:
            join_threads()

    threading._shutdown = shut_down  # type: ignore[attr-defined]
