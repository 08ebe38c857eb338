from typing import Any, SupportsIndex

from numpy.typing import NDArray

from .teams import Ctx

def check_remote(array: NDArray[Any], pe: SupportsIndex, ctx: Ctx | None) -> int: ...
def transfer_view(
    is_put: bool, view: NDArray[Any], packed: NDArray[Any], pe: int, ctx: Ctx | None
) -> None: ...
def transfer_at(
    view: NDArray[Any], offsets: NDArray[Any], values: NDArray[Any] | None, pe: int, ctx: Ctx | None
) -> Any: ...
