"""The convertor: moving any range of the packed form of a buffer that has gaps, without the GIL.

The packed form exists only as addresses. They have the top bit, which no address of a process has, then the
number of a Convertor, and then a position. So protocols and algorithms cut such a buffer up by plain pointer
arithmetic, as they do any other, and only their copies have to know. A position is all the state there is, so
any thread can go on from any byte.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
cimport cython

from ompi_py.channel.copy_tuner cimport LEAST_TIMED, count_copy, times_next
from ompi_py.kernels.strided cimport Runs, move_runs, pack, run_at, unpack


cdef enum:
    POSITION_BITS = 43
    SLOT_MASK = (1 << 63 - POSITION_BITS) - 1
    MOST_CONVERTORS = 1_000_000  # The higher slots would look like origins below zero.
    BOUNCE_WORDS = 2048  # They stay in the first-level cache.
    LEAST_BOUNCED = 1024
    SHORT_RUN = 256
    LONG_RUN = 16 << 10  # The kernel pins a peer's runs one by one, which for shorter ones outweighs a copy.
    OPERAND_WORDS = 512


cdef union Slot:
    PyObject* convertor
    size_t next_free


# Changed with the GIL. A thread is given a packed address under the engine's lock, and so sees its slot.
cdef Slot slots[MOST_CONVERTORS]
# The first is never used: an origin a little before it would not look packed.
cdef size_t used_slots = 1, first_free = MOST_CONVERTORS


cdef inline size_t slot_of(const char* address) noexcept nogil:
    return <uintptr_t>address >> POSITION_BITS & SLOT_MASK


cdef inline uint64_t position_of(const char* address) noexcept nogil:
    return <uintptr_t>address & (1ULL << POSITION_BITS) - 1


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Convertor:
    """Its packed addresses are good for as long as it lives."""

    def __dealloc__(self):
        global first_free
        if self.packed != NULL:
            slots[slot_of(self.packed)].next_free, first_free = first_free, slot_of(self.packed)
        if self.loops != self.few:
            free(self.loops)

    cdef int take_layout(self, const Layout* layout) except -1:
        if layout.size >> POSITION_BITS:
            raise BufferError(
                f"message: a buffer with gaps must hold less than 8 TiB, not {layout.size} bytes"
            )
        self.layout = layout
        return 0


cdef Convertor new_convertor(char* origin, int loops, object holder):
    """It has yet to take its layout. `origin` may itself be a packed address."""
    global first_free, used_slots
    cdef Convertor convertor = Convertor.__new__(Convertor)
    cdef size_t slot = min(first_free, used_slots)
    convertor.loops = convertor.few
    if loops > FEW_LOOPS:
        convertor.loops = <Layout*>malloc(loops * sizeof(Layout))
    if convertor.loops == NULL or slot == MOST_CONVERTORS:
        raise MemoryError(f"no room for another buffer with gaps; at most {MOST_CONVERTORS} can be in use")
    if slot == used_slots:
        used_slots += 1
    else:
        first_free = slots[slot].next_free
    slots[slot].convertor = <PyObject*>convertor
    convertor.packed = <char*>(1ULL << 63 | slot << POSITION_BITS)
    convertor.origin, convertor.holder = origin, holder
    return convertor


cdef Reach reach_of_packed(const char* address) noexcept nogil:
    """Of the whole buffer."""
    cdef const Layout* layout = (<Convertor>slots[slot_of(address)].convertor).layout
    cdef char* first = run_at(
        (<Convertor>slots[slot_of(address)].convertor).origin, 1, layout.offset + layout.low
    )
    return reach_of(first, layout.high - layout.low)


cdef inline void move_run(char* spread, char* packed, size_t size, bint packs) noexcept nogil:
    copy_data(packed if packs else spread, spread if packs else packed, size)


cdef inline bint is_strided(const Layout* layout) noexcept nogil:
    return layout.inner == NULL and layout.offsets == NULL


cdef inline Runs runs_of(const Layout* strided, bint packs) noexcept nogil:
    cdef Py_ssize_t run = strided.block_size
    return Runs(strided.count, run, run if packs else strided.stride, strided.stride if packs else run)


cdef Spread spread_of_packed(const char* address) noexcept nogil:
    cdef const Layout* layout = (<Convertor>slots[slot_of(address)].convertor).layout
    cdef char* origin = (<Convertor>slots[slot_of(address)].convertor).origin
    cdef uint64_t run = layout.block_size, position = position_of(address)
    cdef bint may_move = (<Convertor>slots[slot_of(address)].convertor).may_move
    if may_move or not is_strided(layout) or is_packed(origin) or run < LONG_RUN or position % run:
        return without_gaps(<uintptr_t>address)
    origin = run_at(run_at(origin, 1, layout.offset), position // run, layout.stride)
    return Spread(<uintptr_t>origin, run, layout.stride)


cdef inline uint64_t block_holding(const Layout* layout, uint64_t position) noexcept nogil:
    cdef uint64_t middle, first = 0, end = layout.count if position else 1
    while end - first > 1:
        middle = (first + end) // 2
        first, end = (middle, end) if layout.starts[middle] <= position else (first, middle)
    return first


cdef inline void walk_list(
    const Layout* layout, char* origin, uint64_t position, char* packed, size_t size, bint packs
) noexcept nogil:
    cdef uint64_t part, index = block_holding(layout, position)
    cdef char* block
    while size:
        part, block = min(size, layout.starts[index + 1] - position), run_at(origin, 1, layout.offsets[index])
        if layout.inners == NULL or layout.inners[index] == NULL:
            move_run(block + (position - layout.starts[index]), packed, part, packs)
        else:
            walk(layout.inners[index], block, position - layout.starts[index], packed, part, packs)
        position, packed, size, index = position + part, packed + part, size - part, index + 1


cdef inline void walk_loop(
    const Layout* layout, char* origin, uint64_t position, char* packed, size_t size, bint packs
) noexcept nogil:
    cdef uint64_t block_size = layout.block_size
    cdef uint64_t part, index = position // block_size if position else 0
    cdef uint64_t skipped = position - index * block_size
    cdef const int64_t* offsets = layout.offsets
    cdef const Layout* inner = layout.inner
    cdef char* block
    cdef bint has_plain_rows = inner != NULL and is_strided(inner) and not is_packed(origin)
    cdef Runs row = runs_of(inner, packs) if has_plain_rows else Runs(0, 0, 0, 0)
    while size:
        part = min(size, block_size - skipped)
        block = run_at(origin, index, layout.stride) if offsets == NULL else run_at(origin, 1, offsets[index])
        if inner == NULL:
            move_run(block + skipped, packed, part, packs)
        elif has_plain_rows and part == block_size:
            block = run_at(block, 1, inner.offset)
            move_runs(packed if packs else block, block if packs else packed, row)
        else:
            walk(inner, block, skipped, packed, part, packs)
        packed, size, index, skipped = packed + part, size - part, index + 1, 0


cdef inline bint move_listed_words(
    const Layout* layout, char* origin, uint64_t position, char* packed, size_t size, bint packs
) noexcept nogil:
    """The halo of an unstructured mesh is a list of doubles. False for anything else."""
    if layout.inner != NULL or layout.block_size != 8 or (position | size) % 8 or is_packed(origin):
        return False
    cdef const int64_t* offsets = layout.offsets + position // 8
    cdef size_t index
    if packs:
        for index in range(size // 8):
            memcpy(packed + 8 * index, run_at(origin, 1, offsets[index]), 8)
    else:
        for index in range(size // 8):
            memcpy(run_at(origin, 1, offsets[index]), packed + 8 * index, 8)
    return True


cdef void walk(
    const Layout* layout, char* origin, uint64_t position, char* packed, size_t size, bint packs
) noexcept nogil:
    cdef size_t run = layout.block_size
    origin = run_at(origin, 1, layout.offset)
    if layout.starts != NULL:
        walk_list(layout, origin, position, packed, size, packs)
    elif not is_strided(layout) or is_packed(origin):
        if not move_listed_words(layout, origin, position, packed, size, packs):
            walk_loop(layout, origin, position, packed, size, packs)
    elif size == layout.size:
        move_runs(packed if packs else origin, origin if packs else packed, runs_of(layout, packs))
    elif packs:
        pack(packed, origin, run, layout.stride, position, size)
    else:
        unpack(origin, packed, run, layout.stride, position, size)


cdef inline void walk_from(const char* address, const char* plain, size_t size, bint packs) noexcept nogil:
    cdef PyObject* convertor = slots[slot_of(address)].convertor
    walk(
        (<Convertor>convertor).layout, (<Convertor>convertor).origin, position_of(address), <char*>plain,
        size, packs
    )


cdef inline bint gains_by_bouncing(const char* address, size_t size) noexcept nogil:
    """The other side's lines may be with another core, from which only a long copy fetches many at once."""
    cdef const Layout* layout = (<Convertor>slots[slot_of(address)].convertor).layout
    return size >= LEAST_BOUNCED and layout.size < layout.runs * SHORT_RUN


