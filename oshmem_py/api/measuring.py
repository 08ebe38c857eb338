"""Having the calls of `shmem` measured, for the profile and the trace.

That is settled at the import, since programs and Numba keep the functions that they find there.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

from ompi_py import ParameterError
from ompi_py.compat.mpi4py_types import original, replace
from ompi_py.instrument.wrapper import MethodWrapper, Trait, Wrapper
from ompi_py.mca import settings

from ..args.handles import ContextHandle, TeamHandle
from .indexing import RemoteArray
from .locks import Lock
from .teams import Ctx, Team

_LOCAL = r"init.*|query_.*|info_.*|.*_accessible|my_pe|n_pes|pcontrol|ptr|remote|fromalloc|global_exit"
_TRAITS = {
    r"test.*|Lock.acquire": Trait.POLL,
    r"test_lock": Trait.TRUE_IF_IN_VAIN,
    r"(i|ib)?(put|get).*|p|g|atomic_.*|signal_(set|add|fetch)|.*(fence|quiet)|remote": Trait.ONE_SIDED,
    r"broadcast|f?collect|alltoalls?|exchange|.*reduce|.*scan": Trait.BUFFERS,
}
_METHODS: dict[type, str] = {
    TeamHandle: "barrier sync",
    Team: "split split_strided split_2d destroy",
    ContextHandle: "fence quiet",
    Ctx: "pe_quiet destroy session_stop",
    Lock: "acquire release __enter__ __exit__ destroy",
}
_CLASS_NAMES: dict[type, str] = {TeamHandle: "Team", ContextHandle: "Ctx"}
_LOCAL_TO_REMOTE_ARRAY = "__init__", "__len__", "__repr__", "__iter__"

_names: dict[Wrapper, str] = {}
_wrappers: dict[object, Wrapper] = {}


def _wrap(function: Callable[..., Any], name: str) -> Wrapper:
    """It binds to an instance only if the function would."""
    wrapper = (MethodWrapper if hasattr(type(function), "__get__") else Wrapper)(function)
    _names[wrapper], _wrappers[function] = name, wrapper
    return wrapper


def as_programs_see(function: Callable[..., Any]) -> Callable[..., Any]:
    return _wrappers.get(function, function)


def wrap_calls(shmem: dict[str, Any]) -> None:
    is_wanted = False
    with contextlib.suppress(ParameterError):  # The start tells all PEs of it.
        is_wanted = settings.current().is_measured
    if not is_wanted:
        return
    for name in shmem["__all__"]:
        if name.islower() and not re.fullmatch(_LOCAL, name):
            shmem[name] = _wrap(shmem[name], name)
    for kind, names in _METHODS.items():
        for name in names.split():
            replace(
                kind, name, _wrap(original(kind, name), f"{_CLASS_NAMES.get(kind, kind.__name__)}.{name}")
            )
    for name, member in list(vars(RemoteArray).items()):
        if callable(member) and name.startswith("__") and name not in _LOCAL_TO_REMOTE_ARRAY:
            setattr(RemoteArray, name, _wrap(member, "remote"))


def measure_calls() -> None:
    """Once the engine has started."""
    for wrapper, name in _names.items():
        traits = sum(trait for pattern, trait in _TRAITS.items() if re.fullmatch(pattern, name))
        wrapper.measure_as(f"shmem.{name}", "OpenSHMEM", traits)
