"""Serving OpenSHMEM's peers while the program waits in mpi4py, in a job whose helpers may not call MPI.

All communicators are native there. Each blocking call becomes a loop of tests, with a turn of our engine
between them. A collective first waits in that way until every member has come.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..runtime.serving import serve_peers
from ..runtime.startup import running
from ..runtime.statistics import ON_OBJECTS
from . import native_methods
from .children import world_ranks_in
from .patching import original, wrap_original

Method = Callable[..., Any]

_SENDS = ("Send", "Ssend", "Rsend", "send", "ssend")
_PROBES = ("Probe", "probe", "Mprobe", "mprobe")
# For each wait: whether its test's result says that it is over, and what the wait makes of that result.
_WAITS: dict[str, tuple[Method, Method]] = {
    "Wait": (bool, bool),
    "Waitall": (bool, bool),
    "Waitany": (lambda result: result[1], lambda result: result[0]),
    "Waitsome": (lambda result: result != [], lambda result: result),
    "wait": (lambda result: result[0], lambda result: result[1]),
    "waitall": (lambda result: result[0], lambda result: result[1]),
    "waitany": (lambda result: result[1], lambda result: result[::2]),
    "waitsome": (lambda result: result[0] != [], lambda result: result),
}


def _nonblocking(name: str) -> str:
    return ("I" if name[0].isupper() else "i") + name.lower()


def _serving(poll: Method, serve: Callable[[], None]) -> Method:
    def method(*args: Any, **kwargs: Any) -> Any:
        serve()
        return poll(*args, **kwargs)

    return method


def _repeating(poll: Method, is_over: Method, conclude: Method) -> Method:
    def method(*args: Any, **kwargs: Any) -> Any:
        while not is_over(result := poll(*args, **kwargs)):
            pass
        return conclude(result)

    return method


def _sending(start: Method) -> Method:
    def method(*args: Any, **kwargs: Any) -> None:
        start(*args, **kwargs).Wait()

    return method


def _receiving(receive: Method) -> Method:
    def method(
        self: MPI.Comm,
        buf: Any = None,
        source: int = MPI.ANY_SOURCE,
        tag: int = MPI.ANY_TAG,
        status: Any = None,
    ) -> Any:
        self.Probe(source, tag)
        return receive(self, buf, source, tag, status)

    return method


def _exchange_buffers(
    self: MPI.Comm,
    sendbuf: Any,
    dest: int,
    sendtag: int = 0,
    recvbuf: Any = None,
    source: int = MPI.ANY_SOURCE,
    recvtag: int = MPI.ANY_TAG,
    status: Any = None,
) -> None:
    sending = self.Isend(sendbuf, dest, sendtag)
    self.Recv(recvbuf, source, recvtag, status)
    sending.Wait()


def _exchange_objects(
    self: MPI.Comm,
    sendobj: Any,
    dest: int,
    sendtag: int = 0,
    recvbuf: Any = None,
    source: int = MPI.ANY_SOURCE,
    recvtag: int = MPI.ANY_TAG,
    status: Any = None,
) -> Any:
    sending = self.isend(sendobj, dest, sendtag)
    received = self.recv(recvbuf, source, recvtag, status)
    sending.Wait()
    return received


def _is_within_the_job(comm: MPI.Comm) -> bool:
    """Spawned and connected processes would not come to the meeting."""
    groups = [comm.Get_group(), *([MPI.Intercomm(comm).Get_remote_group()] if comm.Is_inter() else [])]
    try:
        return all(MPI.UNDEFINED not in world_ranks_in(group) for group in groups)
    finally:
        for group in groups:
            group.Free()


def _meeting_first(collective: Method) -> Method:
    def method(self: MPI.Comm, *args: Any, **kwargs: Any) -> Any:
        if _is_within_the_job(self):
            self.Ibarrier().Wait()
        return collective(self, *args, **kwargs)

    return method


@functools.cache
def serve_in_native_waits() -> None:
    """Does nothing in a job that has its helpers. All ranks call it between the same two collectives."""
    runtime = running()
    assert runtime is not None
    if not runtime.lacks_helper:
        return
    serve = functools.partial(serve_peers, runtime.pml)

    def poll(owner: type, name: str) -> Method:
        wrap_original(owner, name, _serving(original(owner, name), serve))
        return original(owner, name)

    for name, (is_over, conclude) in _WAITS.items():
        test = poll(MPI.Request, name.replace("Wait", "Test").replace("wait", "test"))
        wrap_original(MPI.Request, name, _repeating(test, is_over, conclude))
    for name in _PROBES:
        wrap_original(
            MPI.Comm, name, _repeating(poll(MPI.Comm, _nonblocking(name)), bool, lambda found: found)
        )
    for name in _SENDS:
        wrap_original(MPI.Comm, name, _sending(original(MPI.Comm, _nonblocking(name))))
    for name in ("Recv", "recv"):
        wrap_original(MPI.Comm, name, _receiving(original(MPI.Comm, name)))
    wrap_original(MPI.Comm, "Sendrecv", _exchange_buffers)
    wrap_original(MPI.Comm, "sendrecv", _exchange_objects)
    for name in (*native_methods.ON_BUFFERS, *ON_OBJECTS):
        wrap_original(MPI.Comm, name, _meeting_first(original(MPI.Comm, name)))
    for name in native_methods.BLOCKING[MPI.Intracomm]:
        wrap_original(MPI.Intracomm, name, _meeting_first(original(MPI.Intracomm, name)))
