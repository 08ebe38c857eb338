"""Fast messages between Python processes, beside mpi4py.

`from ompi_py import MPI` stands in for `from mpi4py import MPI`. Importing this package alone starts nothing.
"""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any, TypeVar

from .errors import (
    DeadlockError,
    MixedTrafficError,
    ParameterError,
    PeerError,
    StartupError,
    UnknownMpi4pyError,
    WaitTimeout,
)
from .libraries import Finder as _Finder
from .mca.settings import configure

if TYPE_CHECKING:
    from mpi4py import MPI as _MPI

    from .binding.errors import ChecksumError
    from .runtime.startup import Runtime
    from .runtime.steps import Steps

sys.meta_path.insert(0, _Finder)

_Intracomm = TypeVar("_Intracomm", bound="_MPI.Intracomm")

__version__ = "0.2.0"
__all__ = [
    "ChecksumError",
    "DeadlockError",
    "MixedTrafficError",
    "ParameterError",
    "PeerError",
    "StartupError",
    "WaitTimeout",
    "accelerate",
    "configure",
    "install",
    "native",
    "share",
    "stats",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        """ChecksumError is an MPI.Exception, so naming it imports mpi4py.MPI."""
        if name != "ChecksumError":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .runtime.library import load_mpi

        load_mpi()
        from .binding.errors import ChecksumError

        return ChecksumError


def _check_intracomm(call: str, comm: object) -> None:
    from .runtime.library import load_mpi

    if not isinstance(comm, load_mpi().Intracomm):
        raise TypeError(f"{call}() needs an MPI.Intracomm, not {type(comm).__name__}")
    if not comm:
        raise ValueError(f"{call}(): the communicator is null or has been freed")


def _start(step: Steps, among: _MPI.Intracomm | None = None) -> Runtime | None:
    """None, on every rank, if we cannot work on this mpi4py."""
    with step("start MPI"):
        from .compiled.hooks import serve_compiled_code
        from .diagnose.watcher import watch_waits
        from .runtime.startup import start
    try:
        runtime = start(step, watch_waits, among)
    except UnknownMpi4pyError as error:
        if (among or sys.modules["mpi4py.MPI"].COMM_WORLD).rank == 0:
            warnings.warn(f"{error}; every call stays on the MPI library", RuntimeWarning, stacklevel=1)
        return None
    serve_compiled_code()
    return runtime


def install() -> None:
    """Move COMM_WORLD and COMM_SELF to our engine, starting MPI if need be. Collective over the world.

    In a job of several nodes they stay native if any rank runs MPI below THREAD_MULTIPLE.
    """
    from .runtime.steps import Steps

    step = Steps("ompi-py")
    if (runtime := _start(step)) is None:
        return
    from mpi4py import MPI

    with step("routing and coll"):
        from .binding.install import finish_start, is_settled

    if comms := [comm for comm in (MPI.COMM_WORLD, MPI.COMM_SELF) if not is_settled(comm)]:
        finish_start(runtime, step, *comms)


def _take_up(call: str, comm: _MPI.Intracomm) -> None:
    from .runtime.startup import running
    from .runtime.steps import Steps

    _check_intracomm(call, comm)
    step = Steps("ompi-py")
    starts_engine = running() is None
    if (runtime := _start(step, comm)) is None:
        return
    with step("routing and coll"):
        from .binding import install as binding

    if starts_engine:
        binding.finish_start(runtime, step, comm, shares=call == "share")
    else:
        binding.accelerate(runtime, comm, shares=call == "share")


def accelerate(comm: _Intracomm) -> _Intracomm:
    """Move a communicator and its future children to our engine, and return it.

    Collective over `comm`. No native message may be pending on it. If the engine is not running yet, it
    starts on these ranks alone. It stays native where `install` would leave the world so.
    """
    _take_up("accelerate", comm)
    return comm


def share(comm: _Intracomm) -> _Intracomm:
    """Leave a communicator's own traffic to MPI, where compiled code can take part in it, and return it.

    Its future children are accelerated. Collective over `comm`. No message of ours may be pending on it.
    """
    _take_up("share", comm)
    return comm


def native(comm: _Intracomm) -> _Intracomm:
    """A duplicate of `comm` that stays on native MPI. Collective over `comm`."""
    _check_intracomm("native", comm)
    from mpi4py import MPI

    from .compat.mpi4py_abi import find_obstacle
    from .compat.mpi4py_types import original
    from .runtime.startup import running

    duplicate: _Intracomm = original(MPI.Comm, "Dup")(comm)
    runtime = running()
    if runtime.is_checked if runtime else not find_obstacle(MPI):
        from .binding.csum_coverage import note_as_chosen

        note_as_chosen(duplicate)
    return duplicate


def stats() -> dict[str, Any]:
    """This rank's counters: traffic by transport and by peer, collectives, native calls, and the profile."""
    from .diagnose import statistics

    return statistics.stats()
