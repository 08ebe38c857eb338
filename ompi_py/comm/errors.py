"""Failures of our calls, as mpi4py's exception with a text that names the cause."""

from __future__ import annotations

import sys

from mpi4py import MPI


class CallError(MPI.Exception):
    """An MPI.Exception in every respect, which also says what went wrong."""

    def __init__(self, error_class: int, detail: str = "") -> None:
        super().__init__(error_class)
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def call_error_handler(comm: MPI.Comm, error: CallError) -> None:
    """As MPI would. mpi4py's default handler just returns; a fatal one would not show the cause."""
    handler = comm.Get_errhandler()
    if handler in (MPI.ERRORS_ARE_FATAL, MPI.ERRORS_ABORT):
        print(error, file=sys.stderr, flush=True)
    handler.Free()
    comm.Call_errhandler(int(error))


def not_carried(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"ompi-py does not carry {what} yet, and native MPI would never match it with our messages; "
        "use Send, Recv, Sendrecv, Isend or Irecv with a contiguous buffer, "
        "or a communicator from ompi_py.native(comm) on both sides"
    )
