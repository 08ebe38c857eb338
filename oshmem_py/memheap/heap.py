"""The symmetric heap: a list of segments that grows when it is full.

A segment is one mapping per node, with a region for each of the node's PEs. Its pages are reserved as blocks
are allocated. The first region starts with the private area, which the runtime keeps for itself.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from mpi4py import MPI

from ompi_py.channel.sharing import share, whole_pages
from ompi_py.runtime.startup import Runtime
from ompi_py.system.limits import available_memory

from .allocator import Allocator
from .blocks import Block, Region

_LARGEST_DOUBLING = 2**30
_SMALLEST_CHECKED = 2**20
"""Reading the system's limits would take longer than allocating less than this."""


@dataclass(eq=False)
class Arena:
    region: Region
    allocator: Allocator
    touched: int
    """Bytes from here on have never been in a block, so they are zero."""
    blocks: set[Block] = field(default_factory=set)


class Heap:
    """`world` is a private duplicate. Creating a heap is collective."""

    def __init__(self, runtime: Runtime, world: MPI.Intracomm, private_size: int) -> None:
        self._runtime = runtime
        self._world = world
        self._arenas: list[Arena] = []
        self._expose: Callable[[Region], None] = lambda region: None
        self._grow(runtime.settings.number("memheap_size"), whole_pages(private_size))

    @property
    def first_region(self) -> Region:
        return self._arenas[0].region

    def expose_through(self, expose: Callable[[Region], None]) -> None:
        """Have `expose` told of the first region now, and of each later one before a peer can address it."""
        self._expose = expose
        expose(self.first_region)

    def private_areas(self) -> list[int]:
        """The address of the private area of each PE on this node."""
        region = self.first_region
        return [region.segment.address + index * region.size for index in range(self._runtime.node.comm.size)]

    def _grow(self, size: int, private_size: int = 0) -> None:
        """Collective. Raises MemoryError on every PE, or on none."""
        node = self._runtime.node.comm
        size = private_size + whole_pages(size)
        segment, _, failures = share(node, node.size * size, self._runtime.settings.components("segment"))
        failure = failures[node.rank]
        try:
            if segment is not None and private_size:
                segment.reserve(node.rank * size, private_size)
        except OSError as error:
            failure = str(error)
        # The key's random part tells this segment from that of an earlier heap, or from a damaged key.
        key = int.from_bytes(os.urandom(2), "little") << 16 | len(self._arenas)
        reports = self._world.allgather((key, failure))
        for pe, (_, failure) in enumerate(reports):
            if failure:
                raise MemoryError(f"PE {pe} cannot map {size} bytes of symmetric memory per PE: {failure}")
        assert segment is not None
        region = Region(segment, node.rank * size, size, [key for key, _ in reports])
        self._arenas.append(Arena(region, Allocator(private_size, size), private_size))
        self._expose(region)

    def machine_can_hold(self, size: int) -> bool:
        """Whether each PE of this machine can have `size` more bytes. Ask before any has taken them."""
        if size < _SMALLEST_CHECKED or any(
            arena.allocator.fits(size, arena.touched) for arena in self._arenas
        ):
            return True
        return size * self._runtime.node.machine.size <= available_memory()

    def place(self, size: int, alignment: int) -> Block:
        """Collective. A block whose pages are not reserved yet; no peer may use it before a barrier."""
        while True:
            for arena in self._arenas:
                offset = arena.allocator.allocate(size, alignment)
                if offset is not None:
                    block = Block(arena.region, offset, size)
                    arena.blocks.add(block)
                    return block
            self._grow(max(size, min(2 * self._arenas[-1].region.size, _LARGEST_DOUBLING)))

    def prepare(self, block: Block, clear: bool) -> None:
        """Reserve the block's pages, or raise OSError."""
        arena = self._arena_of(block)
        region = arena.region
        region.segment.reserve(region.own_start + block.offset, block.size)
        if clear:
            region.segment.clear(
                region.own_start + block.offset, min(block.size, max(arena.touched - block.offset, 0))
            )
        arena.touched = max(arena.touched, block.offset + block.size)

    def number_of(self, block: Block) -> int:
        """The same on every PE, and different for each live block."""
        return block.offset << 16 | self._arenas.index(self._arena_of(block))

    def free(self, block: Block) -> None:
        arena = self._arena_of(block)
        block.is_live = False
        arena.blocks.remove(block)
        arena.allocator.free(block.offset, block.size)

    def close(self) -> None:
        """A segment stays mapped until the last array over it is gone."""
        for arena in self._arenas:
            for block in arena.blocks:
                block.is_live = False
        self._arenas.clear()

    def _arena_of(self, block: Block) -> Arena:
        return next(arena for arena in self._arenas if arena.region is block.region)
