from libc.stdint cimport uint32_t, uint64_t

from ompi_py.channel.layout cimport CELL_SIZE, LINE
from ompi_py.channel.queue cimport Writer
from ompi_py.system.atomics cimport prefetch_to_write
from ompi_py.system.lists cimport ListItem


cdef struct Cell:
    Cell* next
    uint32_t offset  # From the start of the pool.
    uint32_t used
    uint32_t last_packet  # The ring position of the last packet that points into this cell.


cdef struct Loan:
    # The cells that one peer holds, oldest first.
    ListItem borrowers
    Writer* writer
    Cell* oldest
    Cell* newest
    uint32_t count


cdef struct CellPool:
    char* memory
    Cell* cells
    uint32_t size
    uint32_t touched  # Cells whose pages are reserved.
    uint32_t most_per_peer
    bint grows_on_demand  # Where many ranks share a core's cache, more cells would only crowd it.
    Cell* free_cells
    Cell* last_free
    ListItem borrowers
    uint64_t most_lent  # To one peer at once, so far.


cdef bint open_cells(CellPool* pool, char* memory, uint32_t size, uint32_t most_per_peer) noexcept nogil
cdef void open_loan(Loan* loan, Writer* writer) noexcept nogil
cdef uint32_t count_lent(CellPool* pool) noexcept nogil
cdef char* borrow(CellPool* pool, Loan* loan, size_t size) noexcept nogil


cdef inline void leave_unused(Loan* loan) noexcept nogil:
    """No packet will point to what was just borrowed, so the cell is back once the earlier ones are."""
    loan.newest.last_packet = loan.writer.cursor.position - 1


cdef inline void claim_next_room(const CellPool* pool, const Loan* loan, size_t size) noexcept nogil:
    """Start to win back from their last reader the lines that another payload of this size would take."""
    cdef const char* room
    cdef size_t line
    if loan.newest.used + size <= CELL_SIZE:
        room = pool.memory + loan.newest.offset + loan.newest.used
    elif pool.free_cells != NULL:
        room = pool.memory + pool.free_cells.offset
    else:
        return
    for line in range((size + LINE - 1) // LINE):
        prefetch_to_write(room + line * LINE)
