from collections.abc import Sequence
from typing import Literal

from mpi4py import MPI

def Waitall(
    cls: type[MPI.Request], requests: Sequence[MPI.Request], statuses: list[MPI.Status] | None = None
) -> Literal[True]: ...
