"""Meeting Numba and numba-mpi, whichever is imported first. This imports neither, and nothing compiled.

Numba's entry points would be too late: it runs them on its first call, while other threads go on to compile.
"""

import functools
import importlib
import sys
import warnings
from collections.abc import Callable
from types import ModuleType

from ..system.import_hooks import intercept

_imported: set[str] = set()
_waiting: dict[str, list[Callable[[], None]]] = {}


def _register(module: str, consequence: str) -> None:
    try:
        importlib.import_module(module).register()
    except Exception as error:  # The program may use each without the other.
        warnings.warn(f"{consequence}: {error!r}", RuntimeWarning, stacklevel=2)


def _execute(library: ModuleType, run_body: Callable[[], None]) -> None:
    run_body()
    _imported.add(library.__name__)
    for action in _waiting[library.__name__]:
        action()


def _watch(library: str) -> None:
    if library not in _waiting:
        _waiting[library] = []
        if sys.modules.get(library):
            _imported.add(library)
        else:
            intercept(library, _execute)


@functools.cache
def register_after_import(library: str, module: str, consequence: str) -> None:
    """Call that module's `register` once the library's import is over. If that fails, warn."""
    _watch(library)
    if library in _imported:
        _register(module, consequence)
    else:
        _waiting[library].append(functools.partial(_register, module, consequence))


def watch_numba_mpi() -> None:
    """For the runner. There the engine may start in the midst of its import, whose end we have to see."""
    _watch("numba_mpi")


def _serve_numba() -> None:
    register_after_import("numba", f"{__package__}.numba_calls", "MPI's calls will not compile in this Numba")


def serve_cached_code() -> None:
    """Numba calls this before it loads code of ours, also in a program that has not started the engine."""
    from ..runtime.library import load_mpi

    load_mpi()
    _serve_numba()
    importlib.import_module(f"{__package__}.numba_calls").guard_parallel_loops()


def serve_compiled_code() -> None:
    """MPI is running."""
    _serve_numba()
    register_after_import(
        "numba_mpi",
        f"{__package__}.numba_mpi_calls",
        "numba-mpi stays on the MPI library, so set shared_world=on if its messages meet Python's",
    )
