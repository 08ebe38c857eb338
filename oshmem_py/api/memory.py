"""Allocating and freeing symmetric memory. All of it is collective, but for `fromalloc`.

A request that is bad or cannot be met raises on every PE, so that none is left waiting and the job can go on.
"""

from __future__ import annotations

import math
import mmap
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, cast

import numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..memheap.blocks import Block, array_over, find_block
from ..runtime.startup import current_job, is_running

Shape = SupportsIndex | Sequence[SupportsIndex]
Order = Literal["C", "F"]
_MOST_BYTES = 2**62


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: numpy.dtype[Any]
    order: str
    contents: NDArray[Any] | None = None
    """Broadcast into the array."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _plan(shape: Shape, dtype: DTypeLike | None, order: str) -> _Plan:
    given: Any = shape if numpy.iterable(shape) else (shape,)
    try:
        lengths = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"shape must be an integer or a sequence of integers, not {shape!r}") from None
    if any(length < 0 for length in lengths):
        raise ValueError(f"shape {lengths} has a negative length")
    checked = numpy.empty(0, dtype)
    if checked.dtype.hasobject:
        raise TypeError("an object dtype holds pointers, which mean nothing to another PE")
    if str(order).upper() not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return _Plan(lengths + checked.shape[1:], checked.dtype, order.upper())


def _alignment(align: SupportsIndex | None) -> int:
    alignment = 1 if align is None else operator.index(align) or 1
    if alignment < 0 or alignment & (alignment - 1) or alignment > mmap.PAGESIZE:
        raise ValueError(f"align must be a power of two up to {mmap.PAGESIZE}, not {alignment}")
    return alignment


def _allocate(
    call: str, make_plan: Callable[[], _Plan], align: SupportsIndex | None, clear: bool
) -> NDArray[Any]:
    world, job = current_job(call)
    where = f"{call}() on PE {world.my_pe}"
    mistake, size, alignment = None, 0, 1
    try:
        plan, alignment = make_plan(), _alignment(align)
        size = min(plan.size, _MOST_BYTES)
    except (TypeError, ValueError, OverflowError, MemoryError) as error:
        mistake = error
    mistaken_pe = -1 if mistake is None else world.my_pe
    too_large = not job.heap.machine_can_hold(size)
    agreed = world.maxima(call, mistaken_pe, too_large, size, -size, alignment, -alignment)
    if mistake is not None:
        kind = next(
            kind for kind in (TypeError, ValueError, OverflowError, MemoryError) if isinstance(mistake, kind)
        )
        raise kind(f"{where}: {mistake}") from None
    if agreed[0] >= 0:
        raise ValueError(f"{where}: nothing was allocated, since PE {agreed[0]} passed bad arguments")
    if agreed[2] != -agreed[3]:
        raise ValueError(f"{where}: the PEs asked for different sizes: {job.comm.allgather(size)} bytes")
    if agreed[4] != -agreed[5]:
        raise ValueError(f"{where}: the PEs asked for different alignments: {job.comm.allgather(alignment)}")
    if agreed[1]:
        raise MemoryError(
            f"{where}: {plan.size} bytes for each PE is more than a machine of this job has free"
        )

    try:
        block = job.heap.place(size, alignment)
    except MemoryError as error:
        raise MemoryError(f"{where}: {error}") from None
    failed_pe = -1
    try:
        job.heap.prepare(block, clear)
        array = array_over(memoryview(block), plan.shape, plan.dtype, plan.order)
        if plan.contents is not None:
            array[...] = plan.contents
    except OSError:
        failed_pe = world.my_pe
    (failed_pe,) = world.maxima(call, failed_pe)  # Also the barrier after which peers may use the block.
    if failed_pe >= 0:
        job.heap.free(block)
        raise MemoryError(f"{where}: PE {failed_pe} has no shared memory left for {size} bytes")
    return array


def alloc(
    count: SupportsIndex,
    size: SupportsIndex = 1,
    align: SupportsIndex | None = None,
    hints: int | None = None,
    clear: bool = True,
) -> memoryview:
    """`count * size` symmetric bytes, zeroed if `clear`. No hint makes any difference here."""
    return cast(memoryview, _allocate("alloc", lambda: _plan((count, size), "B", "C"), align, clear).base)[:]


def fromalloc(
    mem: memoryview, shape: Shape | None = None, dtype: DTypeLike | None = None, order: Order = "C"
) -> NDArray[Any]:
    """An array over all of a memoryview from `alloc`, or of a slice of one. Not collective."""
    where = f"fromalloc() on PE {current_job('fromalloc')[0].my_pe}"
    _live_block(where, mem, memoryview)
    plan = _plan(0 if shape is None else shape, dtype, order)
    if shape is None:
        plan = _plan(mem.nbytes // numpy.dtype(dtype).itemsize, dtype, order)
    if plan.size != mem.nbytes:
        raise ValueError(
            f"{where}: shape {plan.shape} of {plan.dtype} takes {plan.size} bytes, not {mem.nbytes}"
        )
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
    """A symmetric array, zeroed if `clear`."""
    return _allocate("new_array", lambda: _plan(shape, dtype, order), align, clear)


def empty(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array with any contents."""
    return _allocate("empty", lambda: _plan(shape, dtype, order), align, False)


