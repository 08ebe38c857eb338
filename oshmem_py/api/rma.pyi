from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import NDArray

from .teams import Ctx

def put(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def get(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def put_nbi(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def get_nbi(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def iput(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    tst: SupportsIndex = 1,
    sst: SupportsIndex = 1,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def iget(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    tst: SupportsIndex = 1,
    sst: SupportsIndex = 1,
    size: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def ibput(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    tst: SupportsIndex,
    sst: SupportsIndex,
    bsize: SupportsIndex,
    nblocks: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def ibget(
    target: NDArray[Any],
    source: NDArray[Any],
    pe: SupportsIndex,
    tst: SupportsIndex,
    sst: SupportsIndex,
    bsize: SupportsIndex,
    nblocks: SupportsIndex | None = None,
    ctx: Ctx | None = None,
) -> None: ...
def p(target: NDArray[Any], value: Any, pe: SupportsIndex, ctx: Ctx | None = None) -> None: ...
def g(source: NDArray[Any], pe: SupportsIndex, ctx: Ctx | None = None) -> Any: ...
def fence(ctx: Ctx | None = None) -> None: ...
def quiet(ctx: Ctx | None = None) -> None: ...
def pe_quiet(pes: Iterable[SupportsIndex], ctx: Ctx | None = None) -> None: ...
