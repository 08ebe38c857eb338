"""Private memory for the engine: pools of equal items, and an allocator for message buffers.

Neither locks: their users hold the engine's lock. A pool never shrinks, so its items never move.
"""

from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memset
from posix.mman cimport MADV_HUGEPAGE, madvise
from posix.stdlib cimport posix_memalign

from ompi_py.system.atomics cimport leading_zeros
from ompi_py.system.caller cimport NO_MEMORY, POOL_EXHAUSTED


cdef enum:
    HUGE_PAGE = 2 << 20
    SMALLEST_BLOCK_BITS = 6
    MOST_KEPT_BYTES = 8 << 20  # Beyond this, a burst's buffers go back to malloc.


cdef bint open_pool(
    Pool* pool, size_t item_size, uint32_t first, int64_t cap, uint32_t growth
) noexcept nogil:
    pool.item_size = (item_size + 15) & ~<size_t>15
    pool.cap = cap
    pool.growth = growth
    return first == 0 or grow_pool(pool, first)


cdef void* allocate_table(size_t size) noexcept nogil:
    """Zeroed memory, for `free`. A large one gets huge pages, which spare random accesses a TLB miss."""
    cdef void* table = NULL
    if size < HUGE_PAGE:
        return calloc(1, size)
    if posix_memalign(&table, HUGE_PAGE, size) != 0:
        return NULL
    madvise(table, size, MADV_HUGEPAGE)
    return memset(table, 0, size)


cdef char* take_chunk(Pool* pool, size_t size) noexcept nogil:
    """A pool that has grown large cuts its chunks from tables."""
    if pool.size * pool.item_size < HUGE_PAGE or size > HUGE_PAGE:
        return <char*>allocate_table(size)
    if pool.spare_size < size:
        pool.spare = <char*>allocate_table(HUGE_PAGE)
        pool.spare_size = HUGE_PAGE if pool.spare != NULL else 0
    if pool.spare == NULL:
        return NULL
    pool.spare_size -= size
    return pool.spare + pool.spare_size


cdef bint grow_pool(Pool* pool, uint32_t count) noexcept nogil:
    cdef int64_t room = (pool.cap if pool.cap >= 0 else 0x7FFFFFFF) - pool.size
    if room <= 0:
        pool.failure = POOL_EXHAUSTED
        return False
    count = <uint32_t>min(<int64_t>count, room)
    pool.failure = NO_MEMORY

    cdef size_t needed = <size_t>pool.size + count
    cdef PoolItem** by_id
    if needed > pool.by_id_room:
        by_id = <PoolItem**>realloc(pool.by_id, 2 * needed * sizeof(PoolItem*))
        if by_id == NULL:
            return False
        pool.by_id = by_id
        pool.by_id_room = 2 * needed

    cdef char* chunk = take_chunk(pool, count * pool.item_size)
    if chunk == NULL:
        return False
    cdef PoolItem* item
    cdef size_t index
    for index in range(count):
        item = <PoolItem*>(chunk + index * pool.item_size)
        item.id = pool.size + index
        pool.by_id[item.id] = item
    pool.size += count
    return True


cdef inline int size_class(const Allocator* allocator, size_t size) noexcept nogil:
    """The index of the power of two that holds `size`, or -1 if such blocks are not kept."""
    cdef int bits = 64 - leading_zeros(max(size, <size_t>1 << SMALLEST_BLOCK_BITS) - 1)
    if not allocator.keeps_blocks or bits - SMALLEST_BLOCK_BITS >= SIZE_CLASSES:
        return -1
    return bits - SMALLEST_BLOCK_BITS


cdef inline size_t class_size(int index) noexcept nogil:
    return <size_t>1 << (index + SMALLEST_BLOCK_BITS)


cdef inline void* take_kept(Allocator* allocator, int index) noexcept nogil:
    cdef void* block = allocator.kept[index]
    allocator.kept[index] = (<void**>block)[0]
    allocator.kept_bytes -= class_size(index)
    return block


cdef void* allocate(Allocator* allocator, size_t size) noexcept nogil:
    cdef int index = size_class(allocator, size)
    allocator.allocations += 1
    if index < 0:
        return malloc(max(size, <size_t>1))
    if allocator.kept[index] == NULL:
        return malloc(class_size(index))
    allocator.reuses += 1
    return take_kept(allocator, index)


cdef bint make_room(Allocator* allocator, int index) noexcept nogil:
    """For a block of this class, at the cost of the others, whose sizes may be out of use by now."""
    cdef int other
    for other in range(SIZE_CLASSES):
        while other != index and allocator.kept[other] != NULL and allocator.kept_bytes >= MOST_KEPT_BYTES:
            free(take_kept(allocator, other))
    return allocator.kept_bytes < MOST_KEPT_BYTES


cdef void deallocate(Allocator* allocator, void* block, size_t size) noexcept nogil:
    """Give back a block; `size` is what it was allocated with."""
    cdef int index = size_class(allocator, size)
    if index < 0 or (allocator.kept_bytes >= MOST_KEPT_BYTES and not make_room(allocator, index)):
        free(block)
        return
    (<void**>block)[0] = allocator.kept[index]
    allocator.kept[index] = block
    allocator.kept_bytes += class_size(index)