def zeros(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array of zeros."""
    return _allocate("zeros", lambda: _plan(shape, dtype, order), align, True)


def _filled(shape: Shape, fill_value: ArrayLike, dtype: DTypeLike | None, order: str) -> _Plan:
    contents = numpy.asarray(fill_value)
    plan = _plan(shape, contents.dtype if dtype is None else dtype, order)
    contents = contents.astype(plan.dtype, copy=False)
    if numpy.broadcast_shapes(contents.shape, plan.shape) != plan.shape:
        raise ValueError(f"a fill value of shape {contents.shape} does not fit shape {plan.shape}")
    return plan._replace(contents=contents)


def ones(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array of ones."""
    return _allocate("ones", lambda: _filled(shape, 1, numpy.dtype(dtype), order), align, False)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric array filled with `fill_value`, which may differ between PEs."""
    return _allocate("full", lambda: _filled(shape, fill_value, dtype, order), align, False)


def array(
    obj: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    order: Literal["K", "A", "C", "F"] = "K",
    align: SupportsIndex | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """A symmetric copy of `obj`, which may differ between PEs but not in size."""

    def make_plan() -> _Plan:
        model = numpy.array(obj, dtype, order=order)
        is_fortran = model.flags.f_contiguous and (order == "F" or not model.flags.c_contiguous)
        return _filled(model.shape, model, None, "F" if is_fortran else "C")

    return _allocate("array", make_plan, align, False)


def _live_block(where: str, holder: object, kinds: type | tuple[type, ...]) -> Block:
    if not isinstance(holder, kinds):
        raise TypeError(f"{where}: cannot take a {type(holder).__name__}")
    block = find_block(holder)
    if block is None:
        raise ValueError(f"{where}: this is not symmetric memory")
    if not block.is_live:
        raise ValueError(f"{where}: this is not symmetric memory any more: it has been freed")
    return block


def _free(call: str, holder: object, kinds: type | tuple[type, ...]) -> None:
    if not is_running():
        return  # Finalizing has released everything.
    world, job = current_job(call)
    where = f"{call}() on PE {world.my_pe}"
    mistake, number = None, -1
    try:
        block = _live_block(where, holder, kinds)
        if isinstance(holder, numpy.ndarray) and not isinstance(holder.base, memoryview):
            raise ValueError(f"{where}: this is a view; pass the array that was allocated")
        number = job.heap.number_of(block)
    except (TypeError, ValueError) as error:
        mistake = error
    agreed = world.maxima(call, number, -number)  # Also the barrier before which peers may use the block.
    if mistake is not None:
        raise mistake
    if agreed[0] != -agreed[1]:
        raise ValueError(f"{where}: nothing was freed, since the PEs did not all pass the same block")
    job.heap.free(block)


def free(mem: memoryview | NDArray[Any]) -> None:
    """Free the block of a memoryview from `alloc`, or of an array that an allocating call returned."""
    _free("free", mem, (memoryview, numpy.ndarray))


def del_array(a: NDArray[Any]) -> None:
    """Free the block of an array that an allocating call returned."""
    _free("del_array", a, numpy.ndarray)
