"""Registering the calls with Numba once both it and `shmem` are imported, in whichever order.

Numba's entry points would be too late: it runs them on its first call, while other threads go on to compile.
"""

import sys
import warnings
from collections.abc import Callable
from types import ModuleType

from ompi_py.system.import_hooks import intercept


def _register() -> None:
    try:
        from .numba_calls import register

        register()
    except Exception as error:  # The program may use each without the other.
        warnings.warn(f"shmem's calls will not compile in this version of Numba: {error!r}", stacklevel=2)


def _execute_and_register(numba: ModuleType, run_body: Callable[[], None]) -> None:
    run_body()
    _register()


def register_with_numba() -> None:
    if sys.modules.get("numba"):
        _register()
    else:
        intercept("numba", _execute_and_register)
