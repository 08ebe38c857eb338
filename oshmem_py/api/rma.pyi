from typing import Any, SupportsIndex

from numpy.typing import NDArray

def put(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    size: SupportsIndex | None = None,
    ctx: None = None,
) -> None: ...
def get(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    size: SupportsIndex | None = None,
    ctx: None = None,
) -> None: ...
def fence(ctx: None = None) -> None: ...
def quiet(ctx: None = None) -> None: ...
