"""A sender's pool of cells: shared memory for payloads too long for a ring.

The bookkeeping is private to the sender. Consecutive payloads to one peer share a cell. A receiver takes
packets in order and copies them out, so its ring position alone tells which cells have come back.
"""

from libc.stdlib cimport calloc

from ompi_py.channel.layout cimport CELL_SIZE, LINE
from ompi_py.channel.queue cimport refresh_consumed
from ompi_py.channel.segment cimport reserve_pages
from ompi_py.system.lists cimport append, make_empty, unlink


cdef bint open_cells(CellPool* pool, char* memory, uint32_t size, uint32_t most_per_peer) noexcept nogil:
    pool.memory = memory
    pool.size = size
    pool.most_per_peer = most_per_peer
    make_empty(&pool.borrowers)
    pool.cells = <Cell*>calloc(size + 1, sizeof(Cell))
    return pool.cells != NULL


cdef void open_loan(Loan* loan, Writer* writer) noexcept nogil:
    make_empty(&loan.borrowers)
    loan.writer = writer


cdef inline bint is_in_ring(const Writer* writer, uint32_t position) noexcept nogil:
    return position - writer.consumed < writer.cursor.position - writer.consumed


cdef void reclaim(CellPool* pool, Loan* loan) noexcept nogil:
    cdef Cell* cell
    refresh_consumed(loan.writer)
    while loan.count and not is_in_ring(loan.writer, loan.oldest.last_packet):
        cell = loan.oldest
        loan.oldest = cell.next
        loan.count -= 1
        cell.next = NULL
        if pool.free_cells == NULL:
            pool.free_cells = cell
        else:
            pool.last_free.next = cell
        pool.last_free = cell
    if loan.count == 0:
        unlink(&loan.borrowers)


cdef uint32_t count_lent(CellPool* pool) noexcept nogil:
    """The cells that are not back in the pool, having taken back all that can be."""
    cdef ListItem* borrower = pool.borrowers.next
    cdef uint32_t lent = pool.touched
    while borrower != &pool.borrowers:
        borrower = borrower.next
        reclaim(pool, <Loan*>borrower.previous)
    cdef Cell* cell = pool.free_cells
    while cell != NULL:
        lent, cell = lent - 1, cell.next
    return lent


cdef Cell* take_cell(CellPool* pool) noexcept nogil:
    """A new cell, or the one that has rested longest: out of the reader's cache, it is quicker to write."""
    cdef Cell* cell
    cdef ListItem* borrower = pool.borrowers.next
    if pool.touched < pool.size and not (pool.grows_on_demand and pool.free_cells != NULL):
        cell = &pool.cells[pool.touched]
        cell.offset = pool.touched * CELL_SIZE
        if reserve_pages(pool.memory + cell.offset, CELL_SIZE) == 0:
            pool.touched += 1
            return cell
        pool.size = pool.touched  # Shared memory is full: make do with the cells that we have.
    while pool.free_cells == NULL and borrower != &pool.borrowers:
        borrower = borrower.next
        reclaim(pool, <Loan*>borrower.previous)
    cell = pool.free_cells
    if cell != NULL:
        pool.free_cells = cell.next
    return cell


cdef char* borrow(CellPool* pool, Loan* loan, size_t size) noexcept nogil:
    """Room for the payload of the packet at the writer's cursor, or NULL."""
    cdef Cell* cell
    if loan.count == 0 or loan.newest.used + size > CELL_SIZE:
        reclaim(pool, loan)
        cell = take_cell(pool) if loan.count < pool.most_per_peer else NULL
        if cell == NULL:
            return NULL
        cell.used = 0
        if loan.count == 0:
            loan.oldest = cell
            append(&pool.borrowers, &loan.borrowers)
        else:
            loan.newest.next = cell
        loan.newest = cell
        loan.count += 1
        pool.most_lent = max(pool.most_lent, <uint64_t>loan.count)
    cell = loan.newest
    cell.last_packet = loan.writer.cursor.position
    cdef char* room = pool.memory + cell.offset + cell.used
    cell.used += (size + LINE - 1) & ~<size_t>(LINE - 1)
    return room
