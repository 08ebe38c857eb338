"""Under pml csum, the calls whose data no checksum covers are counted, and each kind of them warns once."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from mpi4py import MPI

from ..runtime.statistics import ON_OBJECTS, unchecked_calls
from . import native_methods
from .communicator import is_accelerated
from .patching import override

_ON_ACCELERATED = {
    "nonblocking collectives": native_methods.NONBLOCKING,
    "persistent collectives": native_methods.PERSISTENT,
    "neighbourhood collectives": native_methods.NEIGHBOURHOOD,
    "partitioned messages": native_methods.PARTITIONED,
}
_ON_WINDOWS = (
    *("Put", "Get", "Accumulate", "Get_accumulate", "Rput", "Rget", "Raccumulate", "Rget_accumulate"),
    *("Fetch_and_op", "Compare_and_swap", "Shared_query"),
)
# Their use cannot always be seen: `MPI.Comm.Send(comm, ...)` passes by the methods of MPI.Intercomm.
_MAKING_INTERCOMMUNICATORS: native_methods.Methods = {
    MPI.Comm: ("Join",),
    MPI.Intracomm: ("Create_intercomm", "Spawn", "Spawn_multiple", "Accept", "Connect"),
    MPI.Intercomm: ("Create_from_groups",),
}
_MAKING_NATIVE: native_methods.Methods = {
    MPI.Comm: ("Shrink", "Ishrink"),
    MPI.Intracomm: ("Create_from_group",),
    MPI.Intercomm: ("Merge",),
}

_is_watching = False
_warned_of: dict[str, object] = {}


def note_unchecked(kind: str, name: str, subject: str) -> None:
    unchecked_calls[name] += 1
    token = object()
    if _warned_of.setdefault(kind, token) is token:  # In one step, since threads may race.
        frame, level = inspect.currentframe(), 1
        while frame is not None and frame.f_globals.get("__package__") == __package__:
            frame, level = frame.f_back, level + 1
        warnings.warn(
            f"ompi-py: {subject} is not checked: pml=csum does not cover {kind}. This is said once; "
            'ompi_py.stats()["csum_unchecked"] counts such calls',
            RuntimeWarning,
            stacklevel=level,
        )


def note_device_buffer() -> None:
    if _is_watching:
        note_unchecked("device buffers", "device buffer", "the copy between a device and the host")


def _watch_method(kind: str, owner: type, name: str, only_if_accelerated: bool) -> None:
    member = inspect.getattr_static(owner, name)
    inner: Callable[..., Any] = member.__func__ if isinstance(member, classmethod) else member
    label = name if only_if_accelerated else f"{owner.__name__}.{name}"
    subject = f"{label}()"

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not only_if_accelerated or is_accelerated(self):
            note_unchecked(kind, label, subject)
        return inner(self, *args, **kwargs)

    override(owner, name, method)


def _watch_methods(kind: str, methods: native_methods.Methods, only_if_accelerated: bool = False) -> None:
    for owner, names in methods.items():
        for name in names:
            _watch_method(kind, owner, name, only_if_accelerated)


def _containing(owner: type, words: Iterable[str]) -> list[str]:
    return [name for name in dir(owner) if any(word in name.lower() for word in words)]


def watch() -> None:
    """Call once, after the other methods have been replaced."""
    global _is_watching
    _is_watching = True
    between_groups = {
        *_containing(MPI.Comm, ("send", "recv", "mprobe")),
        *ON_OBJECTS,
        *native_methods.ON_BUFFERS,
        *native_methods.NONBLOCKING[MPI.Comm],
        *native_methods.PERSISTENT[MPI.Comm],
    }
    _watch_methods("intercommunicators", {MPI.Intercomm: sorted(between_groups)})
    _watch_methods("intercommunicators", _MAKING_INTERCOMMUNICATORS)
    _watch_methods("communicators that stay native", _MAKING_NATIVE)
    _watch_methods("windows", {MPI.Win: _ON_WINDOWS})
    _watch_methods("files", {MPI.File: _containing(MPI.File, ("read", "write"))})
    for kind, methods in _ON_ACCELERATED.items():
        _watch_methods(kind, methods, only_if_accelerated=True)
