"""Allocating and freeing symmetric memory. All of it is collective over the world, but for `fromalloc`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, Literal, SupportsIndex, cast

import numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ompi_py.compat.cpython_signal import uninterrupted
from ompi_py.runtime.uncaught import failure_under_way

from ..args.allocation import (
    Plan,
    Shape,
    check_alignment,
    check_hints,
    like,
    plan_array,
    plan_bytes,
    plan_copy,
    plan_filled,
    plan_view,
)
from ..args.checks import refuse_words
from ..args.errors import naming
from ..args.handles import Words
from ..args.records import note_records
from ..memheap.blocks import Block, array_over, find_block
from ..runtime.startup import current_job, is_running
from ..runtime.world import running_world
from .memory_protocol import Change

Order = Literal["C", "F"]


@uninterrupted
def _allocate(
    call: str, make_plan: Callable[[], Plan], align: SupportsIndex | None, hints: int | None, clear: bool
) -> NDArray[Any]:
    change = Change(call)
    with change.checking():
        change.plan, change.alignment, clear = make_plan(), check_alignment(align), bool(clear)
        check_hints(hints)
    return change.allocate(clear)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return cast(memoryview, array.base)


def _live_block(holder: object, kinds: tuple[type, ...], if_freed: type[Exception]) -> Block:
    if not isinstance(holder, kinds):
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"the memory must be given as {expected}, not {type(holder).__name__}")
    block = find_block(holder)
    if block is None:
        raise ValueError("this is not symmetric memory, or it is a memoryview that has been released")
    if not block.is_live:
        raise if_freed("this is not symmetric memory any more: it has been freed")
    return block


def _block_to_give_up(holder: object, kinds: tuple[type, ...]) -> Block:
    block = _live_block(holder, kinds, KeyError)
    if isinstance(holder, numpy.ndarray) and not isinstance(holder.base, memoryview):
        raise ValueError("this is a view; pass the array that was allocated")
    return block


def _free_together(call: str, holder: object, kinds: tuple[type, ...]) -> None:
    change = Change(call)
    with change.checking():
        change.old = _block_to_give_up(holder, kinds)
    change.free()


@uninterrupted
def _free(call: str, holder: object, kinds: tuple[type, ...]) -> None:
    block = find_block(holder)
    if not is_running() or (block is not None and not current_job(call)[1].heap.owns(block)):
        return  # Finalizing has freed it.
    if failure_under_way() is None:
        _free_together(call, holder, kinds)
        return
    # The others may be freeing too. If not, they get PeerError, and the exception that is under way goes on.
    with contextlib.suppress(Exception):
        world, _ = current_job(call)
        world.announce_unwinding(True)
        try:
            _free_together(call, holder, kinds)
        finally:
            world.announce_unwinding(False)


def allocate_words(call: str, count: int) -> NDArray[numpy.uint64]:
    """Zeroed symmetric words for the runtime's own objects. Errors name `call`."""
    return _allocate(call, lambda: plan_array(count, numpy.uint64, "C"), None, None, True)


def free_array(call: str, array: NDArray[Any]) -> None:
    _free(call, array, (numpy.ndarray,))


def free_words(call: str, role: str, handle: Any, kind: type[Words]) -> None:
    """Of a signal or a lock."""
    if type(handle) is kind:
        free_array(call, handle._array)
        return
    with contextlib.suppress(TypeError):
        _free(call, None, (numpy.ndarray,))  # The other PEs are waiting there, and raise too.
    refuse_words(running_world(call), call, role, handle, kind)


def alloc(
    count: SupportsIndex,
    size: SupportsIndex = 1,
    align: SupportsIndex | None = None,
    hints: int | None = None,
    clear: bool = True,
) -> memoryview:
    """`count * size` symmetric bytes, zeroed if `clear`. Collective, and ends with `barrier_all`.

    `align` is any power of two, and `hints` a union of MALLOC flags. Every PE must ask for the same number of
    bytes and alignment, or all get ValueError. If a machine cannot hold the bytes, all get MemoryError.
    """
    return _bytes_of(_allocate("alloc", lambda: plan_bytes(count, size), align, hints, clear))


