"""Fast messages between Python processes, beside mpi4py.

`from ompi_py import MPI` stands in for `from mpi4py import MPI`. Importing this package alone starts nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from .errors import ParameterError, StartupError
from .mca.settings import configure

if TYPE_CHECKING:
    from mpi4py import MPI as _MPI

_Intracomm = TypeVar("_Intracomm", bound="_MPI.Intracomm")

__version__ = "0.1.0"
__all__ = ["ParameterError", "StartupError", "accelerate", "configure", "install", "native", "stats"]


def _check_intracomm(call: str, comm: object) -> None:
    from .runtime.library import load_mpi

    if not isinstance(comm, load_mpi().Intracomm):
        raise TypeError(f"{call}() needs an MPI.Intracomm, not {type(comm).__name__}")
    if not comm:
        raise ValueError(f"{call}(): the communicator is null or has been freed")


def install() -> None:
    """Move COMM_WORLD and COMM_SELF to our engine, starting MPI if need be. Collective over the world."""
    from .runtime.startup import start
    from .runtime.steps import Steps

    step = Steps("ompi-py")
    runtime = start(step)
    from mpi4py import MPI

    from .comm import acceleration, communicator

    if not communicator.is_accelerated(MPI.COMM_WORLD):
        with step("routing and coll"):
            acceleration.accelerate(runtime, MPI.COMM_WORLD)
            acceleration.accelerate(runtime, MPI.COMM_SELF)
        if runtime.rank == 0 and runtime.settings.is_on("timing"):
            step.print_times()


def accelerate(comm: _Intracomm) -> _Intracomm:
    """Move one communicator to our engine, and return it. Collective over `comm`.

    No native message may be pending on it. If the engine is not running yet, `comm` must span the world.
    """
    from .runtime.startup import running, start
    from .runtime.steps import Steps

    _check_intracomm("accelerate", comm)
    from mpi4py import MPI

    if running() is None and comm.size != MPI.COMM_WORLD.size:
        raise StartupError(
            "accelerate(): starting the engine takes every rank, and this communicator lacks some; "
            "first call ompi_py.install(), or accelerate a communicator that spans the world"
        )
    runtime = start(Steps("ompi-py"))
    from .comm import acceleration

    acceleration.accelerate(runtime, comm)
    return comm


def native(comm: _Intracomm) -> _Intracomm:
    """A duplicate of `comm` that stays on native MPI. Collective over `comm`."""
    _check_intracomm("native", comm)
    return comm.Dup()


def stats() -> dict[str, Any]:
    """This rank's counters: messages and bytes by transport and by peer, and calls passed to native MPI."""
    from .runtime import statistics

    return statistics.stats()
