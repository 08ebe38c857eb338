"""Installing as soon as MPI runs, whether the import of `mpi4py.MPI` starts it or the program does later."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
import warnings
from collections.abc import Callable
from types import ModuleType

from . import install
from .compiled.hooks import serve_compiled_code, watch_numba_mpi
from .errors import ParameterError
from .mca import settings
from .mca.kinds import Switch
from .system.import_hooks import intercept

VARIABLE = "OMPI_PY_AUTOSTART"
_STARTED_ELSEWHERE = (
    "compiled code had started MPI when mpi4py was imported, so every call stayed on the MPI library; "
    "import mpi4py.MPI first, or call ompi_py.install() on all ranks"
)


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
    from .runtime.library import refuse_foreign_launcher, warning_if_mpi_is_slow

    start = mpi.Init_thread

    def init_thread(required: int = mpi.THREAD_MULTIPLE) -> int:
        refuse_foreign_launcher(mpi)
        with warning_if_mpi_is_slow():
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


def _stay_native(rank: int) -> None:
    """Whoever has asked for a profile or for checksums must hear that there are none."""
    from .diagnose import statistics
    from .runtime.fork import is_forked_child
    from .runtime.startup import running

    def report() -> None:
        if running() is None and not is_forked_child():
            sys.stderr.write(f"ompi-py profile: nothing was measured on rank {rank}: {_STARTED_ELSEWHERE}\n")

    if settings.current().is_measured:
        statistics.why_unmeasured = _STARTED_ELSEWHERE
        atexit.register(report)
    if settings.current().components("pml")[:1] == ["csum"]:
        warnings.warn(f"ompi-py: pml=csum checks nothing: {_STARTED_ELSEWHERE}", RuntimeWarning, stacklevel=1)


def _execute_and_install(mpi: ModuleType, run_body: Callable[[], None]) -> None:
    from .runtime.library import execute_mpi

    if not execute_mpi(mpi, run_body):
        install_once_started(mpi)
    elif not mpi.Is_finalized():  # Then nothing says that all ranks make this import.
        _stay_native(mpi.COMM_WORLD.rank)
        serve_compiled_code()


def install_on_import() -> None:
    """Install when the program imports `mpi4py.MPI`. Until then nothing is loaded, not even NumPy."""
    watch_numba_mpi()
    if "mpi4py.MPI" in sys.modules:  # By sitecustomize, or by a tool that runs us.
        install_once_started(sys.modules["mpi4py.MPI"])
    else:
        intercept("mpi4py.MPI", _execute_and_install)


def obey_environment() -> None:
    """For ompi_py_autostart.pth, as Python starts."""
    value = os.environ[VARIABLE]
    try:
        is_on = value.strip() and Switch().parse(value)
    except ValueError as error:
        problem = ParameterError(f"environment {VARIABLE}: bad value {value!r}: {error}")

        def refuse(mpi: ModuleType, run_body: Callable[[], None]) -> None:
            raise problem  # Python would go on after an error in a .pth file, and so run without us.

        intercept("mpi4py.MPI", refuse)
    else:
        if is_on:
            install_on_import()
