"""An alltoall of strided elements, as plain ones over packed copies of bounded size."""

from libc.stdlib cimport malloc

from ompi_py.coll.coll cimport ALLTOALL, Collectives, Signature, alltoall as plain_alltoall, conclude, enter
from ompi_py.system.caller cimport NO_MEMORY, OK, Caller, Outcome
from oshmem_py.scoll.scans cimport discard, gather_with_signature
from oshmem_py.spml.runs cimport Runs, pack, unpack


cdef enum:
    MOST_STAGED = 1 << 20


cdef inline Outcome alltoall_runs(
    Collectives group, Caller* caller, const char* source, char* target, Runs runs
) noexcept nogil:
    """A way in, like those of `ompi_py.coll.coll`. `runs.count` elements go to each member."""
    cdef size_t block = runs.count * runs.size, done = 0
    if block == 0 or runs.target_stride == runs.source_stride == runs.size:
        return plain_alltoall(group, caller, source, target, block)
    cdef Outcome outcome = enter(group, caller, block * group.size)
    if outcome != OK:
        return outcome
    cdef size_t most = max(<size_t>MOST_STAGED // group.size, <size_t>4096)
    cdef size_t member, piece = min(block, most)
    cdef char* staged = <char*>malloc(piece * group.size)
    if staged == NULL:
        return conclude(group, NO_MEMORY)
    if piece == most:
        outcome = gather_with_signature(group, caller, Signature(ALLTOALL, block), source, 0, staged)
    while piece and outcome == OK:
        for member in range(group.size):
            pack(staged + member * piece, source, runs.size, runs.source_stride, member * block + done, piece)
        outcome = group.alltoall(caller, staged, staged, piece)
        for member in range(group.size if outcome == OK else 0):
            unpack(
                target, staged + member * piece, runs.size, runs.target_stride, member * block + done, piece
            )
        done += piece
        piece = min(block - done, piece)
    return conclude(group, discard(group, staged, outcome))
