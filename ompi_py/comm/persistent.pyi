from collections.abc import Callable, Sequence

from mpi4py import MPI

METHODS: tuple[Callable[..., object], ...]

def Startall(cls: type, requests: Sequence[MPI.Prequest]) -> None: ...
