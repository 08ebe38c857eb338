"""Failures of our calls, as mpi4py's exception with a text that names the cause."""

from __future__ import annotations

import inspect
import sys

from mpi4py import MPI

from ..runtime.abort import abort_now


class CallError(MPI.Exception):
    """An MPI.Exception in every respect, which also says what went wrong."""

    def __new__(cls, error_class: int, detail: str = "") -> CallError:
        return super().__new__(cls, error_class)  # That of mpi4py 4.0 takes no more.

    def __init__(self, error_class: int, detail: str = "") -> None:
        super().__init__(error_class)
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class ChecksumError(CallError):
    """Under `pml=csum`, a frame stayed damaged through all its retries. Its two ranks can send no more."""

    __module__ = "ompi_py"


def call_error_handler(comm: MPI.Comm, error: CallError) -> None:
    """As MPI would. mpi4py's default handler just returns; a fatal one would not show the cause, nor
    let the ranks flush."""
    handler = comm.Get_errhandler()
    if handler in (MPI.ERRORS_ARE_FATAL, MPI.ERRORS_ABORT):
        print(error, file=sys.stderr, flush=True)
        abort_now("Abort", int(error))
    handler.Free()
    comm.Call_errhandler(int(error))


def inherited_attribute(stand_in: object, name: str) -> object:
    """What one of our requests or messages answers for a name that only mpi4py's class has."""
    native_class = stand_in.__class__
    member = inspect.getattr_static(native_class, name, None)
    if isinstance(member, classmethod):
        return getattr(native_class, name)
    if name not in ("handle", "py2f", "toint"):
        raise AttributeError(f"{native_class.__name__!r} object has no attribute {name!r}")
    if not stand_in:
        return getattr(native_class(), name)
    raise AttributeError(describe_missing_handle(native_class.__name__.lower(), name))


def describe_missing_handle(kind: str, name: str) -> str:
    return (
        f"a {kind} of an accelerated communicator has no MPI handle, and so no {name!r}, unless it is a "
        "persistent send or receive; to hand it to compiled code, set shared_world=on, or make it on a "
        "communicator from ompi_py.share(comm) or ompi_py.native(comm)"
    )
