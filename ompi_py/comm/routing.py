"""Which of mpi4py's methods are replaced, and by what."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..pml.assembly import Pml
from ..runtime.aborting import abort_now
from ..runtime.fork import call_in_child
from . import objects, p2p, persistent, probes
from .buffers import forget_datatype, learn_array_types
from .communicator import is_accelerated
from .families import family_member
from .forking import refuse_routed_methods
from .patching import copy_by_identity, forwarding, original, replace
from .request import Request
from .staging import open_staging

Method = Callable[..., Any]

_FAMILIES = [
    spelling(verb) + amount
    for spelling in (str.capitalize, str.lower)
    for verb in ("wait", "test", "get_status_")
    for amount in ("any", "some", "all")
]
_ON_ONE_REQUEST = "Wait wait Test test Get_status get_status Cancel cancel Free free".split()  # noqa: SIM905
_ON_ONE_MESSAGE = ("Recv", "recv", "Irecv", "irecv", "free")
_WINDOW_CONSTRUCTORS = ("Create", "Allocate", "Allocate_shared", "Create_dynamic")


def _forward(owner: type, name: str, stand_in: type) -> None:
    """For unbound calls, such as `MPI.Request.Wait(request)`."""
    replace(owner, name, forwarding(original(owner, name), stand_in, getattr(stand_in, name)))


def _free_datatype(self: MPI.Datatype) -> None:
    forget_datatype(self)
    original(MPI.Datatype, "Free")(self)


def _abort(self: MPI.Comm, errorcode: int = 0) -> None:
    if is_accelerated(self):
        abort_now("Abort", errorcode)
    original(MPI.Comm, "Abort")(self, errorcode)


def _test_window(self: MPI.Win) -> bool:
    """Programs count on a barrier to have given MPI the turns that this needs, and ours may give it none."""
    return any(original(MPI.Win, "Test")(self) for _ in range(8))


def _count_windows(pml: Pml) -> None:
    """Our waits do not sleep while a native window is open, since it is served only when MPI is called."""
    open_handles: set[int] = set()

    def counting(native: Method) -> Method:
        def create(*args: Any, **kwargs: Any) -> Any:
            window = native(*args, **kwargs)
            open_handles.add(window.handle)
            pml.count_native_window(1)
            return window

        return create

    def free(self: MPI.Win) -> None:
        handle = self.handle
        original(MPI.Win, "Free")(self)
        if handle in open_handles:
            open_handles.remove(handle)
            pml.count_native_window(-1)

    for name in _WINDOW_CONSTRUCTORS:
        replace(MPI.Win, name, counting(original(MPI.Win, name)))
    replace(MPI.Win, "Free", free)


@functools.cache
def route(pml: Pml) -> None:
    """Replace the methods, once. Communicators that are not accelerated behave as before."""
    open_staging()
    learn_array_types()
    for module in (p2p, objects, probes, persistent):
        for method in module.METHODS:
            replace(MPI.Comm, method.__name__, method)
    for name in _FAMILIES:
        replace(MPI.Request, name, family_member(name))
    for name in _ON_ONE_REQUEST:
        _forward(MPI.Request, name, Request)
    _forward(MPI.Prequest, "Start", Request)
    replace(MPI.Prequest, "Startall", persistent.Startall)
    for name in ("Probe", "probe", "Iprobe", "iprobe"):
        replace(MPI.Message, name, probes.probing_class_method(name))
    for name in _ON_ONE_MESSAGE:
        _forward(MPI.Message, name, probes.Message)
    for owner, stand_in in ((MPI.Prequest, Request), (MPI.Request, Request), (MPI.Message, probes.Message)):
        copy_by_identity(owner, stand_in)
    replace(MPI.Comm, "Abort", _abort)
    replace(MPI.Datatype, "Free", _free_datatype)
    replace(MPI.Win, "Test", _test_window)
    _count_windows(pml)
    call_in_child(refuse_routed_methods)
