from typing import Any

from numpy.typing import ArrayLike, NDArray

from .teams import Ctx

def get_at(source: NDArray[Any], indices: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None) -> Any: ...
def put_at(
    target: NDArray[Any], indices: ArrayLike, values: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None
) -> None: ...
def atomic_add_at(
    target: NDArray[Any], indices: ArrayLike, values: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None
) -> None: ...
def atomic_fetch_add_at(
    target: NDArray[Any], indices: ArrayLike, values: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None
) -> Any: ...
def atomic_min_at(
    target: NDArray[Any], indices: ArrayLike, values: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None
) -> None: ...
def atomic_max_at(
    target: NDArray[Any], indices: ArrayLike, values: ArrayLike, pes: ArrayLike, ctx: Ctx | None = None
) -> None: ...
def atomic_compare_swap_at(
    target: NDArray[Any],
    indices: ArrayLike,
    conds: ArrayLike,
    values: ArrayLike,
    pes: ArrayLike,
    ctx: Ctx | None = None,
) -> Any: ...
