from libc.stdint cimport int64_t, uint64_t
cimport cython


cdef struct Layout:
    # Where the bytes of a datatype or a view lie: `count` blocks, each a run of bytes or another layout.
    uint64_t size  # Of all blocks, packed.
    uint64_t count
    int64_t offset  # Added to every block's.
    int64_t stride  # From one block to the next, unless there are `offsets`.
    const int64_t* offsets
    # If the blocks are alike.
    uint64_t block_size
    const Layout* inner  # NULL: they are runs.
    # Or else.
    const uint64_t* starts  # Of each block in the packed form, and of the end.
    const Layout** inners  # NULL if all are runs.
    # From the lowest byte to beyond the highest, without `offset`.
    int64_t low
    int64_t high
    uint64_t runs
    int depth


cdef struct Member:
    # Of a list: `count` items in a row.
    const Layout* item
    int64_t extent
    int64_t count
    int64_t offset


@cython.final
cdef class Arena:
    cdef void** newest

    cdef void* allocate(self, size_t size) except NULL
    cdef Layout* keep(self, Layout layout) except NULL
    cdef Layout* join(self, const Member* members, size_t count) except NULL


cdef inline Layout run_of(uint64_t size) noexcept nogil:
    return Layout(size, 1, 0, 0, NULL, size, NULL, NULL, NULL, 0, size, 1, 0)


cdef inline bint is_run(const Layout* layout) noexcept nogil:
    return layout.count == 1 and layout.inner == NULL


cdef inline Layout repeated(const Layout* inner, int64_t count, int64_t stride) noexcept nogil:
    """It refers to `inner`, unless the two loops are one."""
    cdef Layout outer = inner[0]
    cdef int64_t last = (count - 1) * stride
    if count == 0 or inner.size == 0:
        return run_of(0)
    if count == 1:
        return outer
    outer.size = count * inner.size
    outer.low, outer.high = inner.low + min(last, 0), inner.high + max(last, 0)
    if is_run(inner) and stride == <int64_t>inner.size:
        outer.block_size = outer.size
    elif is_run(inner):
        outer.count, outer.stride, outer.runs = count, stride, count
    elif inner.offsets == NULL and stride == <int64_t>inner.count * inner.stride:
        outer.count, outer.runs = count * inner.count, count * inner.runs
    else:
        return Layout(
            outer.size, count, 0, stride, NULL, inner.size, inner, NULL, NULL, outer.low + inner.offset,
            outer.high + inner.offset, count * inner.runs, inner.depth + 1
        )
    return outer
