from libc.stdint cimport uint64_t

from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime.world cimport TeamInfo, World
from oshmem_py.spml.rows cimport Batch


cdef struct Column:
    const char* items
    size_t step  # In bytes: 0 for a scalar.


cdef struct Scatter:
    # A batch as its caller gives it. Indices and PEs have 64 bits; values and results are like the elements.
    Batch batch
    Place array
    size_t count
    Column indices
    Column pes
    Column values
    Column conds
    uint64_t wrap  # What a negative index has added: the length, unless the indices are unsigned.
    char* results


cdef size_t first_invalid(const Scatter* scatter, size_t members) noexcept nogil
cdef Outcome run_batch(
    World world, Caller* caller, TeamInfo team_info, const Scatter* scatter, size_t* counts
) noexcept nogil


cdef inline uint64_t word_in(Column column, size_t position) noexcept nogil:
    return (<const uint64_t*>(column.items + position * column.step))[0]