@uninterrupted
def realloc(
    mem: memoryview | NDArray[Any] | None, count: SupportsIndex, size: SupportsIndex = 1
) -> memoryview | None:
    """Replace the block of `mem` by one of `count * size` bytes that starts with the same bytes. Collective.

    Stop using the old views: if the block has not moved, writing to them changes the new one. Any added bytes
    are unspecified, and extra alignment may be lost. `None` allocates; zero bytes frees, and gives `None`.
    After an error the old block is intact.
    """
    change = Change("realloc")
    with change.checking():
        plan = plan_bytes(count, size)
        change.plan = plan if plan.size else None
        change.old = None if mem is None else _block_to_give_up(mem, (memoryview, numpy.ndarray))
        if mem is not None and change.old is not None and mem.nbytes != change.old.size:
            raise ValueError("this is a part of a block; pass all that was allocated")
    if plan.size:
        return _bytes_of(change.allocate(clear=False))
    change.free()
    return None


def fromalloc(
    mem: memoryview, shape: Shape | None = None, dtype: DTypeLike | None = None, order: Order = "C"
) -> NDArray[Any]:
    """An array over all of a memoryview from `alloc`, or of a slice of one. Not collective; copies nothing.

    The dtype defaults to float64, and the shape to one axis. One length may be -1, as in `numpy.reshape`.
    """
    with naming("fromalloc"):
        block = _live_block(mem, (memoryview,), ValueError)
        if not mem.contiguous:
            raise ValueError("the memoryview is not contiguous")
        plan = plan_view(mem.nbytes, shape, dtype, order)
        if mem.nbytes == block.size:
            note_records(block, plan.dtype)
        return array_over(mem, plan.shape, plan.dtype, plan.order)


def new_array(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
    clear: bool = True,
) -> NDArray[Any]:
    """A symmetric array of any dtype without objects, zeroed if `clear`. Collective, as `alloc` is."""
    return _allocate("new_array", lambda: plan_array(shape, dtype, order), align, hints, clear)


def empty(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array with any contents. Collective, as `alloc` is."""
    return _allocate("empty", lambda: plan_array(shape, dtype, order), align, hints, False)


def zeros(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array of zeros. Collective, as `alloc` is."""
    return _allocate("zeros", lambda: plan_array(shape, dtype, order), align, hints, True)


def ones(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array of ones. Collective, as `alloc` is."""
    return _allocate("ones", lambda: plan_filled(shape, 1, numpy.dtype(dtype), order), align, hints, False)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array filled with `fill_value`, which may differ between PEs. Collective, as `alloc` is.

    The value is broadcast to the shape, and cast to the dtype even if it does not fit.
    """
    return _allocate("full", lambda: plan_filled(shape, fill_value, dtype, order), align, hints, False)


def empty_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Literal["K", "A", "C", "F"] = "K",
    shape: Shape | None = None,
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """As `empty`, with the shape, dtype and order of `a`, which need not be symmetric."""
    return _allocate("empty_like", lambda: plan_array(*like(a, shape, dtype, order)), align, hints, False)


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Literal["K", "A", "C", "F"] = "K",
    shape: Shape | None = None,
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """As `zeros`, with the shape, dtype and order of `a`, which need not be symmetric."""
    return _allocate("zeros_like", lambda: plan_array(*like(a, shape, dtype, order)), align, hints, True)


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Literal["K", "A", "C", "F"] = "K",
    shape: Shape | None = None,
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """As `ones`, with the shape, dtype and order of `a`, which need not be symmetric."""
    return _allocate(
        "ones_like",
        lambda: plan_filled(fill_value=1, **like(a, shape, dtype, order)._asdict()),
        align,
        hints,
        False,
    )


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Literal["K", "A", "C", "F"] = "K",
    shape: Shape | None = None,
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """As `full`, with the shape, dtype and order of `a`, which need not be symmetric."""
    return _allocate(
        "full_like",
        lambda: plan_filled(fill_value=fill_value, **like(a, shape, dtype, order)._asdict()),
        align,
        hints,
        False,
    )


def array(
    obj: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    order: Literal["K", "A", "C", "F"] = "K",
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric copy of `obj`, laid out as by `numpy.array`. Collective, as `alloc` is.

    The values may differ between PEs, but not the size or the dtype. Where the order is left to `obj` and
    differs between PEs, all get C order.
    """
    return _allocate("array", lambda: plan_copy(obj, dtype, order), align, hints, False)


def free(mem: memoryview | NDArray[Any]) -> None:
    """Free the block of a memoryview from `alloc`, or of an array that an allocating call returned.

    Collective, and starts with `barrier_all`. Views of the block stay safe to touch, but lose their contents
    and are no longer symmetric. Freeing again is a KeyError; after `finalize` it does nothing.
    """
    _free("free", mem, (memoryview, numpy.ndarray))


def del_array(a: NDArray[Any]) -> None:
    """As `free`, for arrays only."""
    free_array("del_array", a)
