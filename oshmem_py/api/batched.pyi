from typing import Any

from numpy.typing import ArrayLike, NDArray

from .teams import Ctx

def atomic_add_at(
    target: NDArray[Any], indices: ArrayLike, values: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None
) -> None: ...
