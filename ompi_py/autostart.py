"""Installing as soon as MPI runs, whether the import of `mpi4py.MPI` starts it or the program does later."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable
from types import ModuleType

from . import install
from .system.import_hooks import intercept


def _replace_everywhere(mpi: ModuleType, name: str, replacement: Callable[..., object]) -> None:
    """Also in the modules that have already said `from mpi4py.MPI import Init`.

    Through such a name a program would start MPI without us, or a second time after OpenSHMEM has.
    """
    original = getattr(mpi, name)
    for holder in gc.get_referrers(original):
        if isinstance(holder, dict) and "__name__" in holder:
            holder.update({key: replacement for key, value in holder.items() if value is original})
    setattr(mpi, name, functools.update_wrapper(replacement, original, updated=()))


def replace_init(mpi: ModuleType, init_thread: Callable[..., int]) -> None:
    """Have both `MPI.Init` and `MPI.Init_thread` call `init_thread`, the former with no argument."""

    def init() -> None:
        init_thread()  # MPI_Init may provide any level, and the helper thread needs the highest.

    _replace_everywhere(mpi, "Init", init)
    _replace_everywhere(mpi, "Init_thread", init_thread)


@functools.cache
def _install_on_init(mpi: ModuleType) -> None:
    start = mpi.Init_thread

    def init_thread(required: int = mpi.THREAD_MULTIPLE) -> int:
        provided: int = start(required)
        install()
        return provided

    replace_init(mpi, init_thread)


def install_once_started(mpi: ModuleType) -> None:
    """Install now, or, if `mpi4py.rc` says that the program starts MPI itself, when it does."""
    if not mpi.Is_initialized():
        _install_on_init(mpi)
    elif not mpi.Is_finalized():
        install()


def _execute_and_install(mpi: ModuleType, run_body: Callable[[], None]) -> None:
    from .runtime.library import execute_mpi

    execute_mpi(mpi, run_body)
    install_once_started(mpi)


def install_on_import() -> None:
    """Install when the program imports `mpi4py.MPI`. Until then nothing is loaded, not even NumPy."""
    if "mpi4py.MPI" in sys.modules:  # By sitecustomize, or by a tool that runs us.
        install_once_started(sys.modules["mpi4py.MPI"])
    else:
        intercept("mpi4py.MPI", _execute_and_install)
