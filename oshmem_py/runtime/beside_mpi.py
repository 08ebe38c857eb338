"""Letting a program call `MPI.Init` after OpenSHMEM has had to start MPI for it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from ompi_py.autostart import replace_init


def _started_mpi() -> ModuleType | None:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi is not None and mpi.Is_initialized() else None


def _accept_one_init(mpi: ModuleType) -> None:
    start, is_owed = mpi.Init_thread, True

    def init_thread(required: int = mpi.THREAD_MULTIPLE) -> int:
        nonlocal is_owed
        was_owed, is_owed = is_owed, False
        # Any other call is the mistake that it always was, for the MPI library to report.
        provided: int = mpi.Query_thread() if was_owed and not mpi.Is_finalized() else start(required)
        return provided

    replace_init(mpi, init_thread)


@contextmanager
def leaving_init_to_the_program() -> Iterator[None]:
    """If the body starts MPI though `mpi4py.rc` says that the program will, the program still may."""
    was_started = _started_mpi() is not None
    try:
        yield
    finally:
        mpi = _started_mpi()
        if mpi is not None and not was_started and sys.modules["mpi4py"].rc.initialize in (False, "no"):
            _accept_one_init(mpi)
