from typing import Any, SupportsIndex

from numpy.typing import NDArray

from .teams import Team

def barrier_all() -> None: ...
def barrier(team: Team | None = None) -> None: ...
def sync_all() -> None: ...
def sync(team: Team | None = None) -> None: ...
def broadcast(
    target: NDArray[Any],
    source: NDArray[Any],
    root: SupportsIndex,
    size: SupportsIndex | None = None,
    team: Team | None = None,
) -> None: ...
def collect(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def fcollect(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def alltoall(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def alltoalls(
    target: NDArray[Any],
    source: NDArray[Any],
    tst: SupportsIndex = 1,
    sst: SupportsIndex = 1,
    size: SupportsIndex | None = None,
    team: Team | None = None,
) -> None: ...
def reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    op: str = ...,
    size: SupportsIndex | None = None,
    team: Team | None = None,
) -> None: ...
def sum_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def prod_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def max_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def min_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def and_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def or_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def xor_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def sum_inscan(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
def sum_exscan(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: Team | None = None
) -> None: ...
