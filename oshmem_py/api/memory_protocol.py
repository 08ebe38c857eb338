"""How the PEs change the heap together.

Every call opens with one exchange, in which the PEs compare what they were asked and say whether they have
dropped any blocks. Whatever goes wrong on one PE is raised on all, so that the job can go on.
"""

from __future__ import annotations

import gc
import operator
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy
from numpy.typing import NDArray

from ..args.allocation import Plan, spelling_of
from ..args.errors import naming
from ..args.records import note_records
from ..memheap.blocks import Block, array_over
from ..runtime.reclaim import bid_to_reclaim, reclaim, reclaim_now
from ..runtime.startup import current_job

_MOST_BYTES = 2**60
_NONE = -1
_MOST_PES_SHOWN = 4


def _by_pe(values: list[str]) -> str:
    groups: dict[str, list[str]] = {}
    for pe, value in enumerate(values):
        groups.setdefault(value, []).append(str(pe))
    return "; ".join(
        f"{value} on PE {', '.join(pes[:_MOST_PES_SHOWN])}"
        + (f" and {len(pes) - _MOST_PES_SHOWN} more" if len(pes) > _MOST_PES_SHOWN else "")
        for value, pes in groups.items()
    )


class Change:
    """One collective call. It makes an array, frees a block, or both. Fill it in under `checking`."""

    def __init__(self, call: str) -> None:
        self._call = call
        self._world, job = current_job(call)
        self._heap, self._comm = job.heap, job.comm
        self.plan: Plan | None = None
        self.alignment = 1
        self.old: Block | None = None

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Check the arguments in the body. On leaving it, the PEs meet and compare them."""
        try:
            with naming(self._call):
                yield
        except Exception:
            self._compare(is_mistaken=True)
            raise
        self._compare(is_mistaken=False)

    def allocate(self, clear: bool) -> NDArray[Any]:
        """The planned array, which starts with the bytes of the old block and replaces it."""
        try:
            return self._attempt(clear)
        except MemoryError:
            pass
        gc.collect()  # Arrays in reference cycles are dropped only now.
        reclaim_now(self._call, self._world, self._heap)
        self._heap.release_gaps()
        self._lowest_pe(False)  # Every PE has given its memory back.
        return self._attempt(clear)

    def free(self) -> None:
        if self.old is not None:
            self._heap.free(self.old)

    def _compare(self, is_mistaken: bool) -> None:
        size = _NONE if self.plan is None else min(self.plan.size, _MOST_BYTES)
        self.alignment = min(self.alignment, _MOST_BYTES)
        serial = _NONE if self.old is None else self.old.lease.serial
        plan = self.plan
        dtype = _NONE if plan is None else zlib.crc32(spelling_of(plan.dtype).encode())
        order = _NONE if plan is None else zlib.crc32(bytes(plan.axis_order))
        mistaken_pe, bid, insists_on_order, *extremes = self._world.maxima(
            self._call,
            self._world.my_pe if is_mistaken else _NONE,
            bid_to_reclaim(self._world, self._heap),
            plan is not None and not plan.follows_contents and order != 0,
            *(serial, size, self.alignment, dtype, order),
            *(-serial, -size, -self.alignment, -dtype, -order),
        )
        reclaim(self._call, self._world, self._heap, bid)
        if is_mistaken:
            return
        blocks, sizes, alignments, dtypes, orders = map(operator.add, extremes[:5], extremes[5:])  # Spreads.
        if mistaken_pe != _NONE:
            problem = f"PE {mistaken_pe} passed bad arguments"
        elif blocks:
            problem = "the PEs did not all pass the same block"
        elif sizes:
            problem = self._differing("sizes", "none" if plan is None else f"{size} bytes")
        elif alignments:
            problem = self._differing("alignments", f"{self.alignment} bytes")
        elif plan is None or not (dtypes or orders):
            return
        elif dtypes:
            problem = self._differing("dtypes", str(plan.dtype))
        elif insists_on_order:
            problem = self._differing("memory orders", f"axes {plan.axis_order}" if plan.axis_order else "C")
        else:
            self.plan = plan._replace(strides=None)
            return
        undone = "freed" if plan is None else "allocated"
        with naming(self._call):
            raise ValueError(f"nothing was {undone}, since {problem}")

    def _differing(self, things: str, own: str) -> str:
        return f"the PEs asked for different {things}: {_by_pe(self._comm.allgather(own))}"

    def _lowest_pe(self, is_one: bool) -> int | None:
        """A barrier. The first PE for which something holds, if any."""
        (negated,) = self._world.maxima(self._call, -(self._world.my_pe if is_one else self._world.n_pes))
        return -negated if -negated < self._world.n_pes else None

    def _place(self, size: int) -> Block:
        heap = self._heap
        if heap.is_due_a_check(size):
            pe = self._lowest_pe(
                size >= _MOST_BYTES or not heap.machine_can_hold(size, self.alignment, self.old)
            )
            if pe is not None:
                raise MemoryError(
                    f"{size} bytes for each PE is more than the machine of PE {pe}, or its cgroup, has free"
                )
            heap.pass_check()
        return heap.place(size, self.alignment, self.old)

    def _fill(self, block: Block, plan: Plan, clear: bool) -> NDArray[Any]:
        try:
            self._heap.back(block, clear)
        except OSError as error:
            raise MemoryError(f"no shared memory is left for {block.size} bytes ({error})") from None
        array = array_over(memoryview(block), plan.shape, plan.dtype, plan.order, plan.strides)
        note_records(block, array.dtype)
        if plan.contents is not None:
            numpy.copyto(array, plan.contents, casting="unsafe")
        if self.old is not None and self.old.lease is not block.lease:
            common = min(self.old.size, block.size)
            memoryview(block)[:common] = memoryview(self.old)[:common]
        return array

    def _attempt(self, clear: bool) -> NDArray[Any]:
        assert self.plan is not None
        with naming(self._call):
            block = self._place(self.plan.size)
            try:
                array = self._fill(block, self.plan, clear)
            except Exception as error:
                self._conclude(block, error)
                raise
            self._conclude(block, None)
        return array

    def _conclude(self, block: Block, failure: Exception | None) -> None:
        """The barrier after which peers may use the block, unless some PE has failed to fill it."""
        own = self._world.my_pe
        is_short = isinstance(failure, MemoryError)
        short_pe, failed_pe = self._world.maxima(
            self._call, own if is_short else _NONE, _NONE if failure is None else own
        )
        if failed_pe == _NONE:
            if self.old is not None:
                self._heap.free(self.old, block)
            return
        self._heap.abandon(block, self.old)
        # A MemoryError leads to another attempt, so it must be every PE's error or nobody's.
        if short_pe != _NONE and not is_short:
            raise MemoryError(f"PE {short_pe} has no shared memory left for {block.size} bytes")
        if failure is None:
            raise ValueError(f"nothing was allocated, since PE {failed_pe} passed bad arguments")
