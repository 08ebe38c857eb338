"""Layouts: nested loops and lists over runs of bytes, with whatever is adjacent merged."""

from libc.stdint cimport INT64_MAX, INT64_MIN
from libc.stdlib cimport free, malloc
cimport cython


cdef inline bint differ_only_in_offset(const Member* one, const Member* other) noexcept:
    return one.item == other.item and one.count == other.count and one.extent == other.extent


cdef bint is_list_of_words(const Member* members, size_t count) noexcept:
    """With a gap somewhere. Merging a few of those would only cost the rest their quicker loop."""
    cdef bint has_gap = False
    for index in range(1, count):
        if not differ_only_in_offset(members, &members[index]):
            return False
        has_gap |= members[index].offset != members[index - 1].offset + 8
    return has_gap and members.count * members.item.size == 8


cdef void simplify(Layout* layout) noexcept:
    """Make a list into as much of a loop as it is."""
    cdef uint64_t index, first_size = layout.starts[1]
    cdef bint are_alike = True, are_runs = True, are_evenly_spaced = True
    layout.stride = layout.offsets[1] - layout.offsets[0] if layout.count > 1 else 0
    for index in range(layout.count):
        are_runs &= layout.inners[index] == NULL
        are_alike &= layout.inners[index] == layout.inners[0]
        are_alike &= layout.starts[index + 1] - layout.starts[index] == first_size
        are_evenly_spaced &= index == 0 or layout.offsets[index] - layout.offsets[index - 1] == layout.stride
    if are_alike:
        layout.block_size, layout.inner, layout.starts = first_size, layout.inners[0], NULL
    if are_alike or are_runs:
        layout.inners = NULL
    if are_alike and are_evenly_spaced:
        layout.offset, layout.offsets = layout.offsets[0], NULL
        layout.low -= layout.offset
        layout.high -= layout.offset


@cython.final
cdef class Arena:
    """Holds the layouts of one datatype."""

    def __dealloc__(self):
        cdef void** older
        while self.newest != NULL:
            older = <void**>self.newest[0]
            free(self.newest)
            self.newest = older

    cdef void* allocate(self, size_t size) except NULL:
        cdef void** memory = <void**>malloc(sizeof(void*) + size)
        if memory == NULL:
            raise MemoryError
        memory[0], self.newest = self.newest, memory
        return memory + 1

    cdef Layout* keep(self, Layout layout) except NULL:
        cdef Layout* kept = <Layout*>self.allocate(sizeof(Layout))
        kept[0] = layout
        return kept

    cdef Layout* join(self, const Member* members, size_t count) except NULL:
        """The members one after the other."""
        cdef int64_t* offsets = <int64_t*>self.allocate(count * sizeof(int64_t))
        cdef uint64_t* starts = <uint64_t*>self.allocate((count + 1) * sizeof(uint64_t))
        cdef const Layout** inners = <const Layout**>self.allocate(count * sizeof(Layout*))
        cdef Layout joined = Layout(0, 0, 0, 0, offsets, 0, NULL, starts, inners, INT64_MAX, INT64_MIN, 0, 0)
        cdef Layout block = run_of(0)
        cdef const Layout* inner = NULL
        cdef int64_t offset, end_of_run = INT64_MIN
        cdef size_t index
        cdef bint merges = not is_list_of_words(members, count)
        starts[0] = 0
        for index in range(count):
            if index == 0 or not differ_only_in_offset(&members[index - 1], &members[index]):
                block = repeated(members[index].item, members[index].count, members[index].extent)
                inner = NULL if is_run(&block) else self.keep(block)
            if block.size == 0:
                continue
            offset = members[index].offset + block.offset
            if inner != NULL or offset != end_of_run or not merges:
                offsets[joined.count] = members[index].offset if inner else offset
                inners[joined.count] = inner
                joined.count += 1
                joined.runs += block.runs
            end_of_run = INT64_MIN if inner else offset + <int64_t>block.size
            starts[joined.count] = joined.size = joined.size + block.size
            joined.low = min(joined.low, offset + block.low)
            joined.high = max(joined.high, offset + block.high)
            joined.depth = max(joined.depth, block.depth + 1 if inner else 0)
        if joined.count == 0:
            return self.keep(run_of(0))
        if joined.count == 1 and inners[0] != NULL:
            joined = inners[0][0]
            joined.offset += offsets[0]
        else:
            simplify(&joined)
        return self.keep(joined)
