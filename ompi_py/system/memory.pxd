from libc.stdint cimport int64_t, uint32_t, uint64_t

from ompi_py.system.caller cimport Outcome


cdef struct PoolItem:
    # Every pooled struct begins with one.
    PoolItem* next_free
    uint32_t id
    uint32_t in_use


cdef struct Pool:
    size_t item_size
    int64_t cap  # Negative: none.
    uint32_t growth
    uint32_t size
    uint32_t in_use
    PoolItem* free_items
    uint32_t first_unlisted  # From this id on, items are free though not in `free_items`.
    PoolItem** by_id
    size_t by_id_room
    char* spare  # Memory for further items.
    size_t spare_size
    Outcome failure  # Why the last growth failed.


cdef void* allocate_table(size_t size) noexcept nogil
cdef bint open_pool(Pool* pool, size_t item_size, uint32_t first, int64_t cap, uint32_t growth) noexcept nogil
cdef bint grow_pool(Pool* pool, uint32_t count) noexcept nogil


cdef inline void* take_item(Pool* pool) noexcept nogil:
    """An item, or NULL with the reason in `pool.failure`."""
    cdef PoolItem* item = pool.free_items
    if item != NULL:
        pool.free_items = item.next_free
    elif pool.first_unlisted < pool.size or grow_pool(pool, pool.growth):
        item = pool.by_id[pool.first_unlisted]
        pool.first_unlisted += 1
    else:
        return NULL
    pool.in_use += 1
    item.in_use = True
    return item


cdef inline void return_item(Pool* pool, void* used) noexcept nogil:
    cdef PoolItem* item = <PoolItem*>used
    item.in_use = False
    item.next_free = pool.free_items
    pool.free_items = item
    pool.in_use -= 1
    if pool.in_use == 0:  # The next burst gets its items in address order, however this one gave them back.
        pool.free_items = NULL
        pool.first_unlisted = 0


cdef inline void* find_item(const Pool* pool, uint32_t id) noexcept nogil:
    """The item in use with this id, or NULL. Peers name our requests by id, never by address."""
    if id >= pool.size or not pool.by_id[id].in_use:
        return NULL
    return pool.by_id[id]


cdef enum:
    SIZE_CLASSES = 17  # 64 B to 4 MiB.


cdef struct Allocator:
    bint keeps_blocks
    void* kept[SIZE_CLASSES]
    size_t kept_bytes
    uint64_t allocations
    uint64_t reuses


cdef void* allocate(Allocator* allocator, size_t size) noexcept nogil
cdef void deallocate(Allocator* allocator, void* block, size_t size) noexcept nogil
