from typing import Any, SupportsIndex

from numpy.typing import NDArray

def barrier_all() -> None: ...
def sync_all() -> None: ...
def broadcast(
    target: NDArray[Any],
    source: NDArray[Any],
    root: SupportsIndex,
    size: SupportsIndex | None = None,
    team: None = None,
) -> None: ...
def collect(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def fcollect(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def reduce(
    target: NDArray[Any],
    source: NDArray[Any],
    op: str = ...,
    size: SupportsIndex | None = None,
    team: None = None,
) -> None: ...
def sum_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def prod_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def max_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def min_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def and_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def or_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
def xor_reduce(
    target: NDArray[Any], source: NDArray[Any], size: SupportsIndex | None = None, team: None = None
) -> None: ...
