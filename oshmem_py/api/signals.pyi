from typing import Any, SupportsIndex, final

from numpy.typing import NDArray

from ..args.handles import Words
from .teams import Ctx

@final
class Signal(Words):
    def __getitem__(self, index: SupportsIndex, /) -> int: ...
    def __setitem__(self, index: SupportsIndex, value: Any, /) -> None: ...
    def __delitem__(self, index: SupportsIndex, /) -> None: ...

def new_signal() -> Signal: ...
def del_signal(signal: Signal) -> None: ...
def signal_fetch(signal: Signal | NDArray[Any]) -> int: ...
def signal_set(
    signal: Signal | NDArray[Any], value: Any, pe: SupportsIndex, ctx: Ctx | None = None
) -> None: ...
def signal_add(
    signal: Signal | NDArray[Any], value: Any, pe: SupportsIndex, ctx: Ctx | None = None
) -> None: ...
def put_signal(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    signal: Signal | NDArray[Any],
    value: Any,
    sigop: SupportsIndex | str,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def put_signal_nbi(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    signal: Signal | NDArray[Any],
    value: Any,
    sigop: SupportsIndex | str,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
