"""The symmetric heap: a list of segments that grows when it is full.

A segment is one mapping per node, with a region for each of the node's PEs. The first region starts with the
private area, which the runtime keeps for itself.

Each allocation takes an extent, under a serial number that is the same on every PE. An extent is reused only
once no PE has a view of it, freed or not. So a stale view can reach no block but its own, or the one
that its own was resized to in place.
"""

from __future__ import annotations

import itertools
import mmap
import os
from collections.abc import Callable

from mpi4py import MPI

from ompi_py.channel.sharing import share, whole_pages
from ompi_py.mca.table import PARAMETERS
from ompi_py.runtime.startup import Runtime
from ompi_py.runtime.uncaught import note_as_common
from ompi_py.system.limits import available_memory

from .arena import LARGE, Arena, footprint, round_up
from .blocks import Block, Lease, Region, align_segment, expire_blocks

_LARGEST_DOUBLING = 2**30
_FRUGAL_FIRST_SIZE = 2**20
_CHECK_EVERY = 2**20
"""Reading the system's limits would take longer than allocating less than this."""


class Extent:
    def __init__(self, arena: Arena, start: int, end: int) -> None:
        self.arena, self.start, self.end = arena, start, end


class Heap:
    """`world` is a private duplicate. Every PE calls each method that places a block, and in one order."""

    def __init__(
        self,
        runtime: Runtime,
        world: MPI.Intracomm,
        private_size: int,
        first_size: int,
        report: Callable[[str], None],
    ) -> None:
        self._runtime = runtime
        self._world = world
        self._report = report
        self._arenas: list[Arena] = []
        self._extents: dict[int, Extent] = {}
        self._serials = itertools.count()
        self.dropped: set[int] = set()
        """The serial numbers of extents that this PE has dropped but not offered. It grows at any moment."""
        self._offered: set[int] = set()
        self._unchecked = 0
        self._expose: Callable[[Region], None] = lambda region: None
        self._add_first_segment(max(first_size, 1), whole_pages(private_size))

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

    def owns(self, block: Block) -> bool:
        """False for a block from before the last finalize."""
        return any(arena.region is block.region for arena in self._arenas)

    def is_due_a_check(self, size: int) -> bool:
        """Whether to ask `machine_can_hold` about this request. Every PE gets the same answer."""
        self._unchecked += footprint(size)
        return self._unchecked >= _CHECK_EVERY

    def machine_can_hold(self, size: int, alignment: int, resized: Block | None) -> bool:
        """Whether each PE of this machine can have such a block. Ask before any has taken it."""
        extent = self._find_extent(size, alignment, resized)
        needed = size if extent is None else extent.arena.shortfall(extent.start, extent.start + size)
        if needed == 0 and size >= _CHECK_EVERY:
            return True
        needed += needed // 128 + _CHECK_EVERY  # For page tables, and for the requests until the next check.
        return needed * self._runtime.node.machine.size <= available_memory()

    def pass_check(self) -> None:
        self._unchecked = 0

    def place(self, size: int, alignment: int, resized: Block | None) -> Block:
        """A block with no memory behind it yet, where `resized` is if that has room.

        Raises MemoryError on every PE, or on none.
        """
        while (extent := self._find_extent(size, alignment, resized)) is None:
            self._grow(footprint(size), alignment)
        extent.arena.occupy(extent.start, extent.end)
        if resized is not None and (resized.region, resized.offset) == (extent.arena.region, extent.start):
            lease = resized.lease
        else:
            lease = Lease(next(self._serials), self.dropped)
        self._extents[lease.serial] = extent
        return Block(extent.arena.region, extent.start, size, lease)

    def back(self, block: Block, clear: bool) -> None:
        """Give a new block its memory, or raise OSError. No peer may use it before a barrier."""
        self._extent_of(block).arena.back(block.offset, block.offset + footprint(block.size), clear)

    def abandon(self, block: Block, resized: Block | None) -> None:
        """Undo `place` and `back`, for a block that the program never saw."""
        block.is_live = False
        extent = self._extent_of(block)
        kept = footprint(resized.size) if resized is not None and resized.lease is block.lease else 0
        extent.arena.release(extent.start + kept, extent.end)

    def free(self, block: Block, successor: Block | None = None) -> None:
        """No peer uses the block any more. `successor` is the one that it has been resized to."""
        block.is_live = False
        extent = self._extent_of(block)
        kept = footprint(successor.size) if successor is not None and successor.lease is block.lease else 0
        extent.arena.retire(extent.start + kept, extent.end)

    def offer(self, serials: list[int]) -> list[bool]:
        """Whether this PE has dropped each extent. Those that it has are no longer news."""
        news = self.dropped.intersection(serials)
        self._offered |= news
        self.dropped.difference_update(news)  # Unlike `remove`, this shrinks the set's table.
        return [serial in self._offered for serial in serials]

    def reclaim(self, serials: list[int]) -> None:
        """Reuse extents that every PE has dropped, and has finished its operations on."""
        self._offered.difference_update(serials)
        for serial in serials:
            extent = self._extents.pop(serial)
            extent.arena.vacate(extent.start, extent.end)

    def release_gaps(self) -> None:
        for arena in self._arenas:
            arena.release_gaps()

    def close(self) -> None:
        """Give back the pages that no PE views. A segment stays mapped until its last array is gone."""
        expire_blocks()
        self.release_gaps()
        self._arenas.clear()
        self._extents.clear()

    def _extent_of(self, block: Block) -> Extent:
        return self._extents[block.lease.serial]

    def _find_extent(self, size: int, alignment: int, resized: Block | None) -> Extent | None:
        # A small block always moves, so that it cannot pin a large extent.
        if resized is not None and size >= LARGE:
            old = self._extent_of(resized)
            end = max(old.end, old.start + footprint(size))
            if old.arena.is_vacant(old.end, end):
                return Extent(old.arena, old.start, end)
        for arena in self._arenas:
            start = arena.find_gap(size, alignment)
            if start is not None:
                return Extent(arena, start, start + footprint(size))
        return None

    def _add_first_segment(self, size: int, private_size: int) -> None:
        try:
            self._add_segment(size, mmap.PAGESIZE, private_size)
        except MemoryError as error:
            # Every PE maps the regions of its whole node, which may be more than `ulimit -v` allows.
            if size != PARAMETERS["memheap_size"].default:
                raise note_as_common(error) from None
            self._add_first_segment(_FRUGAL_FIRST_SIZE, private_size)

    def _grow(self, size: int, alignment: int) -> None:
        # Room to spare costs only addresses, and keeps a block that grows bit by bit in one segment.
        roomy = max(size + size // 4, min(2 * self._arenas[-1].region.size, _LARGEST_DOUBLING))
        alignment = max(alignment, mmap.PAGESIZE)
        try:
            self._add_segment(roomy, alignment)
        except MemoryError:
            self._add_segment(size, alignment)

    def _add_segment(self, size: int, alignment: int, private_size: int = 0) -> None:
        """Collective. Raises MemoryError on every PE, or on none."""
        node = self._runtime.node.comm
        size = round_up(private_size + size, alignment)
        segment, component, failures = share(
            node, min(node.size * size, 2**62), self._runtime.settings.components("segment")
        )
        failure = failures[node.rank]
        try:
            if segment is not None:
                align_segment(segment, alignment)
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
        self._arenas.append(Arena(region, private_size, alignment, has_quota=component == "posix"))
        self._expose(region)
        self._report(f"heap segment {len(self._arenas)} has {size - private_size} bytes per PE ({component})")