cdef inline void convert_directly(char* target, const char* source, size_t size) noexcept nogil:
    if is_packed(source):
        walk_from(source, target, size, True)
    elif is_packed(target):
        walk_from(target, source, size, False)
    else:
        copy_bytes(target, source, size)


cdef void convert_by_bouncing(char* target, const char* source, size_t size) noexcept nogil:
    """The two may overlap in one buffer."""
    cdef uint64_t bounce[BOUNCE_WORDS]
    cdef bint goes_backwards = <uintptr_t>target - <uintptr_t>source < size
    cdef size_t part, start, done = 0
    while done < size:
        part = min(size - done, sizeof(bounce))
        start = size - done - part if goes_backwards else done
        convert_directly(<char*>bounce, source + start, part)
        convert_directly(target + start, <char*>bounce, part)
        done += part


cdef void convert(char* target, const char* source, size_t size) noexcept nogil:
    """Either address is packed, or both."""
    if size == 0:
        pass
    elif is_packed(target) == is_packed(source):
        convert_by_bouncing(target, source, size)
    elif gains_by_bouncing(<const char*>target if is_packed(target) else source, size):
        convert_by_bouncing(target, source, size)
    else:
        convert_directly(target, source, size)


cdef const char* plain_address(const char* address, size_t size) noexcept nogil:
    """The real address of so many bytes, if they are within one run of a list. Or else the same address."""
    if not is_packed(address):
        return address
    cdef const Layout* layout = (<Convertor>slots[slot_of(address)].convertor).layout
    if layout.starts == NULL or layout.inners != NULL:
        return address
    cdef uint64_t position = position_of(address), index = block_holding(layout, position)
    if position + size > layout.starts[index + 1]:
        return address
    cdef char* origin = run_at((<Convertor>slots[slot_of(address)].convertor).origin, 1, layout.offset)
    return run_at(origin, 1, layout.offsets[index]) + (position - layout.starts[index])


