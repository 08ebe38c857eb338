"""Under pml csum, traffic on a communicator that is native by chance warns, and is counted as unchecked.

Such a one was made before our import, by compiled code, or from another such. Only the way to the MPI library
is watched, so calls that our engine serves pay nothing.
"""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType
from typing import Any

from mpi4py import MPI

from ..runtime.statistics import ON_OBJECTS
from . import native_methods
from .communicator import create_watching_key, is_accelerated
from .patching import original, wrap_original
from .unchecked import note_unchecked

_PACKAGES = ("ompi_py.", "oshmem_py.")


@functools.cache
def _chosen_key() -> int:
    return create_watching_key()


def note_as_chosen(comm: MPI.Comm) -> None:
    """The program has asked for the MPI library here. Duplicates inherit that."""
    comm.Set_attr(_chosen_key(), 1)


def _is_our_call(frame: FrameType | None) -> bool:
    """Our own set-up holds none of the program's data. Our wrappers, each named `method`, only pass it on."""
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_PACKAGES):
        if frame.f_code.co_name != "method":
            return True
        frame = frame.f_back
    return False


def _is_native_by_chance(comm: object) -> bool:
    """Intercommunicators have a warning of their own."""
    if not isinstance(comm, MPI.Comm) or not comm or MPI.Is_finalized() or is_accelerated(comm):
        return False
    return comm.Get_attr(_chosen_key()) is None and comm.Get_size() > 1 and not comm.Is_inter()


def _watch_method(owner: type, name: str) -> None:
    native, label = original(owner, name), f"Intracomm.{name}"
    subject = f"{name}() on a communicator that ompi_py.accelerate() has not been given"

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_our_call(sys._getframe()) and _is_native_by_chance(self):
            note_unchecked("communicators that stay native", label, subject)
        return native(self, *args, **kwargs)

    wrap_original(owner, name, method)


def watch() -> None:
    """Call once, before the collectives are routed."""
    _chosen_key()
    messages = [name for name in vars(MPI.Comm) if re.search("send|recv|mprobe", name.lower())]
    groups: tuple[native_methods.Methods, ...] = (
        {MPI.Comm: (*messages, *ON_OBJECTS, *native_methods.ON_BUFFERS)},
        native_methods.BLOCKING,
        native_methods.NONBLOCKING,
        native_methods.PERSISTENT,
        native_methods.NEIGHBOURHOOD,
    )
    methods = {(owner, name) for group in groups for owner in group for name in group[owner]}
    for owner, name in methods:
        _watch_method(owner, name)
