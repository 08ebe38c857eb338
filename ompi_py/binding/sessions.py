"""For a session that starts after `MPI.Finalize()`, the library looks for its launcher again."""

import contextlib
from collections.abc import Callable

from mpi4py import MPI

from ..compat.launcher import connection_exported


def Init(native: Callable[..., MPI.Session], *args: object, **kwargs: object) -> MPI.Session:
    with connection_exported() if MPI.Is_finalized() else contextlib.nullcontext():
        return native(*args, **kwargs)