cdef void convert_tuned(CopyTuner* tuner, char* target, const char* source, size_t size) noexcept nogil:
    """Only a plain copy can bypass the caches, or be timed to see whether it should."""
    cdef uint64_t bounce[BOUNCE_WORDS]
    cdef size_t part, done = 0
    cdef const char* run = plain_address(source, size)
    if not is_packed(run):
        copy_tuned(tuner, target, run, size)
        return
    while done < size:
        part = min(size - done, sizeof(bounce))
        if part >= LEAST_TIMED and (tuner.bypasses or times_next(tuner)):
            walk_from(source + done, <char*>bounce, part, True)
            copy_tuned(tuner, target + done, <char*>bounce, part)
        else:
            convert(target + done, source + done, part)
            if part >= LEAST_TIMED:
                count_copy(tuner, part)
        done += part


cdef union Operand:
    long double alignment
    uint64_t words[OPERAND_WORDS]


cdef inline const char* plain_form(const char* address, Operand* room, size_t size) noexcept nogil:
    if not is_packed(address):
        return address
    walk_from(address, <char*>room, size, True)
    return <char*>room


cdef void convert_and_combine(
    const Reduction* reduction, char* result, const char* left, const char* right, size_t size
) noexcept nogil:
    cdef Operand one, other
    cdef size_t part, done = 0
    while done < size:
        part = min(size - done, sizeof(Operand) - sizeof(Operand) % reduction.item_size)
        combine(
            reduction, <char*>&one if is_packed(result) else result + done,
            plain_form(left + done, &one, part), plain_form(right + done, &other, part), part
        )
        if is_packed(result):
            walk_from(result + done, <char*>&one, part, False)
        done += part
