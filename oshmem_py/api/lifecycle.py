"""Starting and ending: the calls, and what the import does by the options in `rc`."""

from __future__ import annotations

import enum
import os
from typing import NoReturn, SupportsIndex

from ompi_py import ParameterError
from ompi_py.instrument.record import start_wall_clock
from ompi_py.mca.kinds import Switch
from ompi_py.runtime import abort

from ..args.errors import integer
from ..runtime import startup
from ..runtime.options import Rc, rc
from ..runtime.world import running_world
from .measuring import measure_calls


class THREAD(enum.IntEnum):
    """Which threads may make calls: the only one, the one that started, one at a time, or any at any time."""

    SINGLE = 0
    FUNNELED = 1
    SERIALIZED = 2
    MULTIPLE = 3


THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE = THREAD


def init() -> None:
    """Start OpenSHMEM, and MPI if nobody has; or count one more start. Collective.

    Importing `shmem` is one start, unless `rc.initialize` is false.
    """
    startup.start()
    measure_calls()
    start_wall_clock()


def init_thread(requested: THREAD | int = THREAD_MULTIPLE) -> THREAD:
    """As `init`, and return the thread level granted, which is the highest to be had whatever is asked."""
    if requested not in list(THREAD):
        raise ValueError(f"init_thread(): requested must be a member of THREAD, not {requested!r}")
    init()
    return query_thread()


def finalize() -> None:
    """Balance one start, with a `barrier_all`. Collective, but a PE may just exit instead.

    The last one ends all teams and contexts, and leaves the arrays as plain ones. `init` may follow.
    """
    startup.stop()


def query_initialized() -> bool:
    """Whether OpenSHMEM is running. Any thread may ask at any time."""
    return startup.is_running()


def query_thread() -> THREAD:
    """The thread level granted: THREAD_MULTIPLE, unless the program has had MPI started at a lower one."""
    running_world("query_thread")
    from mpi4py import MPI

    return next(level for level in THREAD if getattr(MPI, f"THREAD_{level.name}") == MPI.Query_thread())


def global_exit(status: SupportsIndex = 0) -> NoReturn:
    """End every PE, whatever it is doing, and the job with this status. One PE calls it.

    Each PE has 5 s to flush its output and open files. No exit handler or `finally` clause runs.
    """
    number = integer("global_exit(): status", status)
    abort.abort_now("global_exit", number % 256)


def _switch(option: str) -> bool:
    value = getattr(rc, option)
    try:
        return value is not None and Switch().parse(value)
    except ValueError as error:
        raise ParameterError(f"bad value {value!r} for {_sources(option)}: {error}") from None


def _sources(option: str) -> str:
    return f"rc.{option} or SHMEM4PY_RC_{option.upper()}"


def _read_environment() -> None:
    for option in Rc.__annotations__:
        text = os.environ.get(f"SHMEM4PY_RC_{option.upper()}", "").strip().lower()
        if text:
            setattr(rc, option, text)
            if option != "thread_level":
                setattr(rc, option, _switch(option))


def start_on_import() -> None:
    _read_environment()
    if not _switch("initialize"):
        return
    if _switch("threads") and str(rc.thread_level).strip().upper() not in THREAD.__members__:
        levels = ", ".join(THREAD.__members__).lower()
        raise ParameterError(
            f"bad value {rc.thread_level!r} for {_sources('thread_level')}: expected one of {levels}"
        )
    init()
    if rc.finalize is None:
        rc.finalize = True
