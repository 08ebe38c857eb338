"""Which of mpi4py's methods are replaced, and by what."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..pml.assembly import Pml
from . import collectives, p2p
from .buffers import learn_array_types
from .communicator import is_accelerated
from .errors import not_carried
from .patching import original, replace
from .request import Request
from .waitall import Waitall

Method = Callable[..., Any]

# On an accelerated communicator these must raise: going native, they would wait for ever.
_UNCARRIED_ON_COMM = """
    Sendrecv_replace Isendrecv Isendrecv_replace Bsend Ssend Rsend Ibsend Issend Irsend
    Probe Iprobe Mprobe Improbe Send_init Bsend_init Ssend_init Rsend_init Recv_init
    send bsend ssend recv sendrecv isend ibsend issend irecv probe iprobe mprobe improbe
""".split()  # noqa: SIM905
_UNCARRIED_ON_MESSAGE = ("Probe", "Iprobe", "probe", "iprobe")
_UNCARRIED_ON_REQUEST_LISTS = """
    Waitany Testany Testall Waitsome Testsome Get_status_any Get_status_all Get_status_some
    waitany testany waitall testall waitsome testsome get_status_any get_status_all get_status_some
""".split()  # noqa: SIM905
_ON_ONE_REQUEST = (
    "Wait",
    "Test",
    "wait",
    "test",
    "Free",
    "free",
    "Cancel",
    "cancel",
    "Get_status",
    "get_status",
)
_WINDOW_CONSTRUCTORS = ("Create", "Allocate", "Allocate_shared", "Create_dynamic")


def _refusing(owner: type, name: str, is_ours: Callable[..., bool]) -> Method:
    native = original(owner, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        if is_ours(*args, **kwargs):
            raise not_carried(f"{owner.__name__}.{name}()")
        return native(*args, **kwargs)

    return method


def _on_our_comm(self: MPI.Comm, *_args: object, **_kwargs: object) -> bool:
    return is_accelerated(self)


def _probing_our_comm(_cls: type, comm: MPI.Comm, *_args: object, **_kwargs: object) -> bool:
    return is_accelerated(comm)


def _listing_our_requests(_cls: type, requests: Any, *_args: object, **_kwargs: object) -> bool:
    return any(type(request) is Request for request in requests)


def _forwarding(name: str) -> Method:
    """For unbound calls, such as `MPI.Request.Wait(request)`."""
    native = original(MPI.Request, name)

    def method(self: object, *args: Any, **kwargs: Any) -> Any:
        return (
            getattr(self, name)(*args, **kwargs) if type(self) is Request else native(self, *args, **kwargs)
        )

    return method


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
    learn_array_types()
    for method in (*p2p.METHODS, *collectives.METHODS):
        replace(MPI.Comm, method.__name__, method)
    replace(MPI.Request, "Waitall", Waitall)
    for name in _ON_ONE_REQUEST:
        replace(MPI.Request, name, _forwarding(name))
    for owner, names, is_ours in (
        (MPI.Comm, _UNCARRIED_ON_COMM, _on_our_comm),
        (MPI.Message, _UNCARRIED_ON_MESSAGE, _probing_our_comm),
        (MPI.Request, _UNCARRIED_ON_REQUEST_LISTS, _listing_our_requests),
    ):
        for name in names:
            replace(owner, name, _refusing(owner, name, is_ours))
    _count_windows(pml)
