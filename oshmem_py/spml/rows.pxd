"""A batch: one operation on many elements of one array, as a description and a row for each element.

The same loop applies the rows that have come from another node, and those for a PE on this one.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from ompi_py.kernels.copy cimport move_bytes
from ompi_py.kernels.elements cimport Element
from ompi_py.system.atomics cimport acquire_fence, prefetch, prefetch_to_write, release_fence
from oshmem_py.atomic cimport cpu
from oshmem_py.spml.am_protocol cimport store_bits


cdef enum:
    ROWS_AHEAD = 96  # A row takes a nanosecond or a few, and a line from memory over a hundred.


cdef enum BatchOp:
    GET_AT
    PUT_AT
    # The rest are atomic.
    ADD_AT
    MIN_AT
    MAX_AT
    COMPARE_SWAP_AT


cdef struct Batch:
    # A row is an index, then a value unless the batch has one for all, then any value to compare with.
    uint64_t length  # Every index is below this.
    uint64_t unit  # The bytes from one index to the next.
    uint64_t item_size
    char value[8]  # With `is_uniform`.
    uint8_t op
    uint8_t element
    uint8_t index_size  # 4 or 8.
    uint8_t is_uniform
    uint32_t fetches


cdef inline size_t value_size(const Batch* batch) noexcept nogil:
    return 0 if batch.op == GET_AT or batch.is_uniform else batch.item_size


cdef inline size_t row_size(const Batch* batch) noexcept nogil:
    return batch.index_size + value_size(batch) + (batch.item_size if batch.op == COMPARE_SWAP_AT else 0)


cdef inline uint64_t extent_of(const Batch* batch) noexcept nogil:
    """The bytes within which the elements lie. More than any region holds if the batch makes no sense."""
    cdef uint64_t most = <uint64_t>1 << 56
    cdef bint is_sound = (
        batch.op <= COMPARE_SWAP_AT
        and batch.index_size in (4, 8)
        and 0 < batch.item_size < most
        and 0 < batch.unit < most
        and 0 < batch.length <= most // batch.unit
        and (batch.op < ADD_AT or batch.item_size in (4, 8))
        and (batch.item_size <= sizeof(batch.value) or not batch.is_uniform)
        and (batch.op > PUT_AT or batch.fetches == (batch.op == GET_AT))
    )
    return (batch.length - 1) * batch.unit + batch.item_size if is_sound else <uint64_t>-1


cdef inline uint64_t number_at(const char* address, size_t width) noexcept nogil:
    """Of 4 or 8 bytes, which need no alignment."""
    cdef uint64_t wide
    cdef uint32_t narrow
    if width == 8:
        memcpy(&wide, address, 8)
        return wide
    memcpy(&narrow, address, 4)
    return narrow


cdef inline double real_of(uint64_t bits, size_t width) noexcept nogil:
    cdef uint32_t low = bits
    return (<double*>&bits)[0] if width == 8 else (<float*>&low)[0]


cdef inline uint64_t combined(const Batch* batch, uint64_t old, uint64_t operand) noexcept nogil:
    """For what no instruction does. As in NumPy, a NaN wins a minimum or a maximum."""
    cdef size_t width = batch.item_size
    cdef uint64_t sign = <uint64_t>(batch.element <= Element.INT64) << (8 * width - 1)
    if batch.element <= Element.UINT64:
        return operand if (operand ^ sign < old ^ sign) == (batch.op == MIN_AT) else old
    cdef double ours = real_of(operand, width), theirs = real_of(old, width), wide = ours + theirs
    cdef float narrow = <float>ours + <float>theirs
    if batch.op == ADD_AT:
        return (<uint64_t*>&wide)[0] if width == 8 else (<uint32_t*>&narrow)[0]
    return operand if ours != ours or (ours < theirs if batch.op == MIN_AT else ours > theirs) else old


cdef inline uint64_t update_by_swap(const Batch* batch, char* word, uint64_t operand) noexcept nogil:
    cdef uint64_t wanted, found, old = cpu.apply(cpu.FETCH, word, batch.item_size, 0, 0)
    while True:
        wanted = combined(batch, old, operand)
        found = old if wanted == old else cpu.apply(cpu.COMPARE_SWAP, word, batch.item_size, wanted, old)
        if found == old:
            return old
        old = found


cdef inline void ask_for_line(const Batch* batch, char* array, const char* row) noexcept nogil:
    cdef char* item = <char*>(<uintptr_t>array + number_at(row, batch.index_size) * batch.unit)
    if batch.op == GET_AT:
        prefetch(item)
    else:
        prefetch_to_write(item)


cdef inline bint apply_each(
    Batch batch, const char* value, char* array, const char* rows, size_t count, char* fetched
) noexcept nogil:
    cdef size_t position, step = row_size(&batch), width = batch.item_size
    cdef size_t value_step = 0 if batch.is_uniform else step
    cdef uint64_t index, old
    cdef char* item
    for position in range(min(count, <size_t>ROWS_AHEAD)):
        ask_for_line(&batch, array, rows + position * step)
    for position in range(count):
        if position + ROWS_AHEAD < count:
            ask_for_line(&batch, array, rows + ROWS_AHEAD * step)
        index = number_at(rows, batch.index_size)
        if index >= batch.length:
            return False
        item = array + index * batch.unit
        if batch.op == GET_AT:
            move_bytes(fetched + position * width, item, width)
        elif batch.op == PUT_AT:
            move_bytes(item, value, width)
        elif <uintptr_t>item & (width - 1):
            return False
        else:
            if batch.op == ADD_AT and batch.element <= Element.UINT64:
                old = cpu.apply(cpu.ADD, item, width, number_at(value, width), 0)
            elif batch.op == COMPARE_SWAP_AT:
                old = number_at(rows + step - width, width)
                old = cpu.apply(cpu.COMPARE_SWAP, item, width, number_at(value, width), old)
            else:
                old = update_by_swap(&batch, item, number_at(value, width))
            if batch.fetches:
                store_bits(fetched + position * width, old, width)
        rows += step
        value += value_step
    return True


cdef inline bint is_usual(const Batch* batch, BatchOp op) noexcept nogil:
    return batch.op == op and batch.item_size == 8 and batch.index_size == 4


cdef inline Batch as_usual(Batch batch, BatchOp op) noexcept nogil:
    """It changes nothing, but lets the compiler make a loop for this case alone."""
    batch.op, batch.item_size, batch.index_size = op, 8, 4
    return batch


cdef inline bint apply_rows(
    const Batch* batch, char* array, const char* rows, size_t count, char* fetched
) noexcept nogil:
    """In order. False at the first index that is out of range, or that misaligns an atomic."""
    cdef const char* value = <char*>batch.value if batch.is_uniform else <char*>rows + batch.index_size
    cdef bint is_valid
    release_fence()  # As for a put from another node.
    if is_usual(batch, GET_AT):
        is_valid = apply_each(as_usual(batch[0], GET_AT), value, array, rows, count, fetched)
    elif is_usual(batch, ADD_AT):
        is_valid = apply_each(as_usual(batch[0], ADD_AT), value, array, rows, count, fetched)
    else:
        is_valid = apply_each(batch[0], value, array, rows, count, fetched)
    acquire_fence()
    return is_valid


cdef inline void place_fetched(
    char* results, const uint64_t* positions, const char* fetched, size_t count, size_t item_size
) noexcept nogil:
    cdef size_t row
    for row in range(count):
        move_bytes(results + positions[row] * item_size, fetched + row * item_size, item_size)
