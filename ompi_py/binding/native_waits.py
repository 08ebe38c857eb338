"""Serving OpenSHMEM's peers while the program waits in mpi4py, in a job whose helpers may not call MPI.

All communicators are native there. Each blocking call becomes a loop of tests, with a turn of our engine
between them. A collective first waits in that way until every member has come.
"""

import functools
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..compat.mpi4py_types import original
from ..runtime.startup import running
from .communicator import world_ranks_in

Function = Callable[..., Any]

# For each wait: whether its test's result says that it is over, and what the wait makes of that result.
_WAITS: dict[str, tuple[Function, Function]] = {
    "Wait": (bool, bool),
    "Waitall": (bool, bool),
    "Waitany": (lambda result: result[1], lambda result: result[0]),
    "Waitsome": (lambda result: result != [], lambda result: result),
    "wait": (lambda result: result[0], lambda result: result[1]),
    "waitall": (lambda result: result[0], lambda result: result[1]),
    "waitany": (lambda result: result[1], lambda result: result[::2]),
    "waitsome": (lambda result: result[0] != [], lambda result: result),
    **dict.fromkeys(("Probe", "probe", "Mprobe", "mprobe"), (bool, lambda found: found)),
}


def _nonblocking(name: str) -> str:
    return ("I" if name[0].isupper() else "i") + name.lower()


def _poll_of(wait: str) -> tuple[type, str]:
    if wait.lower().startswith("wait"):
        return MPI.Request, wait.replace("Wait", "Test").replace("wait", "test")
    return MPI.Comm, _nonblocking(wait)


def _poll(native: Function, *args: Any, **kwargs: Any) -> Any:
    runtime = running()
    assert runtime is not None
    runtime.pml.poll()
    return native(*args, **kwargs)


def _wait(name: str, _native: Function, *args: Any, **kwargs: Any) -> Any:
    (is_over, conclude), test = _WAITS[name], original(*_poll_of(name))
    while not is_over(result := _poll(test, *args, **kwargs)):
        pass
    return conclude(result)


def _send(name: str, _native: Function, *args: Any, **kwargs: Any) -> None:
    original(MPI.Comm, _nonblocking(name))(*args, **kwargs).Wait()


def _receive(
    native: Function,
    comm: MPI.Comm,
    buf: Any = None,
    source: int = MPI.ANY_SOURCE,
    tag: int = MPI.ANY_TAG,
    status: Any = None,
) -> Any:
    comm.Probe(source, tag)
    return native(comm, buf, source, tag, status)


def _sendrecv(
    native: Function,
    comm: MPI.Comm,
    sendbuf: Any = None,
    dest: Any = None,
    sendtag: int = 0,
    recvbuf: Any = None,
    source: int = MPI.ANY_SOURCE,
    recvtag: int = MPI.ANY_TAG,
    status: Any = None,
    sendobj: Any = None,
) -> Any:
    """Both spellings, whose first parameters differ in name."""
    send, receive = (comm.isend, comm.recv) if native.__name__.islower() else (comm.Isend, comm.Recv)
    sending = send(sendbuf if sendobj is None else sendobj, dest, sendtag)
    received = receive(recvbuf, source, recvtag, status)
    sending.Wait()
    return received


SERVING: dict[str, Function] = {
    **{_poll_of(name)[1]: _poll for name in _WAITS},
    **{name: functools.partial(_wait, name) for name in _WAITS},
    **{name: functools.partial(_send, name) for name in ("Send", "Ssend", "Rsend", "send", "ssend")},
    **{"Recv": _receive, "recv": _receive, "Sendrecv": _sendrecv, "sendrecv": _sendrecv},
}


def _is_within_the_job(comm: MPI.Comm) -> bool:
    """Spawned and connected processes would not come to the meeting."""
    groups = [comm.Get_group(), *([MPI.Intercomm(comm).Get_remote_group()] if comm.Is_inter() else [])]
    try:
        return all(MPI.UNDEFINED not in world_ranks_in(group) for group in groups)
    finally:
        for group in groups:
            group.Free()


def meet_first(native: Function, comm: MPI.Comm, *args: Any, **kwargs: Any) -> Any:
    if _is_within_the_job(comm):
        comm.Ibarrier().Wait()
    return native(comm, *args, **kwargs)
